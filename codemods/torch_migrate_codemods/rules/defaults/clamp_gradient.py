import ast

from torch_migrate_codemods.rule_api import (
    PARAMETER,
    Ended,
    Is,
    Lib,
    Part,
    RuleContext,
    Template,
    Term,
    Violation,
    identifier,
    is_literal,
    is_pure,
    manual,
    replace,
    rule,
    safe_if,
)
from torch_migrate_codemods.rules.library_calls import bound_arguments

_PARAMETERS = {"clamp": "input min max", "clip": "input min max", "clamp_min": "input min", "clamp_max": "input max"}
_FILLS = {"zeros": 0, "zeros_like": 0, "ones": 1, "ones_like": 1}


@rule("TM710", "clamp-gradient", on=ast.Call, named=_PARAMETERS, changed_in=Ended.CLAMP_GRADIENT)
def clamp_gradient(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """`clamp` passes no gradient to a value on its bound, so a parameter that starts there never moves.

    Before:
        gate = nn.Parameter(torch.zeros(3))
        out = x * gate.clamp(min=0)
    After:
        gate = nn.Parameter(torch.zeros(3))
        out = x * torch.where(gate < 0, 0, gate)
    Kept:
        gate = nn.Parameter(torch.ones(3))
        out = x * gate.clamp(min=0)
    """
    operation = ctx.operation(node) if ctx.uses_torch else None
    given = bound_arguments(node, _PARAMETERS[operation.name], is_method=operation.is_method) if operation else None
    if not given or "input" not in given or not ctx.may_build_graph(node):
        return None
    tensor = given.pop("input")
    bounds = {side: bound for side, bound in given.items() if not is_literal(bound, None)}
    starts = {start for term in ctx.trace_back(tensor, lambda _: []) if (start := _start(term, ctx)) is not None}
    if not any(isinstance(bound, ast.Constant) and bound.value in starts for bound in bounds.values()):
        return None
    message = f"{ctx.quote(tensor)} starts on a bound of `clamp`, where it gets no gradient now"
    limits = [ctx.value(bound) for bound in bounds.values()]
    is_optional = any(limit.may(Is.NONE) for limit in limits)
    if is_optional or ctx.value(tensor).may(Is.ARRAY) or not all(map(is_pure, (tensor, *bounds.values()))):
        return Violation(node, message, manual("use `torch.where`, or start it inside the bounds"))
    new: Part = tensor
    for side, bound in bounds.items():
        new = Template(
            "{}({} < {}, {}, {})" if side == "min" else "{}({} > {}, {}, {})",
            Lib("torch.where"),
            tensor,
            bound,
            bound,
            new,
        )
    is_tensor = identifier(node.func) != "clip" or ctx.is_surely_tensor(tensor)
    is_proven = is_tensor and not any(limit.may(Is.UNKNOWN) for limit in limits)
    return Violation(node, message, safe_if(is_proven, "use `torch.where`", replace(node, "{}", new)))


def _start(term: Term, ctx: RuleContext) -> object:
    """The number that fills a new parameter, if it is one."""
    if ctx.libraries(term) != [PARAMETER] or not term.positional:
        return None
    operation = ctx.operation(term.positional[0].source)
    if operation is None or operation.name not in ("tensor", *_FILLS):
        return None
    data = operation.operands[0] if operation.name == "tensor" and operation.operands else None
    only = data.operands[0] if data and data.is_container and len(data.operands) == 1 else data
    return only.constant if only and only.is_literal else _FILLS.get(operation.name)
