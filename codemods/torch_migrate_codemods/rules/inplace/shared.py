"""Recognise an in-place write, and word the finding for one that spoils a saved tensor."""

import ast
from typing import NamedTuple

from torch_migrate_codemods.analysis import torch_api
from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.overwrites import Spoiled
from torch_migrate_codemods.analysis.terms import Term
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.findings import Finding, Fix, manual
from torch_migrate_codemods.syntax.document import identifier

Statement = ast.Assign | ast.AugAssign | ast.Expr
STATEMENTS = (ast.Assign, ast.AugAssign, ast.Expr)


class InPlace(NamedTuple):
    statement: Statement
    tensor: ast.expr
    """What is written to, without the index."""
    term: Term
    is_indexed: bool


def in_place(node: Statement, code: Code) -> InPlace | None:
    """`t[i] = v`, `t += v`, `t[i] += v` or `t.op_(v)`, on a tensor."""
    write: ast.AST
    written: ast.expr
    match node:
        case ast.Assign(targets=[ast.Subscript() as item]):
            write = written = item
        case ast.Assign(targets=[ast.Tuple(elts=targets)]) if any(isinstance(t, ast.Subscript) for t in targets):
            write = written = next(t for t in reversed(targets) if isinstance(t, ast.Subscript))
        case ast.AugAssign(target=target):
            write, written = node, target
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=name)) as call) if name in torch_api.WRITES:
            write, written = call, owner
        case _:
            return None
    if not code.uses_torch or any(identifier(part) in ("data", "detach", "grad") for part in ast.walk(written)):
        return None
    tensor = written
    while isinstance(tensor, ast.Subscript) and not code.value(tensor.value).may(Is.BOX | Is.SEQUENCE):
        tensor = tensor.value
    held = code.term(node).args[0] if tensor is written and write is node else code.term(tensor)
    return InPlace(node, tensor, code.term(write), tensor is not written) if code.value(held).may(Is.TENSOR) else None


def target_of(write: InPlace, code: Code) -> Term:
    """The tensor as it is before the write."""
    is_whole_update = isinstance(write.statement, ast.AugAssign) and not write.is_indexed
    return write.term.args[0] if is_whole_update else code.term(write.tensor)


def spoiled_by(write: InPlace, code: Code) -> list[Spoiled]:
    if not code.project.values.may_build_graph(write.term) and not code.is_grad_off(write.tensor):
        return []
    return code.project.overwrites.spoiled(target_of(write, code), write.term)


def finding(write: InPlace, spoiled: list[Spoiled], fix: Fix, code: Code) -> Finding:
    first = spoiled[0]
    related = {"saved": first.saver} | ({"backward()": first.backward} if first.backward else {})
    message = f"this overwrites {code.quote(write.tensor)}, which autograd has saved for backward"
    if code.version.has_variables and not code.value(target_of(write, code)).has_graph:
        choices = "old torch used the new values in backward: pass `.data` to keep that, or a clone to use the old ones"
        return Finding(write.statement, message, manual(choices), related, fades=True)
    return Finding(write.statement, message, fix, related)
