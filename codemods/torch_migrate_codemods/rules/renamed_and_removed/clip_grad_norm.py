import ast

from torch_migrate_codemods.rule_api import Ended, RuleContext, Violation, append, rule, safe
from torch_migrate_codemods.rules.renames import renamed_function

_NAMES = frozenset({"clip_grad_norm"})


@rule("TM303", "clip-grad-norm", on=(ast.Name, ast.Attribute), named=[*_NAMES, "clip_grad_norm_"])
def clip_grad_norm(node: ast.Name | ast.Attribute, ctx: RuleContext) -> Violation | None:
    """`clip_grad_norm` is called `clip_grad_norm_`. The norm that it returns was a Python number before torch 1.5.

    Before:
        model(x).sum().backward()
        norm = nn.utils.clip_grad_norm(model.parameters(), 0.25)
    After:
        model(x).sum().backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.25).item()
    Kept:
        def clip_grad_norm(limit):
            return limit
        norm = clip_grad_norm(1)
    """
    if ctx.library_name(node, "torch.nn.utils", _NAMES) is None:
        return _as_number(node, ctx)
    edits = renamed_function(node, "torch.nn.utils.clip_grad_norm_", ctx)
    call = ctx.document.call_of(node)
    is_read = not isinstance(ctx.parent(call), ast.Expr | ast.Attribute) if call else False
    if call and is_read and ctx.version < Ended.NORM_AS_NUMBER and not ctx.scalar_uses(call).may_need_tensor:
        edits.append(append(call, ".item()"))
    return Violation(node, "`clip_grad_norm` is deprecated", safe("use `clip_grad_norm_`", *edits))


def _as_number(node: ast.Name | ast.Attribute, ctx: RuleContext) -> Violation | None:
    call = ctx.document.call_of(node) if ctx.version < Ended.NORM_AS_NUMBER else None
    if call is None or ctx.libraries(call) != ["torch.nn.utils.clip_grad_norm_"]:
        return None
    uses = ctx.scalar_uses(ctx.term(call))
    if not uses.needs_python_number(is_scalar=True) or uses.may_need_tensor:
        return None
    return Violation(
        call, "the norm was a Python number, and is a tensor now", safe("add `.item()`", append(call, ".item()"))
    )
