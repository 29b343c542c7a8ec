"""What a name means when only scopes and imports are followed: a library's object, or a project's own."""

import builtins
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from torch_migrate_codemods.analysis import torch_api
from torch_migrate_codemods.analysis.files import Files
from torch_migrate_codemods.analysis.memo import memoised
from torch_migrate_codemods.analysis.solver import Query, Solver, SourceQuery
from torch_migrate_codemods.analysis.terms import Op, Scope, Summary, Term

_MAX_DOTS = 6


class Module(NamedTuple):
    """One of the project's modules or packages."""

    name: str


Meaning = str | Module | Scope
"""A library's object by its canonical dotted name, a project module, or a project class or function."""


class Names:
    def __init__(self, files: Files) -> None:
        self.files = files
        solver = Solver()
        self.meanings: Query[Term, frozenset[Meaning]] = SourceQuery(solver, self._meanings, frozenset())
        self._members: Query[tuple[Meaning, str], frozenset[Term | Meaning]] = Query(solver, self._member, frozenset())
        self._lineages: dict[Scope, list[Scope | str]] = {}

    @memoised
    def qualified(self, term: Term) -> str | None:
        """The dotted name of the one library object that `term` can be."""
        found = self.meanings(term)
        only = next(iter(found)) if len(found) == 1 else None
        return only if isinstance(only, str) else None

    @memoised
    def links(self, term: Term) -> list[Term]:
        """The terms whose object `term` holds by plain naming: assignment, branching or import."""
        return [link for link in self._steps(term) if isinstance(link, Term)]

    def _meanings(self, term: Term) -> frozenset[Meaning]:
        found: set[Meaning] = set()
        for step in self._steps(term):
            found |= self.meanings(step) if isinstance(step, Term) else {step}
        return frozenset(found)

    def _steps(self, term: Term) -> Iterator[Term | Meaning]:
        op = term.op
        if op in (Op.BIND, Op.MERGE, Op.LOOP, Op.EITHER):
            yield from term.args
        elif op in (Op.NARROW, Op.VOLATILE):
            yield term.args[0]
        elif op is Op.NAME and term.args:
            yield term.args[0]
            bindings = term.scope.bindings.get(term.label, ()) if term.source is term else ()
            yield from (bind for bind in bindings if bind.scope is not term.scope)
        elif op is Op.NAME or (op is Op.UNSET and term.label in term.scope.declared):
            yield from self._outer(term.scope, term.label)
        elif op is Op.DEFINE:
            yield term.label
        elif op is Op.ATTR:
            for owner in self.meanings(term.args[0]):
                yield from self._members((owner, term.label))
        elif op is Op.IMPORT:
            module, member = self._imported(term), term.label[2]
            yield from self._members((module, member)) if member else (module,)

    def _imported(self, term: Term) -> Meaning:
        level, dotted, _ = term.label
        local = self.files.resolve(term.path, level, dotted)
        return torch_api.canonical(dotted) if local is None else Module(local)

    def _outer(self, scope: Scope, name: str) -> Iterator[Term | Meaning]:
        home = scope.home_of(name)
        found = [*(home.bindings.get(name) or self._starred(scope.summary, name))]
        yield from found
        if not found and (hasattr(builtins, name) or name == "xrange"):
            yield "builtins." + name

    def _starred(self, summary: Summary, name: str) -> Iterator[Term | Meaning]:
        for star in summary.star_imports:
            module = self._imported(star)
            if isinstance(module, Module) or torch_api.exports(str(module), name):
                yield from self._members((module, name))

    def _member(self, key: tuple[Meaning, str]) -> frozenset[Term | Meaning]:
        owner, name = key
        if isinstance(owner, str):
            return frozenset([torch_api.canonical(f"{owner}.{name}")] if owner.count(".") < _MAX_DOTS else [])
        if isinstance(owner, Scope):
            return frozenset()
        found: list[Term | Meaning] = []
        if path := self.files.path_of(owner.name):
            summary = self.files.summary(path)
            found += summary.module.bindings.get(name) or self._starred(summary, name)
        if self.files.has_module(child := posixpath.join(owner.name, name)):
            found.append(Module(child))
        return frozenset(found)

    @memoised
    def readers(self, binding: Term) -> list[Term]:
        """The terms in other scopes and files that read what `binding` assigns."""
        name, summary = binding.label, binding.scope.summary
        candidates = list(self._outer_reads(summary, name))
        if binding.scope.home_of(name) is summary.module:
            for path in self.files.importers(summary.path, name):
                candidates += self._outer_reads(self.files.summary(path), name)
        return [term for term in candidates if binding not in term.args and binding in self.links(term)]

    @memoised
    def _outer_reads(self, summary: Summary, name: str) -> list[Term]:
        """The terms of that name, less the variables that can only have been assigned in their own function."""
        return [term for term in summary.named.get(name, ()) if term.source is term]

    def lineage(self, cls: Scope) -> list[Scope | str]:
        """A class and its ancestors, nearest first; a library's classes by name."""
        if cls not in self._lineages:
            line = self._lineages[cls] = [cls]
            for base in cls.bases:
                for parent in sorted(self.meanings(base), key=str):
                    if not isinstance(parent, Module):
                        inherited = self.lineage(parent) if isinstance(parent, Scope) else [parent]
                        line += [ancestor for ancestor in inherited if ancestor not in line]
        return self._lineages[cls]

    def inherits(self, cls: Scope, prefix: str) -> bool:
        return any(isinstance(ancestor, str) and ancestor.startswith(prefix) for ancestor in self.lineage(cls))

    def related(self, one: Scope, other: Scope) -> bool:
        return one in self.lineage(other) or other in self.lineage(one)
