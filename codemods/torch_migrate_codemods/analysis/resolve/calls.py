"""The call graph that the rest of the analysis uses, and what each call to torch does."""

from torch_migrate_codemods.analysis.ir.terms import Op, Scope, Term, place
from torch_migrate_codemods.analysis.resolve.argument_binding import ArgumentBinding, Callee
from torch_migrate_codemods.analysis.resolve.flow import Flow, Key
from torch_migrate_codemods.analysis.resolve.names import Module
from torch_migrate_codemods.analysis.resolve.points_to import Container, Instance, LibraryInstance, Object, PointsTo
from torch_migrate_codemods.analysis.store import query
from torch_migrate_codemods.torch_model import operations
from torch_migrate_codemods.torch_model.layers import LAYERS
from torch_migrate_codemods.torch_model.names import (
    BACKWARD_FUNCTIONS,
    MODULE_METHODS,
    NUMPY_KEYWORDS,
    OPTIONS,
    SEQUENTIAL,
    SIZE_PARAMETERS,
    TENSOR_ONLY,
)
from torch_migrate_codemods.torch_model.rows import ALIASING, Aliasing, Effect, OperationRow, Rank, TorchParameter


class Operation:
    """A call to one of torch's functions or layers, a call to a method with the name of a tensor's, or an operator."""

    def __init__(self, row: OperationRow, call: Term, operands: list[Term], is_method: bool = False) -> None:
        self.row, self.name, self.effect = row, row.name, row.effect
        self.call, self.is_method = call, is_method
        self.operands = operands
        """The positional arguments, after the receiver if there is one."""
        self.parameters = _bind(row, call, operands)
        """The parameter that each argument is for; None if the row does not list it, or unpacking hides it."""

    def given(self, parameter: str) -> list[Term]:
        """The arguments for a parameter of the row, such as `dim`, whether passed by position or by keyword."""
        return [term for term, each in self.parameters.items() if each is not None and parameter in each.names]

    def option(self, parameter: str) -> Term | None:
        """The argument for a parameter, unless it is left out or switched off with None or False."""
        given = self.given(parameter)
        term = given[0] if given else self.call.keyword(parameter) if self.call.op is Op.CALL else None
        return None if term is None or term.is_constant(None, False) else term

    def argument(self, position: int, *keywords: str) -> Term | None:
        given = self.operands[position] if position < len(self.operands) else None
        return given or next(filter(None, map(self.call.keyword, keywords)), None)

    def needs_tensor(self, argument: Term) -> bool:
        """Whether the argument must be a tensor, as opposed to a number, a list or an option."""
        each = self.parameters.get(argument)
        return each is not None and each.is_tensor and not (each.may_be_number or each.is_list or each.is_variadic)

    @property
    def may_take_data(self) -> bool:
        """Whether its one argument can be the values in place of a size, as in `torch.Tensor(x)`."""
        return self.row.rank == Rank.SIZE_OR_DATA and len(self.call.positional) == 1

    def is_size(self, argument: Term) -> bool:
        """Whether the argument is given for a size, or a list of them."""
        each = self.parameters.get(argument)
        return each is not None and not each.is_tensor and each.names[0] in SIZE_PARAMETERS

    @property
    def subject(self) -> Term | None:
        """The tensor, or list of tensors, that it works on."""
        tensors = [term for term, each in self.parameters.items() if each is None or each.is_tensor]
        return next(iter(self.given("input") or tensors), None)

    @property
    def inputs(self) -> list[Term]:
        """The arguments whose values go into the result."""
        if self.effect in ALIASING:
            return [subject] if (subject := self.subject) else []
        return [t for t, each in self.parameters.items() if each is None or (each.is_tensor and not each.is_template)]

    @property
    def differentiable_inputs(self) -> list[Term]:
        """The arguments whose graph goes into the result."""
        inputs = self.inputs if self.row.keeps_graph else []
        return [term for term in inputs if (each := self.parameters[term]) is None or each.gets_gradient]

    @property
    def wrapped(self) -> Term | None:
        """The argument that a constructor such as `as_tensor` hands back, with its graph, if that is a tensor."""
        is_wrapping = self.effect is Effect.CREATE and self.row.aliasing in (Aliasing.SAME, Aliasing.COPY)
        given = self.given(self.row.parameters[-1].names[0]) if is_wrapping else []
        return given[0] if len(given) == 1 else None

    @property
    def is_in_place(self) -> bool:
        return self.row.is_in_place


def _bind(row: OperationRow, call: Term, operands: list[Term]) -> dict[Term, TorchParameter | None]:
    labelled = list(zip(call.label, call.args[1:], strict=True)) if call.op is Op.CALL else []
    unpacked = [term for key, term in labelled if key == "*"]
    bound: dict[Term, TorchParameter | None] = {}
    pending = list(row.parameters)
    for term in operands:
        if pending and pending[0].is_variadic:
            bound[term] = pending[0]
        else:
            pending = [] if term in unpacked else pending
            bound[term] = pending.pop(0) if pending else None
    for key, term in labelled:
        if key is not None and key != "*":
            position = row.position(NUMPY_KEYWORDS.get(key, key))
            if position is not None or key not in OPTIONS:
                bound[term] = None if position is None else row.parameters[position]
    return bound


def _fitting(rows: list[OperationRow], call: Term, operands: list[Term], is_method: bool) -> Operation | None:
    """The call as an instance of the last row whose `with:` trait it meets, or else of the first row."""
    for row in reversed(rows[1:]):
        operation = Operation(row, call, operands, is_method)
        if any(operation.option(name) is not None for name in row.noted("with:")):
            return operation
    return Operation(rows[0], call, operands, is_method) if rows else None


def is_sequential(thing: Object) -> bool:
    return isinstance(thing, LibraryInstance) and thing.maker == SEQUENTIAL


class Calls(ArgumentBinding):
    """Where the owner of a method or attribute cannot be traced, links it to those of the same name in the project."""

    def __init__(self, objects: PointsTo) -> None:
        self.objects, self.names, self.files = objects, objects.names, objects.files
        self.candidates = objects.candidates
        self.store = objects.store
        self.flow = self.store.register(Flow(self))
        """For the walks that follow a value itself, and nothing that is made of it."""

    @query
    def containers(self, term: Term) -> list[Term]:
        """The terms that make the containers which `term` can hold."""
        return self.objects.containers(term)

    def contents(self, container: Term, key: Key) -> list[Term]:
        """The terms that can be the container's item at `key`, or for None any of its items."""
        return self.objects.contents(container, key)

    def _is_untraced(self, attribute: Term) -> bool:
        return not self.objects.of(attribute.args[0])

    @query
    def feeds(self, term: Term) -> list[Term]:
        sources = self.objects.feeds(term)
        if term.op is not Op.ATTR or len(term.args) > 1 or not any(source.op is Op.SET_ATTR for source in sources):
            return sources
        return [*sources, *filter(self._is_untraced, self.candidates.stores_named(term.label))]

    @query
    def readers(self, store: Term) -> list[Term]:
        readers = self.objects.readers(store)
        if store.op is not Op.SET_ATTR or store.label in ("data", "grad", "requires_grad", "volatile"):
            return readers
        reads = self.candidates.attributes_named(store.label)
        return [*readers, *[read for read in reads if self._is_untraced(store) or self._is_untraced(read)]]

    @query
    def callees(self, call: Term) -> list[Callee]:
        traced = self.objects.callees(call)
        return traced + [(function, True) for function in self._namesakes(call) if (function, True) not in traced]

    @query
    def targets(self, call: Term) -> list[Scope]:
        return [function for function, _ in self.callees(call)]

    def _namesakes(self, call: Term) -> list[Scope]:
        if call.method is None:
            return []
        owners = self.objects.of(call.receiver)
        if owners and self.files.has_external_clients(call.path) and not call.receiver.class_of_self:
            # A file that is not seen may bring an instance of another class here.
            return self.candidates.namesakes(call) if all(isinstance(owner, Instance) for owner in owners) else []
        return [] if owners else self.candidates.namesakes(call)

    @query
    def callers(self, function: Scope) -> list[Term]:
        guesses = {call for call in self.candidates.callers(function) if function in self._namesakes(call)}
        return sorted(guesses.union(self.objects.callers(function)), key=place)

    def misses_callers(self, function: Scope) -> bool:
        """Whether files that are not seen may call it, or hold what would show that a call here is one of it."""
        path = function.file.path
        if not self.files.sees_every_use(path, function.calling_name):
            return True
        reads = self.candidates.attributes_named(function.name) if self.files.has_external_clients(path) else []
        untraced = [read for read in reads if self._is_untraced(read) and read.call not in self.callers(function)]
        return function.owner is not None and bool(untraced)

    @query
    def given_for(self, parameter: Term) -> list[Term]:
        """What the callers of a function pass for one of its parameters."""
        return [argument for call in self.callers(parameter.scope) for argument in self.arguments_for(parameter, call)]

    @query
    def is_closed(self, function: Scope) -> bool:
        """Whether its callers in the project are all there are: it is no callback and no public part of a package."""
        if function.name in ("forward", "__call__") or not self.callers(function) or self.objects.handovers(function):
            return False
        if self.candidates.has_uses_past_budget(function):
            return False
        is_nested = function.parent is not None and function.parent.parent is not None and not function.owner
        is_private = function.name.startswith("_") and not function.name.endswith("__")
        path = function.file.path
        is_hidden = is_private or not self.files.in_package(path)
        return is_nested or (is_hidden and not self.files.is_shared(path, function.calling_name))

    def reachable(self, call: Term) -> list[Scope]:
        """The project's functions that can run during a call, callbacks included."""
        return self._reachable_from(tuple(self._started(call)))

    @query
    def _reachable_from(self, started: tuple[Scope, ...]) -> list[Scope]:
        found, visited = dict.fromkeys(started), []
        pending = list(found)
        while pending:
            visited.append(function := pending.pop())
            fresh = [f for f in self._started_in(function) if f not in found]
            found.update(dict.fromkeys(fresh))
            pending += fresh
        return visited

    @query
    def _started_in(self, function: Scope) -> list[Scope]:
        return list(dict.fromkeys([started for call in function.calls for started in self._started(call)]))

    @query
    def _started(self, call: Term) -> list[Scope]:
        if targets := self.targets(call) + self.stages(call):
            return targets
        given = [thing for arg in call.args[1:] if arg.op in (Op.NAME, Op.DEFINE) for thing in self.objects.of(arg)]
        return [thing for thing in given if isinstance(thing, Scope) and not thing.is_class]

    @query
    def layers_run_by(self, call: Term) -> list[Object]:
        """The layers in the `nn.Sequential`s that a call can run, at any depth, in the order of their listing."""
        found: list[Object] = []
        seen: set[Object] = set()
        pending: list[Object] = [thing for thing in self.objects.of(call.args[0]) if is_sequential(thing)]
        pending.sort(key=repr)
        while pending:
            thing = pending.pop()
            if thing in seen:
                continue
            seen.add(thing)
            if isinstance(thing, LibraryInstance) and is_sequential(thing):
                for term in reversed(self.objects.layers_in(thing, None)):
                    pending += sorted(self.objects.of(term), key=repr)
            else:
                found.append(thing)
        return found

    def stages(self, call: Term) -> list[Scope]:
        """The `forward`s of the project's own layers among those."""
        return [function for layer in self.layers_run_by(call) for function in self.objects.lookup(layer, "forward")]

    @query
    def staged_by(self, function: Scope) -> list[Term]:
        """The calls of an `nn.Sequential` that have a function among their `stages`."""
        uses = self.candidates.uses_of(function) if function.name == "forward" and function.owner else []
        return sorted({use.user for use in uses if use.is_callee and function in self.stages(use.user)}, key=place)

    @query
    def libraries(self, call: Term) -> list[str]:
        """The library functions and classes that a call can be a call of."""
        return sorted(callee for callee in self.objects.of(call.args[0]) if isinstance(callee, str))

    @query
    def operation(self, call: Term) -> Operation | None:
        if call.op is not Op.CALL:
            return None
        if libraries := self.libraries(call):
            return _fitting(operations.function_rows(libraries[0]), call, call.positional, False)
        rows = operations.method_rows(call.method or "")
        if not rows or self.targets(call):
            return None
        if any(self.objects.is_module(callee) for callee in self.objects.of(call.callee)):
            return None  # A layer with the name of a method, as in `self.sigmoid(x)`.
        owners = self.objects.of(call.receiver)
        is_tensors_own = call.method in TENSOR_ONLY and call.method not in MODULE_METHODS
        if is_tensors_own or not owners or not all(map(self._is_no_tensor, owners)):
            return _fitting(rows, call, [call.receiver, *call.positional], True)
        return None

    @staticmethod
    def forward(call: Term, layer: Object) -> Operation | None:
        """A call of one of torch's layers; None if the layer has no row."""
        row = LAYERS.get(layer.maker) if isinstance(layer, LibraryInstance) else None
        return Operation(row.forward, call, call.positional) if row else None

    @staticmethod
    def operator(term: Term, *, in_place: bool = False) -> Operation | None:
        """`a + b` as `a.add(b)`; with `in_place`, `a += b` as `a.add_(b)`. None for `not`, `is` and `in`."""
        name = operations.OPERATORS.get(term.label, "")
        rows = operations.method_rows(name + "_") if in_place and term.op is Op.UPDATE else []
        rows = rows or operations.method_rows(name)
        return Operation(rows[0], term, list(term.args)) if rows else None

    def _is_no_tensor(self, thing: Object) -> bool:
        return isinstance(thing, (Instance, Container, Module)) or self.objects.is_module(thing)

    @query
    def is_backward(self, call: Term) -> bool:
        operation = self.operation(call)
        if operation:
            return operation.effect is Effect.BACKWARD
        return call.op is Op.CALL and not BACKWARD_FUNCTIONS.isdisjoint(self.libraries(call))
