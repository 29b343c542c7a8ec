"""Points-to analysis: which function, class, instance or container an expression can hold."""

import ast
from collections.abc import Collection
from typing import Final, NamedTuple

from torch_migrate_codemods.analysis.fixpoint import RecursiveQuery, SettledQuery, union
from torch_migrate_codemods.analysis.ir.control_flow import precedes, repeats_without
from torch_migrate_codemods.analysis.ir.terms import Narrowing, Op, Scope, Term, place
from torch_migrate_codemods.analysis.resolve.argument_binding import ArgumentBinding, Callee
from torch_migrate_codemods.analysis.resolve.flow import GETTERS, Key, is_slicing, keys_match
from torch_migrate_codemods.analysis.resolve.name_call_graph import (
    CALLED_THROUGH_INSTANCE,
    MODULE_CONTAINERS,
    WRAPPERS,
    NameCallGraph,
)
from torch_migrate_codemods.analysis.resolve.names import Meaning, Module, Names
from torch_migrate_codemods.analysis.store import query
from torch_migrate_codemods.torch_model.names import MODULE_METHODS, SEQUENTIAL, is_layer


class Instance(NamedTuple):
    cls: Scope
    exact: bool
    """False where it may be of a subclass, as `self` may."""


class Method(NamedTuple):
    """A function that is bound to its `self`."""

    function: Scope


class Super(NamedTuple):
    cls: Scope


class LibraryInstance(NamedTuple):
    """An instance of a library's class."""

    call: Term
    maker: str


class Container(NamedTuple):
    """A container or a generator, known by the term that makes it."""

    term: Term


Object = Meaning | Instance | Method | Super | LibraryInstance | Container
Objects = frozenset[Object]

_NONE: Final[Objects] = frozenset()
_MAX_CONTAINERS: Final = 200
_PLAIN: Final = frozenset({Op.CONST, Op.COMPARE, Op.UNARY, Op.SLICE, Op.TEXT, Op.OPAQUE})


class PointsTo(ArgumentBinding):
    """A flow-based points-to analysis. It lists only the objects that it can trace: an empty answer means unknown."""

    def __init__(self, names: Names) -> None:
        self.names, self.files = names, names.files
        self.candidates = NameCallGraph(names)
        self.stores_named = self.candidates.stores_named
        self.store = store = names.store
        self._solver = solver = store.solver(_place_of)
        self._objects: RecursiveQuery[Term, Objects] = store.recursive(solver, self._find_objects, _NONE)
        self._callers: RecursiveQuery[Scope, frozenset[Term]] = store.recursive(solver, self._find_callers, frozenset())
        self._feeds: SettledQuery[Term, list[Term]] = store.settled(solver, self._find_feeds)
        self._stored: SettledQuery[tuple[Objects, str], list[Term]] = store.settled(solver, self._find_stored)
        self._contents: SettledQuery[tuple[Objects, Key], list[Term]] = store.settled(solver, self._find_contents)

    def of(self, term: Term) -> Objects:
        return _NONE if term.source.op in _PLAIN else self._objects.ask(term.source)

    def _find_objects(self, term: Term) -> Objects:
        own = self._own(term)
        found = [frozenset(own)] if own else []
        for source in self.feeds(term):
            found.append(self.of(source))
        return union(found, _NONE)

    def _own(self, term: Term) -> Collection[Object]:
        """The objects that this term itself creates or names, as opposed to those that flow into it."""
        op = term.op
        if op is Op.CONTAINER:
            return [Container(term)]
        if op in (Op.BINARY, Op.UPDATE) or is_slicing(term):
            return [Container(term)] if any(map(self.containers, _joined(term))) else []
        if op is Op.CALL:
            return self._made_by(term)
        if op is Op.PARAM:
            return self._declared(term)
        if isinstance(term, Narrowing):
            return [Instance(cls, False) for cls in self._classes(term.tested) if term.holds]
        if op is Op.ATTR:
            owners = self.of(term.args[0])
            return union([self.names.meanings(term), self._members(owners, term.label)], _NONE) if owners else _NONE
        is_outer = op is Op.NAME and not term.args
        return self.names.meanings(term) if is_outer or op in (Op.IMPORT, Op.DEFINE) else []

    def _classes(self, term: Term) -> list[Scope]:
        return [cls for cls in self.names.meanings(term) if isinstance(cls, Scope) and cls.is_class]

    def _declared(self, term: Term) -> list[Object]:
        function = term.scope
        parameter = function.parameters[term.label]
        if term is function.this and function.owner:
            return [function.owner if function.is_decorated("classmethod") else Instance(function.owner, False)]
        if parameter.kind in ("*", "**"):
            return [Container(term)]
        return [Instance(cls, False) for cls in self._classes(parameter.annotation)] if parameter.annotation else []

    def _made_by(self, call: Term) -> list[Object]:
        called = self.of(call.args[0])
        made = list(self._made_by_project(called)) if called else []
        for callee in called:
            if not isinstance(callee, str):
                continue
            if callee == "builtins.super" and call.scope.owner:
                made.append(Super(call.scope.owner))
            elif is_layer(callee) or callee.rpartition(".")[2][:1].isupper():
                made.append(LibraryInstance(call, callee))
        if call.method in MODULE_METHODS:
            made += [owner for owner in self.of(call.receiver) if self.is_module(owner)]
        elif len(call.args) > 1 and self.names.qualified(call.args[0]) in WRAPPERS:
            made += self.of(call.args[1])
        return made

    @query
    def _made_by_project(self, called: Objects) -> list[Object]:
        """The instances and generators that a call of any of these makes."""
        made: list[Object] = [Instance(cls, True) for cls in called if isinstance(cls, Scope) and cls.is_class]
        return made + [
            Container(f.definition) for f in self._functions_run_by(called) if f.is_generator and f.definition
        ]

    def classes_of(self, term: Term) -> set[Scope]:
        """The project's classes that `term` can be an instance of."""
        return {thing.cls for thing in self.of(term) if isinstance(thing, Instance)}

    def is_module(self, thing: Object) -> bool:
        """Whether it is an instance of `nn.Module`."""
        if isinstance(thing, Instance):
            return self.names.inherits(thing.cls, "torch.nn.")
        return isinstance(thing, LibraryInstance) and is_layer(thing.maker)

    def feeds(self, term: Term) -> list[Term]:
        """The terms whose very object this one can hold, one step back."""
        return self._feeds.ask(term)

    def _find_feeds(self, term: Term) -> list[Term]:
        op = term.op
        if op in (Op.SET_ATTR, Op.RETURN, Op.YIELD):
            return [term.args[-1]]
        if op is Op.ATTR:
            return self._attribute_sources(term)
        if op is Op.UNSET and term.label[0] == "." and term.scope.this:
            return self.stored(term.scope.this, term.label[1:])
        if op in (Op.INDEX, Op.ITEM):
            if is_slicing(term):
                return []
            return self.contents(term.args[0], term.key) + self._served(term) + self.submodules(term.args[0], term.key)
        if op is Op.CALL:
            taken = self.contents(term.receiver, None) if term.method in GETTERS else []
            return taken + [result for f in self.targets(term) if not f.is_generator for result in f.results]
        if op is Op.PARAM:
            is_plain = term is not term.scope.this and term.scope.parameters[term.label].kind not in ("*", "**")
            return self._arguments(term) if is_plain else []
        return self.names.links(term)

    def _arguments(self, parameter: Term) -> list[Term]:
        return [given for call in self.callers(parameter.scope) for given in self.arguments_for(parameter, call)]

    # Attributes and methods

    @query
    def lookup(self, owner: Object, name: str) -> list[Scope]:
        """The methods that `owner.name` can be."""
        cls = owner.cls if isinstance(owner, (Instance, Super)) else owner
        if not isinstance(cls, Scope) or not cls.is_class:
            return []
        found = self.candidates.inherited(cls, name, skip=isinstance(owner, Super))
        return (
            found + self.candidates.overrides(cls, name) if isinstance(owner, Instance) and not owner.exact else found
        )

    @query
    def _members(self, owners: Objects, name: str) -> Objects:
        """The functions and classes that an attribute of these objects is."""
        found: list[Object] = [f"{owner}.{name}" for owner in owners if owner in ("torch", "torch.cuda")]
        for owner in owners:
            for f in self.lookup(owner, name):
                if not _is_bound(f, owner):
                    found.append(f)
                elif not _is_property(f):
                    found.append(Method(f))
        return frozenset(found)

    @query
    def _property_results(self, owners: Objects, name: str) -> list[Term]:
        functions = [f for owner in owners for f in self.lookup(owner, name) if _is_bound(f, owner) and _is_property(f)]
        return [result for function in functions for result in function.results]

    def _attribute_sources(self, term: Term) -> list[Term]:
        if len(term.args) == 2 and not self._may_be_replaced(term):
            return [term.args[1]]
        owners = self.of(term.args[0])
        if not owners:
            return []
        results = self._property_results(owners, term.label)
        return self.names.links(term) + self.stored(term.args[0], term.label) + results

    def _may_be_replaced(self, read: Term) -> bool:
        """Whether another method runs between this function's store to `self.x` and this read."""
        store, scope = read.args[1], read.scope
        if all(other.scope is scope or other.scope.name == "__init__" for other in self.stores_named(read.label)):
            return False
        return any(
            (precedes(call, read) or repeats_without(call, read, store)) and self.candidates.callees(call)
            for call in scope.calls
            if call.method and precedes(store, call) and call.receiver.class_of_self
        )

    def stored(self, owner: Term, name: str) -> list[Term]:
        """All that can give an attribute of these objects its value."""
        return self._stored.ask((self.of(owner), name))

    def _find_stored(self, attribute: tuple[Objects, str]) -> list[Term]:
        holders, name = attribute
        classes = [holder.cls for holder in holders if isinstance(holder, Instance)]
        if not any(isinstance(holder, (Instance, LibraryInstance, Scope, Module)) for holder in holders):
            return []
        found = [store for store in self.stores_named(name) if self._share_attributes(holders, self.of(store.args[0]))]
        for holder in holders:
            if isinstance(holder, Scope) and holder.is_class:
                classes.append(holder)
            elif isinstance(holder, LibraryInstance) and holder.maker == "types.SimpleNamespace":
                found += filter(None, [holder.call.keyword(name)])
        for ancestor in [c for cls in classes for c in self.names.lineage(cls) if isinstance(c, Scope)]:
            found += [bind for bind in ancestor.bindings.get(name, []) if bind.args[0].op is not Op.DEFINE]
        return found

    @query
    def _share_attributes(self, holders: Objects, others: Objects) -> bool:
        """Whether an attribute of one of `holders` can be read where that of one of `others` was assigned."""
        classes = [holder.cls for holder in holders if isinstance(holder, Instance)]
        return any(
            any(self.names.related(other.cls, cls) for cls in classes)
            if isinstance(other, Instance)
            else other in holders or other in classes
            for other in others
        )

    @query
    def readers(self, store: Term) -> list[Term]:
        """The terms that read a variable or attribute without being linked to this store of it."""
        if store.op is Op.BIND and store.scope.is_class and store.stored.op is not Op.DEFINE:
            reads = self.candidates.attributes_named(store.label)
            return self.names.readers(store) + [read for read in reads if store in self.feeds(read)]
        if store.op is not Op.SET_ATTR:
            return self.names.readers(store)
        loads = self.candidates.readers(store)
        unset = store.scope.file.named.get("." + store.label, [])
        return [term for term in loads + unset if store not in term.args and store in self.feeds(term)]

    # Containers

    def containers(self, term: Term) -> list[Term]:
        return self._containers_among(self.of(term))

    @query
    def _containers_among(self, things: Objects) -> list[Term]:
        return sorted([made.term for made in things if isinstance(made, Container)], key=place)

    def contents(self, container: Term, key: Key) -> list[Term]:
        items = self._contents.ask((self.of(container), key))
        if items and items[0].is_unseen:
            self._solver.note_cut()
        return items

    def _find_contents(self, item: tuple[Objects, Key]) -> list[Term]:
        things, key = item
        found: list[Term] = []
        seen: set[tuple[Term, Key]] = set()
        listed: set[Objects] = set()
        pending = [(made, key) for made in self._containers_among(things)]
        while pending:
            if len(seen) + len(pending) > _MAX_CONTAINERS:
                return [self.files.give_up(self._containers_among(things)[0])]
            made, key = state = pending.pop()
            if state in seen:
                continue
            seen.add(state)
            items, lenders = self._filling(made, key)
            found += self._arguments(made) if made.op is Op.PARAM else []
            found += items
            for lender in lenders:
                others = self.of(lender)
                if others not in listed:
                    listed.add(others)
                    pending += [(part, None) for part in self._containers_among(others)]
        return list(dict.fromkeys(found))

    @query
    def _filling(self, made: Term, key: Key) -> tuple[list[Term], list[Term]]:
        """The items that are put at a key of one container, and the expressions whose items it takes."""
        items: list[Term] = []
        lenders = list(_joined(made))
        if made.op is Op.DEFINE:
            return made.label.results, []
        if made.op is Op.CONTAINER:
            items += [item for index, item in enumerate(made.args) if keys_match(made.label[index], key)]
        for at, added in self.candidates.additions(made):
            if at == "*":
                lenders.append(added)
            elif keys_match(at, key):
                items.append(added)
        return items, lenders

    def submodules(self, owner: Term, key: Key) -> list[Term]:
        """The items of the `ModuleList`s, `ModuleDict`s and `Sequential`s that a term can hold."""
        found: list[Term] = []
        for made in self.of(owner):
            if isinstance(made, LibraryInstance) and made.maker in MODULE_CONTAINERS:
                found += self.layers_in(made, key)
        return sorted(found, key=place)

    def layers_in(self, container: LibraryInstance, key: Key) -> list[Term]:
        """The terms that can be a module container's item at `key`, or for None any of its items."""
        call, found = container.call, []
        is_positional = container.maker == SEQUENTIAL and "*" not in call.label
        for position, given in enumerate(call.arguments):
            source = given.source
            given = source.stored if source.op is Op.CALL and source.callee.name == "OrderedDict" else given
            if self.containers(given):
                found += self._without_names(self.contents(given, key if isinstance(key, str) else None))
            elif container.maker == SEQUENTIAL and (not is_positional or keys_match(position, key)):
                found.append(given)
        for at, added in self.candidates.additions(call):
            found += self.contents(added, None) if at == "*" else [added] if keys_match(at, key) else []
        return found

    def _without_names(self, items: list[Term]) -> list[Term]:
        return [layer for item in items for layer in self.contents(item, 1) or [item]]

    def _served(self, access: Term) -> list[Term]:
        """The results of the `__getitem__`, `__iter__` or `__next__` that an item access on a project's class runs."""
        names = ("__getitem__",) if access.op is Op.INDEX else ("__next__", "next", "__iter__")
        owners = [owner for owner in self.of(access.args[0]) if isinstance(owner, Instance)]
        functions = [f for owner in owners for name in names for f in self.lookup(owner, name)]
        return [result for f in functions if f.is_generator or f.name != "__iter__" for result in f.results]

    # Calls

    def callees(self, call: Term) -> list[Callee]:
        return self._run_by(self.of(call.args[0]))

    def targets(self, call: Term) -> list[Scope]:
        return self._functions_run_by(self.of(call.args[0]))

    @query
    def _functions_run_by(self, called: Objects) -> list[Scope]:
        return [function for function, _ in self._run_by(called)]

    @query
    def _run_by(self, called: Objects) -> list[Callee]:
        found: set[Callee] = set()
        for callee in called:
            if isinstance(callee, Method):
                found.add((callee.function, True))
            elif isinstance(callee, Instance):
                found.update([(f, True) for name in CALLED_THROUGH_INSTANCE for f in self.lookup(callee, name)])
            elif isinstance(callee, Scope):
                found.update(
                    [(f, True) for f in self.lookup(callee, "__init__")] if callee.is_class else [(callee, False)]
                )
        return sorted(found, key=lambda callee: (callee[0].file.path, callee[0].definition.order))  # type: ignore[union-attr]

    def callers(self, function: Scope) -> list[Term]:
        return self._in_order(self._callers.ask(function))

    @query
    def _in_order(self, terms: frozenset[Term]) -> list[Term]:
        return sorted(terms, key=place)

    def _find_callers(self, function: Scope) -> frozenset[Term]:
        calls = [use.user for use in self.candidates.uses_of(function) if use.operand is use.user.args[0]]
        return frozenset([call for call in calls if function in self.targets(call)])

    @query
    def handovers(self, function: Scope) -> list[Term]:
        """The calls to outside code that are given the function itself, as `optimizer.step(closure)` is."""
        given = [use for use in self.candidates.uses_of(function) if use.operand is not use.user.args[0]]
        return [use.user for use in given if not self.of(use.operand).isdisjoint((function, Method(function)))]


def _place_of(key: Term | Scope) -> tuple[str, int, bool]:
    return (*place(key), False) if isinstance(key, Term) else (*place(key.entry), True)


def _joined(term: Term) -> tuple[Term, ...]:
    """The operands whose items go into a slice of a list, or a sum or product of lists."""
    if term.op is Op.INDEX:
        return term.args[:1]
    return term.args if term.label is ast.Add or term.label is ast.Mult else ()


def _is_bound(member: Scope, owner: Object) -> bool:
    return not member.is_class and (not isinstance(owner, Scope) or member.is_decorated("classmethod"))


def _is_property(function: Scope) -> bool:
    return any("property" in str(decorator.label) for decorator in function.decorators)
