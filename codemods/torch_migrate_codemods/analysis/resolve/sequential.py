"""The order of the layers in an `nn.Sequential`, however its list is put together."""

import ast
from collections.abc import Iterable
from typing import Final, NamedTuple

from torch_migrate_codemods.analysis.ir.conditions import are_exclusive
from torch_migrate_codemods.analysis.ir.control_flow import Stops
from torch_migrate_codemods.analysis.ir.terms import Op, Term, place
from torch_migrate_codemods.analysis.resolve.calls import Calls
from torch_migrate_codemods.analysis.resolve.places import access_path
from torch_migrate_codemods.analysis.store import Queries, query

_MAX_DEPTH: Final = 6


class LayerOrder(NamedTuple):
    """Each term is an expression for a layer. One that stands for unknown layers holds no object."""

    first: tuple[Term, ...] = ()
    last: tuple[Term, ...] = ()
    pairs: tuple[tuple[Term, Term], ...] = ()
    """Each layer, with one that can come right after it."""
    may_be_empty: bool = True

    def then(self, other: "LayerOrder") -> "LayerOrder":
        joints = [(one, following) for one in self.last for following in other.first]
        return LayerOrder(
            self.first + (other.first if self.may_be_empty else ()),
            other.last + (self.last if other.may_be_empty else ()),
            (*self.pairs, *joints, *other.pairs),
            self.may_be_empty and other.may_be_empty,
        )


def _single(layer: Term) -> LayerOrder:
    return LayerOrder((layer,), (layer,), (), False)


def _either(orders: Iterable[LayerOrder]) -> LayerOrder:
    first, last, pairs, empties = zip(*orders, strict=True)
    return LayerOrder(sum(first, ()), sum(last, ()), sum(pairs, ()), any(empties))


class Sequentials(Queries):
    def __init__(self, calls: Calls) -> None:
        self.calls, self.store = calls, calls.store

    @query
    def order(self, made: Term) -> LayerOrder:
        """The layers of the `nn.Sequential` that a call makes, once the function that makes it has added to it."""
        given = self._concatenated(made.arguments, _MAX_DEPTH)
        holder = next((user for user in made.users if user.op in (Op.BIND, Op.SET_ATTR)), None)
        return self._grown({holder: given}, holder, made.scope.exit, _MAX_DEPTH) if holder else given

    def _concatenated(self, entries: Iterable[Term], depth: int) -> LayerOrder:
        order = LayerOrder()
        for entry in entries:
            order = order.then(self._entry(entry, depth))
        return order

    def _entry(self, term: Term, depth: int) -> LayerOrder:
        """A layer, `*layers`, a pair of a name and a layer, or a dictionary of layers."""
        if term.op is Op.ITEM and term.label is None and term.span[1] >= 0:
            return self._items(term.owner, depth)
        if term.op is Op.CONTAINER and term.keys == (0, 1):
            return _single(term.operands[1])
        is_mapping = term.source.op is Op.CALL and term.source.callee.name == "OrderedDict"
        return self._items(term, depth) if is_mapping or term.source.op is Op.CONTAINER else _single(term)

    @query
    def _items(self, term: Term, depth: int) -> LayerOrder:
        """The layers in a list."""
        if not depth:
            return _single(term)
        if term.op is Op.CONTAINER:
            return self._concatenated(term.operands, depth - 1)
        if term.op is Op.BINARY and term.operator is ast.Add:
            return self._items(term.operands[0], depth - 1).then(self._items(term.operands[1], depth - 1))
        if term.op is Op.CALL and term.callee.name == "OrderedDict" and len(term.arguments) == 1:
            return self._items(term.arguments[0], depth - 1)
        if term.op in (Op.NAME, Op.ATTR) and (path := access_path(term)):
            stores = [each for each in term.scope.terms if each.is_holder and access_path(each) == path]
            starts = {each: self._items(each.stored, depth - 1) for each in stores if not each.stored.is_update}
            return self._grown(starts, term, term, depth - 1) if starts else _single(term)
        results = self.calls.feeds(term) if term.op is Op.CALL else []
        returned = [self._items(result.stored, depth - 1) for result in results if result.op is Op.RETURN]
        return _either(returned) if returned else _single(term)

    def _grown(self, starts: dict[Term, LayerOrder], holder: Term, end: Term, depth: int) -> LayerOrder:
        """The layers at `end` of a list or a `Sequential` that is assigned at `starts`, and may then be added to."""
        path, events = access_path(holder), dict(starts)
        for read in holder.scope.terms:
            if read.name == holder.name and read.op in (Op.NAME, Op.ATTR) and access_path(read) == path:
                events.update(self._additions(read, depth))
        optional = {event for event, added in events.items() if added.may_be_empty and event not in starts}
        stops = Stops({*events, end})
        passing = optional if end in events else {*optional, end}
        additions = events.keys() - starts.keys()
        first: list[Term] = []
        pairs = [pair for added in events.values() for pair in added.pairs]
        for event, added in events.items():
            met = {other for other in stops.met_after(event, passing=passing) if other.order > event.order}
            later = [other for other in sorted(met & additions, key=place) if not are_exclusive(event, other)]
            following = [layer for other in later for layer in events[other].first]
            pairs += [(one, other) for one in added.last for other in following]
            first += [*added.first, *(following if added.may_be_empty else ())] if event in starts else ()
        ends = [event for event in events if end in stops.met_after(event, detours=False, passing=passing)]
        last = [layer for event in ends for layer in events[event].last]
        is_empty = any(event in starts and events[event].may_be_empty for event in ends)
        return LayerOrder(tuple(first), tuple(last), tuple(pairs), is_empty)

    def _additions(self, read: Term, depth: int) -> dict[Term, LayerOrder]:
        found = {}
        for user in read.users:
            call = user.call if user.op is Op.ATTR else None
            if user.op is Op.UPDATE and user.target is read:
                found[user] = self._items(user.stored, depth)
            elif user.op is Op.SET_ITEM and user.owner is read:
                found[user] = _single(user.stored if isinstance(user.key, str) else read)
            elif user.statement.kind is ast.Delete:
                found[user] = _single(read)
            elif call and call.arguments and call.method in ("append", "add_module"):
                found[call] = self._entry(call.arguments[-1], depth)
            elif call and call.method in ("extend", "insert", "pop"):
                found[call] = self._items(call.stored, depth) if call.method == "extend" else _single(user)
        return found
