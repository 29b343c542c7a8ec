import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.flow import follow
from torch_migrate_codemods.analysis.terms import Op
from torch_migrate_codemods.analysis.torch_api import VARIABLE
from torch_migrate_codemods.edits import Edit, Joined, Lib, Part, replace
from torch_migrate_codemods.findings import Finding, Fix, likely, manual, safe
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.rules.variable.type_tests import type_test
from torch_migrate_codemods.syntax.document import identifier

TENSOR = Lib("torch.Tensor")


@rule("TM103", "variable-reference", on=(ast.Name, ast.Attribute, ast.Constant), named=["Variable"])
def variable_reference(node: ast.Name | ast.Attribute | ast.Constant, code: Code) -> Finding | None:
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
        return _quoted_annotation(node, code)
    if not code.refers_to(node, VARIABLE) or not isinstance(node.ctx, ast.Load) or code.document.call_of(node):
        return None
    parent = code.parent(node)
    is_alias = isinstance(parent, ast.Assign) and all(isinstance(target, ast.Name) for target in parent.targets)
    if (
        is_alias
        or identifier(parent) == "_execution_engine"
        or type_test(code.parent(parent) if isinstance(parent, ast.Tuple | ast.List) else parent, code)
    ):
        return None
    return Finding(node, "`Variable` is deprecated", _fix(node, parent, code))


def _is_annotation(node: ast.AST, code: Code) -> bool:
    parent = code.parent(node)
    if isinstance(parent, ast.Subscript | ast.Tuple | ast.List | ast.BinOp):
        return _is_annotation(parent, code)
    return node in (getattr(parent, "annotation", None), getattr(parent, "returns", None))


def _quoted_annotation(node: ast.Constant, code: Code) -> Finding | None:
    if node.value not in ("Variable", "autograd.Variable", VARIABLE) or not _is_annotation(node, code):
        return None
    bindings = code.summary.module.bindings.get("Variable", ())
    if node.value == "Variable" and not any(code.project.names.qualified(bind) == VARIABLE for bind in bindings):
        return None
    return Finding(node, "`Variable` is deprecated", safe("use `torch.Tensor`", replace(node, "{}", TENSOR)))


def _fix(node: ast.expr, parent: ast.AST, code: Code) -> Fix:
    if isinstance(parent, ast.ClassDef | ast.Attribute):
        return manual("`Variable` is no longer the class of any tensor: use `torch.Tensor` or `nn.Parameter`")
    if isinstance(parent, ast.Call) and identifier(parent.func) == "map" and len(parent.args) == 2:
        items, user = parent.args[1], code.parent(parent)
        is_unpacked = isinstance(user, ast.Assign) and isinstance(user.targets[0], ast.Tuple | ast.List)
        is_consumed = (
            is_unpacked
            or isinstance(user, ast.For | ast.Starred)
            or identifier(getattr(user, "func", user)) in ("list", "tuple")
        )
        held = code.project.values.items(code.term(items))
        if is_consumed and (not held.has_graph if code.version.has_variables else held.lacks_graph):
            return safe("use the tensors themselves", replace(parent, "{}", items))
        return safe("use `torch.Tensor.detach`", replace(node, "{}.detach", TENSOR))
    uses = follow(code.project.calls, [code.term(node)]).uses
    calls = [use.user for use in uses if use.user.op is Op.CALL and use.user.args[0] is use.operand]
    if any(len(call.args) > 2 for call in calls):
        return manual("it is called with flags elsewhere: use `requires_grad_()` or `torch.no_grad()` there")
    if calls:
        return safe("use `torch.Tensor.detach`", replace(node, "{}.detach", TENSOR))
    beside_type = isinstance(parent, ast.Call) and any(identifier(getattr(a, "func", a)) == "type" for a in parent.args)
    is_type_call = isinstance(parent, ast.Call) and "instance" in identifier(parent.func).lower()
    if _is_annotation(node, code) or beside_type or is_type_call or not isinstance(parent, ast.Call | ast.keyword):
        return safe("use `torch.Tensor`", _as_type(node, parent, code))
    return likely("use `torch.Tensor.detach` if it is called, else `torch.Tensor`", replace(node, "{}.detach", TENSOR))


def _as_type(node: ast.expr, parent: ast.AST, code: Code) -> Edit:
    """In a union that has `torch.Tensor` already, `Variable` just goes."""
    union = code.parent(parent) if isinstance(parent, ast.Tuple) else None
    if isinstance(parent, ast.Tuple) and isinstance(union, ast.Subscript) and identifier(union.value) == "Union":
        others: list[Part] = [option for option in parent.elts if option is not node]
        if any(code.refers_to(option, TENSOR.name) for option in parent.elts):
            return (
                replace(union, "{}[{}]", union.value, Joined(others)) if others[1:] else replace(union, "{}", *others)
            )
    return replace(node, "{}", TENSOR)
