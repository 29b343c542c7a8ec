import ast

from torch_migrate_codemods.rule_api import (
    ANY_SHAPE,
    Is,
    LibraryInstance,
    RuleContext,
    Shape,
    Term,
    Use,
    Value,
    Violation,
    edit_arguments,
    lacks,
    likely,
    rule,
    safe,
)

_FUNCTIONS = frozenset({"log_softmax", "softmax", "softmin"})
_LAYERS = frozenset({"LogSoftmax", "Softmax", "Softmin"})
_DIM_FOR_USER = {
    **dict.fromkeys(("Categorical", "multinomial"), -1),
    **dict.fromkeys(("CrossEntropyLoss", "NLLLoss", "NLLLoss2d", "cross_entropy", "mm", "nll_loss", "t"), 1),
}
"""Before torch 0.4 the samplers took one or two dimensions, and the others two or four."""


@rule("TM703", "softmax-dim", on=ast.Call, named=_FUNCTIONS | _LAYERS)
def softmax_dim(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """A softmax with no `dim` is deprecated. It runs over dimension 0 of a 1-D or 3-D input, and 1 of any other.

    The fix is safe where the input's rank is known, or follows from what is done with the result. Otherwise it
    assumes a matrix.

    Before:
        rows = F.log_softmax(model(x))
        across = F.softmax(x.view(2, 2, 3))
    After:
        rows = F.log_softmax(model(x), dim=1)
        across = F.softmax(x.view(2, 2, 3), dim=0)
    Kept:
        rows = F.softmax(x, -1)
    """
    if ctx.library_name(node.func, "torch.nn.functional", _FUNCTIONS) and node.args and lacks(node, 1, "dim"):
        call = ctx.term(node)
        dims = {_dim(call, ctx.value(call.positional[0]).shape, ctx)}
    elif ctx.library_name(node.func, "torch.nn", _LAYERS) and lacks(node, 0, "dim"):
        dims = _dims_of_layer(ctx.term(node), ctx)
    else:
        return None
    dim = dims.pop() if len(dims) == 1 else None
    edit = edit_arguments(node, add={"dim": str(1 if dim is None else dim)})
    fix = likely("pass `dim=1`, or 0 for a 1-D or 3-D input", edit) if dim is None else safe(f"pass `dim={dim}`", edit)
    return Violation(node, "a softmax with no `dim` is deprecated", fix)


def _dim(result: Term, shape: Shape | None, ctx: RuleContext) -> int | None:
    rank = Value(shape=shape).rank
    if rank is not None:
        return 0 if rank in (0, 1, 3) else 1
    uses = ctx.final_uses(result).uses if ctx.version.has_variables else []
    dims = [(_DIM_FOR_USER[name], use) for use in uses for name in _users(use, ctx) if name in _DIM_FOR_USER]
    return max((dim for dim, use in dims if dim == -1 or _has_rank_of(result, use.operand, ctx)), default=None)


def _has_rank_of(result: Term, computed: Term, ctx: RuleContext) -> bool:
    """Whether it is computed from the result with no other tensor, against which a vector would be broadcast."""

    def only_tensor(term: Term) -> list[Term]:
        tensors = [each for each in ctx.elementwise_operands(term) if not ctx.value(each).only(Is.NUMBER)]
        return tensors if len(tensors) == 1 else []

    return result in ctx.trace_back(computed, only_tensor)


def _users(use: Use, ctx: RuleContext) -> list[str]:
    """The names of the functions or layers of torch that take the value as their first argument."""
    call = use.user
    if use.nesting or not call.is_call:
        return []
    if operation := ctx.operation(call):
        return [operation.name] if operation.operands[:1] == [use.operand] else []
    callees = ctx.objects(call.callee) if call.positional[:1] == [use.operand] else ()
    names = [callee.maker if isinstance(callee, LibraryInstance) else str(callee) for callee in callees]
    return [name.rpartition(".")[2] for name in names] if all(name.startswith("torch.") for name in names) else []


def _dims_of_layer(layer: Term, ctx: RuleContext) -> set[int | None]:
    """One for each place where the layer is called, alone or in an `nn.Sequential`."""
    holder = next((user for user in layer.users if user.is_call and layer in user.positional), None)
    if holder and ctx.libraries(holder) != ["torch.nn.Sequential"]:
        return {None}
    earlier = holder.positional[: holder.positional.index(layer)] if holder else []
    is_last = holder is None or holder.positional[-1] is layer
    if (shape := ctx.shape_through(earlier, ANY_SHAPE)) != ANY_SHAPE:
        return {_dim(layer, shape, ctx)}
    dims: set[int | None] = set()
    for use in ctx.follow(holder or layer).uses:
        if (use.is_callee or (use.is_receiver and use.user.method == "forward")) and use.user.positional:
            shape = ctx.shape_through(earlier, ctx.value(use.user.positional[0]).shape)
            dims.add(_dim(use.user if is_last else layer, shape, ctx))
        elif (use.user.is_call and not use.is_receiver) or _takes_a_layer(use):
            dims.add(None)
    return dims


def _takes_a_layer(use: Use) -> bool:
    """Whether it takes layers out of a `Sequential`, which can then be called on something else."""
    return use.is_owner and not use.nesting and (use.user.is_subscript or use.user.is_item)
