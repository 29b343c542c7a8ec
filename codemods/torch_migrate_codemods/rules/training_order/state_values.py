"""What a carried state holds before the loop has stored it, which decides where it can be detached."""

from torch_migrate_codemods.rule_api import (
    Is,
    RuleContext,
    State,
    Term,
    Value,
    join,
)


def is_always_stored(state: State, ctx: RuleContext) -> bool:
    """Whether each iteration that runs the backward also stores the state."""
    stores = [each for each in _stores(state.store, ctx) or [state.store] if ctx.runs_in(state.training, each)]
    if not all(ctx.holds_graph(each.stored) for each in stores):
        return False
    chains = (chain for each in stores for chain in ctx.chains_to(each))
    return any(ctx.is_always_run_with(chain[0], state.training.point) for chain in chains)


def _stores(store: Term, ctx: RuleContext) -> list[Term]:
    """Every assignment to the same variable or attribute; none for a slot of a container."""
    if store.is_assignment:
        return store.scope.home_of(store.name).bindings.get(store.name, [])
    return ctx.attribute_stores(store.name) if store.is_attribute_store else []


def initial_value(state: State, ctx: RuleContext) -> Value:
    """What the state can be if an iteration has not stored it."""
    return join(map(ctx.value, _contents(state, ctx)))


def _contents(state: State, ctx: RuleContext) -> list[Term]:
    """All that is ever assigned to the state."""
    cell = state.cell
    if cell is not state.store:
        return ctx.definitions(cell)
    if cell.is_item_store:
        return ctx.contents(cell.owner, cell.key)
    return [*_stores(cell, ctx), *(ctx.attribute_sources(cell) if cell.is_attribute_store else ())]


def presets_of(state: State, ctx: RuleContext) -> list[Term]:
    return [each for each in _contents(state, ctx) if not ctx.runs_in(state.training, each)]


def is_first_value_trained(state: State, ctx: RuleContext) -> bool:
    presets = (each for each in presets_of(state, ctx) if not each.is_parameter)
    return any(ctx.value(each).has_graph or ctx.holds_graph(each) for each in presets) and state.cell is state.store


def trained_resets(state: State, ctx: RuleContext) -> list[Term]:
    """The assignments by which the loop starts the state anew from a value with a graph, once it has been stored."""
    store = state.store
    others = (each for each in _stores(store, ctx) if each is not store and ctx.runs_in(state.training, each))
    return [
        each
        for each in others
        if (each.scope is not store.scope or ctx.precedes(store, each))
        and (ctx.value(each.stored).has_graph or ctx.items(each.stored).has_graph)
        and not any(term.name == store.name for term in ctx.graph_history(each.stored))
    ]


def _first_values(state: State, ctx: RuleContext) -> list[Value]:
    """What the state is set to ahead of the loop; for a tuple or a list, its items."""
    values = [(each, ctx.value(each)) for each in presets_of(state, ctx)]
    return [ctx.items(each) if value.only(Is.CONTAINER | Is.SEQUENCE) else value for each, value in values]


def may_start_with_graph(state: State, ctx: RuleContext) -> bool:
    return state.cell is state.store and not all(value.lacks_graph for value in _first_values(state, ctx))


def starts_as_plain_tensor(state: State, ctx: RuleContext) -> bool:
    """Whether the state is set before the first iteration, and only to tensors that have no graph."""
    values = _first_values(state, ctx)
    is_tensor = all(value.is_tensor for value in values) and not initial_value(state, ctx).may(Is.NONE | Is.NUMBER)
    return bool(values) and is_tensor and not may_start_with_graph(state, ctx)
