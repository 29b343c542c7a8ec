"""Why a backward has no graph to go through: where grad was turned off, or which operation ended the graph."""

import ast
from collections.abc import Iterator
from typing import Final, NamedTuple

from torch_migrate_codemods.analysis.autograd.graph_flow import GraphFlow
from torch_migrate_codemods.analysis.ir.conditions import guards
from torch_migrate_codemods.analysis.ir.terms import Op, Statement, Term, place
from torch_migrate_codemods.analysis.resolve.call_order import CallOrder
from torch_migrate_codemods.analysis.store import Queries, query
from torch_migrate_codemods.analysis.values.lattice import Is
from torch_migrate_codemods.torch_model.names import METADATA
from torch_migrate_codemods.torch_model.rows import Effect

_MAX_INGREDIENTS: Final = 500
_GRAPH_TESTS: Final = ("grad_fn", "requires_grad")


class SwitchedOff(NamedTuple):
    """A forward pass that a backward needs, and that runs with grad off."""

    switch: Term
    """The `no_grad()` or its like, in a `with` or as a decorator."""
    needed: list[Term]
    """The computations under it that lead to the loss; or the call during which all that happens."""


def loss_of(backward: Term) -> Term | None:
    """What a backward starts from."""
    if backward.method == "backward" and backward.receiver.name != "autograd":
        return backward.receiver
    return next(iter(backward.positional), None) or backward.keyword("outputs") or backward.keyword("tensors")


def expects_error(term: Term) -> bool:
    """Whether the code allows for an autograd error there: by `try`, a test of `requires_grad`, or `raises`."""
    around = term.statement.chain()
    is_caught = any(outer.kind is ast.Try and _catches_runtime_error(outer) for outer in around)
    is_asserted = any("raises" in head.callee.name.lower() for outer in around for head in outer.heads if head.is_call)
    return is_caught or is_asserted or any(guard.subject.name in _GRAPH_TESTS for guard in guards(term))


def _catches_runtime_error(attempt: Statement) -> bool:
    return any(term.statement is attempt and term.name == "RuntimeError" for term in attempt.scope.terms)


class Cuts(Queries):
    def __init__(self, gradients: GraphFlow, order: CallOrder) -> None:
        self.gradients, self.order = gradients, order
        self.values, self.calls, self.store = gradients.values, gradients.calls, gradients.store

    @query
    def cuts(self, backward: Term) -> list[Term]:
        """For a loss that certainly has no graph, the operations behind it that had one in an operand."""
        loss = loss_of(backward)
        if loss is None or not self.values.value(loss).is_tensor or not self.values.value(loss).lacks_graph:
            return []
        if expects_error(backward):
            return []
        behind = self._ingredients(loss)
        if behind[-1].is_unseen or any(self.values.gains_graph(term) for term in behind if term.is_holder):
            return []
        cuts = sorted(filter(self._ends_graph, behind), key=place)
        if any(self.values.value(term).may(Is.OBJECT) for term in cuts):
            return []  # An object can hold the graph and act as a tensor.
        statements = (call for cut in cuts for call in cut.scope.calls if call.statement.kind is ast.Expr)
        return [] if any(call.callee.name == "set_grad_enabled" for call in statements) else cuts

    def cuts_in(self, result: Term) -> list[Term]:
        """The operations behind a result, with a graph or without, at which another graph ends."""
        history = self.gradients.history([result], local=False)
        plain = [term for term in history if self.values.value(term).lacks_graph]
        behind = {*plain, *(self._ingredients(result) if result in plain else ())}
        return sorted(filter(self._ends_graph, behind), key=place)

    def _ingredients(self, loss: Term) -> list[Term]:
        """The terms without a graph that a loss is computed from."""
        found, seen = [loss], {loss}
        for term in found:
            sources = self.calls.feeds(term) or self._operands(term)
            sources = [*sources, *self.calls.contents(term, None)]
            fresh = [
                each for each in dict.fromkeys(sources) if each not in seen and not self.values.value(each).has_graph
            ]
            if fresh and len(found) >= _MAX_INGREDIENTS:
                return [*found, self.calls.files.give_up(loss)]
            seen.update(fresh)
            found += fresh
        return found

    def _operands(self, term: Term) -> list[Term]:
        if operation := self.calls.operation(term):
            return [] if operation.effect is Effect.INSPECT else operation.inputs
        if term.op is Op.ATTR:
            return [] if term.name in METADATA else [term.owner]
        return list(term.arguments if term.is_call else term.operands)

    def _ends_graph(self, term: Term) -> bool:
        if term.is_holder or term.is_choice or term.is_variable:
            return False
        if term.is_call and self.values.is_grad_off(term) and self._runs_weights(term):
            return True
        return any(self.values.value(operand).has_graph for operand in self._operands(term))

    def _runs_weights(self, call: Term) -> bool:
        layers = [self.calls.forward(call, layer) for layer in self.calls.objects.of(call.callee)]
        is_loss = bool(layers) and all(layer and layer.name.endswith("Loss") for layer in layers)
        return self.values.value(call.callee).may(Is.MODULE) and not is_loss

    @query
    def switched_off(self, backward: Term) -> list[SwitchedOff]:
        """The switches without which a backward would have a graph."""
        loss, cuts = loss_of(backward), self.cuts(backward)
        switches = {self.values.switch_around(cut) for cut in cuts if self.values.is_grad_off(cut)}
        if loss and len(switches) == 1 and (switch := switches.pop()):
            behind = [term for term in self._ingredients(loss) if self.values.switch_around(term) is switch]
            behind = [term for term in behind if not term.is_parameter]
            return [SwitchedOff(switch, behind)] if all(map(self.values.is_grad_off, cuts)) else []
        return list(self._switched_off_by_callers(loss, backward)) if loss and not expects_error(backward) else []

    def _switched_off_by_callers(self, loss: Term, backward: Term) -> Iterator[SwitchedOff]:
        origins = self.gradients.aliases.origins(loss)
        if not all(each.scope is backward.scope and (each.is_call or each.is_operator) for each in origins):
            return
        for chain in self.order.chains_to(backward):
            call, *inner = chain
            switch = self.values.switch_around(call)
            if inner and switch and self.values.is_grad_off(call) and not any(map(self._may_switch, inner)):
                yield SwitchedOff(switch, [call])

    def _may_switch(self, term: Term) -> bool:
        """Whether the function of a term, or one that it calls, may set the grad mode itself."""
        function = term.scope
        called = {function, *(each for call in function.calls for each in self.order.functions_during(call))}
        names = {call.callee.name for each in called for call in each.calls}
        is_decorated = any(each.name not in ("classmethod", "staticmethod") for each in function.decorators)
        return (
            is_decorated or self.values.is_grad_off(term) or not names.isdisjoint(("enable_grad", "set_grad_enabled"))
        )
