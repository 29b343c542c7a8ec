"""Graphs that outlive their backward and are walked again by the next one."""

from collections.abc import Iterator
from typing import NamedTuple

from torch_migrate_codemods.analysis.candidates import class_of_self
from torch_migrate_codemods.analysis.flow import Use, follow, key_of
from torch_migrate_codemods.analysis.gradients import Gradients
from torch_migrate_codemods.analysis.memo import memoised
from torch_migrate_codemods.analysis.models import Models
from torch_migrate_codemods.analysis.order import always_follows, is_certain_in, precedes
from torch_migrate_codemods.analysis.terms import Op, Scope, Statement, Term, place
from torch_migrate_codemods.analysis.value import Is

_MAX_CALLER_DEPTH = 3
_MAX_FORWARDS = 12


class Round(NamedTuple):
    """Code that runs again and again, with a backward each time."""

    backward: Term
    point: Term
    """The backward, or the call in the round's own function that leads to it."""
    loop: Statement | None
    """None for a closure that its optimizer evaluates several times."""
    is_certain: bool
    """Whether every round runs the backward."""

    def holds(self, term: Term) -> bool:
        return term.scope is self.point.scope and (self.loop is None or term.within(self.loop))

    @property
    def terms(self) -> list[Term]:
        return [term for term in self.point.scope.terms if self.holds(term)]


class State(NamedTuple):
    """A variable, attribute, list slot or buffer that takes a graph from one round to the next."""

    store: Term
    round: Round
    via: Term
    """The store, or the call in the round's own function that makes it."""


def retains_graph(backward: Term) -> bool:
    flags = [backward.keyword(name) for name in ("retain_graph", "retain_variables", "create_graph")]
    return any(flag and not flag.is_constant(False, None) for flag in flags)


class Carried:
    def __init__(self, gradients: Gradients, models: Models) -> None:
        self.gradients, self.models = gradients, models
        self.values, self.calls, self.aliases = gradients.values, gradients.calls, gradients.aliases

    @memoised
    def rounds(self, backward: Term) -> list[Round]:
        """The innermost repetition on each way to a backward."""
        found, pending = [], [(backward, True, 0)]
        for point, is_certain, depth in pending:
            loop = next(iter(point.statement.loops()), None)
            is_certain &= is_certain_in(point, loop)
            handovers = self.calls.objects.handovers(point.scope)
            if loop or any(map(self.models.is_lbfgs, handovers)):
                found.append(Round(backward, point, loop, is_certain))
            elif depth < _MAX_CALLER_DEPTH:
                pending += ((call, is_certain, depth + 1) for call in self.calls.callers(point.scope) + handovers)
        return found

    def steps(self, round_: Round) -> list[Term]:
        """The optimizer steps that go with a round."""
        functions = {function for term in round_.terms if term.op is Op.CALL for function in self.calls.reachable(term)}
        around = [] if round_.loop else self.calls.objects.handovers(round_.point.scope)
        calls = (*round_.terms, *around, *(call for function in functions for call in function.calls))
        return [
            call
            for call in calls
            if call.method == "step" and not self.calls.targets(call) and not self._is_scheduler(call)
        ]

    def _is_scheduler(self, step: Term) -> bool:
        return any("lr_scheduler" in getattr(made, "maker", "") for made in self.calls.objects.of(step.receiver))

    def reaches(self, term: Term, backward: Term) -> bool:
        return any(use.user is backward for use in self.gradients.fate(term).backwards)

    def forwards(self, result: Term, backward: Term) -> Iterator[Term]:
        """The computations behind `result` whose saved tensors the backward uses, and so frees; the nearest first."""
        computed = filter(self.gradients.saves_something, self.gradients.history([result], local=False))
        nearest = sorted(computed, key=lambda term: (term.scope is not result.scope, place(term)))[:_MAX_FORWARDS]
        return (term for term in nearest if self.reaches(term, backward))

    def is_spent(self, result: Term, round_: Round) -> bool:
        """Whether `result` hangs on a forward pass that the round makes and backpropagates through."""
        forwards = self.forwards(result, round_.backward)
        return any(round_.holds(term) or self._runs(round_, term.scope) for term in forwards)

    def states(self, backward: Term) -> list[State]:
        return [state for each in self.rounds(backward) for state in (*self._variables(each), *self._cells(each))]

    # Local variables

    def _variables(self, round_: Round) -> Iterator[State]:
        heads = (term for term in round_.terms if term.op is Op.LOOP and term.statement is round_.loop)
        for head in heads:
            if head.label[0] == "." or not self.gradients.holds_graph(head):
                continue
            stores = [bind for bind in head.scope.bindings.get(head.label, ()) if round_.holds(bind)]
            cuts = [bind for bind in stores if not self.gradients.holds_graph(bind)]
            if self._may_be_cut(stores) or (cuts and (not round_.is_certain or retains_graph(round_.backward))):
                continue
            last = [d for end in head.args[1:] for d in self.aliases.definitions(end) if d in stores and d not in cuts]
            last = [
                bind
                for bind in last
                if not any(always_follows(cut, round_.point) and precedes(bind, cut) for cut in cuts)
            ]
            is_read = bool(last) and self._reaches_directly(head, round_)
            if store := next((bind for bind in last if is_read and self.is_spent(bind, round_)), None):
                yield State(store, round_, store)

    def _reaches_directly(self, head: Term, round_: Round) -> bool:
        """Whether a variable's graph gets to the backward by itself, and not by way of other carried state."""
        others = {term for term in round_.terms if term.op is Op.LOOP and term.statement is round_.loop} - {head}
        names = follow(self.calls, [head], stop=others, leave=False).terms
        reads = [term for term in round_.terms if term in names and term.op is Op.NAME and term.label == head.label]

        def onward(use: Use) -> list[Term]:
            return [] if self.gradients.is_handed_out(use) else self.gradients.onward(use)

        reach = follow(self.calls, reads, onward, stop=others | {head}, leave=False)
        return any(use.user is round_.backward for use in self.gradients.fate_of(reach).backwards)

    def _may_be_cut(self, stores: list[Term]) -> bool:
        """Whether the state is detached in place, or passed through a helper that may detach it."""
        uses = (use for store in stores for use in self.aliases.reach(store).uses)
        return any(use.user.method == "detach_" for use in uses) or any(
            self._may_detach(s.args[-1]) for s in stores if s.args
        )

    def _may_detach(self, call: Term) -> bool:
        is_helper = call.op is Op.CALL and len(call.args) == 2 and not self.calls.operation(call)
        if not is_helper or self.values.value(call.args[0]).may(Is.MODULE):
            return False
        functions = list(self.calls.reachable(call))
        return not functions or any(term.label in ("detach", "data") for each in functions for term in each.terms)

    # Attributes, outer variables, list slots and buffers

    def _cell(self, store: Term, round_: Round) -> tuple[object, ...] | None:
        """What a store writes to, if that lives longer than the round and is not a variable of its loop."""
        if store.op is Op.BIND:
            home = store.scope.home_of(store.label)
            is_own = store.scope is round_.point.scope and round_.loop
            return (home, store.label) if store.label in store.scope.declared and not is_own else None
        if store.op is Op.SET_ATTR:
            cls = class_of_self(store.args[0])
            constructors = self.calls.candidates.inherited(cls, "__init__") if cls else []
            return None if any(self._runs(round_, each) for each in constructors) else ("attribute", store.label)
        if store.op is Op.SET_ITEM and key_of(store) is not None and (boxes := self.calls.boxes(store.args[0])):
            return (*boxes, key_of(store))
        return None

    def _stores(self, round_: Round) -> dict[Term, Term]:
        """The stores that a round makes, each with the term of the round's own function that makes it."""
        found: dict[Term, Term] = {}
        for term in round_.terms:
            functions: list[Scope] = list(self.calls.reachable(term)) if term.op is Op.CALL else []
            inner = (store for function in functions for store in function.terms)
            for store in (term, *inner):
                if store.op in (Op.BIND, Op.SET_ATTR, Op.SET_ITEM):
                    found.setdefault(store, term)
        return found

    def _cells(self, round_: Round) -> Iterator[State]:
        stores = self._stores(round_)
        cells: dict[tuple[object, ...], list[Term]] = {}
        for store in stores:
            if cell := self._cell(store, round_):
                cells.setdefault(cell, []).append(store)
        for cell, writers in cells.items():
            if not all(self.gradients.holds_graph(store.args[-1]) and self._feeds_itself(store) for store in writers):
                continue
            is_rebound = any(
                (s.scope.home_of(s.label), s.label) == cell for s in stores if s.op is Op.BIND and s not in writers
            )
            is_remade = any(
                isinstance(box, Term) and (round_.holds(box) or self._runs(round_, box.scope)) for box in cell
            )
            store = writers[-1]
            if not self.reaches(store.args[-1] if store.op is Op.SET_ITEM else store, round_.backward):
                continue
            if not (is_rebound or is_remade or self._may_be_cut(writers)) and self.is_spent(store.args[-1], round_):
                yield State(store, round_, stores[store])
        yield from self._buffers(round_, stores)

    @memoised
    def _runs(self, round_: Round, function: Scope) -> bool:
        return any(function in self.calls.reachable(term) for term in round_.terms if term.op is Op.CALL)

    def _feeds_itself(self, store: Term) -> bool:
        """Whether the value stored is computed from what the same place held before."""
        value = store.args[-1]
        history = self.gradients.history([value], local=False)
        reads = (term for term in history if term.op in (Op.NAME, Op.ATTR, Op.INDEX, Op.UNSET))
        return any(not {store, value}.isdisjoint(self.calls.feeds(read)) for read in reads)

    def _buffers(self, round_: Round, stores: dict[Term, Term]) -> Iterator[State]:
        """A tensor on `self` that a method fills with graph values, and that nothing ever makes anew."""
        seen = set()
        for store, via in stores.items():
            buffer = store.args[0]
            if store.op is not Op.SET_ITEM or buffer.op is not Op.ATTR or not class_of_self(buffer.args[0]):
                continue
            is_remade = any(other.op is Op.SET_ATTR and other.label == buffer.label for other in stores)
            if buffer.label in seen or is_remade or not self.values.value(buffer).is_tensor:
                continue
            is_cut = self._may_be_cut(list(self.aliases.definitions(buffer)))
            if self.values.value(store.args[2]).may(Is.NODE) and not is_cut and self.is_spent(store.args[2], round_):
                seen.add(buffer.label)
                yield State(store, round_, via)

    # Inputs

    def stale_inputs(self, round_: Round) -> list[Term]:
        """The assignments outside the round whose graph every round backpropagates through again."""
        reads = self.gradients.history(round_.point.args)
        definitions = (
            d for read in reads if read.op is Op.NAME and round_.holds(read) for d in self.aliases.definitions(read)
        )
        binds = {
            d for d in definitions if d.op is Op.BIND and not round_.holds(d) and self.values.value(d).may(Is.NODE)
        }
        rebound = {term.label for term in round_.terms if term.op is Op.BIND}
        found = (bind for bind in binds if bind.label not in rebound and self.reaches(bind, round_.backward))
        return sorted(
            (bind for bind in found if any(self.forwards(bind, round_.backward))), key=lambda bind: bind.order
        )

    def needs_retained_graph(self, backward: Term, cut: Term) -> bool:
        """Whether a backward still needs `retain_graph` once the graph of `cut` is gone."""
        history = [term for term in self.gradients.history(backward.args) if self.values.value(term).may(Is.NODE)]
        loop = next(iter(backward.statement.loops()), None)
        severed = self.gradients.fate(cut).reach.terms | self.gradients.history([cut])
        for term in history:
            is_input = term.op in (Op.PARAM, Op.LOOP) or (
                term.op in (Op.NAME, Op.ATTR) and any(s.scope is not term.scope for s in self.calls.feeds(term))
            )
            if (
                (is_input or (loop and not term.within(loop)))
                and term not in severed
                and not self.values.value(term).may(Is.MODULE)
            ):
                return True
        own = (term for term in history if self.gradients.saves_something(term) and (not loop or term.within(loop)))
        fates = map(self.gradients.fate, own)
        return any(use.user is not backward for fate in fates for use in fate.backwards)
