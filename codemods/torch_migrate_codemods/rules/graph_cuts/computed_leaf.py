import ast

from torch_migrate_codemods.rule_api import (
    PARAMETER,
    Edit,
    Is,
    RuleContext,
    Stage,
    Symptom,
    Term,
    Violation,
    edit_arguments,
    identifier,
    is_literal,
    keyword,
    replace,
    rule,
    surround,
    unsafe,
)
from torch_migrate_codemods.rules.graph_cuts.parameter_cast import CASTS, leaf_uses

_UNCHANGED = ("contiguous", "cpu", "float", "requires_grad_")
_SYMPTOMS = (Symptom.NOT_A_LEAF, Symptom.NO_GRADIENT, Symptom.LOST_GRADIENT)


@rule(
    "TM437", "computed-leaf", on=ast.Call, stage=Stage.FAULTS, symptoms=_SYMPTOMS, needs=("Parameter", "requires_grad")
)
def computed_leaf(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """A new leaf is scaled or reshaped at once, so the tensor that is to be trained is not the leaf.

    Only the nameless leaf gets a gradient. An optimizer refuses the result, its `.grad` stays None, and a module does
    not register it. The fix computes the initial values first.

    Before:
        w = torch.randn(3, 3, requires_grad=True) * 0.01
        fit = torch.optim.SGD([w], lr=0.1)
    After:
        w = (torch.randn(3, 3) * 0.01).requires_grad_()
        fit = torch.optim.SGD([w], lr=0.1)
    Kept:
        raw = torch.randn(3, 3, requires_grad=True)
        w = raw * 0.01
        fit = torch.optim.SGD([raw], lr=0.1)
    """
    plain = _without_flag(node, ctx)
    steps = _steps_from(ctx.term(node), ctx) if plain else []
    if plain is None or all(step.method in _UNCHANGED for step in steps):
        return None
    leaf, top = ctx.term(node), steps[-1]
    is_direct_cast = steps[0].method in CASTS and steps[0].receiver is leaf and leaf in ctx.origins(top)
    is_parameter, result = ctx.refers_to(node.func, PARAMETER), ctx.node(top)
    ends = leaf_uses(top, ctx, is_parameter=is_parameter)
    if is_direct_cast or result is None or not ends:
        return None
    if is_parameter:
        made = surround(result, ctx.document.source(node.func) + "(", ")")
    else:
        made = surround(result, *(("(", ").requires_grad_()") if top.is_operator else ("", ".requires_grad_()")))
    message = f"{ctx.quote(result)} is computed from the new leaf, so it is no leaf and is not trained"
    return Violation(
        result, message, unsafe("compute it first, then make the leaf", made, plain), {"taken for a leaf": ends[0]}
    )


def _without_flag(node: ast.Call, ctx: RuleContext) -> Edit | None:
    """For a call that makes a leaf, the edit after which it makes a plain tensor."""
    name, flag = identifier(node.func), keyword(node, "requires_grad")
    if name == "Parameter" and ctx.refers_to(node.func, PARAMETER):
        is_trained = len(node.args) == 1 and (not flag or is_literal(flag.value, True))
        return replace(node, "{}", node.args[0]) if is_trained else None
    if flag and is_literal(flag.value, True) and ctx.value(node).may(Is.LEAF):
        return edit_arguments(node, drop=[flag])
    if name == "requires_grad_" and isinstance(node.func, ast.Attribute) and ctx.is_fresh(node.func.value):
        is_on = all(is_literal(arg, True) for arg in node.args) and not node.keywords
        return replace(node, "{}", node.func.value) if is_on and ctx.value(node.func.value).lacks_graph else None
    return None


def _steps_from(leaf: Term, ctx: RuleContext) -> list[Term]:
    """The operations that follow on a leaf which nothing else can name, as in `w = leaf * 2` and `w = w.t()`."""
    steps: list[Term] = []
    current = leaf
    while len(current.users) == 1:
        user = current.users[0]
        if user.is_assignment and len(user.users) == 1 and _is_replaced_at_once(user, ctx):
            current = user.users[0]
            continue
        user = user.call or user if user.is_attribute else user
        others = [each for each in (user.arguments if user.is_call else user.operands) if each is not current]
        is_operation = (
            user.is_binary or user.is_unary or (user.is_attribute and user.name == "T") or ctx.operation(user)
        )
        if not is_operation or not ctx.value(user).has_graph or any(ctx.value(each).has_graph for each in others):
            break
        steps.append(current := user)
    return steps


def _is_replaced_at_once(bind: Term, ctx: RuleContext) -> bool:
    read = bind.users[0]
    is_sibling = (read.statement.parent, read.statement.arm) == (bind.statement.parent, bind.statement.arm)
    names = [term.name for term in read.statement.terms() if term.is_assignment] if read.is_variable else []
    return is_sibling and names == [bind.name]
