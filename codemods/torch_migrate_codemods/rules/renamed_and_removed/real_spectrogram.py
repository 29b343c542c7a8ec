import ast
import re
from collections.abc import Callable, Iterable

from torch_migrate_codemods.rule_api import (
    Ended,
    Lib,
    RuleContext,
    Stage,
    Term,
    Violation,
    argument,
    edit_arguments,
    identifier,
    is_spread,
    keyword,
    receiver,
    replace,
    rule,
    safe_if,
    surround,
)
from torch_migrate_codemods.rules.guards import is_guarded
from torch_migrate_codemods.rules.renamed_and_removed.fourier_transform import as_complex, is_tensors_method

_NAMES = frozenset({"istft", "stft"})
_COMPLEX = re.compile(r"complex|polar|cfloat|cdouble|fft\.|\d[jJ]\b")
_COMPLEX_NAMES = ("cfloat", "complex", "complex64", "polar", "return_complex", "view_as_complex")
_RESHAPES = ("clone", "contiguous", "permute", "reshape", "squeeze", "transpose", "unsqueeze", "view")


@rule("TM822", "real-spectrogram", on=ast.Call, stage=Stage.MEANING, named=_NAMES)
def real_spectrogram(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """`stft` gave, and `istft` took, complex numbers as pairs in a last dimension of size 2. Both raise now.

    The fix keeps that layout. A complex signal needs no change, so the fix is unsafe where the input may be one.

    Before:
        pairs = torch.stft(x.view(-1), 4, window=torch.ones(4))
        wave = torch.istft(pairs, 4, window=torch.ones(4))
    After:
        pairs = torch.view_as_real(torch.stft(x.view(-1), 4, window=torch.ones(4), return_complex=True))
        wave = torch.istft(torch.view_as_complex(pairs.contiguous()), 4, window=torch.ones(4))
    Kept:
        spectrum = torch.stft(x.view(-1), 4, window=torch.ones(4), return_complex=True)
        wave = torch.istft(spectrum, 4, window=torch.ones(4))
    """
    name, source = _transform(node, ctx)
    if source is None or is_guarded(node, ctx):
        return None
    origins = list(ctx.trace_back(source, lambda term: _holds_same_kind(term, ctx)))
    if any(_is_complex(term, ctx) for term in origins):
        return None
    is_old = ctx.version < Ended.REAL_SPECTROGRAMS
    if name == "stft":
        if not _lacks_flag(node):
            return None
        is_real = not _COMPLEX.search(ctx.document.text) and (is_old or _is_read_as_pairs(node, ctx))
        opening = replace(node.func, "{}({}", Lib("torch.view_as_real"), node.func)
        edits = opening, edit_arguments(node, add={"return_complex": "True"}), surround(node, "", ")")
        return Violation(node, "`stft` needs `return_complex`", safe_if(is_real, "view the result as pairs", *edits))
    has_pairs = _holds_pairs(ctx.term(source), any, ctx)
    calls = (call for call in ctx.document.nodes(ast.Call) if identifier(call.func) == "stft")
    if not (has_pairs or is_old or any(_transform(call, ctx)[1] and _lacks_flag(call) for call in calls)):
        return None
    is_all_real = is_old and not any(map(ctx.files_mentioning, _COMPLEX_NAMES))
    # A stack of two whose last dimension is moved away can be one of two complex channels.
    is_moved = any(t.method == "permute" for t in origins) and any(ctx.libraries(t) == ["torch.stack"] for t in origins)
    is_proven = is_all_real or (has_pairs and not is_moved and _holds_pairs(ctx.term(source), all, ctx))
    fix = safe_if(is_proven, "view the pairs as complex numbers", replace(source, "{}", as_complex(source)))
    return Violation(source, "`istft` needs a complex tensor", fix, fades=not is_old)


def _transform(call: ast.Call, ctx: RuleContext) -> tuple[str, ast.expr | None]:
    """The name of the transform that is called, and its input."""
    if library := ctx.qualified(call.func):
        name = library.removeprefix("torch.").removeprefix("functional.")
        source = argument(call, 0, "input")
        return name, source if name in _NAMES and not isinstance(source, ast.Starred) else None
    owner = receiver(call)
    return identifier(call.func), owner if owner and is_tensors_method(ctx.term(call), ctx) else None


def _lacks_flag(call: ast.Call) -> bool:
    return not (keyword(call, "return_complex") or is_spread(call) or len(call.args) > 9)


def _holds_same_kind(term: Term, ctx: RuleContext) -> list[Term]:
    """The operands that make a tensor complex if they are."""
    if term.is_subscript:
        return [term.owner]
    return [term.receiver] if term.method in _RESHAPES else ctx.elementwise_operands(term)


def _is_complex(term: Term, ctx: RuleContext) -> bool:
    if term.is_literal:
        return isinstance(term.constant, complex)
    flag = term.keyword("return_complex") if term.is_call else None
    makers = ("torch.complex", "torch.polar", "torch.view_as_complex", "torch.fft.")
    return (flag is not None and not flag.is_constant(False)) or any(n.startswith(makers) for n in ctx.libraries(term))


def _holds_pairs(spectrum: Term, paths: Callable[[Iterable[bool]], bool], ctx: RuleContext) -> bool:
    """Whether the last dimension has the two parts, on `any` or on `all` paths."""
    answers: dict[Term, bool] = {}

    def holds(term: Term) -> bool:
        if term not in answers:
            answers[term] = paths([])  # On a cycle, the other paths decide.
            if sources := ctx.sources(term):
                answers[term] = paths(map(holds, sources))
            else:
                operands = [] if _takes_one_part(term, ctx) else _holds_same_kind(term, ctx)
                answers[term] = _makes_pairs(term, ctx) or any(map(holds, operands))
        return answers[term]

    return holds(spectrum)


def _takes_one_part(term: Term, ctx: RuleContext) -> bool:
    match ctx.of(term).node(term):
        case ast.Subscript(slice=ast.Tuple(elts=[*_, ast.Constant(value=int())])):
            return True
    return False


def _makes_pairs(term: Term, ctx: RuleContext) -> bool:
    node, libraries = ctx.of(term).node(term), ctx.libraries(term)
    if not isinstance(node, ast.Call):
        return False
    if libraries == ["torch.stack"]:
        parts, dim = argument(node, 0, "tensors"), argument(node, 1, "dim")
        return len(getattr(parts, "elts", ())) == 2 and dim is not None and ast.unparse(dim) in ("-1", "3")
    if libraries == ["torch.stft"]:
        return _lacks_flag(node) or keyword(node, "return_complex") is not None
    return libraries == ["torch.view_as_real"]


def _is_read_as_pairs(call: ast.Call, ctx: RuleContext) -> bool:
    """Whether something takes `[..., 1]` of the result, or reduces its last dimension."""
    users = (ctx.of(use.user).node(use.user) for use in ctx.final_uses(call).uses)
    return any(re.search(r"(\.\.\.|:), 1\]$|\.(sum|unbind|norm)\((dim=)?-1\)$", ast.unparse(u)) for u in users if u)
