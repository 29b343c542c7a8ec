import ast

from torch_migrate_codemods.rule_api import (
    PARAMETER,
    VARIABLE,
    WRITES,
    Effect,
    Is,
    RuleContext,
    Term,
    Use,
    Violation,
    drop_attribute,
    identifier,
    manual,
    replace,
    rule,
    safe_if,
    same_code,
)
from torch_migrate_codemods.rules.data.data_uses import Data, Role, bypass, data_use, is_array
from torch_migrate_codemods.rules.data.no_grad import can_run_without_grad, under_no_grad


@rule("TM212", "data-assign", on=ast.Attribute, named=["data"])
def data_assign(node: ast.Attribute, ctx: RuleContext) -> Violation | None:
    """`p.data = value` gives `p` another storage; `copy_` writes into the one it has.

    The two agree when the value is a new tensor of the same shape and type, and nothing holds on to the old
    storage. The fix is safe for a value computed elementwise from `p`, if every use of the storage is in sight.
    That is not so for a module's parameter, which `state_dict()` or a tied model may share. A swap, a shared
    tensor or a change of shape, type or device needs the assignment.

    Before:
        model.weight.data = model.weight.data.clamp(-0.1, 0.1)
    After:
        with torch.no_grad():
            model.weight.copy_(model.weight.clamp(-0.1, 0.1))
    Reported:
        model.weight.data = x
    """
    data = data_use(node, ctx)
    if data is None or data.role is not Role.ASSIGN:
        return None
    statement = data.user
    message = f"assigning to {ctx.quote(node)} swaps the tensor's storage behind autograd's back"
    if isinstance(statement, ast.Assign) and statement.targets == [node] and _is_plain_local(data, statement, ctx):
        is_proven = data.is_proven and not _is_told_from_value(data, statement, ctx)
        return Violation(node, message, safe_if(is_proven, "assign to the variable", drop_attribute(node)))
    sharing = ctx.any_storage_use(data.tensor, lambda use: _shares_storage(use, ctx))
    if (
        not isinstance(statement, ast.Assign)
        or statement.targets != [node]
        or sharing.is_proved
        or not _could_copy(data, statement, ctx)
    ):
        choices = (
            "use `copy_` under `torch.no_grad()` if shape and type stay and nothing shares the storage, else keep it"
        )
        return Violation(node, message, manual(choices))
    if saver := ctx.pending_saver(data.tensor, node):
        return bypass(data, saver, ctx)
    edits = [replace(statement, "{}.copy_({})", data.tensor, statement.value)]
    is_plain = ctx.value(data.tensor).lacks_graph and ctx.value(statement.value).lacks_graph
    if not is_plain and not ctx.is_grad_off(node):
        edits.append(under_no_grad(statement, ctx))
    is_same_form = _has_shape_of(statement.value, data.tensor, ctx) and _has_type_of(statement.value, data.tensor, ctx)
    is_proven = data.is_proven and sharing.is_refuted and is_same_form and not _may_overlap(data, ctx)
    return Violation(node, message, safe_if(is_proven, "use `copy_` under `torch.no_grad()`", *edits))


def _may_overlap(data: Data, ctx: RuleContext) -> bool:
    """Whether the tensor was made by `expand`, so that several of its elements are one in memory."""

    def wrapped(term: Term) -> list[Term]:
        return term.positional[:1] if term.is_call and ctx.qualified(term.callee) in (PARAMETER, VARIABLE) else []

    return any(term.method in ("expand", "expand_as") for term in ctx.trace_back(data.tensor, wrapped))


def _is_plain_local(data: Data, statement: ast.Assign, ctx: RuleContext) -> bool:
    """Whether the tensor has no graph and only this variable holds it, so that rebinding that does the same."""
    read = ctx.term(data.tensor)
    definition = read.definition
    if definition is None or not definition.is_assignment:
        return False
    made = definition.stored
    is_new = ctx.is_fresh(made) or (made.is_call and ctx.value(made.callee).only(Is.MODULE))
    is_unshared = all(other.order > read.order or other.statement is read.statement for other in definition.reads)
    is_once = definition.statement.loops() == read.statement.loops() and not ctx.outside_readers(definition)
    is_reshaped = any(write.resizes for write in ctx.writes(definition))
    is_private = is_new and is_unshared and is_once and not is_reshaped
    return is_private and ctx.value(read).lacks_graph and ctx.value(statement.value).lacks_graph


def _is_told_from_value(data: Data, statement: ast.Assign, ctx: RuleContext) -> bool:
    """Whether it may matter that the variable becomes another name for the tensor that is assigned."""
    own = ctx.origins(data.tensor)
    is_alias = all(origin.name == "data" or origin in own for origin in ctx.origins(statement.value))
    return not is_alias and not ctx.is_owned(statement.value)


def _shares_storage(use: Use, ctx: RuleContext) -> bool:
    """Whether a use keeps another tensor or an array on the same storage, or gives the tensor that of another."""
    user, value = use.user, ctx.value(use.user)
    if user.is_attribute_store:
        return user.name == "data" and not ctx.is_fresh(user.stored)
    is_new = ctx.is_fresh(user) or user.name == "grad" or not value.may(Is.TENSOR | Is.ARRAY)
    if not ctx.view_base(user) and (is_new or value.may(Is.NODE)):
        return False
    return not ctx.is_owned(use.operand) and any(term.is_holder for term in ctx.follow(user).terms)


def _could_copy(data: Data, statement: ast.Assign, ctx: RuleContext) -> bool:
    value = statement.value
    is_untied = isinstance(value, ast.Call) and identifier(value.func) in ("clone", "deepcopy")
    if is_untied and any(same_code(part, data.tensor) for part in ast.walk(value)):
        return False
    if not ctx.is_fresh(value) or _is_storage_held(data, ctx) or not can_run_without_grad(statement, ctx):
        return False
    calls = [identifier(part.func) for part in ast.walk(value) if isinstance(part, ast.Call)]
    sizes = (part for part in ast.walk(value) if identifier(part) in ("size", "shape"))
    measured = {inner for size in sizes for inner in ast.walk(size)}
    is_reworked = any(same_code(part, data.tensor) for part in ast.walk(value) if part not in measured)
    changes_type = any(name in ("cuda", "cpu", "double", "half", "to", "type") for name in calls)
    return not changes_type and (not is_reworked or _has_shape_of(value, data.tensor, ctx))


def _is_storage_held(data: Data, ctx: RuleContext) -> bool:
    """Whether the file keeps `tensor.data` or `tensor.detach()` of something by that name, as a swap does."""
    for name in ("data", "detach"):
        for read in ctx.file.named.get(name, ()):
            if read.is_attribute and read.owner.name == ctx.term(data.tensor).name:
                held = ctx.aliases(read if name == "data" else read.users[0] if read.users else read)
                if any(term.is_holder for term in held.terms):
                    return True
    return False


def _has_type_of(value: ast.expr, tensor: ast.expr, ctx: RuleContext) -> bool:
    """Whether an elementwise `value` keeps the tensor's dtype and device, and no operand of it is unknown."""
    operations = [operation for part in ast.walk(value) if (operation := ctx.operation(part))]
    is_made = any(each.effect is Effect.CREATE and not each.name.endswith("_like") for each in operations)
    has_keyword = any(isinstance(part, ast.keyword) and part.arg in ("dtype", "device") for part in ast.walk(value))
    operands = [side for part in ast.walk(value) if isinstance(part, ast.BinOp) for side in (part.left, part.right)]
    is_known = not any(ctx.value(each).may(Is.UNKNOWN) or is_array(each, ctx) for each in operands)
    is_known = is_known and not any(isinstance(getattr(each, "value", None), complex) for each in operands)
    return is_known and not is_made and not has_keyword and not ctx.value(tensor).may(Is.INTEGER | Is.MASK)


def _has_shape_of(value: ast.expr, tensor: ast.expr, ctx: RuleContext) -> bool:
    """Whether `value` is built elementwise from `tensor`, its gradient and numbers, or made in its size."""

    def is_own(node: ast.expr) -> bool:
        match node:
            case ast.Attribute(value=owner, attr="data" | "grad") | ast.Starred(value=owner):
                return is_own(owner)
            case ast.BinOp(left=left, right=right, op=operator) if not isinstance(operator, ast.MatMult):
                return _all_fit([left, right])
            case ast.UnaryOp(operand=operand):
                return is_own(operand)
            case (
                ast.Attribute(value=owner, attr="shape")
                | ast.Call(func=ast.Attribute(value=owner, attr="size"), args=[])
            ):
                return is_own(owner)
            case ast.Call(func=func, args=args) if operation := ctx.operation(node):
                operands = [func.value, *args] if operation.is_method and isinstance(func, ast.Attribute) else args
                is_sized = operation.effect is Effect.CREATE and len(operands) == 1
                is_elementwise = operation.effect in (Effect.POINTWISE, Effect.DETACH) or operation.name in WRITES
                return (is_sized or is_elementwise) and _all_fit(operands)
        return same_code(node, tensor)

    def _all_fit(nodes: list[ast.expr]) -> bool:
        others = [node for node in nodes if not is_own(node)]
        return len(others) < len(nodes) and not any(
            ctx.value(n).may(Is.TENSOR | Is.FROM_TENSOR) and ctx.value(n).rank != 0 for n in others
        )

    return is_own(value)
