import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.value import Is, Value
from torch_migrate_codemods.edits.calls import chain
from torch_migrate_codemods.findings import Finding, manual, safe_if
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.rules.api.arguments import operands
from torch_migrate_codemods.rules.dtypes.masks import complemented
from torch_migrate_codemods.syntax.document import identifier

_IN_PLACE = ("add_", "sub_")


@rule("TM603", "mask-arithmetic", on=(ast.BinOp, ast.AugAssign, ast.Call))
def mask_arithmetic(node: ast.BinOp | ast.AugAssign | ast.Call, code: Code) -> Finding | None:
    """Comparisons gave bytes, which could be counted with. Between bools, `+` means "or" and `-` raises.

    `mask.new(...)` likewise made bytes, and now makes a tensor that holds nothing above 1.

    Before:
        both = ((x > 0) + (y > 0)) == 2
    After:
        both = ((x > 0).byte() + (y > 0)) == 2
    Kept:
        either = (x > 0) | (y > 0)
    Reported:
        votes = x > 0
        votes += y > 0
    """
    if code.version >= (1, 2) or not code.uses_torch or complemented(node):
        return None
    sides = _sides(node, code)
    if not sides:
        return None
    terms = code.term(node).args if isinstance(node, ast.AugAssign) else [code.term(side) for side in sides]
    values = [code.value(term) for term in terms]
    found = next((index for index, value in enumerate(values) if _may_be_bool(value)), None)
    is_subtraction = isinstance(getattr(node, "op", None), ast.Sub) or identifier(getattr(node, "func", node)) == "sub"
    is_in_place = isinstance(node, ast.AugAssign) or identifier(getattr(node, "func", node)) in _IN_PLACE
    if found is None:
        return None
    message = "this comparison gave bytes, and gives bools now"
    if is_in_place and found == 0:
        return Finding(node, message, manual("add `.byte()` where the tensor is made"), fades=True)
    if not is_subtraction and not all(value.may(Is.MASK) and _may_be_tensor(value) for value in values):
        return None
    if not is_subtraction and any(value.is_byte for value in values):
        return None
    fix = safe_if(values[found].is_mask, "add `.byte()`", chain(sides[found], ".byte()"))
    return Finding(node, message, fix, fades=True)


def _sides(node: ast.BinOp | ast.AugAssign | ast.Call, code: Code) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        name = identifier(node.func)
        operation = code.operation(node) if name in ("add", "sub", "new", *_IN_PLACE) else None
        return operands(node, operation.is_method)[: 1 if name == "new" else 2] if operation else []
    if not isinstance(node.op, ast.Add | ast.Sub):
        return []
    return [node.left, node.right] if isinstance(node, ast.BinOp) else [node.target, node.value]


def _may_be_bool(value: Value) -> bool:
    return value.may(Is.BOOL) and value.is_like_tensor


def _may_be_tensor(value: Value) -> bool:
    return value.may(Is.TENSOR | Is.UNKNOWN)
