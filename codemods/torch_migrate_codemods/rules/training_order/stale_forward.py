import ast
from collections.abc import Iterator

from torch_migrate_codemods.rule_api import (
    PARAMETER,
    Edit,
    Effect,
    Fix,
    Is,
    RuleContext,
    Stage,
    StaleInput,
    Symptom,
    Term,
    TrainingLoop,
    Violation,
    elsewhere,
    insert_before,
    manual,
    remove,
    replace,
    retains_graph,
    rule,
    safe_if,
    statement_in,
    unsafe,
)
from torch_migrate_codemods.rules.training_order.backward_calls import (
    backward_term,
    frees_whole_graph,
    without_retain_graph,
)
from torch_migrate_codemods.rules.training_order.spelling import means_the_same


@rule(
    "TM414",
    "stale-forward",
    on=ast.Call,
    stage=Stage.FAULTS,
    symptoms=(Symptom.SECOND_BACKWARD, Symptom.IN_PLACE),
    named=["backward"],
)
def stale_forward(node: ast.Call, ctx: RuleContext) -> Iterator[Violation]:
    """A forward pass is made once, outside the closure or loop that backpropagates through it again and again.

    If its model is being trained, the result is out of date after the first step, and the forward pass has to move
    inside. If it comes from another model, such as a teacher or an earlier stage, it is a constant and is detached,
    provided that nothing steps that model or reads its gradients afterwards. With `retain_graph=True` and weights
    that do not change, the code works and is left alone.

    Before:
        lbfgs = torch.optim.LBFGS(model.parameters(), max_iter=3)
        fitted = model(x)
        def closure():
            lbfgs.zero_grad()
            loss = criterion(fitted, y)
            loss.backward()
            return loss
        lbfgs.step(closure)
    After:
        lbfgs = torch.optim.LBFGS(model.parameters(), max_iter=3)
        def closure():
            lbfgs.zero_grad()
            fitted = model(x)
            loss = criterion(fitted, y)
            loss.backward()
            return loss
        lbfgs.step(closure)
    Kept:
        out = model(x)
        for row in range(4):
            out[row].sum().backward(retain_graph=True)
    """
    backward = backward_term(node, ctx)
    reported = set()
    for training in ctx.training_loops(backward) if backward else ():
        for stale in ctx.stale_inputs(training) if training.is_certain else ():
            if stale.store.statement not in reported and (fix := _fix(stale, training, ctx)):
                reported.add(stale.store.statement)
                named = stale.store if stale.store.is_holder else stale.read
                spelled = ctx.of(named).node(named)
                name = ctx.of(named).quote(spelled) if spelled else f"`{named.name}`"
                message = f"{name} is computed once, and each backward() here goes through its graph again"
                yield Violation(node, message, fix, {"computed": stale.store})


def _fix(stale: StaleInput, training: TrainingLoop, ctx: RuleContext) -> Fix | None:
    bind, backward, home = stale.store, training.backward, ctx.of(stale.store)
    stepped = [ctx.models_stepped_by(step) for step in ctx.steps_of(training)]
    calls = (term for term in ctx.forwards_behind(bind, backward) if term.is_call)
    sources = [ctx.models_of(call.callee) for call in calls if not ctx.operation(call)]
    is_trained = any(models & others for models in sources for others in stepped)
    is_apart = bool(stepped and sources) and all(stepped + sources) and not is_trained
    is_foreign = is_apart or ctx.is_freed_already(bind)
    if retains_graph(backward) and not (is_trained or (is_foreign and _was_stepped(bind, sources, ctx))):
        return None
    released = without_retain_graph(backward, bind, ctx)
    if not is_foreign and (edits := _moved_inside(stale, training, home)):
        return unsafe("compute it in each iteration", *edits, *released)
    value = home.node(stale.value)
    graph = ctx.graph_reach(bind)
    is_only_here = all(use.user is backward for use in graph.backwards)
    if is_foreign and is_only_here and value and home.value(bind).is_tensor:
        is_spent, use = ctx.is_freed_already(bind), ctx.gradient_use(bind, backward)
        if is_spent or not use.is_proved:
            is_constant = is_spent or (use.is_refuted and graph.is_traced)
            is_proven = is_constant and frees_whole_graph(backward) and ctx.is_surely_tensor(stale.value)
            edit = elsewhere(home.document, replace(value, "{}.detach()", value))
            return safe_if(is_proven, "detach it: it is a constant here", edit, *released)
    return manual("compute it inside if its model is to be trained, else detach it")


def _was_stepped(bind: Term, sources: list[frozenset[Term]], ctx: RuleContext) -> bool:
    """Whether the model changes after it computed the value, which spoils even a retained graph."""
    later = (call for call in bind.scope.calls if ctx.precedes(bind, call))
    return any(not ctx.models_stepped_by(call).isdisjoint(models) for call in later for models in sources)


def _moved_inside(stale: StaleInput, training: TrainingLoop, ctx: RuleContext) -> list[Edit]:
    """Compute the value ahead of its first read in the loop, or in the function of the loop that reads it."""
    store, scope = stale.store, stale.read.scope
    value, path = ctx.node(stale.value.owner if stale.value.is_item else stale.value), ctx.access_path(stale.read)
    terms, loop = (training.terms, training.loop) if training.holds(stale.read) else (scope.terms, None)
    first = next(term for term in terms if ctx.access_path(term) == path)
    if scope.file is not store.scope.file or value is None or first.statement is loop:
        return []
    names = {part.id for part in ast.walk(value) if isinstance(part, ast.Name)}
    assigned = {term.name for term in terms if term.is_assignment or (term.is_parameter and term is not scope.this)}
    is_repeatable = means_the_same(value, store.scope, scope) and not _draws_or_creates(stale.value, ctx)
    anchor, statement = ctx.statement(statement_in(loop, first)), ctx.statement(store.statement)
    if anchor is None or not is_repeatable or not names.isdisjoint(assigned) or _has_other_inputs(stale, training, ctx):
        return []
    if not isinstance(statement, ast.Assign) or ctx.access_path(store) != path:
        target = ctx.node(stale.read) if not stale.value.is_item and not stale.read.is_variable else None
        return [insert_before(anchor, "{} = {}", target, value)] if target else []
    siblings = [term for term in store.statement.terms() if term.is_holder and not term.is_container]
    readers = (reader for each in siblings for reader in (*each.users, *ctx.outside_readers(each)))
    is_read_outside = any(reader not in terms for reader in readers)
    moved = insert_before(anchor, "{} = {}", statement.targets[0], statement.value)
    return [moved] if is_read_outside or len(statement.targets) > 1 else [moved, remove(statement)]


def _draws_or_creates(value: Term, ctx: RuleContext) -> bool:
    """Whether its statement makes a parameter or draws numbers, which each iteration would then do anew."""
    for call in (term for term in value.statement.terms() if term.is_call and term.order <= value.order):
        operation = ctx.operation(call)
        is_drawn = operation and operation.effect is Effect.CREATE and "rand" in operation.name
        is_made = ctx.value(call).may(Is.MODULE) or call.keyword("requires_grad") or PARAMETER in ctx.libraries(call)
        if is_drawn or is_made:
            return True
    return False


def _has_other_inputs(stale: StaleInput, training: TrainingLoop, ctx: RuleContext) -> bool:
    """Whether a variable that the value is computed from has been assigned again by the time of the loop."""
    value = stale.value
    names = {term.name for term in value.statement.terms() if term.is_variable and term.order < value.order}
    later = (term for term in value.scope.terms if term.is_assignment and term.order > value.order)
    return any(term.name in names and not ctx.precedes(training.point, term) for term in later)
