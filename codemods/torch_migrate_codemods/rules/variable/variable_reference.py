import ast

from torch_migrate_codemods.rule_api import (
    VARIABLE,
    Edit,
    Fix,
    Joined,
    Lib,
    Part,
    RuleContext,
    Violation,
    identifier,
    likely,
    manual,
    replace,
    rule,
    safe,
)
from torch_migrate_codemods.rules.variable.type_tests import type_test

TENSOR = Lib("torch.Tensor")


@rule("TM103", "variable-reference", on=(ast.Name, ast.Attribute, ast.Constant), named=["Variable"])
def variable_reference(node: ast.Name | ast.Attribute | ast.Constant, ctx: RuleContext) -> Violation | None:
    """`Variable` as a type is `torch.Tensor` now, and as a function `torch.Tensor.detach`.

    Before:
        def scale(t: Variable) -> Variable:
            return 2 * t
        a, b = map(Variable, (x, y))
    After:
        def scale(t: torch.Tensor) -> torch.Tensor:
            return 2 * t
        a, b = (x, y)
    Kept:
        label = 'Variable'
    """
    if isinstance(node, ast.Constant):
        return _quoted_annotation(node, ctx)
    if not ctx.refers_to(node, VARIABLE) or not isinstance(node.ctx, ast.Load) or ctx.document.call_of(node):
        return None
    parent = ctx.parent(node)
    is_alias = isinstance(parent, ast.Assign) and all(isinstance(target, ast.Name) for target in parent.targets)
    if (
        is_alias
        or identifier(parent) == "_execution_engine"
        or type_test(ctx.parent(parent) if isinstance(parent, ast.Tuple | ast.List) else parent, ctx)
    ):
        return None
    return Violation(node, "`Variable` is deprecated", _fix(node, parent, ctx))


def _is_annotation(node: ast.AST, ctx: RuleContext) -> bool:
    parent = ctx.parent(node)
    if isinstance(parent, ast.Subscript | ast.Tuple | ast.List | ast.BinOp):
        return _is_annotation(parent, ctx)
    return node in (getattr(parent, "annotation", None), getattr(parent, "returns", None))


def _quoted_annotation(node: ast.Constant, ctx: RuleContext) -> Violation | None:
    if node.value not in ("Variable", "autograd.Variable", VARIABLE) or not _is_annotation(node, ctx):
        return None
    bindings = ctx.file.module.bindings.get("Variable", ())
    if node.value == "Variable" and not any(ctx.qualified(bind) == VARIABLE for bind in bindings):
        return None
    return Violation(node, "`Variable` is deprecated", safe("use `torch.Tensor`", replace(node, "{}", TENSOR)))


def _fix(node: ast.expr, parent: ast.AST, ctx: RuleContext) -> Fix:
    if isinstance(parent, ast.ClassDef | ast.Attribute):
        return manual("`Variable` is no longer the class of any tensor: use `torch.Tensor` or `nn.Parameter`")
    if isinstance(parent, ast.Call) and identifier(parent.func) == "map" and len(parent.args) == 2:
        items, user = parent.args[1], ctx.parent(parent)
        is_unpacked = isinstance(user, ast.Assign) and isinstance(user.targets[0], ast.Tuple | ast.List)
        is_consumed = (
            is_unpacked
            or isinstance(user, ast.For | ast.Starred)
            or identifier(getattr(user, "func", user)) in ("list", "tuple")
        )
        held = ctx.items(items)
        is_plain = not held.has_graph if ctx.version.has_variables else held.lacks_graph
        if is_consumed and is_plain and not ctx.gains_graph(parent):
            return safe("use the tensors themselves", replace(parent, "{}", items))
        return safe("use `torch.Tensor.detach`", replace(node, "{}.detach", TENSOR))
    uses = ctx.follow(node).uses
    calls = [use.user for use in uses if use.is_callee]
    if any(len(call.arguments) > 1 for call in calls):
        return manual("it is called with flags elsewhere: use `requires_grad_()` or `torch.no_grad()` there")
    tests = [use for use in uses if ctx.libraries(use.user) in (["builtins.isinstance"], ["builtins.issubclass"])]
    if calls and tests:
        return manual("it is both called and tested for: use `torch.Tensor.detach` and `torch.Tensor`")
    if calls:
        return safe("use `torch.Tensor.detach`", replace(node, "{}.detach", TENSOR))
    beside_type = isinstance(parent, ast.Call) and any(identifier(getattr(a, "func", a)) == "type" for a in parent.args)
    is_type_call = isinstance(parent, ast.Call) and "instance" in identifier(parent.func).lower()
    is_passed = isinstance(parent, ast.Call | ast.keyword) or (not tests and any(use.user.is_call for use in uses))
    if _is_annotation(node, ctx) or beside_type or is_type_call or not is_passed:
        return safe("use `torch.Tensor`", _as_type(node, parent, ctx))
    return likely("use `torch.Tensor.detach` if it is called, else `torch.Tensor`", replace(node, "{}.detach", TENSOR))


def _as_type(node: ast.expr, parent: ast.AST, ctx: RuleContext) -> Edit:
    """In a union that has `torch.Tensor` already, `Variable` just goes."""
    union = ctx.parent(parent) if isinstance(parent, ast.Tuple) else None
    if isinstance(parent, ast.Tuple) and isinstance(union, ast.Subscript) and identifier(union.value) == "Union":
        others: list[Part] = [option for option in parent.elts if option is not node]
        if any(ctx.refers_to(option, TENSOR.name) for option in parent.elts):
            return (
                replace(union, "{}[{}]", union.value, Joined(others)) if others[1:] else replace(union, "{}", *others)
            )
    return replace(node, "{}", TENSOR)
