"""The solver, on graphs whose answers can be worked out without it."""

import random
from collections import Counter

import pytest

from torch_migrate_codemods.analysis.store import Store

EMPTY = frozenset()


def solving(compute, order=None):
    """`compute(ask, key)` as a recursive query."""
    store = Store()
    query = store.recursive(store.solver(order, is_monotone=order is None), lambda key: compute(query.ask, key), EMPTY)
    return query.ask


def random_graph(seed):
    """Mostly chains, so that some cycles are longer than the depth at which the solver suspends its queries."""
    rng = random.Random(seed)
    size = rng.choice([4, 12, 150])
    jumps = rng.choice([0.03, 0.3, 1])
    return {
        node: [(node + 1) % size] * (rng.random() < 0.98) + [rng.randrange(size) for _ in "ab" if rng.random() < jumps]
        for node in range(size)
    }


def reachable(graph, start):
    found = [start]
    for node in found:
        found += [other for other in dict.fromkeys(graph[node]) if other not in found]
    return frozenset(found)


def in_some_order(graph, seed):
    return random.Random(seed).sample(sorted(graph), len(graph))


@pytest.mark.parametrize("order", [None, int])
def test_monotone_queries_get_the_least_fixpoint(order):
    for seed in range(40):
        graph = random_graph(seed)
        ask = solving(lambda ask, node, graph=graph: frozenset([node]).union(*map(ask, graph[node])), order)
        assert {node: ask(node) for node in in_some_order(graph, seed)} == {n: reachable(graph, n) for n in graph}


@pytest.mark.parametrize("order", [None, int])
def test_dependencies_that_only_an_answer_reveals_are_followed(order):
    """As in points-to analysis: each node also holds what the nodes in its answer hold."""
    for seed in range(40):
        graph = {node: others[:1] for node, others in random_graph(seed).items() if node < 30}
        graph = {node: [other % len(graph) for other in others] for node, others in graph.items()}

        def compute(ask, node, graph=graph):
            return frozenset([node, *graph[node]]).union(*map(ask, sorted(ask(node))))

        ask = solving(compute, order)
        assert {node: ask(node) for node in in_some_order(graph, seed)} == {n: reachable(graph, n) for n in graph}


def test_queries_that_are_not_monotone_get_the_same_answers_in_any_order():
    for seed in range(40):
        graph = random_graph(seed)

        def compute(ask, node, graph=graph):
            found = EMPTY.union(*map(ask, graph[node]))
            return found or frozenset([node % 7])  # A default, which a later answer would have made needless.

        asks = [(solving(compute, int), in_some_order(graph, shuffle)) for shuffle in range(3)]
        first, *others = ({node: ask(node) for node in nodes} for ask, nodes in asks)
        assert others == [first, first], seed


def test_queries_that_a_budget_cuts_short_get_the_same_answers_in_any_order():
    def cut_short(graph):
        def compute(node):
            found = frozenset([node]).union(*map(query.ask, graph[node]))
            if len(found) <= 5:
                return found
            solver.note_cut()
            return frozenset([-1])

        store = Store()
        solver = store.solver(int)
        query = store.recursive(solver, compute, EMPTY)
        return query.ask

    for seed in range(40):
        graph = random_graph(seed)
        asks = [(cut_short(graph), in_some_order(graph, shuffle)) for shuffle in range(3)]
        first, *others = ({node: ask(node) for node in nodes} for ask, nodes in asks)
        assert others == [first, first], seed


def test_query_off_a_cycle_is_computed_once_and_sees_only_final_answers():
    graph, runs, seen = {0: [1], 1: [2], 2: [3], 3: [1]}, Counter(), []

    def compute(ask, node):
        runs[node] += 1
        found = frozenset([node]).union(*map(ask, graph[node]))
        seen.extend([found] if node == 0 else [])
        return found

    assert solving(compute)(0) == {0, 1, 2, 3}
    assert (runs[0], seen) == (1, [{0, 1, 2, 3}])


def test_long_chain_needs_no_deep_stack_and_no_default():
    ask = solving(lambda ask, n: (ask(n - 1) or frozenset(["default"])) if n else frozenset(["start"]), int)
    assert ask(20_000) == {"start"}


def test_error_leaves_no_partial_answer_behind():
    failures = [ValueError()]

    def compute(ask, node):
        found = frozenset([node]) | ask((node + 1) % 3)
        if node == 1 and failures:
            raise failures.pop()
        return found

    ask = solving(compute)
    with pytest.raises(ValueError):
        ask(0)
    assert ask(2) == {0, 1, 2}
