import ast

from torch_migrate_codemods.rule_api import (
    Is,
    Part,
    Quoted,
    RuleContext,
    Template,
    Violation,
    edit_arguments,
    identifier,
    is_literal,
    is_loss,
    keyword,
    manual,
    rule,
    safe_if,
    words,
)

_FIRST_IS_FLAG = words(
    """KLDivLoss L1Loss MSELoss MultiLabelMarginLoss SmoothL1Loss SoftMarginLoss kl_div l1_loss mse_loss
    multilabel_margin_loss smooth_l1_loss soft_margin_loss"""
)
_SECOND_IS_FLAG = words(
    """BCELoss BCEWithLogitsLoss CosineEmbeddingLoss CrossEntropyLoss HingeEmbeddingLoss MarginRankingLoss
    MultiLabelSoftMarginLoss NLLLoss NLLLoss2d binary_cross_entropy binary_cross_entropy_with_logits cross_entropy
    hinge_embedding_loss multilabel_soft_margin_loss nll_loss"""
)
_HAVE_FLAG = _FIRST_IS_FLAG | _SECOND_IS_FLAG


@rule("TM304", "loss-reduction", on=ast.Call, needs=("size_average", "reduce", "Loss", "_loss", "entropy", "kl_div"))
def loss_reduction(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """The `size_average` and `reduce` arguments of the losses have become `reduction`.

    `reduce=False` means `'none'` whatever `size_average` says.

    Before:
        total = F.mse_loss(x, y, size_average=False)
        each = nn.L1Loss(size_average=False, reduce=False)(x, y)
    After:
        total = F.mse_loss(x, y, reduction='sum')
        each = nn.L1Loss(reduction='none')(x, y)
    Kept:
        def my_loss(a, b, size_average=True):
            return (a - b).mean() if size_average else (a - b).sum()
        total = my_loss(x, y, size_average=False)
    """
    if not (keyword(node, "size_average") or keyword(node, "reduce") or identifier(node.func) in _HAVE_FLAG):
        return None
    given: dict[str, ast.expr | ast.keyword] = {k.arg: k for k in node.keywords if k.arg in ("size_average", "reduce")}
    module, _, name = ctx.qualified(node.func).rpartition(".")
    if module not in ("torch.nn", "torch.nn.functional") or not is_loss(name):
        return None
    position = (name in _SECOND_IS_FLAG) + 2 * module.endswith("functional")
    if name in _HAVE_FLAG and len(node.args) > position:
        given["size_average"] = node.args[position]
    flags = {name: part.value if isinstance(part, ast.keyword) else part for name, part in given.items()}
    if not flags:
        return None
    if all(is_literal(flag, None) for flag in flags.values()) and not any(is_literal(a, False) for a in node.args):
        return None  # They only fill the places before a later argument.
    message = f"`{'` and `'.join(given)}` of a loss {'are' if len(given) > 1 else 'is'} deprecated"
    is_last = given.get("size_average") not in node.args[:-1] and not any(isinstance(a, ast.Starred) for a in node.args)
    if not is_last or keyword(node, None) or any(ctx.value(flag).may(Is.NONE) for flag in flags.values()):
        return Violation(node, message, manual("pass `reduction='mean'`, `'sum'` or `'none'`, and the rest by keyword"))
    reduction = _choice(
        flags.get("reduce"), _choice(flags.get("size_average"), Quoted("mean"), Quoted("sum")), Quoted("none")
    )
    dropped = [*given.values(), *filter(None, [keyword(node, "reduction")])]
    edit = edit_arguments(node, drop=dropped, add={} if reduction == Quoted("mean") else {"reduction": reduction})
    is_proven = ctx.version.has_variables or all(_is_set(flag, ctx) for flag in flags.values())
    return Violation(node, message, safe_if(is_proven, "use `reduction`", edit))


def _is_set(flag: ast.expr, ctx: RuleContext) -> bool:
    """False for a flag that is looked up in options, where None is usual. None counts as true, or as not given."""
    ends = (term for term in ctx.trace_back(flag, lambda _: []) if not ctx.sources(term))
    return all(end.is_parameter or end.is_operator or end.is_literal or ctx.value(end).only(Is.NUMBER) for end in ends)


def _choice(flag: ast.expr | None, yes: Part, no: Part) -> Part:
    if flag is None or isinstance(flag, ast.Constant):
        return yes if flag is None or flag.value else no
    return Template("{} if {} else {}", yes, flag, no)
