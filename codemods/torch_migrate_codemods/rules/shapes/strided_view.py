import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.objects import Made
from torch_migrate_codemods.analysis.origins import elementwise_operands, origins
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import rename
from torch_migrate_codemods.findings import Finding, safe
from torch_migrate_codemods.registry import rule

_REORDERING = ("permute", "t", "transpose")
_KEEPING_LAYOUT = ("expand", "expand_as", "narrow", "squeeze", "unsqueeze")
_LAYERS_KEEPING_LAYOUT = ("1d", "2d", "Dropout", "ELU", "ReLU", "Sequential", "Sigmoid", "Tanh")


@rule("TM509", "strided-view", on=ast.Attribute, named=["view", "view_as"])
def strided_view(node: ast.Attribute, code: Code) -> Finding | None:
    """What is computed from a transposed tensor was contiguous, and now keeps the layout, so `view` can raise.

    `reshape` gives the same view wherever `view` works.

    Before:
        hits = x.t().eq(y.t())[:2].view(-1)
    After:
        hits = x.t().eq(y.t())[:2].reshape(-1)
    Kept:
        flat = x.t().contiguous().view(-1)
    """
    if node.attr not in ("view", "view_as") or code.version >= (1, 5) or not code.document.call_of(node):
        return None
    calls = code.project.calls
    sources = origins(calls, code.term(node.value), lambda term: _layout_from(term, code))
    reordering = next((t for t in sources if (op := calls.operation(t)) and op.name in _REORDERING), None)
    value = code.value(node.value)
    if not (reordering or value.may(Is.STRIDED)) or not value.may(Is.TENSOR | Is.FROM_TENSOR) or value.may(Is.ARRAY):
        return None
    new = node.attr.replace("view", "reshape")
    message = f"{code.quote(node.value)} may no longer be contiguous"
    related = {"its layout is changed": reordering} if reordering else {}
    return Finding(node, message, safe(f"use `{new}`", rename(node, new)), related)


def _layout_from(term: Term, code: Code) -> list[Term]:
    calls = code.project.calls
    if term.op is Op.INDEX:
        return [term.args[0]] if code.value(term.args[0]).is_like_tensor else []
    if operation := calls.operation(term):
        if operation.name in _KEEPING_LAYOUT or operation.name.endswith(("1d", "2d")) or operation.is_in_place:
            return operation.operands[:1]
        return [] if operation.name == "contiguous" else elementwise_operands(calls, term)
    layers = code.project.objects.of(term.args[0]) if term.op is Op.CALL else ()
    if any(isinstance(layer, Made) and layer.maker.endswith(_LAYERS_KEEPING_LAYOUT) for layer in layers):
        return term.positional[:1]
    return elementwise_operands(calls, term)
