"""Where a value's graph goes, and which backward calls it reaches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from torch_migrate_codemods.analysis.ir.terms import Op, Term
from torch_migrate_codemods.analysis.resolve.flow import Flow, Reach, Use
from torch_migrate_codemods.analysis.store import Queries, query
from torch_migrate_codemods.analysis.values.escapes import Escapes
from torch_migrate_codemods.analysis.values.infer import ValueInference
from torch_migrate_codemods.analysis.values.lattice import Is
from torch_migrate_codemods.torch_model.names import PARAMETER, REWRAPS, VARIABLE, WITHOUT_GRAPH
from torch_migrate_codemods.torch_model.rows import Effect

_ARITHMETIC: Final = {f"builtins.{name}" for name in ("abs", "max", "min", "pow", "sum")}
_MAX_HISTORY: Final = 3_000


class GraphReach:
    """What becomes of a value's graph."""

    def __init__(self, reach: Reach, backwards: list[Use], gradients: "GraphFlow") -> None:
        self.reach, self.backwards, self._gradients = reach, backwards, gradients

    @property
    def is_traced(self) -> bool:
        """False if the graph escapes to where a backward could go unseen."""
        return self._gradients.escapes.escape_of(self.reach, self._gradients.is_handed_out) is None

    @property
    def is_unused(self) -> bool:
        """Whether it provably reaches no backward."""
        return self.is_traced and not self.backwards


class GraphFlow(Queries):
    def __init__(self, values: ValueInference) -> None:
        self.values, self.aliases, self.calls = values, values.aliases, values.calls
        self.store, self.escapes = values.store, Escapes(values)
        self._flow = self.store.register(Flow(self.calls, self.onward, after_return=self.calls.staged_by))
        self._flow_if_uncut = self.store.register(Flow(self.calls, self._onward_if_uncut))

    def passes(self, use: Use) -> bool:
        """Whether the graph of the used value becomes part of the user's result."""
        user, operand = use.user, use.operand
        if user.op in (Op.BINARY, Op.UNARY, Op.UPDATE):
            return self.values.value(user).may(Is.TENSOR | Is.UNKNOWN)
        if user.op in (Op.INDEX, Op.ITEM):
            item = self.values.value(user)
            return user.args[0] is operand and (item.may(Is.FLOAT) or not item.is_tensor)
        if user.op is Op.ATTR:
            return user.label not in WITHOUT_GRAPH
        if user.op is not Op.CALL:
            return user.op in (Op.VOLATILE, Op.OPAQUE)
        if operation := self.calls.operation(user):
            is_handed_back = operation.wrapped is operand and self.values.value(operand).is_tensor
            return is_handed_back or operand in operation.differentiable_inputs
        layers = [self.calls.forward(user, callee) for callee in self.calls.objects.of(user.callee)]
        if layers and operand is not user.callee and all(layers):
            return any(operand in layer.differentiable_inputs for layer in layers if layer)
        if any(name in (VARIABLE, PARAMETER) or name.startswith("numpy.") for name in self.calls.libraries(user)):
            return False
        return not self.calls.is_backward(user) and not self.escapes.only_reads(user)

    def onward(self, use: Use) -> list[Term]:
        """The terms that hold the graph after a use."""
        user = use.user
        is_alias = self.aliases.base(user) is use.operand
        if self.values.is_grad_off(user) and not is_alias:
            return []
        if user.op is Op.CALL and self.calls.targets(user) and self._is_plain(user):
            return []  # A call that the walk did not enter, such as a recursive one.
        return [*([user] if self.passes(use) else []), *self.written_by(use)]

    def _is_plain(self, term: Term) -> bool:
        value = self.values.value(term)
        held = self.values.items(term) if value.may(Is.CONTAINER | Is.SEQUENCE) else value
        return value.may(Is.TENSOR | Is.CONTAINER) and (value | held).lacks_graph

    def written_by(self, use: Use) -> list[Term]:
        """The variables and attributes into whose tensor the use copies the value."""
        user = use.user
        operation = self.calls.operation(user)
        if user.op is Op.SET_ITEM and user.args[2] is use.operand:
            target = user.args[0]
        elif operation and operation.is_method and operation.is_in_place and use.operand in operation.inputs[1:]:
            target = user.receiver
        else:
            return []
        while base := self.aliases.base(target):
            target = base
        return list(self.aliases.definitions(target))

    @query
    def fate(self, term: Term) -> GraphReach:
        return self.fate_of(self._flow.follow([term]))

    def reach_until(self, term: Term, stop: Sequence[Term]) -> Reach:
        """Follow a graph, but not into `stop`."""
        return self._flow.follow([term], stop=stop)

    def reaches(self, term: Term, backward: Term) -> bool:
        return any(use.user is backward for use in self.fate(term).backwards)

    @query
    def fate_if_uncut(self, term: Term) -> GraphReach:
        """The fate that the graph would have if unwrapping and wrapping again did not end it."""
        return self.fate_of(self._flow_if_uncut.follow([term]))

    def _onward_if_uncut(self, use: Use) -> list[Term]:
        user = use.user
        callee = str(user.args[0].label) if user.op is Op.CALL else ""
        is_unwrapped = user.op is Op.ATTR and user.label == "data"
        is_exported = callee == "detach" and any(outer.label in ("cpu", "numpy") for outer in user.users)
        is_in_numpy = user.op is Op.BINARY and self.values.value(user).may(Is.ARRAY)
        is_wrapped = callee in REWRAPS or callee.endswith("Tensor")
        return [user] if is_unwrapped or is_exported or is_in_numpy or is_wrapped else self.onward(use)

    def fate_of_source(self, term: Term) -> GraphReach:
        """The fate of the tensor that an expression holds, by all of its names and not through this use alone."""
        return self.fate_of(self._flow.follow(self.aliases.origins(term)))

    def fate_of(self, reach: Reach) -> GraphReach:
        backwards = [use for use in reach.uses if use.user.op is Op.CALL and self.is_differentiated(use)]
        return GraphReach(reach, backwards, self)

    def is_differentiated(self, use: Use) -> bool:
        """Whether the use starts a backward from the value, as `x.backward()` and `trainer.backward(x)` do."""
        call = use.user
        return self.calls.is_backward(call) and (
            use.is_receiver or call.args[1:2] == (use.operand,) or call.keyword("outputs") is use.operand
        )

    def is_handed_out(self, use: Use) -> bool:
        """Whether the use gives the value to code that the analysis does not know."""
        user = use.user
        if user.op is Op.SET_ITEM and user.args[2] is use.operand:
            return not self.values.value(user.args[0]).is_tensor
        if user.op is not Op.CALL or use.is_receiver or not self.passes(use):
            return False
        if operation := self.calls.operation(user):
            return operation.is_method and not self.values.value(user.receiver).may(Is.TENSOR | Is.FROM_TENSOR)
        is_known = any(name in _ARITHMETIC or name.startswith("torch.") for name in self.calls.libraries(user))
        return not is_known and not self.values.value(user.args[0]).only(Is.MODULE)

    @query
    def holds_graph(self, term: Term) -> bool:
        """Whether it is a computed tensor with a graph, or a container of one."""
        value = self.values.value(term)
        return value.may(Is.NODE) or (value.may(Is.CONTAINER | Is.SEQUENCE) and self.values.items(term).may(Is.NODE))

    def history(self, results: Iterable[Term], *, local: bool = True, with_storage: bool = False) -> frozenset[Term]:
        """The terms that the graphs of `results` can be built from; if `local`, those of the same function.

        `with_storage` also goes through `.data` and `.detach()`, whose storage may be what gets saved.
        """
        return self._history(tuple(results), local, with_storage)

    @query
    def _history(self, results: tuple[Term, ...], local: bool, with_storage: bool) -> frozenset[Term]:
        found, pending = set(results), list(results)
        while pending:
            if not local and len(found) >= _MAX_HISTORY:
                found.add(self.calls.files.give_up(results[0]))
                break
            term = pending.pop()
            for source in self._sources(term, with_storage):
                is_followed = source.scope is term.scope or (not local and self.holds_graph(source))
                if is_followed and source not in found:
                    found.add(source)
                    pending.append(source)
        return frozenset(found)

    @query
    def _sources(self, term: Term, with_storage: bool) -> list[Term]:
        return list(self._find_sources(term, with_storage))

    def _find_sources(self, term: Term, with_storage: bool) -> Iterator[Term]:
        operation = self.calls.operation(term)
        if (term.op is Op.ATTR and term.label == "data") or (operation and operation.effect is Effect.DETACH):
            yield from [self.aliases.root(term)] if with_storage else ()
            return
        if operation and operation.effect in (Effect.NUMBER, Effect.EXPORT, Effect.INSPECT):
            return
        is_plain = term.op is Op.CALL and self.values.value(term).lacks_graph and not self.holds_graph(term)
        if is_plain and not with_storage:
            return
        yield from term.args
        yield from self.aliases.places.sources(term)
        if term.op is Op.PARAM and term is not term.scope.this:
            yield from self.calls.staged_by(term.scope)
        if term.op is Op.NAME:
            yield from self.calls.contents(term, None)
        if term.op is Op.BIND and self.values.value(term).may(Is.TENSOR):
            writes = self.aliases.writes_in(self.aliases.near_reach(term))
            yield from [value for write in writes for value in write.values]
