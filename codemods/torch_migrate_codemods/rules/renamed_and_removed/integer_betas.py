import ast
from collections.abc import Iterator

from torch_migrate_codemods.rule_api import (
    Ended,
    Is,
    RuleContext,
    Term,
    Violation,
    argument,
    enclose,
    identifier,
    keyword,
    replace,
    rule,
    safe,
)
from torch_migrate_codemods.rules.library_calls import initialised

_OPTIMIZERS = frozenset({"Adam", "AdamW"})


@rule("TM818", "integer-betas", on=ast.Call, needs=("betas", "Adam"))
def integer_betas(node: ast.Call, ctx: RuleContext) -> Iterator[Violation]:
    """Adam refuses `betas` that are not floats, such as the `(0, 0.9)` of WGAN-GP.

    Before:
        adam = torch.optim.Adam(model.parameters(), betas=(0, 0.9))
    After:
        adam = torch.optim.Adam(model.parameters(), betas=(0.0, 0.9))
    Kept:
        adam = torch.optim.Adam(model.parameters(), betas=(0.5, 0.9))
    """
    if ctx.target < Ended.INTEGER_BETAS or not (keyword(node, "betas") or identifier(node.func) in _OPTIMIZERS):
        return
    made = initialised(node, ctx)
    is_adam = made is not None and made.name.removeprefix("torch.optim.") in _OPTIMIZERS
    betas = argument(node, 2 + made.offset, "betas") if made and is_adam else None
    if betas is None or isinstance(betas, ast.Starred) or not ctx.items(betas).may(Is.NUMBER):
        return
    message = "Adam's betas must be floats"
    if isinstance(betas, ast.Tuple | ast.List):
        for beta in (beta for beta in betas.elts if _can_be_integer(beta, ctx)):
            edit = replace(beta, f"{beta.value!r}.0") if isinstance(beta, ast.Constant) else enclose(beta, "float")
            yield Violation(beta, message, safe("make it one", edit))
    elif any(_can_be_integer(beta, ctx) for beta in ctx.contents(betas)):
        yield Violation(betas, message, safe("convert them", replace(betas, "tuple(map(float, {}))", betas)))


def _can_be_integer(beta: ast.expr | Term, ctx: RuleContext) -> bool:
    """Whether an integer is written for it somewhere, and nothing makes it a tensor."""
    written = (term.constant for term in ctx.trace_back(beta, lambda _: []) if term.is_literal)
    return not ctx.value(beta).may(Is.TENSOR) and any(type(constant) is int for constant in written)
