import ast
import re

from torch_migrate_codemods.analysis import torch_api
from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.flow import Use, follow
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import Part, Template, replace
from torch_migrate_codemods.findings import Finding, safe_if, unsafe
from torch_migrate_codemods.registry import Stage, rule
from torch_migrate_codemods.rules.data.shared import Role, data_use
from torch_migrate_codemods.symptom import Symptom
from torch_migrate_codemods.syntax.document import identifier, is_literal

_NUMBER_FORMAT = re.compile(r"%[-+ 0-9.]*[dfeg]|\{[^}]*:[^}]*[dfeg%]\}")
_TAKE_NUMBERS = ("builtins.float", "builtins.int", "builtins.round", "builtins.range", "math.")


@rule("TM201", "scalar-index", on=ast.Subscript, stage=Stage.MEANING)
def scalar_index(node: ast.Subscript, code: Code) -> Finding | None:
    """`loss.data[0]` read a Python number; a loss is 0-dim now, and an element is a tensor.

    Indexing the `.data` of a matrix gives a row, as it always did, and is left to TM202. Where neither the
    tensor's rank nor the use of the result tells which it is, the fix is unsafe.

    Before:
        total = criterion(model(x), y).data[0]
        first = x.sum(1).data[1]
    After:
        total = criterion(model(x), y).item()
        first = x.sum(1)[1].item()
    Kept:
        first = x[0]
    """
    if ".data" not in code.document.text or not isinstance(node.ctx, ast.Load) or _is_indexed(node, code):
        return None
    base, subscripts = _peel(node)
    indices = [index for s in subscripts for index in (s.slice.elts if isinstance(s.slice, ast.Tuple) else [s.slice])]
    tensor, is_array = _without_moves(base)
    data = data_use(tensor, code)
    is_first = all(is_literal(index, 0) for index in indices)
    if not (data or is_first) or (data and data.role is not Role.READ):
        return None
    value = code.value(base)
    if not data and not (value.may(Is.FROM_DATA) and value.only(Is.TENSOR | Is.NUMBER | Is.ARRAY) and value.rank == 0):
        return None
    source = data.tensor if data else tensor
    is_proven = not data or data.is_proven
    if (
        is_first
        and value.is_single
        and value.rank in (0, len(indices))
        and (value.rank == 0 or code.version.has_variables)
    ):
        message = f"{code.quote(node)} reads a number from a one-element tensor"
        fix = safe_if(is_proven, "use `.item()`", replace(node, "{}.item()", _without_moves(source)[0]))
        return Finding(node, message, fix, symptoms=(Symptom.ZERO_DIM,) * (value.rank == 0))
    if is_array or not data or not all(code.value(index).may(Is.NUMBER | Is.UNKNOWN) for index in indices):
        return None
    element: Part = source
    for subscript in subscripts:
        element = Template("{}[{}]", element, code.document.source(subscript.slice))
    if value.rank is not None:
        if (
            value.rank != len(indices)
            or not code.version.has_variables
            or (any(code.value(i).may(Is.UNKNOWN) for i in indices) and _used_as(node, code) is not Is.NUMBER)
        ):
            return None
        message = f"{code.quote(node)} was a Python number, and is a tensor now"
        return Finding(node, message, safe_if(is_proven, "use `.item()`", replace(node, "{}.item()", element)))
    is_plain = is_first and len(indices) == 1
    used_as = _used_as(node, code)
    if used_as is Is.TENSOR or not (is_plain or code.version.has_variables):
        return None
    if used_as is Is.NUMBER:
        # The first element, whether the tensor is 0-dim now or still a vector.
        edit = replace(node, "{}.flatten()[0].item()", source) if is_plain else replace(node, "{}.item()", element)
        fix = safe_if(is_proven, "use `.item()`", edit)
        return Finding(node, f"{code.quote(node)} is used as a Python number", fix, symptoms=(Symptom.ZERO_DIM,))
    edit = replace(node, "{}.item()", source if is_plain else element)
    message = f"{code.quote(node)} was a number or a row, depending on the tensor's rank"
    fix = unsafe("use `.item()` for a number, or drop `.data` for a row", edit)
    return Finding(node, message, fix, fades=not is_plain, symptoms=(Symptom.ZERO_DIM,))


def _is_indexed(node: ast.expr, code: Code) -> bool:
    parent = code.parent(node)
    return isinstance(parent, ast.Subscript) and parent.value is node


def _peel(node: ast.expr) -> tuple[ast.expr, list[ast.Subscript]]:
    """`x[i][j]` as `x` and its subscripts."""
    subscripts = []
    while isinstance(node, ast.Subscript):
        subscripts.append(node)
        node = node.value
    return node, subscripts[::-1]


def _without_moves(node: ast.expr) -> tuple[ast.expr, bool]:
    """`x.cpu().numpy()` as `x`, and whether `numpy()` was among the calls."""
    is_array = False
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in ("cpu", "numpy"):
        is_array |= identifier(node.func) == "numpy"
        node = node.func.value
    return node, is_array


def _used_as(node: ast.expr, code: Code) -> Is | None:
    """NUMBER or TENSOR, if a use of the value or of arithmetic on it settles that."""
    calls = code.project.calls

    def through_arithmetic(use: Use) -> list[Term]:
        others = (code.value(arg) for arg in use.user.args if arg is not use.operand)
        is_arithmetic = use.user.op in (Op.BINARY, Op.UPDATE, Op.UNARY) and not use.nesting
        return [use.user] if is_arithmetic and not any(other.only(Is.TENSOR | Is.TEXT) for other in others) else []

    for use in follow(calls, [code.term(node)], through_arithmetic).uses:
        user, first = use.user, use.user.receiver if use.user.method else use.user.args[0]
        if first.op is Op.CONST and isinstance(first.label, str) and _NUMBER_FORMAT.search(first.label):
            return Is.NUMBER
        if use.nesting:
            continue
        if user.op is Op.CALL and any(name.startswith(_TAKE_NUMBERS) for name in calls.libraries(user)):
            return Is.NUMBER
        if (
            user.op in (Op.INDEX, Op.SET_ITEM)
            and user.args[1] is use.operand
            and code.value(first).only(Is.BOX | Is.TEXT)
        ):
            return Is.NUMBER
        if user.op is Op.SLICE or (user.op is Op.COMPARE and user in user.statement.heads):
            return Is.NUMBER
        if first is use.operand and (user.op in (Op.INDEX, Op.ITEM, Op.SET_ITEM) or user.method in torch_api.EFFECTS):
            return Is.TENSOR
    return None
