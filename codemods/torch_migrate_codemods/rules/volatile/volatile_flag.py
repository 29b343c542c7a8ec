import ast

from torch_migrate_codemods.rule_api import (
    VARIABLE,
    Edit,
    RuleContext,
    Stage,
    Symptom,
    Term,
    Violation,
    comment_above,
    conditions,
    edit_arguments,
    identifier,
    is_literal,
    keyword,
    manual,
    markers,
    remove,
    rule,
    safe,
    same_code,
)
from torch_migrate_codemods.rules.volatile.blocks import blocks
from torch_migrate_codemods.rules.volatile.flags import assigned_flag, is_tensor_flag, parameter_removal

MESSAGE = "`volatile` has no effect any more, so what is computed from this builds a graph"


@rule(
    "TM111",
    "volatile-flag",
    on=(ast.Call, ast.Assign),
    stage=Stage.MEANING,
    symptoms=(Symptom.GRAPH_GROWTH,),
    needs="volatile",
)
def volatile_flag(node: ast.Call | ast.Assign, ctx: RuleContext) -> Violation | None:
    """`volatile=True` is ignored since torch 0.4; the computation has to run under `no_grad`.

    The flag followed the data, so the fix follows it too, through helpers and into other files. A loop that only
    evaluates is wrapped whole. Where training shares the loop, only the forward pass is, and a flag that is an
    expression becomes `set_grad_enabled`. If the value leaves the project, a note tells its users what to do.

    Before:
        for batch in (x, x + 1):
            out = model(Variable(batch, volatile=True))
    After:
        with torch.no_grad():
            for batch in (x, x + 1):
                out = model(batch)
    Kept:
        quote = dict(price=3, volatile=True)
    """
    if isinstance(node, ast.Assign):
        flag = assigned_flag(node, ctx)
        if flag is None or is_literal(flag, False):
            return None
        start = ctx.term(node.targets[0]).owner.made_volatile
        return _finding(node, start, flag, [remove(node)], ctx)
    given = keyword(node, "volatile")
    if given is None or not (ctx.refers_to(node.func, VARIABLE) or _forwards_flag(node, ctx)):
        return None
    drop = edit_arguments(node, drop=[given])
    if conditions.simplified(given.value) is conditions.NEVER or _is_inherited(given.value, ctx):
        return Violation(given, "`volatile` has no effect any more", safe("remove it", drop))
    return _finding(given, ctx.term(node), given.value, [drop], ctx)


def _forwards_flag(call: ast.Call, ctx: RuleContext) -> bool:
    """Whether the callee is the project's own wrapper or subclass, which hands its `**kwargs` to `Variable`."""
    functions = ctx.targets(call)
    return bool(functions) and all(
        "volatile" not in function.parameters
        and (
            (function.owner and VARIABLE in ctx.lineage(function.owner))
            or any("**" in inner.keywords and ctx.qualified(inner.callee) == VARIABLE for inner in function.calls)
        )
        for function in functions
    )


def _is_inherited(flag: ast.expr, ctx: RuleContext) -> bool:
    """`volatile=x.volatile` passed the flag on, which grad mode does by itself."""
    return (
        isinstance(flag, ast.Attribute)
        and is_tensor_flag(flag, ctx)
        and identifier(flag.value) not in ("self", "args", "opt")
    )


def _finding(node: ast.AST, start: Term, flag: ast.expr, edits: list[Edit], ctx: RuleContext) -> Violation:
    traced = ctx.trace_volatile(start, flag)
    if traced.conflict:
        choices = "run the evaluation-only part under `torch.no_grad()`, or drop the flag if it is to be trained"
        return Violation(node, MESSAGE, manual(choices), {"shares its path with training": traced.conflict})
    edits += blocks(traced, ctx)
    if not traced.is_complete or (isinstance(node, ast.Assign) and not traced.has_uses):
        if _has_note_above(start, flag, ctx):
            return Violation(node, MESSAGE, safe("remove it: a note above covers it", *edits))
        when = "" if is_literal(flag, True) else f" when {ctx.quote(flag)}"
        note = markers.todo("TM111", f"this was volatile{when}: run what uses it under torch.no_grad()")
        advice = "remove it, and leave a note: not all of its uses can be found"
        return Violation(node, MESSAGE, safe(advice, *edits, comment_above(node, note)))
    if not any(site.statement.scope is start.scope for site in traced.sites.values()):
        edits += _orphaned_parameter(flag, start, ctx)
    return Violation(
        node, MESSAGE, safe("run its uses under `torch.no_grad()`" if traced.sites else "remove it", *edits)
    )


def _has_note_above(start: Term, flag: ast.expr, ctx: RuleContext) -> bool:
    """Whether the same flag gets a note at an earlier place in its function."""
    for other in ctx.document.nodes(ast.keyword):
        if other.arg == "volatile" and same_code(other.value, flag) and other.value.lineno < flag.lineno:
            call = ctx.parent(other)
            if isinstance(call, ast.Call) and ctx.term(call).scope is start.scope:
                traced = ctx.trace_volatile(ctx.term(call), other.value)
                if not traced.is_complete and not traced.conflict:
                    return True
    return False


def _orphaned_parameter(flag: ast.expr, start: Term, ctx: RuleContext) -> list[Edit]:
    """Remove a helper's parameter that only fed this flag."""
    function, names = start.scope, conditions.names_in(flag)
    parameter = function.parameters.get(names.pop()) if len(names) == 1 else None
    if parameter is None or len(parameter.term.users) > 1 or not ctx.has_only_known_callers(function):
        return []
    return parameter_removal(parameter.term, ctx) or []
