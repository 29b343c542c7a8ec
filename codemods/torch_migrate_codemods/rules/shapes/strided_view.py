import ast

from torch_migrate_codemods.rule_api import (
    LAYERS,
    SEQUENTIAL,
    Ended,
    Is,
    RuleContext,
    Term,
    Trait,
    Violation,
    manual,
    rename,
    replace,
    rule,
    safe,
)
from torch_migrate_codemods.rules.dtypes.float_range import is_dtype


@rule("TM509", "strided-view", on=ast.Attribute, named=["view", "view_as"])
def strided_view(node: ast.Attribute, ctx: RuleContext) -> Violation | None:
    """What is computed from a transposed tensor was contiguous, and now keeps the layout, so `view` can raise.

    `reshape` gives the same view wherever `view` works, and a copy elsewhere. A copy would not share later writes,
    so a tensor that is written to is made contiguous where it is computed. In code for torch 1.7 or later, the rule
    applies only to flattening a comparison with a transposed matrix.

    Before:
        hits = x.t().eq(y.t())[:2].view(-1)
    After:
        hits = x.t().eq(y.t())[:2].reshape(-1)
    Kept:
        flat = x.t().contiguous().view(-1)
    """
    call, is_old = ctx.document.call_of(node), ctx.version < Ended.CONTIGUOUS_RESULTS
    if node.attr not in ("view", "view_as") or not call or not (is_old or [*map(ast.unparse, call.args)] == ["-1"]):
        return None
    if call.keywords or any(is_dtype(given, ctx) for given in ctx.term(call).arguments):
        return None
    sources = list(ctx.trace_back(node.value, lambda term: _layout_from(term, ctx)))
    reordering = next((t for t in sources if (op := ctx.operation(t)) and Trait.REORDERS in op.row.traits), None)
    if not is_old and not _is_compared_transpose(sources):
        return None
    value = ctx.value(node.value)
    if not (reordering or value.may(Is.STRIDED)) or not value.may(Is.TENSOR | Is.FROM_TENSOR) or value.may(Is.ARRAY):
        return None
    new = node.attr.replace("view", "reshape")
    message = f"{ctx.quote(node.value)} may no longer be contiguous"
    related = {"its layout is changed": reordering} if reordering else {}
    if not _shares_writes(node, ctx):
        return Violation(node, message, safe(f"use `{new}`", rename(node, new)), related)
    made = ctx.term(node.value).source
    computed = ctx.node(made) if made.path == ctx.document.path else None
    under_detach = (
        made.receiver if made.method == "detach" else made.owner if made.name == "data" and made.is_attribute else made
    )
    if computed and ctx.is_fresh(under_detach):
        return Violation(
            node, message, safe("make it contiguous", replace(computed, "{}.contiguous()", computed)), related
        )
    choices = f"make it contiguous where it is computed: `{new}` would copy it, and lose a write"
    return Violation(node, message, manual(choices), related, fades=True)


def _is_compared_transpose(sources: list[Term]) -> bool:
    """Whether it is rows of a comparison with a transposed matrix, as in ImageNet's `accuracy`. They cannot be flat."""
    compares = any(term.is_comparison or term.method == "eq" for term in sources)
    return compares and any(term.method == "t" for term in sources)


def _shares_writes(view: ast.Attribute, ctx: RuleContext) -> bool:
    """Whether the view is written to while the tensor has other users, or the tensor while the view is kept."""
    call = ctx.term(ctx.parent(view))
    if ctx.is_owned(view.value):
        return False
    if ctx.writes(call):
        return True
    is_kept = any(term.is_holder for term in ctx.aliases(call).terms)
    writes = (write.term for origin in ctx.origins(view.value) for write in ctx.writes(origin))
    return is_kept and any(ctx.precedes_in_any_iteration(call, write) for write in writes)


def _keeps_layout(layer: str) -> bool:
    return layer == SEQUENTIAL or (layer in LAYERS and LAYERS[layer].forward.keeps_layout)


def _layout_from(term: Term, ctx: RuleContext) -> list[Term]:
    if term.operator is ast.MatMult:
        return []
    if term.is_subscript:
        return [term.owner] if ctx.value(term.owner).is_like_tensor else []
    if operation := ctx.operation(term):
        if operation.row.keeps_layout:
            return operation.operands[:1]
        return [] if operation.name == "contiguous" else ctx.elementwise_operands(term)
    layers = ctx.library_instances(term.callee) if term.is_call else ()
    if any(_keeps_layout(layer.maker) for layer in layers):
        return term.positional[:1]
    return ctx.elementwise_operands(term)
