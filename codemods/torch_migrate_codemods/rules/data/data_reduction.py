import ast

from torch_migrate_codemods.rule_api import (
    REDUCTIONS,
    Effect,
    Is,
    RuleContext,
    Stage,
    Use,
    Violation,
    append,
    identifier,
    reduces_everything,
    rule,
    safe,
)


@rule("TM203", "data-reduction", on=ast.Call, stage=Stage.MEANING, named=REDUCTIONS, changed_in=(0, 4))
def data_reduction(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """Before torch 0.4, a sum, mean or norm over all of `x.data` was a Python number.

    It is a 0-dim tensor now, which prints, divides and accumulates differently.

    Before:
        guess = model(x).data.max(1)[1]
        hits = (guess == 1).sum()
    After:
        guess = model(x).max(1)[1]
        hits = (guess == 1).sum().item()
    Kept:
        loss = model(x).sum()
    """
    if identifier(node.func) not in REDUCTIONS:
        return None
    operation = ctx.operation(node)
    if operation is None or not reduces_everything(operation):
        return None
    value = ctx.value(node)
    if not (value.may(Is.FROM_DATA) and value.may(Is.TENSOR) and value.lacks_graph) or value.may(Is.ARRAY):
        return None
    uses = [use for use in ctx.follow(operation.call).uses if not use.nesting]
    if any(use.is_receiver or (use.is_owner and (use.user.is_attribute or use.user.is_subscript)) for use in uses):
        return None  # A Variable came this way too, or it is converted already.
    if any(_needs_tensor(use, ctx) for use in uses) or _is_same_either_way(node, ctx):
        return None
    message = f"{ctx.quote(node)} was a Python number, and is a tensor now"
    return Violation(node, message, safe("add `.item()`", append(node, ".item()")))


def _needs_tensor(use: Use, ctx: RuleContext) -> bool:
    """Whether it is a call such as `torch.sqrt(total)`, which never took a number."""
    operation = ctx.operation(use.user)
    return operation is not None and operation.effect is not Effect.CREATE and operation.subject is use.operand


def _is_same_either_way(node: ast.expr, ctx: RuleContext) -> bool:
    parent = ctx.parent(node)
    if isinstance(parent, ast.Compare | ast.Subscript | ast.Slice):
        return ctx.scalar_uses(node).are_indifferent
    if isinstance(parent, ast.BinOp):
        other = ctx.value(parent.right if parent.left is node else parent.left)
        return other.is_tensor and not other.may(Is.INTEGER | Is.MASK) and other.rank != 0
    return isinstance(parent, ast.Call) and identifier(parent.func) in ("float", "int")
