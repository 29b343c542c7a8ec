"""Whether a backward may be pending when a tensor that outlives the call, such as a parameter, is written to."""

from collections.abc import Iterator

from torch_migrate_codemods.analysis.autograd.optimizers import Optimizers
from torch_migrate_codemods.analysis.autograd.saved_tensors import SavedTensors
from torch_migrate_codemods.analysis.ir.control_flow import has_path
from torch_migrate_codemods.analysis.ir.terms import Op, Scope, Term, place
from torch_migrate_codemods.analysis.resolve.call_order import CallOrder
from torch_migrate_codemods.analysis.resolve.flow import Use
from torch_migrate_codemods.analysis.store import Queries, query
from torch_migrate_codemods.analysis.values.lattice import Is
from torch_migrate_codemods.torch_model.names import MODULE_METHODS
from torch_migrate_codemods.torch_model.rows import Effect, words

_RUN_IMPLICITLY = words("__call__ __getattr__ __getitem__ forward")
_RUN_AT_ONCE = words("Process Thread apply map spawn step")
"""The library calls that run a function which they are given, and do not keep it for later."""


class PendingBackwards(Queries):
    def __init__(self, saving: SavedTensors, models: Optimizers, order: CallOrder) -> None:
        self.saving, self.models, self.order, self.gradients = saving, models, order, saving.gradients
        self.values, self.calls, self.aliases = saving.values, saving.calls, saving.gradients.aliases
        self.store = saving.values.store

    def saver(self, tensor: Term, write: Term) -> Term | None:
        """A computation that may have saved a tensor and awaits its backward at `write`, there or in a caller.

        For a function that can run at any time, such as a hook, it is the definition of that function.
        """
        if self._is_in_new_model(tensor, write.scope):
            return self.saver_in(tensor, write)
        points = [(write, False)]
        for point, has_backward_inside in points:
            function = point.scope
            if function.name == "__init__":
                continue
            if self._runs_at_any_time(function):
                return function.definition
            found = self._saver_at(point, tensor, write, has_backward_inside=has_backward_inside)
            if found := found or self._saver_of_earlier_call(function, tensor):
                return found
            is_inside = has_backward_inside or has_path(point, self._backward_calls(function))
            points += [(call, is_inside) for call in self._callers(function) if (call, is_inside) not in points]
        return None

    def saver_in(self, tensor: Term, write: Term) -> Term | None:
        """Like `saver`, for a tensor that the function of `write` makes, and that no caller can have saved."""
        return self._saver_at(write, tensor, write, has_backward_inside=False)

    def _is_in_new_model(self, tensor: Term, function: Scope) -> bool:
        """Whether it is an attribute of a model that this very call of the function has built, from no other module."""
        root = tensor
        while root.is_attribute:
            root = root.owner
        made = root.source
        while made.method in MODULE_METHODS:
            made = made.receiver.source
        is_built = made.is_call and made.scope is function and self.models.of(root) == {made}
        is_class = is_built and all(target.name == "__init__" for target in self.calls.targets(made))
        return is_class and root is not tensor and all(each.source.is_literal for each in made.arguments)

    def split_of(self, tensor: Term, write: Term) -> Term | None:
        """A split of the tensor whose parts are used after `write`. Autograd refuses them once it sees a write."""
        for call, whole in self._splits_in(write.scope):
            if self._is_same(whole, tensor) and not self.values.value(whole).lacks_graph:
                reads = [use.site for use in self.aliases.reach(call).uses if use.site.scope is write.scope]
                if has_path(call, [write]) and has_path(write, reads, [call]):
                    return call
        return None

    @query
    def _splits_in(self, function: Scope) -> list[tuple[Term, Term]]:
        """Each call that splits a tensor, with that tensor."""
        operations = filter(None, map(self.calls.operation, function.calls))
        return [(each.call, each.subject) for each in operations if each.effect is Effect.SPLIT and each.subject]

    # Who runs the function

    def _runs_at_any_time(self, function: Scope) -> bool:
        """Whether it is a forward, a property or a hook, which may run before the backward of an earlier result."""
        is_property = any("property" in str(decorator.label) for decorator in function.decorators)
        handovers = self.calls.objects.handovers(function)
        return is_property or function.name in _RUN_IMPLICITLY or not all(map(_runs_at_once, handovers))

    def _callers(self, function: Scope) -> list[Term]:
        """The calls that can run it. For an optimizer's `step`, that is also any `step()` on an unknown object."""
        reads = self.calls.candidates.attributes_named("step") if function.name == "step" and function.owner else []
        untraced = [read.call for read in reads if read.call and not self.calls.objects.of(read.owner)]
        return [*self.calls.callers(function), *self.calls.objects.handovers(function), *untraced]

    def _saver_of_earlier_call(self, function: Scope, tensor: Term) -> Term | None:
        """A computation that saves the tensor for a caller out of sight, which may call twice before its backward."""
        if function.is_generator or self.calls.is_closed(function) or self.order.backwards_in(function):
            return None
        results = [result for result in function.results if self.gradients.holds_graph(result.stored)]
        history = sorted(self.gradients.history(results), key=place)
        return next((term for term in history if self._may_involve(term, tensor)), None)

    # Within one function

    def _saver_at(self, point: Term, tensor: Term, write: Term, *, has_backward_inside: bool) -> Term | None:
        """`has_backward_inside` says that `point` is a call which makes the write and then runs a backward."""

        def may_save(term: Term) -> bool:
            return term.statement is not write.statement and self._may_involve(term, tensor)

        for term in self._graph_sources(point) if has_backward_inside else []:
            if term is not point and may_save(term) and has_path(term, [point]):
                return term
        for later, history in self._backwards_after(point):
            for term in history:
                if may_save(term) and self._is_alive(term, point, later):
                    return term
        return None

    def _backwards_after(self, point: Term) -> Iterator[tuple[Term, list[Term]]]:
        """Each later place that may lead to a backward, with the terms of this function that its graph comes from."""
        scope = point.scope
        for call in self._backward_calls(scope):
            if has_path(point, [call]):
                yield call, self._graph_sources(call)
        if not scope.is_generator and any(self.gradients.fate(result.stored).backwards for result in scope.results):
            yield scope.exit, sorted(self.gradients.history(scope.results, with_storage=True), key=place)

    @query
    def _backward_calls(self, function: Scope) -> list[Term]:
        return [call for call in function.calls if self.order.backwards_during(call) or self._hands_out_loss(call)]

    def _hands_out_loss(self, call: Term) -> bool:
        """Whether unknown code gets a scalar whose graph reaches no known backward, so that it may run one."""
        if self.calls.targets(call):
            return False
        given = [(part, arg) for arg in call.arguments for part in (arg.args if arg.op is Op.CONTAINER else [arg])]
        return any(
            self.values.value(part).may(Is.NODE)
            and self.values.value(part).rank == 0
            and self.gradients.is_handed_out(Use(call, argument, (), ()))
            and not self.gradients.fate_of_source(part).backwards
            for part, argument in given
        )

    def _is_alive(self, term: Term, point: Term, later: Term) -> bool:
        """Whether the graph that `term` builds can exist at `point`, and still be there for the backward at `later`."""
        if term is later:
            return False
        if term is not point and has_path(term, [point]) and has_path(point, [later], [term]):
            return True
        return any(
            term in history and has_path(term, [point], resets) and has_path(point, [later], resets)
            for history, resets in self._accumulators(later)
        )

    @query
    def _accumulators(self, later: Term) -> list[tuple[frozenset[Term], list[Term]]]:
        """For each variable that takes a graph through iterations to `later`, its history and what empties it."""
        history = self.gradients.history(later.args or later.scope.results)
        variables = [term for term in history if term.op is Op.LOOP and self.gradients.holds_graph(term)]
        return [(self.gradients.history([variable]), self._resets(variable)) for variable in variables]

    def _resets(self, variable: Term) -> list[Term]:
        """The assignments that give a loop variable a value which owes nothing to the previous iteration."""
        assignments = [term for term in variable.scope.bindings.get(variable.name, []) if term.scope is variable.scope]
        return [term for term in assignments if variable not in self.gradients.history([term])]

    @query
    def _graph_sources(self, call: Term) -> list[Term]:
        backwards, history = self.order.backwards_during(call), self.gradients.history(call.args, with_storage=True)
        if backwards != [call] and any(map(self._uses_stored_graph, backwards)):
            history = history.union(filter(self._stores_graph, call.scope.calls))
        return sorted(history, key=place)

    @query
    def _uses_stored_graph(self, backward: Term) -> bool:
        reads = (term for term in self.gradients.history(backward.args) if term.op is Op.ATTR and len(term.args) == 1)
        return any(self.calls.feeds(read) and self.values.value(read).may(Is.NODE) for read in reads)

    def _stores_graph(self, call: Term) -> bool:
        return any(map(self._has_store_of_graph, self.calls.reachable(call)))

    @query
    def _has_store_of_graph(self, function: Scope) -> bool:
        return any(self.values.value(term).may(Is.NODE) for term in function.terms if term.op is Op.SET_ATTR)

    # What a computation may save

    def _may_involve(self, term: Term, tensor: Term) -> bool:
        """Whether `term` is a computation that reads the tensor, or runs a module or a function that may do so."""
        if term.op not in (Op.CALL, Op.BINARY) or self.values.is_grad_off(term):
            return False
        for operand in (term.receiver, *term.arguments) if term.method else term.args:
            if self._is_same(operand, tensor) and self.saving.keeps_operand(Use(term, operand, (), ())) is not False:
                return True
        if term.op is not Op.CALL or self.calls.operation(term) or self.calls.libraries(term):
            return False
        if not self.values.value(tensor).may(Is.LEAF | Is.UNTRACED):
            return self._is_saved_during(term, tensor)
        if self._belongs_elsewhere(tensor, term.callee):
            return False
        result, callee = self.values.value(term), self.values.value(term.callee)
        is_unknown_model = result.may(Is.FROM_TENSOR) and not self.calls.targets(term)
        return result.may(Is.NODE) or callee.may(Is.MODULE) or is_unknown_model or self._stores_graph(term)

    def _is_same(self, operand: Term, tensor: Term) -> bool:
        held = self.aliases.root(operand)
        is_shared = not set(self.aliases.origins(tensor)).isdisjoint(self.aliases.origins(held))
        return is_shared or held.spelling == tensor.spelling != ()

    def _is_saved_during(self, call: Term, tensor: Term) -> bool:
        """Whether a function that runs during a call may save the tensor, which it reads as a global or attribute."""
        functions = self.order.functions_during(call)
        reaches = [self.aliases.reach(origin) for origin in self.aliases.origins(tensor)] if functions else []
        if any(reach.is_over_budget for reach in reaches):
            return True
        uses = (use for reach in reaches for use in reach.uses)
        return any(use.user.scope in functions and self.saving.keeps_operand(use) is not False for use in uses)

    def _belongs_elsewhere(self, tensor: Term, callee: Term) -> bool:
        """Whether the tensor is part of other modules than the callee. One taken from an optimizer may be any's."""
        holder = tensor.owner if tensor.op is Op.ATTR else tensor
        is_in_modules = all(self.values.value(model).may(Is.MODULE) for model in self.models.of(holder))
        return is_in_modules and self.models.are_apart(holder, callee)


def _runs_at_once(handover: Term) -> bool:
    """Whether a call that is given a function, perhaps through `partial`, runs it there and then."""
    if handover.callee.name == "partial":
        return bool(handover.users) and all(user.op is Op.CALL and _runs_at_once(user) for user in handover.users)
    return handover.callee.name in _RUN_AT_ONCE
