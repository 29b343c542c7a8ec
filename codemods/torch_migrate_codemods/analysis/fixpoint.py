"""A demand-driven fixpoint solver, for queries that depend on each other in cycles.

It finds the strongly connected components of the dependency graph while it computes, by Tarjan's algorithm. A query
that is on no cycle is computed once, from final answers. A component is iterated until no answer in it grows.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from heapq import heappop, heappush
from typing import Any, Final, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_MAX_DEPTH: Final = 60
"""How many queries may nest on Python's stack before the outer ones are suspended."""


class _Suspend(Exception):
    """Unwinds Python's stack. The interrupted queries are computed again, from the innermost outwards."""


class _Cell:
    """One query with one key, while its answer is not final."""

    __slots__ = (
        "cuts_before",
        "index",
        "is_final",
        "is_on_cycle",
        "is_queued",
        "key",
        "low_link",
        "query",
        "rank",
        "readers",
        "value",
    )

    def __init__(self, query: RecursiveQuery[Any, Any], key: Any, index: int, cuts_before: int) -> None:
        self.query = query
        self.key = key
        self.value = query.bottom
        self.index = index
        """Its position on the solver's stack."""
        self.low_link = index
        """The lowest position of an open cell that it depends on."""
        self.rank = 0
        """Its position in a sweep over its component."""
        self.cuts_before = cuts_before
        """How many answers had been cut short when it was discovered."""
        self.is_on_cycle = self.is_final = self.is_queued = False
        self.readers: dict[_Cell, None] = {}
        """The cells to compute again when this one grows."""


class OpenMemos:
    """Counts the memoised queries that are being computed, so that a solver notices one on a cycle."""

    def __init__(self) -> None:
        self.count = 0

    def run(self, compute: Callable[..., V], *key: Any) -> V:
        self.count += 1
        try:
            return compute(*key)
        finally:
            self.count -= 1


class FixpointSolver:
    """Solves one group of mutually recursive queries. They may also ask the queries of a lower layer.

    No answer depends on the order of the questions. Monotone queries have a least fixpoint, which any order reaches.
    Where that does not hold, `order` gives a sort key for the queries' keys. A component is then iterated in that order
    and from the bottom, whichever of its members was asked first. If the queries are monotone until they reach a
    budget, only the components that do so pay for that.
    """

    def __init__(self, memos: OpenMemos, order: Callable[[Any], Any] | None, is_monotone: bool) -> None:
        self._order, self._is_monotone = order, is_monotone
        self._cuts = 0
        self._stack: list[_Cell] = []
        """The cells that are not final, in the order of their discovery."""
        self._active: list[_Cell] = []
        """The cells whose computation has begun and not ended, the innermost last."""
        self._depth = 0
        self._memos = memos
        self._memos_at_start = 0
        self.open_reads = 0
        """How many times it has given an answer that was not final."""

    def ask(self, query: RecursiveQuery[Any, Any], key: Any) -> Any:
        if not self._stack:
            self._memos_at_start = self._memos.count
        elif self._memos.count != self._memos_at_start:
            raise RuntimeError("a memoised query is on a cycle, and would keep an answer that is not final")
        cell = query.cells.get(key)
        if cell is None:
            cell = query.cells[key] = _Cell(query, key, len(self._stack), self._cuts)
            self._stack.append(cell)
            if not cell.index:
                return self._solve(cell)
            self._active.append(cell)
            if self._depth >= _MAX_DEPTH:
                raise _Suspend
            self._discover(cell, self._compute(cell))
            if cell.is_final:
                return cell.value
        self.open_reads += 1
        reader = self._active[-1]
        reader.is_on_cycle = True
        reader.low_link = min(reader.low_link, cell.low_link)
        cell.readers[reader] = None
        return cell.value

    def note_cut(self) -> None:
        """Tell it that an answer was cut short by a budget, and so may be smaller than for a smaller input."""
        self._cuts += 1

    def _solve(self, first: _Cell) -> Any:
        try:
            self._discover(first, self._compute_to_the_end(first))
            return first.value
        finally:
            for cell in self._stack:  # Left only by an error.
                del cell.query.cells[cell.key]
            self._stack.clear()
            self._active.clear()
            self._depth = 0

    def _compute(self, cell: _Cell) -> Any:
        """Run the query of the innermost active cell."""
        self._depth += 1
        value = cell.query.compute(cell.key)
        self._depth -= 1
        self._active.pop()
        return value

    def _compute_to_the_end(self, cell: _Cell) -> Any:
        """Run a cell's query, and resume whatever is suspended below it."""
        depth = self._depth
        self._active.append(cell)
        while True:
            innermost, self._depth = self._active[-1], 0
            try:
                value = self._compute(innermost)
            except _Suspend:
                continue
            if innermost is cell:
                self._depth = depth
                return value
            self._discover(innermost, value)

    def _discover(self, cell: _Cell, value: Any) -> None:
        """Take the first result of a cell, and finish its component if the cell is the root of one."""
        if not cell.is_on_cycle or self._is_monotone:
            cell.value = value
        if cell.low_link == cell.index and (not cell.is_on_cycle or self._iterate(cell)):
            while len(self._stack) > cell.index:
                member = self._stack.pop()
                member.is_final = True
                member.readers.clear()
                member.query.answers[member.key] = member.value
                del member.query.cells[member.key]

    def _iterate(self, root: _Cell) -> bool:
        """Bring a component to its fixpoint. False if it turns out to be part of a larger one."""
        if not self._needs_order(root):
            is_closed = self._drain(root)
            if not is_closed or not self._needs_order(root):
                return is_closed
        size = 0
        while size != len(self._stack):
            size = len(self._stack)
            self._reset(root)
            if not self._drain(root):
                self._reset(root)
                return False
        return True

    def _reset(self, root: _Cell) -> None:
        for member in self._stack[root.index :]:
            member.value = member.query.bottom

    def _needs_order(self, root: _Cell) -> bool:
        return not self._is_monotone or self._cuts != root.cuts_before

    def _drain(self, root: _Cell) -> bool:
        """Sweep over the members whose inputs have grown, always in one order, until there are none."""
        members, order = self._stack[root.index :], self._order
        if order is not None and self._needs_order(root):
            members.sort(key=lambda member: order(member.key))
        else:
            members.reverse()
        for rank, member in enumerate(members):
            member.rank, member.is_queued = rank, True
            member.readers.clear()
        sweep: list[int] = list(range(len(members)))
        next_sweep: list[int] = []
        while sweep:
            cell = members[heappop(sweep)]
            size, before = len(self._stack), cell.value
            cell.is_queued = False
            value = self._compute_to_the_end(cell)
            grown = value if before is cell.query.bottom or before is value else before | value
            if grown is not before and grown != before:
                cell.value = value if grown == value else grown  # The same object is quicker to look up and to compare.
            if cell.low_link < root.index:
                root.low_link = cell.low_link
                return False
            for discovered in reversed(self._stack[size:]):
                discovered.rank, discovered.is_queued = len(members), True
                heappush(sweep, discovered.rank)
                members.append(discovered)
            for reader in cell.readers if cell.value is not before else ():
                if not reader.is_queued:
                    reader.is_queued = True
                    heappush(sweep if reader.rank > cell.rank else next_sweep, reader.rank)
            if not sweep:
                sweep, next_sweep = next_sweep, sweep
        return True


class RecursiveQuery(Generic[K, V]):
    """A memoised function that may depend on itself. Its answers start at `bottom` and are joined with `|`."""

    def __init__(self, solver: FixpointSolver, compute: Callable[[K], V], bottom: V) -> None:
        self.solver = solver
        self.compute = compute
        self.bottom = bottom
        self.answers: dict[K, V] = {}
        self.cells: dict[K, _Cell] = {}

    def ask(self, key: K) -> V:
        answer = self.answers.get(key)
        return self.solver.ask(self, key) if answer is None else answer

    def clear(self) -> None:
        self.answers.clear()


class SettledQuery(Generic[K, V]):
    """A memoised function that recursive queries ask. It keeps only the answers that it made from final ones."""

    def __init__(self, solver: FixpointSolver, compute: Callable[[K], V]) -> None:
        self._solver = solver
        self._compute = compute
        self._answers: dict[K, V] = {}

    def ask(self, key: K) -> V:
        answer = self._answers.get(key)
        if answer is None:
            before = self._solver.open_reads
            answer = self._compute(key)
            if self._solver.open_reads == before:
                self._answers[key] = answer
        return answer

    def clear(self) -> None:
        self._answers.clear()


def union(sets: list[frozenset[K]], empty: frozenset[K]) -> frozenset[K]:
    """The union of some sets; without a copy if one of them holds the others, which is the usual case."""
    largest = empty
    for each in sets:
        if len(each) > len(largest):
            largest = each
    others = [each for each in sets if each is not largest and not each <= largest]
    return largest.union(*others) if others else largest
