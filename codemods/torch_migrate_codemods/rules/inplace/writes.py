"""Recognise an in-place write, and word the finding for one that spoils a saved tensor."""

import ast
from typing import NamedTuple

from torch_migrate_codemods.rule_api import (
    RESIZES,
    WRITES,
    Edit,
    Fix,
    Is,
    RuleContext,
    Spoiled,
    Term,
    Violation,
    elsewhere,
    identifier,
    insert_before,
    manual,
    replace,
    safe,
    shared,
)

IN_PLACE_METHODS = WRITES | {name for name in RESIZES if not name.startswith(("resize", "set"))}


class InPlace(NamedTuple):
    statement: ast.stmt
    tensor: ast.expr
    """What is written to, without the index."""
    target: Term
    """The tensor as it is before the write."""
    term: Term
    is_indexed: bool
    inner_call: ast.Call | None
    """For `t.op_(v)` whose result is used, that call."""


Node = ast.Subscript | ast.AugAssign | ast.Call
NODES = (ast.Subscript, ast.AugAssign, ast.Call)


@shared
def in_place(node: Node, ctx: RuleContext) -> InPlace | None:
    """`t[i] = v`, `t += v`, `t[i] += v` or `t.op_(v)`, on a tensor."""
    written: ast.expr
    match node:
        case ast.Subscript(ctx=ast.Store()) if not isinstance(ctx.parent(node), ast.AugAssign):
            written = node
        case ast.AugAssign(target=target):
            written = target
        case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in IN_PLACE_METHODS:
            written = owner
        case _:
            return None
    if not ctx.uses_torch or any(identifier(part) in ("data", "detach", "grad") for part in ast.walk(written)):
        return None
    tensor = written
    while isinstance(tensor, ast.Subscript) and not ctx.value(tensor.value).may(Is.CONTAINER | Is.SEQUENCE):
        tensor = tensor.value
    is_indexed, term = tensor is not written, ctx.term(node)
    if tensor is node:
        return None
    target_term = term.target if isinstance(node, ast.AugAssign) and not is_indexed else ctx.term(tensor)
    value = ctx.value(target_term)
    if not (value.may(Is.TENSOR) or (value.is_like_tensor and value.has_graph)) or ctx.is_in_custom_function(term):
        return None
    inner_call = node if isinstance(node, ast.Call) and not isinstance(ctx.parent(node), ast.Expr) else None
    return InPlace(ctx.document.statement(node), tensor, target_term, term, is_indexed, inner_call)


def clones(spoiled: list[Spoiled], ctx: RuleContext) -> list[Edit]:
    """Give each computation a copy of its own to save, which changes no value. No edits if one cannot have that."""
    edits = []
    for term in dict.fromkeys(term for each in spoiled for term in each.reads or [each.saver]):
        home = ctx.of(term)
        node = home.node(term)
        if node is None or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return []
        edits.append(elsewhere(home.document, replace(node, "{}.clone()", node)))
    return edits if all(_is_copy_unnoticed(each, ctx) for each in spoiled) else []


def _is_copy_unnoticed(spoiled: Spoiled, ctx: RuleContext) -> bool:
    saver = spoiled.saver
    if not spoiled.reads:
        return ctx.value(saver).is_tensor and ctx.other_holder(saver, saver) is None
    return not any(
        ctx.value(read).may(Is.CONTAINER | Is.NONE | Is.NUMBER)
        or any(write.use.stack for write in ctx.writes(read))
        or saver in ctx.aliases(read).terms
        for read in spoiled.reads
    )


def spoiled_by(write: InPlace, ctx: RuleContext) -> list[Spoiled]:
    if not ctx.may_build_graph(write.term) and not ctx.is_grad_off(write.tensor):
        return []
    return ctx.spoiled_by(write.target, write.term)


def finding(write: InPlace, spoiled: list[Spoiled], fix: Fix, ctx: RuleContext) -> Violation:
    related = spoiled[0].ends
    message = f"this overwrites {ctx.quote(write.tensor)}, which autograd has saved for backward"
    if kept := as_refill(write.tensor, ctx):
        return Violation(write.statement, message, kept, related)
    if ctx.version.has_variables and not ctx.value(write.target).has_graph:
        choices = "old torch used the new values in backward: pass `.data` to keep that, or a clone to use the old ones"
        return Violation(write.statement, message, manual(choices), related, fades=True)
    return Violation(write.statement, message, fix, related)


def as_refill(tensor: ast.expr, ctx: RuleContext) -> Fix | None:
    """A Variable did not notice a write to the tensor that it wrapped, so its backward read the new values."""
    if not ctx.was_plain_tensor(tensor):
        return None
    reason = "# torch-migrate: ignore[TM211] a pending backward reads the new values"
    edits = insert_before(ctx.document.statement(tensor), reason), replace(tensor, "{}.data", tensor)
    return safe("write through `.data`, so that backward reads the new values as it did", *edits)
