import ast

from torch_migrate_codemods.rule_api import (
    Is,
    RuleContext,
    Stage,
    Symptom,
    Violation,
    identifier,
    rename,
    replace,
    rule,
    safe,
)
from torch_migrate_codemods.rules.guards import is_guarded
from torch_migrate_codemods.rules.python.dialect import stays_on_python2

_VIEWS = {prefix + name: name for prefix in ("iter", "view") for name in ("items", "keys", "values")}
_MAKE_ITERATORS = ("builtins.open", "bz2.open", "codecs.open", "csv.", "gzip.open", "io.open", "itertools.")
_ARGUMENT_COUNTS = dict.fromkeys(_VIEWS, 0) | {"has_key": 1, "next": 0}


@rule(
    "TM005",
    "python2-method",
    on=ast.Call,
    stage=Stage.PREPARE,
    symptoms=(Symptom.MISSING_NAME,),
    named=_ARGUMENT_COUNTS,
)
def python2_method(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """Dictionaries have lost `iteritems` and `has_key`, and iterators, a DataLoader's too, have lost `next`.

    Before:
        batches = iter([x, y])
        first = batches.next()
        pairs = list({'a': 1}.iteritems())
    After:
        batches = iter([x, y])
        first = next(batches)
        pairs = list({'a': 1}.items())
    Kept:
        class Feeder:
            def next(self):
                return x
        first = Feeder().next()
    """
    name = identifier(node.func)
    if _ARGUMENT_COUNTS.get(name) != len(node.args) or node.keywords or not isinstance(node.func, ast.Attribute):
        return None
    owner, call = node.func.value, ctx.term(node)
    if is_guarded(node, ctx) or ctx.qualified(owner) or stays_on_python2(ctx):
        return None
    is_builtin = _is_iterator(owner, ctx) if name == "next" else not ctx.value(owner).may(Is.OBJECT)
    if not is_builtin or ctx.calls_own_function(call) or (name != "next" and ctx.targets(call)):
        return None
    if name == "next":
        fix = safe("use `next(...)`", replace(node, "next({})", owner))
    elif name == "has_key":
        parent = ctx.parent(node)
        negation = parent if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not) else None
        fix = safe(
            "use `in`", replace(negation or node, "{} not in {}" if negation else "{} in {}", node.args[0], owner)
        )
    elif (moved := ctx.document.method_call(node)) and moved[0] == "next":
        fix = safe(f"use `{_VIEWS[name]}`", replace(moved[1], f"next(iter({{}}.{_VIEWS[name]}()))", owner))
    else:
        fix = safe(f"use `{_VIEWS[name]}`", rename(node.func, _VIEWS[name]))
    return Violation(node, f"Python 3 has no method `{name}`", fix)


def _is_iterator(node: ast.expr, ctx: RuleContext) -> bool:
    """Whether it comes from `iter`, `itertools`, `csv` or a generator. Other libraries have a `next` of their own."""
    for definition in ctx.definitions(node):
        for source in (definition, *ctx.sources(definition)):
            made = ctx.of(source).node(source)
            if isinstance(made, ast.GeneratorExp):
                return True
            if isinstance(made, ast.Call) and (
                identifier(made.func) in ("iter", "__iter__", "enumerate")
                or ctx.of(source).qualified(made.func).startswith(_MAKE_ITERATORS)
                or (source.is_call and any(function.is_generator for function in ctx.targets(source)))
            ):
                return True
    return False
