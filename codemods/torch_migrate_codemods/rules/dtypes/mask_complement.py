import ast

from torch_migrate_codemods.rule_api import Ended, Is, RuleContext, Symptom, Violation, replace, rule, safe, safe_if
from torch_migrate_codemods.rules.dtypes.masks import as_bool, complemented, is_bool


@rule("TM602", "mask-complement", on=(ast.BinOp, ast.UnaryOp), symptoms=(Symptom.MASK_TYPE,))
def mask_complement(node: ast.BinOp | ast.UnaryOp, ctx: RuleContext) -> Violation | None:
    """`1 - mask` raises now that comparisons give bools, and `~` on a ByteTensor gives 254 and 255.

    Before torch 1.2 both gave the logical opposite.

    Before:
        negative = 1 - (x > 0)
        usable = ~torch.ByteTensor([1, 0])
    After:
        negative = ~(x > 0)
        usable = ~torch.ByteTensor([1, 0]).bool()
    Kept:
        rest = 1 - (x > 0).float()
    """
    if isinstance(node, ast.UnaryOp):
        return _inverted(node, ctx) if isinstance(node.op, ast.Invert) and ctx.version < Ended.BYTE_INVERSION else None
    mask = complemented(node)
    if mask is None or not ctx.uses_torch:
        return None
    value = ctx.value(mask)
    is_proven = value.is_mask and value.is_like_tensor
    if (
        not value.may(Is.BOOL)
        or not value.may(Is.TENSOR | Is.FROM_TENSOR)
        or not (is_proven or ctx.version < Ended.BYTE_COMPARISONS)
    ):
        return None
    may_work = ctx.version >= Ended.BYTE_COMPARISONS and value.may(Is.BYTE)
    fix = safe_if(is_proven and not may_work, "use `~`", replace(node, "~{}", as_bool(mask, ctx)))
    return Violation(node, "a bool tensor cannot be subtracted from 1", fix, fades=True)


def _inverted(node: ast.UnaryOp, ctx: RuleContext) -> Violation | None:
    value = ctx.value(node.operand)
    if not value.is_like_tensor or not value.may(Is.MASK) or is_bool(node.operand, ctx):
        return None
    fix = safe("make it a bool first", replace(node.operand, "{}", as_bool(node.operand, ctx)))
    return Violation(node, "`~` on a ByteTensor now flips all eight bits", fix)
