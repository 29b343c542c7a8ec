import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.torch_api import words
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import replace
from torch_migrate_codemods.findings import Finding, safe
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.rules.api.arguments import argument
from torch_migrate_codemods.rules.dtypes.masks import as_bool, complemented, is_bool
from torch_migrate_codemods.symptom import Symptom
from torch_migrate_codemods.syntax.document import identifier

_TAKE_A_MASK = words("masked_fill masked_fill_ masked_scatter masked_scatter_ masked_select")


@rule("TM601", "byte-mask", on=(ast.Call, ast.Subscript), symptoms=(Symptom.MASK_TYPE,), named=_TAKE_A_MASK)
def byte_mask(node: ast.Call | ast.Subscript, code: Code) -> Finding | None:
    """A mask must be a bool tensor: `masked_fill` and its like raise on a ByteTensor, and indexing warns.

    In code for a torch that had no bool tensors, a mask of unknown origin is converted too, which changes nothing
    if it is bool already.

    Before:
        mask = torch.ByteTensor([1, 0, 1])
        kept = x[0][mask]
        filled = x.masked_fill(1 - mask, 0)
    After:
        mask = torch.ByteTensor([1, 0, 1])
        kept = x[0][mask.bool()]
        filled = x.masked_fill(~mask.bool(), 0)
    Kept:
        filled = x.masked_fill(x < 0, 0)
    """
    mask = _argument(node, code) if isinstance(node, ast.Call) else _index(node, code)
    if mask is None or is_bool(mask, code):
        return None
    if inner := complemented(mask):
        edit = replace(mask, "~{}", as_bool(inner, code))
    else:
        edit = replace(mask, "{}", as_bool(mask, code))
    return Finding(mask, f"{code.quote(mask)} must be a bool tensor now", safe("convert it", edit))


def _argument(call: ast.Call, code: Code) -> ast.expr | None:
    operation = code.operation(call) if identifier(call.func) in _TAKE_A_MASK else None
    mask = argument(call, 0 if operation.is_method else 1, "mask") if operation else None
    if mask is None or isinstance(mask, ast.Starred):
        return None
    value = code.value(mask)
    return mask if value.may(Is.TENSOR | Is.UNKNOWN) and (code.version < (1, 2) or value.is_byte) else None


def _index(node: ast.Subscript, code: Code) -> ast.expr | None:
    if code.version >= (2, 0) or not code.uses_torch:
        return None
    for index in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
        if not isinstance(index, ast.Constant | ast.Slice):
            value = code.value(index)
            is_byte = value.is_mask and value.may(Is.BYTE) and value.is_like_tensor
            if is_byte and not code.value(node.value).may(Is.ARRAY | Is.BOX):
                return index
    return None
