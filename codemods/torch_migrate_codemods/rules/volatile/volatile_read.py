import ast

from torch_migrate_codemods.rule_api import (
    Lib,
    RuleContext,
    Template,
    Violation,
    identifier,
    is_literal,
    replace,
    rule,
    safe_if,
)
from torch_migrate_codemods.rules.volatile.flags import is_tensor_flag


@rule("TM113", "volatile-read", on=ast.Attribute, named=["volatile"])
def volatile_read(node: ast.Attribute, ctx: RuleContext) -> Violation | None:
    """`x.volatile` is always False now; what it asked is whether grad is off.

    A gradient was volatile unless it had a graph of its own, so there the question is `requires_grad`.

    Before:
        if not x.volatile:
            y = y + 1
    After:
        if torch.is_grad_enabled():
            y = y + 1
    Kept:
        class Stock:
            volatile = True
        risky = Stock().volatile
    """
    if not isinstance(node.ctx, ast.Load) or not is_tensor_flag(node, ctx):
        return None
    parent = ctx.parent(node)
    if (
        isinstance(parent, ast.keyword)
        and parent.arg == "volatile"
        and identifier(getattr(ctx.parent(parent), "func", node)) == "Variable"
    ):
        return None
    is_gradient = identifier(node.value) == "grad"
    is_on = Template("{}.requires_grad", node.value) if is_gradient else Template("{}()", Lib("torch.is_grad_enabled"))
    match parent:
        case ast.UnaryOp(op=ast.Not()):
            edit = replace(parent, "{}", is_on)
        case ast.Compare(ops=[ast.Eq() | ast.Is()], comparators=[other]) if is_literal(other, False):
            edit = replace(parent, "{}", is_on)
        case _:
            edit = replace(node, "not {}", is_on)
    advice = "ask `requires_grad`" if is_gradient else "ask `torch.is_grad_enabled()`"
    return Violation(node, "`volatile` is always False now", safe_if(ctx.version.has_variables, advice, edit))
