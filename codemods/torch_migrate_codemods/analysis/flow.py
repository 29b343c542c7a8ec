"""Follow a value forwards: through names, containers, attributes, calls and returns, to everything that uses it."""

import ast
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from torch_migrate_codemods.analysis.terms import Op, Scope, Term

Key = int | str | None
"""A position or key in a container; None for any."""
Nesting = tuple[Key, ...]
"""Where the value sits in the containers around it, innermost first."""

_MAX_NESTING = 3
_MAX_CALL_DEPTH = 4
_MAX_STEPS = 5_000
_COPIES = frozenset({Op.NAME, Op.MERGE, Op.LOOP, Op.EITHER, Op.BIND, Op.PARAM})
_MAY_COPY = frozenset({Op.NARROW, Op.SET_ATTR, Op.ATTR})
_STORES = frozenset({Op.BIND, Op.PARAM, Op.SET_ATTR})
ADDERS = frozenset({"add", "append", "appendleft", "insert", "setdefault"})
EXTENDERS = frozenset({"extend", "update"})
GETTERS = frozenset({"get", "pop", "popleft", "setdefault"})


class Links(Protocol):
    """What a walk needs to know about the project."""

    def parameters_of(self, call: Term, argument: Term) -> list[tuple[Term, Nesting]]: ...
    def targets(self, call: Term) -> list[Scope]: ...
    def callers(self, function: Scope) -> list[Term]: ...
    def readers(self, store: Term) -> list[Term]: ...
    def boxes(self, term: Term) -> list[Term]: ...


class Use(NamedTuple):
    """`user` does something with the value other than pass it on. For a method's receiver, `user` is the call."""

    user: Term
    operand: Term
    nesting: Nesting
    stack: tuple[Term, ...]
    """The calls through which the value came into the user's function, outermost first."""

    @property
    def is_receiver(self) -> bool:
        return self.user.method is not None and self.user.args[0].args[0] is self.operand

    @property
    def site(self) -> Term:
        """The use as seen from where the value started."""
        return self.stack[0] if self.stack else self.user


@dataclass
class Reach:
    uses: list[Use] = field(default_factory=list)
    terms: set[Term] = field(default_factory=set)
    """The terms that hold the value, or a container of it."""
    holders: set[Term] = field(default_factory=set)
    """Those that hold the value itself."""
    exits: list[tuple[Scope, Nesting]] = field(default_factory=list)
    """The functions that return or yield it to their callers."""
    escapes: bool = False
    """Whether it goes somewhere that the walk cannot see."""


Onward = Callable[[Use], Iterable[Term]]
"""Given a use, the terms at which the walk goes on."""
_State = tuple[Term, Nesting, tuple[Term, ...]]


def key_of(access: Term) -> Key:
    """Which item an INDEX, ITEM or SET_ITEM selects, if that is certain."""
    key = access.label if access.op is Op.ITEM else access.args[1].label if access.args[1].op is Op.CONST else None
    return key if isinstance(key, str) or (isinstance(key, int) and key >= 0) else None


def keys_match(one: Key, other: Key) -> bool:
    return one is None or other is None or one == other


def is_slicing(access: Term) -> bool:
    return access.op is Op.INDEX and access.args[1].op is Op.SLICE


def call_of(callee: Term) -> Term | None:
    for user in callee.users:
        if user.op is Op.CALL and user.args[0] is callee:
            return user
    return None


def follow(
    links: Links,
    starts: Iterable[Term],
    onward: Onward | None = None,
    *,
    nesting: Nesting = (),
    leave: bool = True,
    stop: Container[Term] = (),
    limit: int = _MAX_STEPS,
) -> Reach:
    """Walk from `starts`, but not into `stop`. With `leave=False`, not out of a function to its callers either."""
    return _Walk(links, onward, leave, stop).run(starts, nesting, limit)


class _Walk:
    def __init__(self, links: Links, onward: Onward | None, leave: bool, stop: Container[Term]) -> None:
        self.links, self.onward, self.leave, self.stop = links, onward, leave, stop
        self.reach = Reach()

    def run(self, starts: Iterable[Term], nesting: Nesting, limit: int) -> Reach:
        queue: list[_State] = [(start, nesting, ()) for start in starts]
        seen, reach, stop = set(queue), self.reach, self.stop
        for term, nesting, stack in queue:
            if len(seen) > limit:
                reach.escapes = True
                break
            reach.terms.add(term)
            if not nesting:
                reach.holders.add(term)
            for state in self._step(term, nesting, stack):
                if len(state[1]) > _MAX_NESTING:
                    state = state[0], state[1][:_MAX_NESTING], state[2]
                if state not in seen and state[0] not in stop:
                    seen.add(state)
                    queue.append(state)
        return reach

    def _step(self, term: Term, nesting: Nesting, stack: tuple[Term, ...]) -> list[_State]:
        found: list[_State] = []
        if term.op in _STORES:
            readers = self.links.readers(term)
            for reader in readers:
                found.append((reader, nesting, stack if reader.scope is term.scope else ()))
            self.reach.escapes |= term.op is Op.SET_ATTR and not readers and not term.users
        for user in term.users:
            op = user.op
            if op in _COPIES or (op in _MAY_COPY and self._is_copy(user, term)):
                found.append((user, nesting, stack))
            elif op is Op.BOX:
                keys = (key for key, item in zip(user.label, user.args, strict=True) if item is term)
                found += ((user, (*nesting, key), stack) for key in keys)
            elif op is Op.RETURN or op is Op.YIELD:
                found += self._returned(user, nesting, stack)
            else:
                use = Use((op is Op.ATTR and call_of(user)) or user, term, nesting, stack)
                moved = list(self._moved(use)) if nesting or op is Op.CALL or op is Op.SET_ITEM else ()
                if moved:
                    found += moved
                elif not (nesting and op in (Op.INDEX, Op.ITEM) and user.args[0] is term):
                    self.reach.uses.append(use)
                    for onward in self.onward(use) if self.onward else ():
                        found.append((onward, (), stack))
        return found

    @staticmethod
    def _is_copy(user: Term, term: Term) -> bool:
        """Whether `user` is the value after a type test, stores it in an attribute, or reads it back from there."""
        return user.args[0] is term if user.op is Op.NARROW else len(user.args) == 2 and user.args[1] is term

    def _returned(self, result: Term, nesting: Nesting, stack: tuple[Term, ...]) -> Iterator[_State]:
        nesting = (*nesting, None) if result.op is Op.YIELD else nesting
        if stack and result.scope in self.links.targets(stack[-1]):
            yield stack[-1], nesting, stack[:-1]
            return
        self.reach.exits.append((result.scope, nesting))
        if self.leave:
            callers = self.links.callers(result.scope)
            self.reach.escapes |= not callers
            yield from ((call, nesting, ()) for call in callers)

    def _moved(self, use: Use) -> Iterator[_State]:
        """Where the value is after a use that passes it into or out of a container, or into a function."""
        user, operand, nesting, stack = use
        is_first = user.args[0] is operand
        if nesting and is_first and user.op in (Op.INDEX, Op.ITEM):
            if is_slicing(user):
                yield user, (*nesting[:-1], None), stack
            elif keys_match(key_of(user), nesting[-1]):
                yield user, nesting[:-1], stack
        elif nesting and user.op in (Op.BINARY, Op.UPDATE) and user.label in (ast.Add, ast.Mult):
            yield user, (*nesting[:-1], None), stack
        elif user.op is Op.SET_ITEM and user.args[2] is operand:
            yield from self._added(user.args[0], (*nesting, key_of(user)), stack)
        elif user.op is Op.CALL and use.is_receiver:
            if nesting and user.method in GETTERS:
                yield user, nesting[:-1], stack
        elif user.op is Op.CALL and not is_first:
            is_entered = len(stack) < _MAX_CALL_DEPTH and user not in stack
            for parameter, around in self.links.parameters_of(user, operand) if is_entered else ():
                yield parameter, (*nesting, *around), (*stack, user)
            if user.method in ADDERS:
                yield from self._added(user.receiver, (*nesting, None), stack)
            elif user.method in EXTENDERS:
                yield from self._added(user.receiver, (*nesting[:-1], None), stack)

    def _added(self, container: Term, nesting: Nesting, stack: tuple[Term, ...]) -> Iterator[_State]:
        for box in self.links.boxes(container):
            frames = [box.scope is call.scope for call in stack]
            yield (
                box,
                nesting,
                stack if box.scope is container.scope else stack[: frames.index(True) if any(frames) else 0],
            )
