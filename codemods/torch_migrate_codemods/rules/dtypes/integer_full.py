import ast

from torch_migrate_codemods.rule_api import (
    Ended,
    Is,
    RuleContext,
    Stage,
    Use,
    Violation,
    argument,
    edit_arguments,
    is_spread,
    keyword,
    rule,
    safe_if,
)
from torch_migrate_codemods.rules.dtypes.float_range import default_type, is_cast, is_dtype

_NEED_FLOATS = ("BCELoss", "MSELoss", "SmoothL1Loss", "binary_cross_entropy", "mse_loss", "smooth_l1_loss")


@rule("TM607", "integer-full", on=ast.Call, stage=Stage.MEANING, named=["full"])
def integer_full(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """`torch.full` gave floats, and now takes its type from the value: DCGAN's labels have become integers.

    In code for a later torch, the rule applies only where the tensor is the target of a loss that needs floats,
    and the fix is safe only if it has no other use.

    Before:
        labels = torch.full((4, 3), 1)
        loss = F.binary_cross_entropy(x.sigmoid(), labels)
    After:
        labels = torch.full((4, 3), 1, dtype=torch.float32)
        loss = F.binary_cross_entropy(x.sigmoid(), labels)
    Kept:
        labels = torch.full((4, 3), 0.9)
    """
    fill = argument(node, 1, "fill_value") if ctx.qualified(node.func) == "torch.full" else None
    if fill is None or is_spread(node) or keyword(node, "dtype") or keyword(node, "out") or is_cast(node, ctx):
        return None
    value = ctx.value(fill)
    if not value.may(Is.INTEGER | Is.MASK) or ctx.qualified(fill) or "inf" in ast.unparse(fill):
        return None
    is_proven = True
    if ctx.version >= Ended.FLOAT_FULL:
        reach = ctx.follow(node, lambda use: [use.user] if _keeps_type(use, ctx) else [])
        needs = [_needs_floats(use, ctx) for use in reach.uses if not _keeps_type(use, ctx)]
        written = (term.constant for term in ctx.trace_back(fill, lambda _: []) if term.is_literal)
        if not any(isinstance(constant, int) for constant in written) or not any(map(any, needs)):
            return None
        is_proven = not reach.escapes and all(map(all, needs))
    fix = safe_if(is_proven, "pass `dtype`", edit_arguments(node, add={"dtype": default_type(ctx)}))
    return Violation(node, "`full` gave floats, and now gives integers for an integer", fix)


def _keeps_type(use: Use, ctx: RuleContext) -> bool:
    if not use.is_receiver or use.user.method not in ("cuda", "fill_", "squeeze", "to", "unsqueeze", "view"):
        return False
    return use.user.method != "to" or not any(is_dtype(given, ctx) for given in use.user.arguments)


def _needs_floats(use: Use, ctx: RuleContext) -> list[bool]:
    """For each thing that the use can call, whether it is a loss that needs floats."""
    if not use.user.is_call or use.nesting or use.operand not in use.user.arguments:
        return [False]
    names = [*ctx.libraries(use.user), *(layer.maker for layer in ctx.library_instances(use.user.callee))]
    return [name.endswith((*_NEED_FLOATS, "WithLogitsLoss", "_with_logits")) for name in names] or [False]
