"""The one place where the analysis keeps its answers, and decides which of them an edit makes stale.

An answer is a function of its query, its key and the files, and of nothing else. It has one of three lifetimes:

| Declared with | It may read | It is kept until |
|---|---|---|
| `@query`, `Store.recursive`, `Store.settled`, `Store.register` | Anything | Any file is edited |
| `Store.of_file` | The text of one file | That file is edited |
| `@path_query` | Only the paths of the files | The end: edits add and remove no files |
"""

from collections.abc import Callable, Collection, Hashable
from functools import cache, partial
from typing import Any, Protocol, TypeVar, cast

from torch_migrate_codemods.analysis.fixpoint import FixpointSolver, OpenMemos, RecursiveQuery, SettledQuery

F = TypeVar("F", bound=Callable[..., object])
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Table(Protocol):
    def clear(self) -> None: ...


T = TypeVar("T", bound=Table)


class Store:
    def __init__(self) -> None:
        self._open_memos = OpenMemos()
        self._clearers: list[Callable[[], None]] = []
        self._by_file: dict[str, dict[Hashable, Any]] = {}
        self.over_budget: set[str] = set()
        """The files in which a question began that has run out of its budget."""

    def invalidate(self, paths: Collection[str]) -> None:
        """Drop every answer that edits to these files can change."""
        for path in paths:
            self._by_file.pop(path, None)
        for clear in self._clearers if paths else ():
            clear()

    def register(self, table: T) -> T:
        """Adopt a table of answers that has a structure of its own."""
        self._clearers.append(table.clear)
        return table

    def solver(self, order: Callable[[Any], Any] | None = None, *, is_monotone: bool = True) -> FixpointSolver:
        """A solver for one layer's recursive queries."""
        return FixpointSolver(self._open_memos, order, is_monotone)

    def recursive(self, solver: FixpointSolver, compute: Callable[[K], V], bottom: V) -> RecursiveQuery[K, V]:
        return self.register(RecursiveQuery(solver, compute, bottom))

    def settled(self, solver: FixpointSolver, compute: Callable[[K], V]) -> SettledQuery[K, V]:
        return self.register(SettledQuery(solver, compute))

    def of_file(self, path: str, question: Hashable, compute: Callable[[], V]) -> V:
        """The answer to a question about one file. `compute` must read no other."""
        answers = self._by_file.setdefault(path, {})
        if question not in answers:
            answers[question] = compute()
        return cast(V, answers[question])

    def memoise(self, compute: Callable[..., V]) -> Callable[..., V]:
        """Keep the answers of a query that is on no cycle. A solver raises if it finds it on one."""
        memoised = cache(partial(self._open_memos.run, compute))
        self._clearers.append(memoised.cache_clear)
        return memoised


class Queries:
    """The base of a class with `@query` methods. It is not compiled, so that compiled classes get a `__dict__`."""

    store: Store


class _Query:
    """On first use, replaces itself on the instance with the memoised method."""

    def __init__(self, method: Any, *, outlives_edits: bool) -> None:
        self._method, self._outlives_edits = method, outlives_edits

    def __get__(self, instance: Queries | None, _: type) -> object:
        if instance is None:
            return self
        bound = self._method.__get__(instance)
        memoised = cache(bound) if self._outlives_edits else instance.store.memoise(bound)
        setattr(instance, self._method.__name__, memoised)
        return memoised


def query(method: F) -> F:
    """Keep a method's answers in its object's store, by its positional arguments."""
    return cast(F, _Query(method, outlives_edits=False))


def path_query(method: F) -> F:
    """Like `query`, for a method that reads only the paths of the files, so that its answers outlive edits."""
    return cast(F, _Query(method, outlives_edits=True))
