"""Recognise the tests for `Variable`, and the code on each side of one."""

import ast
from typing import NamedTuple

from torch_migrate_codemods.rule_api import VARIABLE, RuleContext, same_code


class TypeTest(NamedTuple):
    subject: ast.expr
    kinds: ast.expr
    """The class or tuple of classes."""
    variable: ast.expr
    is_negated: bool = False


def type_test(node: ast.AST, ctx: RuleContext) -> TypeTest | None:
    """`isinstance(x, Variable)`, `type(x) == Variable` and their kin."""
    is_negated = False
    match node:
        case ast.Call(func=ast.Name(id="isinstance"), args=[subject, kinds]):
            pass
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            is_negated = isinstance(operator, ast.NotEq | ast.IsNot | ast.NotIn)
            for typed, kinds in ((left, right), (right, left)):  # noqa: B007
                if found := _typed(typed):
                    subject = found
                    break
            else:
                return None
        case _:
            return None
    options = kinds.elts if isinstance(kinds, ast.Tuple | ast.List) else [kinds]
    variable = next((kind for kind in options if ctx.refers_to(kind, VARIABLE)), None)
    return TypeTest(subject, kinds, variable, is_negated) if variable else None


def _typed(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.Call(func=ast.Name(id="type"), args=[subject]) | ast.Attribute(value=subject, attr="__class__"):
            return subject
    return None


def arms(
    node: ast.expr, ctx: RuleContext, *, is_negated: bool = False, surely: bool = False
) -> tuple[list[ast.AST], list[ast.AST]]:
    """The code that runs if a test passes, and the code that runs if it fails.

    With `surely`, an arm that the other side of an `and` can also lead to is left empty.
    """
    parent = ctx.parent(node)
    unsure = set()
    while isinstance(parent, ast.UnaryOp) or (isinstance(parent, ast.BoolOp) and isinstance(parent.op, ast.And)):
        is_negated ^= isinstance(parent, ast.UnaryOp)
        if surely and isinstance(parent, ast.BoolOp):
            unsure.add(is_negated)
        node, parent = parent, ctx.parent(parent)
    yes: list[ast.AST] = []
    no: list[ast.AST] = []
    if isinstance(parent, ast.IfExp) and parent.test is node:
        yes, no = [parent.body], [parent.orelse]
    elif isinstance(parent, ast.If):
        yes, no = [*parent.body], [*parent.orelse]
        if not no and isinstance(yes[-1], ast.Return | ast.Raise | ast.Continue):
            block = ctx.document.block(parent)
            no = [*block[block.index(parent) + 1 :]]
    passed, failed = (no, yes) if is_negated else (yes, no)
    return [] if True in unsure else passed, [] if False in unsure else failed


def is_known_not_variable(node: ast.AST, data: ast.expr, ctx: RuleContext) -> bool:
    """Whether `node` runs only after a test found that `data` is no Variable. Today that test says otherwise."""
    around = {node, *ctx.document.ancestors(node)}
    reads = [(name, read) for name in ("isinstance", "is_tensor") for read in ctx.file.named.get(name, ())]
    for name, read in reads:
        candidate = ctx.node(read.call) if read.call else None
        if not isinstance(candidate, ast.Call) or not candidate.args:
            continue
        if type_test(candidate, ctx):
            guarded = arms(candidate, ctx, surely=True)[1]
        elif ctx.version.has_variables and (name == "is_tensor" or "Tensor" in ast.unparse(candidate.args[-1])):
            guarded = arms(candidate, ctx, surely=True)[0]
        else:
            continue
        if not around.isdisjoint(guarded) and any(same_code(part, candidate.args[0]) for part in ast.walk(data)):
            return True
    return False
