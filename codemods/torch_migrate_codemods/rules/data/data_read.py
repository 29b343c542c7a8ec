import ast

from torch_migrate_codemods.rule_api import (
    PARAMETER,
    Edit,
    Is,
    RuleContext,
    Term,
    Violation,
    drop_attribute,
    identifier,
    manual,
    rename,
    replace,
    rule,
    safe_if,
)
from torch_migrate_codemods.rules.data.constant_tensor import as_constant_tensor
from torch_migrate_codemods.rules.data.data_uses import Data, Role, bypass, data_use, is_write_special
from torch_migrate_codemods.rules.data.identity import is_told_apart
from torch_migrate_codemods.rules.data.scalar_index import scalar_index


@rule("TM202", "data-read", on=ast.Attribute, named=["data"])
def data_read(node: ast.Attribute, ctx: RuleContext) -> Violation | None:
    """`x.data` is `x.detach()` without autograd's check for overwritten values.

    It is dropped where `x` has no graph, or where the graph would make no difference, as for a size, a comparison
    or an index. An attribute called `data` on anything but a tensor is left alone.

    Before:
        out = model(x)
        values = out.data.numpy()
        guess = out.data.max(1)[1]
    After:
        out = model(x)
        values = out.detach().numpy()
        guess = out.max(1)[1]
    Kept:
        packed = nn.utils.rnn.pack_sequence([x])
        rows = packed.data
    """
    data = data_use(node, ctx)
    if data is None or data.role is not Role.READ or _is_scalar_index(node, ctx):
        return None
    term, tensor = ctx.term(node), ctx.term(data.tensor)
    for write in ctx.writes(term):
        site = write.use.site if write.use.site.scope is term.scope else term
        if write.resizes and ctx.version < (1, 1):
            message = f"resizing what {ctx.quote(node)} gave used to resize the tensor too, and no longer does"
            return Violation(
                node, message, manual("resize the tensor itself, or a clone"), {"is resized": write.term}, fades=True
            )
        if not write.makes_leaf and (saver := ctx.pending_saver(tensor, site)):
            return bypass(data, saver, ctx)
    if overwrite := ctx.overwrite_of(term, tensor) or _step_before_backward(term, tensor, ctx):
        return bypass(data, overwrite, ctx)
    is_proven = data.is_proven and not (ctx.writes(term) and is_write_special(data, ctx))
    if _can_go(data, ctx):
        fix = safe_if(is_proven, "drop it", _dropped(node, ctx))
        return Violation(node, f"{ctx.quote(node)} needs no `.data`", fix)
    if not ctx.version.has_variables and _is_assigned_to_data(node, ctx):
        return None
    message = f"{ctx.quote(node)} escapes autograd's checks"
    return Violation(node, message, safe_if(is_proven, "use `.detach()`", rename(node, "detach()")))


def _step_before_backward(read: Term, weight: Term, ctx: RuleContext) -> Term | None:
    """An optimizer's step between a computation that may save a weight's `.data`, and the backward of that."""
    steps = (
        [step for step in ctx.optimizer_steps() if ctx.precedes(read, step)] if ctx.value(weight).may(Is.LEAF) else []
    )
    models = ctx.models_of(weight.owner if weight.is_attribute else weight) if steps else frozenset()
    for step in (step for step in steps if not models or not models.isdisjoint(ctx.models_stepped_by(step))):
        savers = (use.site for use in ctx.aliases(read).uses if ctx.precedes(use.site, step))
        backwards = (use for saver in savers if ctx.saves_tensors(saver) for use in ctx.graph_reach(saver).backwards)
        if any(ctx.precedes(step, use.site) for use in backwards):
            return step
    return None


def _dropped(node: ast.Attribute, ctx: RuleContext) -> Edit:
    new = ctx.document.method_call(node)
    fill = new and ctx.document.method_call(new[1])
    if fill and (constant := as_constant_tensor(fill[1], ctx, like=node.value)):
        return replace(fill[1], "{}", constant)
    return drop_attribute(node)


def _is_scalar_index(node: ast.expr, ctx: RuleContext) -> bool:
    """Whether TM201 has a finding on the expression that this `.data` starts."""
    while (moved := ctx.document.method_call(node)) and moved[0] in ("cpu", "numpy"):
        node = moved[1]
    while isinstance(parent := ctx.parent(node), ast.Subscript) and parent.value is node:
        node = parent
    return isinstance(node, ast.Subscript) and scalar_index(node, ctx) is not None


def _is_assigned_to_data(node: ast.expr, ctx: RuleContext) -> bool:
    """Whether it is on the right of `p.data = ...`, where `detach()` would gain nothing while that assignment stays."""
    statement = ctx.document.statement(node)
    return isinstance(statement, ast.Assign) and any(data_use(target, ctx) for target in statement.targets)


def _can_go(data: Data, ctx: RuleContext) -> bool:
    term = ctx.term(data.node)
    if is_told_apart(data.node, data.tensor, ctx):
        return False
    if not ctx.graph_matters(term):
        return True
    # `keep = w.data` holds on to the old storage when `w.data` is assigned; `keep = w` would not.
    rebound = (store.owner for store in ctx.file.named.get("data", ()) if store.is_attribute_store)
    is_swapped = any(other.name == identifier(data.tensor) and not ctx.objects(other) for other in rebound)
    is_kept = isinstance(
        ctx.parent(data.node), ast.Assign | ast.Tuple | ast.List | ast.ListComp | ast.Call | ast.Return
    )
    value = ctx.value(data.tensor)
    is_plain = value.lacks_graph or (value.is_tensor and not value.may(Is.FLOAT))
    return is_plain and not ctx.gains_graph(term) and not (is_swapped and is_kept) and not _would_register(data, ctx)


def _would_register(data: Data, ctx: RuleContext) -> bool:
    """Whether the tensor is an `nn.Parameter` that goes into an attribute, where a module would register it."""
    is_parameter = any(PARAMETER in ctx.libraries(origin) for origin in ctx.origins(data.tensor))
    return is_parameter and any(term.is_attribute_store for term in ctx.follow(data.node).holders)
