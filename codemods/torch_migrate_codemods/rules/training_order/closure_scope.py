import ast
from collections.abc import Iterator
from itertools import pairwise

from torch_migrate_codemods.rule_api import (
    Is,
    RuleContext,
    Scope,
    Stage,
    Symptom,
    Term,
    Violation,
    insert_after,
    insert_before,
    replace,
    rule,
    safe,
    safe_if,
)
from torch_migrate_codemods.rules.training_order.backward_calls import first_statement


@rule("TM412", "closure-scope", on=ast.FunctionDef, stage=Stage.FAULTS, symptoms=(Symptom.UNDEFINED_NAME,))
def closure_scope(node: ast.FunctionDef, ctx: RuleContext) -> Iterator[Violation]:
    """A closure updates a variable of the enclosing function, but declares it `global` or not at all.

    `global` means the module's variable, which does not exist. With no declaration, the assignment makes the name
    local, so it is unbound when it is read. Both need `nonlocal`. A carried graph (TM411) often hides behind this.

    Before:
        def fit():
            total = torch.zeros(())
            def closure():
                global total
                total = total + 1
            closure()
        fit()
    After:
        def fit():
            total = torch.zeros(())
            def closure():
                nonlocal total
                total = total + 1
            closure()
        fit()
    Kept:
        total = torch.zeros(())
        def closure():
            global total
            total = total + 1
    """
    scope = ctx.scope_of(node) if ctx.uses_torch else None
    if scope is None:
        return
    for statement in (s for s in ctx.document.nodes(ast.Global) if _function_of(s, ctx) is node):
        yield from _misdeclared(statement, scope, ctx)
    for name in scope.bindings:
        outer = None if name in scope.parameters else _outer_binding(name, scope, with_module=True)
        read = outer and _first_use(name, scope, ctx)
        if read and outer and ctx.value(outer).may(Is.TENSOR | Is.CONTAINER | Is.NUMBER):
            if ctx.can_reach(scope.entry, scope.bindings[name], avoiding=[read]) and read.statement.loops():
                continue  # An earlier iteration may assign it, as for `previous if step else 0`.
            word = "nonlocal" if outer.scope.parent else "global"
            fix = safe(f"declare it `{word}`", insert_before(first_statement(node.body), f"{word} {name}"))
            message = f"`{name}` is assigned in this function, so it is a local that is unbound here"
            yield Violation(ctx.node(read) or node, message, fix, {"defined": outer})


def _function_of(statement: ast.stmt, ctx: RuleContext) -> ast.AST | None:
    return next((outer for outer in ctx.document.ancestors(statement) if isinstance(outer, ast.FunctionDef)), None)


def _outer_binding(name: str, scope: Scope, *, with_module: bool = False) -> Term | None:
    outer = scope.parent
    while outer and (outer.parent or with_module):
        if not outer.is_class and (found := [bind for bind in outer.bindings.get(name, ()) if bind.scope is outer]):
            return found[0]
        outer = outer.parent
    return None


def _first_use(name: str, scope: Scope, ctx: RuleContext) -> Term | None:
    """A read of a variable that comes before every assignment to it, and that no `if` guards."""
    first = next((term for term in scope.terms if (term.is_variable or term.is_assignment) and term.name == name), None)
    is_guarded = first and any(outer.kind in (ast.If, ast.Try) for outer in first.statement.chain()[1:])
    return first if first and first.is_variable and not is_guarded and not _may_be_skipped(first, ctx) else None


def _may_be_skipped(read: Term, ctx: RuleContext) -> bool:
    """Whether its statement can run without it: it is in an arm of an expression, or in a comprehension's item."""
    node = ctx.node(read)
    for inner, outer in pairwise([node, *ctx.document.ancestors(node)] if node else []):
        match outer:
            case ast.IfExp(test=first) | ast.BoolOp(values=[first, *_]) | ast.comprehension(iter=first):
                if inner is not first:
                    return True
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                if inner is not outer.generators[0]:
                    return True
    return False


def _misdeclared(statement: ast.Global, scope: Scope, ctx: RuleContext) -> Iterator[Violation]:
    module = scope.file.module
    names = [
        name
        for name in statement.names
        if _outer_binding(name, scope) and all(bind.scope is scope for bind in module.bindings.get(name, ()))
    ]
    if not names or scope.file.star_imports:
        return
    others = [name for name in statement.names if name not in names]
    edits = [replace(statement, f"nonlocal {', '.join(names)}")]
    edits += [insert_after(statement, f"global {', '.join(others)}")] if others else []
    is_crash = any(_first_use(name, scope, ctx) for name in names) and "globals" not in scope.file.named
    fix = safe_if(is_crash, "use `nonlocal`", *edits)
    message = f"`{names[0]}` belongs to the enclosing function, and `global` looks for it in the module"
    yield Violation(statement, message, fix, {"defined": _outer_binding(names[0], scope) or module.terms[0]})
