import ast

from torch_migrate_codemods.rule_api import (
    Fix,
    Joined,
    Lib,
    RuleContext,
    Stage,
    Symptom,
    Violation,
    is_pure,
    is_spread,
    manual,
    replace,
    rule,
    safe,
    safe_if,
)
from torch_migrate_codemods.rules.guards import is_guarded
from torch_migrate_codemods.rules.python.dialect import is_python2, stays_on_python2

_SUCCESSORS = {
    "basestring": "str",
    "long": "int",
    "raw_input": "input",
    "reduce": "functools.reduce",
    "reload": "importlib.reload",
    "unichr": "chr",
    "unicode": "str",
    "xrange": "range",
}
_IN_LIBRARIES = ("long", "reduce")
"""`import *` can bring these, with another meaning, from NumPy, torch or einops."""
_BY_HAND = {"cmp": "write `(a > b) - (a < b)`", "execfile": "import the file, or `exec` its text"}


@rule(
    "TM004",
    "python2-builtin",
    on=ast.Name,
    stage=Stage.PREPARE,
    symptoms=(Symptom.UNDEFINED_NAME,),
    named=[*_SUCCESSORS, *_BY_HAND],
)
def python2_builtin(node: ast.Name, ctx: RuleContext) -> Violation | None:
    """`xrange`, `unicode`, `reduce` and other builtins of Python 2 are gone.

    A name that the file defines or imports, or uses under a test of the version, is left alone. What
    `unicode(s, encoding)` decoded may be text already on Python 3, so the fix decodes only bytes.

    Before:
        steps = [2 * i for i in xrange(3)]
    After:
        steps = [2 * i for i in range(3)]
    Kept:
        xrange = range
        steps = list(xrange(3))
    """
    if (node.id not in _SUCCESSORS and node.id not in _BY_HAND) or not isinstance(node.ctx, ast.Load):
        return None
    if _may_be_defined(node, ctx) or is_guarded(node, ctx) or stays_on_python2(ctx):
        return None
    message = f"Python 3 has no builtin `{node.id}`"
    if node.id in _BY_HAND:
        return Violation(node, message, manual(_BY_HAND[node.id]))
    new = _SUCCESSORS[node.id]
    if new in ctx.term(node).scope.home_of(new).bindings:
        return Violation(node, message, manual(f"use `{new}`, after renaming the variable that hides it"))
    call = ctx.document.call_of(node)
    if node.id == "unicode" and call and (len(call.args) > 1 or call.keywords or is_spread(call)):
        return Violation(node, message, _decoding(call, ctx))
    takes_function = call is not None and any(isinstance(first, ast.Lambda) for first in call.args[:1])
    is_proven = node.id not in _IN_LIBRARIES or not ctx.file.star_imports or takes_function or is_python2(ctx)
    edit = replace(node, "{}", Lib(new) if "." in new else new)
    return Violation(node, message, safe_if(is_proven, f"use `{new}`", edit))


def _decoding(call: ast.Call, ctx: RuleContext) -> Fix:
    """The fix for `unicode(s, encoding)`. `str(s, encoding)` raises if `s` is text."""
    match call.args:
        case [ast.Constant(value=bytes()) | ast.Call(func=ast.Attribute(attr="encode")), *_]:
            return safe("use `str`", replace(call.func, "str"))
        case [encoded, *options] if is_pure(encoded) and not is_spread(call):
            decoded = Joined([*options, *call.keywords])
            edit = replace(call, "{}.decode({}) if isinstance({}, bytes) else {}", encoded, decoded, encoded, encoded)
            return safe("decode it if it is bytes", edit)
    return manual("call `.decode(...)` if the value is bytes on Python 3, and use it as it is if it is text")


def _may_be_defined(node: ast.Name, ctx: RuleContext) -> bool:
    term = ctx.term(node)
    if ctx.bindings(term) or ctx.qualified(node) not in ("", "builtins.xrange"):
        return True
    return any(star.imported.module.startswith(("functools", "six", "past", "imp")) for star in ctx.file.star_imports)
