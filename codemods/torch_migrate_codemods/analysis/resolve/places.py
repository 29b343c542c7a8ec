"""Places that hold a value between statements: outer variables, attributes, and items of lists and dictionaries.

Points-to analysis gives a read of such a place everything that is ever stored there. Where the reading function has
just stored to the place itself, control flow narrows that down.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from torch_migrate_codemods.analysis.ir.control_flow import has_path, is_in_branch
from torch_migrate_codemods.analysis.ir.terms import Op, Scope, Term
from torch_migrate_codemods.analysis.resolve.calls import Calls
from torch_migrate_codemods.analysis.resolve.flow import Use, is_slicing, keys_match
from torch_migrate_codemods.analysis.store import Queries, query

AccessPath = tuple[object, ...]
"""A variable, and then the attributes and indices that lead from it to a place."""

STORES = frozenset({Op.BIND, Op.SET_ATTR, Op.SET_ITEM})
_LOOKUPS = ("copy", "count", "get", "index", "keys")


def access_path(term: Term) -> AccessPath:
    """A key that is equal for reads and stores that spell the same place, such as `state["h"]`; () for other terms."""
    if term.op is Op.NAME or term.op is Op.BIND:
        return ((term.class_of_self or term.scope.home_of(term.label), term.label),)
    owner = access_path(term.owner) if term.op in (Op.ATTR, Op.SET_ATTR, Op.INDEX, Op.SET_ITEM) else ()
    step = (term.name or _index(term.index)) if owner else None
    return (*owner, step) if step else ()


def _index(term: Term) -> AccessPath:
    if term.op is Op.CONST:
        return (term.constant,)
    if term.op is Op.BINARY:
        left, right = map(_index, term.operands)
        return (term.operator, left, right) if left and right else ()
    return access_path(term)


class Assignment(NamedTuple):
    site: Term
    """The store, or the call of a setter that makes it."""
    store: Term
    value: Term


def _parts(access: Term) -> list[Term]:
    """The variables, attributes and items that are read in order to find a place."""
    found = [access]
    for term in found:
        found += () if term.op is Op.NAME else term.args[:1] if term.op is Op.ATTR else term.args
    return found[1:]


def _is_change(use: Use) -> bool:
    if use.is_receiver:
        return use.user.method not in _LOOKUPS
    return use.is_owner and (use.user.is_item_store or use.user.statement.kind is ast.Delete)


class Places(Queries):
    def __init__(self, calls: Calls) -> None:
        self.calls, self.store = calls, calls.store

    def is_item(self, term: Term) -> bool:
        """Whether it reads or assigns one item of a list or a dictionary, as opposed to part of a tensor."""
        is_access = term.op in (Op.INDEX, Op.SET_ITEM) and term.index.op is not Op.SLICE
        return is_access and bool(self.calls.containers(term.owner))

    @query
    def assignments_in(self, function: Scope) -> dict[AccessPath, list[Assignment]]:
        found: dict[AccessPath, list[Assignment]] = defaultdict(list)
        for term in function.terms:
            if term.op in STORES:
                found[access_path(term)].append(Assignment(term, term, term.stored))
            elif term.op is Op.CALL and len(targets := self.calls.targets(term)) == 1:
                is_other_object = targets[0].this and not (term.method and term.receiver.class_of_self)
                for store in [] if is_other_object else self._stores_of_arguments(targets[0]):
                    given = self.calls.arguments_for(store.stored.source, term)
                    found[access_path(store)] += [Assignment(term, store, value) for value in given]
        return dict(found)

    @query
    def _stores_of_arguments(self, setter: Scope) -> list[Term]:
        stores = [term for term in setter.terms if term.op in STORES and term.stored.source.is_parameter]
        return [store for store in stores if not is_in_branch(store, None)]

    def sources(self, read: Term) -> list[Term]:
        """Like `Calls.feeds`, without what the reading function is sure to have replaced by then."""
        sources = self.calls.feeds(read)
        is_place = read.op in (Op.NAME, Op.ATTR) or (read.op is Op.INDEX and not is_slicing(read))
        is_open = len(sources) > 1 or any(source.scope is not read.scope for source in sources)
        last = self.last_assignments(read) if is_place and is_open else []
        return [each.store if each.store is each.site else each.value for each in last] or sources

    @query
    def last_assignments(self, read: Term) -> list[Assignment]:
        """Those in its own function, one of which must have given a read its value. Empty if another may have."""
        path = access_path(read)
        assignments = self.assignments_in(read.scope).get(path, []) if path else []
        sites = [each.site for each in assignments]
        if not sites or has_path(read.scope.entry, [read], sites):
            return []
        if any(has_path(other, [read], sites) for other in self._other_changes(read, sites)):
            return []
        return [each for each in assignments if has_path(each.site, [read], sites)]

    def given_for(self, stored: Term) -> list[Term]:
        """For what a setter stores, each of the arguments that it is given; else the term itself."""
        return (self.calls.feeds(stored.source) if stored.source.is_parameter else []) or [stored]

    def slot(self, access: Term) -> object:
        """The constant index of an item, also where a variable holds it; None if it is computed."""
        index, seen = access.index, set()
        while not index.is_literal and index not in seen and len(sources := self.calls.feeds(index)) == 1:
            seen.add(index)
            index = sources[0]
        return index.constant if index.is_literal and not any(term.is_item for term in seen) else None

    def changes_to(self, container: Term) -> list[Term]:
        """The item stores and the method calls that can change any list or dictionary that a term can hold."""
        return [change for made in self.calls.containers(container) for change in self._changes(made)]

    @query
    def _changes(self, made: Term) -> list[Term]:
        uses = (use for use in self.calls.flow.follow([made]).uses if not use.nesting)
        return [use.user for use in uses if _is_change(use)]

    def _other_changes(self, read: Term, stores: list[Term]) -> Iterator[Term]:
        """What else in the function can change the place, or make its spelling mean another."""
        accesses = [read, *_parts(read)]
        names = {term.name for term in accesses} - {""}
        writers = {source.scope for term in accesses for source in self.calls.feeds(term) if term.op is not Op.PARAM}
        items = [term for term in accesses if term.op is Op.INDEX]
        for term in read.scope.terms:
            if term.op is Op.BIND or term.op is Op.SET_ATTR:
                is_change = term.name in names
            elif term.op is Op.SET_ITEM:
                is_change = any(keys_match(term.key, item.key) and self._may_share(term.owner, item) for item in items)
            elif term.op is Op.CALL:
                operands = (term.receiver, *term.arguments) if term.method else term.arguments
                is_change = any(self._may_share(operand, item) for operand in operands for item in items)
                is_change = is_change or not writers.isdisjoint(self.calls.reachable(term))
            else:
                is_change = term.op is Op.YIELD
            if is_change and term not in stores:
                yield term

    def _may_share(self, container: Term, item: Term) -> bool:
        return not set(self.calls.containers(container)).isdisjoint(self.calls.containers(item.owner))
