import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.origins import origins
from torch_migrate_codemods.analysis.terms import Op
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import Lib, replace
from torch_migrate_codemods.findings import Finding, safe
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.rules.api.arguments import argument

_MODULE = "torch.nn.utils.rnn"
_PACKERS = frozenset({"PackedSequence", "pack_padded_sequence"})


@rule("TM809", "packed-sequence", on=(ast.Assign, ast.Call), named=_PACKERS)
def packed_sequence(node: ast.Assign | ast.Call, code: Code) -> Finding | None:
    """A `PackedSequence` was a pair and has four fields; its batch sizes and lengths are now CPU tensors.

    Before:
        rows, sizes = nn.utils.rnn.pack_padded_sequence(x[:, :, None], [4, 2, 1])
        packed = nn.utils.rnn.PackedSequence(rows, [3, 2, 1, 1])
    After:
        rows, sizes = nn.utils.rnn.pack_padded_sequence(x[:, :, None], [4, 2, 1])[:2]
        packed = nn.utils.rnn.PackedSequence(rows, torch.as_tensor([3, 2, 1, 1]))
    Kept:
        rows = nn.utils.rnn.pack_padded_sequence(x[:, :, None], [4, 2, 1])[0]
    """
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=[_, _] as names)], value=ast.Name() | ast.Call() as packed):
            is_spread = any(isinstance(name, ast.Starred) for name in names)
            if not is_spread and _packs(code) and code.value(packed).only(Is.PACKED):
                fix = safe("take the first two", replace(packed, "{}[:2]", packed))
                return Finding(packed, "a `PackedSequence` has four fields now", fix)
        case ast.Call() if name := code.library_name(node.func, _MODULE, _PACKERS):
            return _sizes(node, code) if name == "PackedSequence" else _lengths(node, code)
    return None


def _packs(code: Code) -> bool:
    return any(map(code.project.files.mentioning, _PACKERS))


def _sizes(call: ast.Call, code: Code) -> Finding | None:
    sizes = argument(call, 1, "batch_sizes")
    if sizes is None or not code.value(sizes).only(Is.BOX | Is.SEQUENCE):
        return None
    fix = safe("make a tensor of them", replace(sizes, "{}({})", Lib("torch.as_tensor"), sizes))
    return Finding(sizes, "the batch sizes of a `PackedSequence` must be a tensor", fix)


def _lengths(call: ast.Call, code: Code) -> Finding | None:
    lengths = argument(call, 1, "lengths")
    if lengths is None or code.version >= (1, 7) or not code.project.files.texts_with("cuda"):
        return None
    if not code.value(lengths).is_tensor or code.term(lengths).method == "cpu":
        return None
    calls = code.project.calls
    sources = origins(calls, code.term(lengths), lambda term: [term.args[0]] if term.op is Op.ITEM else [])
    if any(term.op is Op.CALL and f"{_MODULE}.pad_packed_sequence" in calls.libraries(term) for term in sources):
        return None
    fix = safe("add `.cpu()`", replace(lengths, "{}.cpu()", lengths))
    return Finding(lengths, "the lengths to pack by must be on the CPU", fix)
