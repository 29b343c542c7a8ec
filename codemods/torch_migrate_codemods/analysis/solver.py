"""Answer questions that depend on each other in cycles, computing only what is asked for."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from torch_migrate_codemods.analysis.terms import Term

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_MAX_DEPTH = 60
"""Deeper questions wait in the queue, so that a long chain of assignments cannot exhaust the stack."""


class _Cell:
    __slots__ = ("key", "query", "queued", "readers", "value")

    def __init__(self, query: "Query[Any, Any]", key: Hashable) -> None:
        self.query, self.key, self.value, self.queued = query, key, query.bottom, False
        self.readers: dict[_Cell, None] | None = {}
        """The cells to compute again when this one grows; None once its value is final."""


class Solver:
    """Finds the least fixed point of its queries.

    A query may only grow when the answers that it reads grow. Its result is then independent of the order of the
    questions, which is why a file gets the same findings alone and with its project.
    """

    def __init__(self) -> None:
        self._active: list[_Cell] = []
        self._queue: deque[_Cell] = deque()
        self._open: list[_Cell] = []

    def ask(self, query: "Query[K, V]", key: K) -> V:
        cell = query.cells.get(key)
        if cell is None:
            cell = query.cells[key] = _Cell(query, key)
            self._open.append(cell)
            if not self._active:
                self._solve(cell)
            elif len(self._active) < _MAX_DEPTH:
                self._compute(cell)
            else:
                self._enqueue(cell)
        if cell.readers is not None:
            cell.readers[self._active[-1]] = None
        value: V = cell.value
        return value

    def _solve(self, first: _Cell) -> None:
        try:
            self._compute(first)
            while self._queue:
                cell = self._queue.popleft()
                cell.queued = False
                self._compute(cell)
        except BaseException:
            for cell in self._open:
                del cell.query.cells[cell.key]
            self._active.clear()
            self._queue.clear()
            raise
        finally:
            for cell in self._open:
                cell.readers = None
            self._open.clear()

    def _compute(self, cell: _Cell) -> None:
        self._active.append(cell)
        value = cell.value | cell.query.compute(cell.key)
        self._active.pop()
        if value != cell.value:
            cell.value = value
            for reader in cell.readers or ():
                self._enqueue(reader)

    def _enqueue(self, cell: _Cell) -> None:
        if not cell.queued:
            cell.queued = True
            self._queue.append(cell)


class Query(Generic[K, V]):
    """A memoised function whose results start at `bottom` and are joined with `|`."""

    def __init__(self, solver: Solver, compute: Callable[[K], V], bottom: V) -> None:
        self.solver, self.compute, self.bottom = solver, compute, bottom
        self.cells: dict[K, _Cell] = {}

    def __call__(self, key: K) -> V:
        cell = self.cells.get(key)
        if cell is not None and cell.readers is None:
            value: V = cell.value
            return value
        return self.solver.ask(self, key)


class SourceQuery(Query[Term, V]):
    """A query whose answer for a variable is that for the expression that it names, so that one cell serves both."""

    def __call__(self, key: Term) -> V:
        cell = self.cells.get(key.source)
        if cell is not None and cell.readers is None:
            value: V = cell.value
            return value
        return self.solver.ask(self, key.source)
