import ast

from torch_migrate_codemods.rule_api import (
    Ended,
    Fix,
    Is,
    Joined,
    Lib,
    Part,
    Quoted,
    RuleContext,
    Symptom,
    Template,
    Term,
    Violation,
    identifier,
    is_literal,
    is_pure,
    manual,
    replace,
    rule,
    safe_if,
)
from torch_migrate_codemods.rules.guards import is_guarded
from torch_migrate_codemods.rules.library_calls import bound_arguments

TRANSFORMS = {
    "fft": "input signal_ndim normalized",
    "ifft": "input signal_ndim normalized",
    "rfft": "input signal_ndim normalized onesided",
    "irfft": "input signal_ndim normalized onesided signal_sizes",
}
_SUFFIXES = {1: "", 2: "2", 3: "n"}
_BY_HAND = "use `torch.fft`, which works on complex tensors: see `view_as_complex` and `view_as_real`"


@rule("TM821", "fourier-transform", on=ast.Call, symptoms=(Symptom.MISSING_NAME,), named=TRANSFORMS)
def fourier_transform(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """`torch.fft` is a module now, and `ifft`, `rfft` and `irfft` are in it, with other arguments.

    They held complex numbers as pairs in a last dimension of size 2. The fix keeps that layout, so the code around
    the call stays as it is.

    Before:
        spectrum = torch.rfft(x, 1)
        again = torch.irfft(spectrum, 1, signal_sizes=(3,))
    After:
        spectrum = torch.view_as_real(torch.fft.rfft(x))
        again = torch.fft.irfft(torch.view_as_complex(spectrum.contiguous()), n=3)
    Kept:
        spectrum = torch.fft.rfft(x)
    Reported:
        spectrum = torch.rfft(x, x.dim())
    """
    if not ctx.uses_torch or is_guarded(node, ctx):
        return None
    library, call = ctx.qualified(node.func), ctx.term(node)
    name = library.removeprefix("torch.") if library else identifier(node.func)
    if name not in TRANSFORMS or not (library or call.method) or (not library and ctx.calls_own_function(call)):
        return None
    given = bound_arguments(node, TRANSFORMS[name], is_method=not library)
    is_proven = bool(library) or is_tensors_method(call, ctx)
    if not is_proven:  # Only a tensor's method takes a bare rank.
        rank = given.get("signal_ndim") if given else None
        if not isinstance(rank, ast.Constant) or not ctx.value(call.receiver).may(Is.UNKNOWN | Is.TENSOR):
            return None
        is_proven = ctx.version < Ended.FOURIER_FUNCTIONS and not ctx.classes_defining(name)
    fix = _fix(node, name, given, is_proven) if given else manual(_BY_HAND)
    return Violation(node, f"the old `{name}` is gone", fix)


def is_tensors_method(call: Term, ctx: RuleContext) -> bool:
    """Whether a transform is a tensor's. A module that is cast or moved looks like one, but is given the signal."""
    takes_signal = any(ctx.value(first).is_like_tensor for first in call.positional[:1])
    return ctx.value(call.receiver).is_like_tensor and not takes_signal and not ctx.classes_defining(call.method or "")


def _fix(node: ast.Call, name: str, given: dict[str, ast.expr], is_proven: bool) -> Fix:
    rank, onesided = given.get("signal_ndim"), given.get("onesided", ast.Constant(True))
    if not (isinstance(rank, ast.Constant) and rank.value in _SUFFIXES and isinstance(onesided, ast.Constant)):
        return manual(_BY_HAND)
    count, source = int(str(rank.value)), given["input"]
    arguments: list[Part] = [source if name == "rfft" else as_complex(source)]
    if name == "irfft":
        sizes = _signal_sizes(source, given.get("signal_sizes"), count, is_onesided=bool(onesided.value))
        if sizes is None:
            return manual(f"{_BY_HAND}; `irfft` needs the size of the signal")
        arguments.append(Template("n={}" if count == 1 else "s={}", sizes))
    if count == 3:
        arguments.append("dim=(-3, -2, -1)")
    match given.get("normalized"):
        case None | ast.Constant(value=False):
            pass
        case ast.Constant():
            arguments.append(Template("norm={}", Quoted("ortho")))
        case ast.expr() as flag:
            arguments.append(Template("norm={} if {} else None", Quoted("ortho"), flag))
    function = "torch.fft." + ("fft" if name == "rfft" and not onesided.value else name) + _SUFFIXES[count]
    new = Template("{}({})", Lib(function), Joined(arguments))
    edit = replace(node, "{}", new) if name == "irfft" else replace(node, "{}({})", Lib("torch.view_as_real"), new)
    return safe_if(is_proven, f"use `{function}`", edit)


def as_complex(pairs: ast.expr) -> Part:
    """The complex tensor of one whose last dimension has the real and the imaginary part."""
    is_dense = isinstance(pairs, ast.Call) and identifier(pairs.func) in ("contiguous", "view_as_real")
    return Template("{}({})" if is_dense else "{}({}.contiguous())", Lib("torch.view_as_complex"), pairs)


def _signal_sizes(source: ast.expr, sizes: ast.expr | None, rank: int, *, is_onesided: bool) -> Part | None:
    """The size of the signal, or its sizes if it has several dimensions. Left out, the last one was odd."""
    if isinstance(sizes, ast.Tuple | ast.List) and len(sizes.elts) == rank:
        return sizes.elts[0] if rank == 1 else sizes
    if sizes and not is_literal(sizes, None) and getattr(sizes, "elts", None) != []:
        return Template("{}[-1]", sizes) if rank == 1 else sizes
    if not is_pure(source):
        return None
    if not is_onesided:
        return Template("{}.size(-2)", source) if rank == 1 else Template(f"{{}}.shape[-{rank + 1}:-1]", source)
    last = Template("2 * {}.size(-2) - 1", source)
    return last if rank == 1 else Template(f"(*{{}}.shape[-{rank + 1}:-2], {{}})", source, last)
