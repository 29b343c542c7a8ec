import ast
from collections.abc import Iterator
from itertools import takewhile

from torch_migrate_codemods.rule_api import (
    Fix,
    RuleContext,
    Stage,
    State,
    Symptom,
    Violation,
    manual,
    rule,
    safe_if,
)
from torch_migrate_codemods.rules.training_order.backward_calls import (
    backward_term,
    frees_whole_graph,
    without_retain_graph,
)
from torch_migrate_codemods.rules.training_order.state_cuts import (
    cut_at_bottom,
    cut_at_top,
    cut_in_each_layer,
    cut_in_layer,
)
from torch_migrate_codemods.rules.training_order.state_values import (
    is_always_stored,
    is_first_value_trained,
    may_start_with_graph,
    presets_of,
    starts_as_plain_tensor,
    trained_resets,
)


@rule(
    "TM411",
    "carried-state",
    on=ast.Call,
    stage=Stage.FAULTS,
    symptoms=(Symptom.SECOND_BACKWARD, Symptom.IN_PLACE),
    named=["backward"],
)
def carried_state(node: ast.Call, ctx: RuleContext) -> Iterator[Violation]:
    """State keeps its graph from one backward to the next, which then walks a graph that has been freed.

    The state may be a hidden state across batches, a layer's running statistics, or what a closure keeps in `self`,
    a `global`, a `nonlocal`, a list or a dictionary. `retain_graph=True` only trades the error for another once the
    weights are stepped. The fix keeps the values and cuts the history where a new backward starts, never inside a
    time step.

    LBFGS evaluates its closure several times per step and assumes the same function each time. Carried state
    breaks that, so consider resetting the state at the top of the closure instead.

    Before:
        h = torch.zeros(4, 3)
        for _ in range(3):
            h = torch.tanh(model(x + h))
            criterion(h, y).backward()
    After:
        h = torch.zeros(4, 3)
        for _ in range(3):
            h = h.detach()
            h = torch.tanh(model(x + h))
            criterion(h, y).backward()
    Kept:
        h = torch.zeros(4, 3)
        for _ in range(3):
            h = torch.tanh(model(x + h))
        criterion(h, y).backward()
    """
    backward = backward_term(node, ctx)
    reported = set()
    for state in ctx.carried_states(backward) if backward else ():
        if state.store in reported or _is_reported_earlier(state, ctx):
            continue
        reported.add(state.store)
        home = ctx.of(state.store)
        cell = home.node(state.cell)
        name = home.quote(cell) if cell else "the state"
        message = f"{name} still has the graph of the previous backward() when this one runs"
        if state.training.loop is None:
            message += ", and carrying it changes the objective between LBFGS's evaluations"
        symptoms = (Symptom.GRAPH_GROWTH,) if ctx.is_only_evaluated(state) else ()
        message = f"{name} keeps the graph of every earlier step" if symptoms else message
        yield Violation(node, message, _fix(state, ctx), {"stored": state.store}, symptoms=symptoms)


def _is_reported_earlier(state: State, ctx: RuleContext) -> bool:
    """Whether an earlier backward of the same loop meets the same state."""
    earlier = takewhile(lambda other: other is not state.training.backward, ctx.all_backwards())
    reporting = (other for other in earlier if other.callee.name == "backward" and not other.keyword("create_graph"))
    states = (each for other in reporting if ctx.runs_in(state.training, other) for each in ctx.carried_states(other))
    return any(each.store is state.store and each.training.loop is state.training.loop for each in states)


def _fix(state: State, ctx: RuleContext) -> Fix:
    backward, training = state.training.backward, state.training
    if state.is_computed_ahead:
        return manual("detach it between the backward and its update, so that the update is still trained")
    places = [(training.point, training.loop)]
    if training.point is not backward and state.store.scope is backward.scope:
        places.append((backward, None))
    resets = trained_resets(state, ctx)
    cuts = [cut_at_top, cut_at_bottom] if starts_as_plain_tensor(state, ctx) and not resets else [cut_at_bottom]
    edits = next(filter(None, (cut(state, point, loop, ctx.of(point)) for point, loop in places for cut in cuts)), None)
    is_exact = edits is not None and (is_always_stored(state, ctx) or not may_start_with_graph(state, ctx))
    is_exact = is_exact and all(ctx.precedes(training.point, reset) for reset in resets)
    is_crash = training.is_certain and frees_whole_graph(backward) and ctx.is_surely_freed(state.value, backward)
    if edits is None and presets_of(state, ctx) and not is_first_value_trained(state, ctx):
        edits = next(filter(None, (cut_at_top(state, point, loop, ctx.of(point)) for point, loop in places)), None)
        edits = edits or cut_in_layer(state, ctx.of(state.store)) or cut_in_each_layer(state, ctx.of(training.point))
    if edits is None:
        return manual("detach it where each new backward's forward pass starts, or reset it there")
    advice = "detach it where a new backward starts" + ("; or reset it there" if training.loop is None else "")
    return safe_if(is_crash and is_exact, advice, *edits, *without_retain_graph(backward, state.store, ctx))
