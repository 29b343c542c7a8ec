import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.flow import Use
from torch_migrate_codemods.analysis.origins import final_uses
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.analysis.value import SCALARS, Is
from torch_migrate_codemods.edits import Edit, Lib, Quoted, edit_arguments, replace
from torch_migrate_codemods.findings import Finding, manual, safe, safe_if
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.symptom import Symptom
from torch_migrate_codemods.syntax.document import identifier

Division = ast.BinOp | ast.AugAssign | ast.Call
_TRUNC = Quoted("trunc")
_INDEX_POSITION = {"gather": 2, "index_select": 2, "scatter": 2, "scatter_": 2, "take": 1}


@rule(
    "TM604",
    "integer-division",
    on=(ast.BinOp, ast.AugAssign, ast.Call),
    symptoms=(Symptom.FLOAT_INDEX,),
    named=["div", "div_"],
)
def integer_division(node: Division, code: Code) -> Finding | None:
    """Before torch 1.6, dividing an integer tensor truncated towards zero; it gives floats now.

    `//` would round negative quotients the other way. In code for a later torch, the rule applies only where the
    quotient is used as an index, which raises. A count divided by a total is reported: it was truncated too, but
    that was seldom meant.

    Before:
        best = x.view(-1).topk(2)[1]
        rows = best / 3
    After:
        best = x.view(-1).topk(2)[1]
        rows = torch.div(best, 3, rounding_mode='trunc')
    Kept:
        halves = x / 2
    Reported:
        accuracy = Variable(x).gt(0).sum() / 12
    """
    terms = _operands(node, code)
    if len(terms) != 2 or (code.version >= (1, 6) and not _is_used_as_index(node, code)):
        return None
    dividend, divisor = map(code.value, terms)
    if not dividend.may(Is.LONG | Is.BYTE) or not dividend.may(Is.TENSOR | Is.FROM_TENSOR):
        return None
    if divisor.is_tensor and not divisor.may(Is.INTEGER | Is.MASK):
        return None
    is_integer = not dividend.may(Is.FLOAT) and dividend.is_like_tensor
    message, advice = "dividing an integer tensor truncated, and gives floats now", "pass `rounding_mode='trunc'`"
    if is_integer and _is_used_as_index(node, code):
        return Finding(node, message, safe(advice, _truncating(node)))
    if code.version >= (1, 6):
        return None
    if dividend.may(SCALARS | Is.NUMBER) or dividend.rank == 0:
        # A scalar of a plain tensor was a Python number, which divided as it does today.
        if dividend.may(Is.FLOAT) or (code.version.has_variables and not dividend.may(Is.FROM_VARIABLE)):
            return None
        return Finding(node, message, manual(f"{advice} to keep that, or leave it for the exact quotient"), fades=True)
    is_proven = is_integer and divisor.may(Is.INTEGER)
    return Finding(node, message, safe_if(is_proven, advice, _truncating(node)), fades=True)


def _operands(node: Division, code: Code) -> list[Term]:
    if not isinstance(node, ast.Call):
        return list(code.term(node).args) if isinstance(node.op, ast.Div) and code.uses_torch else []
    operation = code.operation(node) if identifier(node.func) in ("div", "div_") and not node.keywords else None
    return operation.operands if operation else []


def _truncating(node: Division) -> Edit:
    if isinstance(node, ast.Call):
        return edit_arguments(node, add={"rounding_mode": _TRUNC})
    if isinstance(node, ast.AugAssign):
        return replace(node, "{}.div_({}, rounding_mode={})", node.target, node.value, _TRUNC)
    return replace(node, "{}({}, {}, rounding_mode={})", Lib("torch.div"), node.left, node.right, _TRUNC)


def _is_used_as_index(node: Division, code: Code) -> bool:
    return any(_is_index(use, code) for use in final_uses(code.project.calls, code.term(node)).uses)


def _is_index(use: Use, code: Code) -> bool:
    user = use.user
    if user.op is Op.INDEX:
        return user.args[1] is use.operand and not use.nesting and code.value(user.args[0]).is_like_tensor
    operation = code.project.calls.operation(user)
    position = _INDEX_POSITION.get(operation.name) if operation else None
    return operation is not None and position is not None and operation.argument(position, "index") is use.operand
