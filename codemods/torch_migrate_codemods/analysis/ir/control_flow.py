"""In what order the terms of one function can run. `analysis.resolve.call_order` extends this across calls."""

import ast
from collections.abc import Container, Iterable, Iterator

from torch_migrate_codemods.analysis.ir.basic_blocks import Block
from torch_migrate_codemods.analysis.ir.terms import Statement, Term


def precedes(one: Term, other: Term) -> bool:
    """Whether `one` can run before `other`, within one call and one iteration of the loops around both."""
    if one.scope is not other.scope:
        return False
    return one.order < other.order if one.block is other.block else other.block.can_follow(one.block)


def precedes_in_any_iteration(one: Term, other: Term) -> bool:
    """Like `precedes`, but `other` may also run in a later iteration, as it does after `one` and a `continue`."""
    is_earlier = one.scope is other.scope and one.order < other.order
    return is_earlier and (precedes(one, other) or any(map(other.within, repeating_loops(one))))


def repeating_loops(term: Term) -> list[Statement]:
    """The loops around a term that can start another iteration after it, from the inside out."""
    return [loop for loop in term.statement.loops() if precedes(term, loop.iteration_end)]


def repeats_without(one: Term, other: Term, outside: Term) -> bool:
    """Whether `other` can run after `one` in a later iteration of a loop that does not hold `outside`."""
    return any(other.within(loop) and not outside.within(loop) for loop in repeating_loops(one))


def has_path(start: Term, goals: Iterable[Term], avoiding: Iterable[Term] = (), *, detours: bool = True) -> bool:
    """Whether one of `goals` can run after `start`, in any iteration, with none of `avoiding` in between.

    Without `detours`, no exception is caught and every loop runs at least once.
    """
    targets = set(goals)
    return bool(targets) and not targets.isdisjoint(Stops([*targets, *avoiding]).met_after(start, detours=detours))


class Stops:
    """Terms at which the paths through a function end."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self._by_block: dict[Block, list[Term]] = {}
        for term in sorted(terms, key=lambda term: term.order):
            self._by_block.setdefault(term.block, []).append(term)

    def met_after(self, start: Term, *, detours: bool = True, passing: Container[Term] = ()) -> Iterator[Term]:
        """Those that can be the next to run after `start`. A path goes on beyond those in `passing`."""
        pending = [(start.block, start.order)]
        seen: set[Block] = set()
        for block, after in pending:
            is_ended = False
            for term in self._by_block.get(block, []):
                if term.order > after:
                    yield term
                    if is_ended := term not in passing:
                        break
            for following in ([] if is_ended else block.successors) + (block.detours if detours else []):
                if following not in seen:
                    seen.add(following)
                    pending.append((following, -1))


def can_be_skipped(term: Term, after: Term, loop: Statement | None) -> bool:
    """Whether the iteration of `loop`, or for None the function, can end after `after` without running `term`."""
    if loop is None:
        return has_path(after, [term.scope.exit], [term], detours=False)
    return has_path(after, [loop.iteration_end], [term, loop.iteration_start], detours=False)


def statement_in(around: Statement | None, term: Term) -> Statement:
    """The statement that holds `term`, directly in the body of `around` or, for None, of its function."""
    return next(outer for outer in term.statement.chain() if outer.parent is around)


def is_in_branch(term: Term, around: Statement | None) -> bool:
    """Whether an `if` or a `match` inside `around`, or for None inside its function, encloses the term."""
    chain = term.statement.chain()
    return any(outer.kind in (ast.If, ast.Match) for outer in chain[1 : chain.index(around) if around else None])
