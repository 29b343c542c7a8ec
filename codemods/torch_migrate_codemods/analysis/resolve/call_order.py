"""In what order terms can run when calls lie between them: the control-flow graphs, joined by the call graph."""

from collections.abc import Iterable, Iterator
from typing import Final

from torch_migrate_codemods.analysis.ir.control_flow import has_path
from torch_migrate_codemods.analysis.ir.terms import Scope, Term
from torch_migrate_codemods.analysis.resolve.calls import Calls
from torch_migrate_codemods.analysis.store import Queries, query

_MAX_CALL_DEPTH: Final = 6
"""How many calls deep a path is followed, downwards or upwards."""

CallChain = tuple[Term, ...]
"""The calls that lead to a term, outermost first, and then the term."""


class CallOrder(Queries):
    def __init__(self, calls: Calls) -> None:
        self.calls, self.store = calls, calls.store

    @query
    def functions_during(self, call: Term) -> frozenset[Scope]:
        """The project's functions that can run during a call, callbacks included."""
        return frozenset(self.calls.reachable(call))

    @query
    def backwards_in(self, function: Scope) -> list[Term]:
        named = [call for call in function.calls if call.callee.name in ("backward", "grad")]
        return [call for call in named if self.calls.is_backward(call)]

    @query
    def all_backwards(self) -> list[Term]:
        files = self.calls.files
        reads = [*files.named("backward"), *(files.named("grad") if files.mentioning("autograd") else ())]
        return [read.call for read in reads if read.call and self.calls.is_backward(read.call)]

    @query
    def backwards_during(self, call: Term) -> list[Term]:
        """The backward calls that can run while this call does; itself, if it is one."""
        if call in self.backwards_in(call.scope):
            return [call]
        return [backward for function in self.calls.reachable(call) for backward in self.backwards_in(function)]

    def always_runs(self, call: Term, terms: Iterable[Term]) -> bool:
        """Whether a call is one of `terms`, or cannot return without running one of them.

        Exceptions are taken not to be caught, and loops to run at least once.
        """
        return self._always_runs(call, frozenset(terms), _MAX_CALL_DEPTH)

    def _always_runs(self, call: Term, terms: frozenset[Term], depth: int) -> bool:
        if call in terms:
            return True
        functions = self.calls.targets(call) if depth else []
        return bool(functions) and all(self._cannot_avoid(function, terms, depth - 1) for function in functions)

    @query
    def _cannot_avoid(self, function: Scope, terms: frozenset[Term], depth: int) -> bool:
        barriers = [] if function.is_generator else self._barriers(function, terms, depth)
        return bool(barriers) and not has_path(function.entry, [function.exit], barriers, detours=False)

    def _barriers(self, function: Scope, terms: frozenset[Term], depth: int) -> list[Term]:
        """Those of `terms` that are in a function, and its calls that always run one of them."""
        own = [term for term in terms if term.scope is function]
        return own + [call for call in self._calls_towards(function, terms) if self._always_runs(call, terms, depth)]

    def _calls_towards(self, function: Scope, terms: frozenset[Term]) -> list[Term]:
        return self._calls_into(function, frozenset(term.scope for term in terms)) if terms else []

    @query
    def _calls_into(self, function: Scope, scopes: frozenset[Scope]) -> list[Term]:
        return [call for call in self._inner_calls(function) if not scopes.isdisjoint(self.functions_during(call))]

    @query
    def _inner_calls(self, function: Scope) -> list[Term]:
        """Those that can run a function of the project."""
        return [call for call in function.calls if self.calls.reachable(call)]

    def chains_to(self, term: Term) -> Iterator[CallChain]:
        """The term alone, and then each chain of calls that is sure to run it and to return, the shortest first."""
        chains: list[CallChain] = [(term,)]
        for chain in chains:
            yield chain
            for call in self.calls.callers(chain[0].scope) if len(chain) <= _MAX_CALL_DEPTH else ():
                is_new = all(call is not known[0] for known in chains) or chain == (term,)
                if is_new and self._always_runs(call, frozenset(chain[:1]), 1):
                    chains.append((call, *chain))

    def can_reach(self, start: Term, goals: Iterable[Term], avoiding: Iterable[Term] = (), *, leave: bool) -> bool:
        """Whether one of `goals` can run after `start` with none of `avoiding` in between.

        Paths go into calls and into later iterations. With `leave`, they also return to the callers of the function
        that `start` is in.
        """
        targets, barred = frozenset(goals), frozenset(avoiding)
        pending = [(start, 0)]
        for point, depth in pending:
            if self._reaches(point, targets, barred, _MAX_CALL_DEPTH):
                return True
            function = point.scope
            may_leave = leave and depth < _MAX_CALL_DEPTH
            if may_leave and has_path(point, [function.exit], self._barriers(function, barred, _MAX_CALL_DEPTH)):
                callers = self.calls.callers(function) + self.calls.objects.handovers(function)
                pending += [(call, depth + 1) for call in callers if all(call is not seen for seen, _ in pending)]
        return False

    @query
    def _reaches(self, start: Term, goals: frozenset[Term], barred: frozenset[Term], depth: int) -> bool:
        function = start.scope
        found = [goal for goal in goals if goal.scope is function]
        for call in self._calls_towards(function, goals):
            entries = [started.entry for started in self.calls.targets(call)] if depth else []
            # A callback, or a call too deep to enter, is taken to get there.
            if not entries or any(self._reaches(entry, goals, barred, depth - 1) for entry in entries):
                found.append(call)
        return bool(found) and has_path(start, found, self._barriers(function, barred, depth))
