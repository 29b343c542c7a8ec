import ast

from torch_migrate_codemods.rule_api import (
    FACTORIES,
    VARIABLE,
    Fix,
    Is,
    Joined,
    RuleContext,
    Template,
    Violation,
    identifier,
    is_literal,
    keyword,
    likely,
    manual,
    replace,
    rule,
    safe,
)
from torch_migrate_codemods.rules.data.constant_tensor import as_constant_tensor
from torch_migrate_codemods.rules.data.identity import is_told_apart
from torch_migrate_codemods.rules.variable.type_tests import is_known_not_variable


@rule("TM101", "variable-call", on=ast.Call, named=["Variable"])
def variable_call(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """`Variable(t)` has been unnecessary since torch 0.4, and now means `t.detach()`.

    The wrapper goes where `t` has no graph, which torch 0.3 guaranteed. `detach()` takes its place where `t` may
    have one, or where a later write would give one to `t` itself. With `requires_grad=True` it made a new leaf on
    the same storage, so a tensor that has other users is detached first.

    Before:
        x, y = Variable(x), Variable(y.long())
        w = Variable(torch.randn(3), requires_grad=True)
        probe = Variable(x, requires_grad=True)
        frozen = Variable(model(x))
    After:
        y = y.long()
        w = torch.randn(3, requires_grad=True)
        probe = x.detach().requires_grad_()
        frozen = model(x).detach()
    Kept:
        class Variable:
            def __init__(self, name):
                self.name = name
        price = Variable('price')
    """
    if not ctx.refers_to(node.func, VARIABLE) or keyword(node, "volatile"):
        return None
    return Violation(node, "`Variable` is deprecated: tensors carry their own graph", _fix(node, ctx))


def _fix(node: ast.Call, ctx: RuleContext) -> Fix:
    given = dict(zip(("data", "requires_grad", "more"), node.args, strict=False))
    given |= {argument.arg or "more": argument.value for argument in node.keywords}
    data, flag = given.pop("data", None), given.pop("requires_grad", None)
    if given or data is None or any(isinstance(arg, ast.Starred) for arg in node.args):
        return manual("use the tensor itself, with `requires_grad_()` or `torch.no_grad()` for the flags passed here")
    if flag is not None and not is_literal(flag, False):
        return _new_leaf(node, data, flag, ctx)
    if _may_have_graph(node, data, ctx) or _needs_own_identity(node, data, ctx):
        return safe("use `.detach()`", replace(node, "{}.detach()", data))
    return safe("use the tensor itself", replace(node, "{}", as_constant_tensor(data, ctx) or data))


def _may_have_graph(node: ast.Call, data: ast.expr, ctx: RuleContext) -> bool:
    if is_known_not_variable(node, data, ctx):
        return False
    value = ctx.value(data)
    # Torch 0.3 refused to wrap what was computed from a Variable, so such code is later than it looks.
    is_old = ctx.version.has_variables and not (value.may(Is.FROM_VARIABLE) and value.may(Is.UNTRACED))
    return value.has_graph if is_old else not value.lacks_graph


def _is_private(data: ast.expr, ctx: RuleContext) -> bool:
    """Whether a change to this tensor object, as opposed to its storage, can affect nothing else."""
    is_detached = identifier(data) == "data" or (isinstance(data, ast.Call) and identifier(data.func) == "detach")
    return is_detached or ctx.is_owned(data)


def _needs_own_identity(node: ast.Call, data: ast.expr, ctx: RuleContext) -> bool:
    return not _is_private(data, ctx) and (ctx.gains_graph(node) or is_told_apart(node, data, ctx))


def _new_leaf(node: ast.Call, data: ast.expr, flag: ast.expr, ctx: RuleContext) -> Fix:
    value = ctx.value(data)
    if is_literal(flag, True) and value.is_tensor and not value.may(Is.FLOAT):
        return likely("drop it: an integer tensor can no longer require grad", replace(node, "{}", data))
    if is_known_not_variable(node, data, ctx):
        return manual("the test before it no longer tells plain tensors from the rest: test `requires_grad` instead")
    operation = ctx.operation(data)
    is_factory = operation and operation.name in FACTORIES and not operation.is_method
    if is_factory and isinstance(data, ast.Call) and not keyword(data, "requires_grad") and not keyword(data, None):
        arguments = Joined([*data.args, *data.keywords, Template("requires_grad={}", flag)])
        if data.lineno == data.end_lineno:
            return safe("pass `requires_grad` to the factory", replace(node, "{}({})", data.func, arguments))
    is_new = _is_private(data, ctx) and not _may_have_graph(node, data, ctx)
    method = "requires_grad_" if is_new else "detach().requires_grad_"
    argument = "" if is_literal(flag, True) else flag
    return safe(f"use `.{method}()`", replace(node, f"{{}}.{method}({{}})", data, argument))
