import ast

from torch_migrate_codemods.analysis import shapes
from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.flow import follow
from torch_migrate_codemods.analysis.terms import Op
from torch_migrate_codemods.analysis.torch_api import EFFECTS, REDUCTIONS, Effect
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import append
from torch_migrate_codemods.findings import Finding, safe
from torch_migrate_codemods.registry import Stage, rule
from torch_migrate_codemods.syntax.document import identifier


@rule("TM203", "data-reduction", on=ast.Call, stage=Stage.MEANING, named=REDUCTIONS)
def data_reduction(node: ast.Call, code: Code) -> Finding | None:
    """Before torch 0.4, a sum, mean or norm over all of `x.data` was a Python number.

    It is a 0-dim tensor now, which prints, divides and accumulates differently.

    Before:
        guess = model(x).data.max(1)[1]
        hits = (guess == 1).sum()
    After:
        guess = model(x).max(1)[1]
        hits = (guess == 1).sum().item()
    Kept:
        loss = model(x).sum()
    """
    if EFFECTS.get(identifier(node.func)) is not Effect.REDUCE or not code.version.has_variables:
        return None
    operation = code.operation(node)
    if operation is None or not shapes.reduces_everything(operation):
        return None
    value = code.value(node)
    if not (value.may(Is.FROM_DATA) and value.may(Is.TENSOR) and value.lacks_graph) or value.may(Is.ARRAY):
        return None
    uses = [use for use in follow(code.project.calls, [operation.call]).uses if not use.nesting]
    if any(use.is_receiver or (use.user.op in (Op.ATTR, Op.INDEX) and use.user.args[0] is use.operand) for use in uses):
        return None  # A Variable came this way too, or it is converted already.
    if _is_same_either_way(node, code):
        return None
    message = f"{code.quote(node)} was a Python number, and is a tensor now"
    return Finding(node, message, safe("add `.item()`", append(node, ".item()")))


def _is_same_either_way(node: ast.expr, code: Code) -> bool:
    parent = code.parent(node)
    if isinstance(parent, ast.BinOp):
        other = code.value(parent.right if parent.left is node else parent.left)
        return other.is_tensor and not other.may(Is.INTEGER | Is.MASK) and other.rank != 0
    return isinstance(parent, ast.Call) and identifier(parent.func) in ("float", "int")
