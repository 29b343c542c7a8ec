"""Recognise a statement that keeps a tensor with a graph."""

import ast
from collections.abc import Iterator

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.flow import ADDERS
from torch_migrate_codemods.analysis.value import KINDS, Is
from torch_migrate_codemods.edits import Edit, replace
from torch_migrate_codemods.syntax.document import identifier, same_code

Store = ast.Assign | ast.AugAssign | ast.Expr
STORES = (ast.Assign, ast.AugAssign, ast.Expr)


def stored_values(node: Store, code: Code, *, accumulating: bool) -> Iterator[ast.expr]:
    """Each tensor with a graph that a statement adds to a container.

    With `accumulating`, also to a running total, or to an object through one of its methods.
    """
    for given in _candidates(node, accumulating) if code.uses_torch else ():
        items = given.values if isinstance(given, ast.Dict) else getattr(given, "elts", [given])
        for part in items:
            if isinstance(part, ast.Constant | ast.Starred):
                continue
            value = code.value(part)
            is_tensor = value.may(Is.TENSOR) and not value.may(KINDS & ~(Is.TENSOR | Is.UNKNOWN))
            if is_tensor and value.may(Is.NODE) and code.project.values.may_build_graph(code.term(part)):
                yield part


def detached(value: ast.expr) -> Edit:
    match value:
        case ast.Call(func=ast.Attribute(value=inner, attr="clone" | "cpu")):
            return detached(inner)
    return replace(value, "{}.detach()", value)


def _candidates(node: Store, accumulating: bool) -> Iterator[ast.expr]:
    match node:
        case ast.Assign(targets=[ast.Subscript()], value=value):
            yield value
        case ast.Assign(targets=[total], value=ast.BinOp(op=ast.Add(), left=left, right=right)):
            if accumulating and identifier(total) and same_code(total, left):
                yield right
        case ast.AugAssign(op=ast.Add() | ast.Sub(), value=value):
            if accumulating or isinstance(value, ast.List):
                yield value
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=args)):
            if (
                name in ADDERS
                or name == "push"
                or (accumulating and not name.endswith("_") and name not in ("backward", "print"))
            ):
                yield from args
