"""Whether a tensor is overwritten while a pending backward still needs it."""

from collections.abc import Iterator

from torch_migrate_codemods.analysis import torch_api
from torch_migrate_codemods.analysis.flow import Use
from torch_migrate_codemods.analysis.gradients import Gradients
from torch_migrate_codemods.analysis.objects import Instance, Made
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.analysis.torch_api import Effect
from torch_migrate_codemods.analysis.value import Is

_MAX_CALLER_DEPTH = 4
_SETUP = ("__init__", "reset_parameters")


def excludes(one: Term, other: Term) -> bool:
    """Whether two terms are in different arms of one `if`."""
    arms = {inner.parent: inner.arm for inner in one.statement.chain() if inner.parent and inner.parent.heads}
    return any(
        inner.parent in arms and not inner.parent.is_loop and arms[inner.parent] != inner.arm
        for inner in other.statement.chain()
        if inner.parent
    )


def precedes(one: Term, other: Term) -> bool:
    """Whether `one` can run before `other` within one round of the loops around both."""
    return one.scope is other.scope and one.order < other.order and not excludes(one, other)


def repeats_without(one: Term, other: Term, outside: Term) -> bool:
    """Whether a loop holds `one` and `other` but not `outside`, so that either can follow the other."""
    return any(other.within(loop) and not outside.within(loop) for loop in one.statement.loops())


class Timing:
    def __init__(self, gradients: Gradients) -> None:
        self.gradients, self.values = gradients, gradients.values
        self.aliases, self.calls, self.objects = gradients.aliases, gradients.calls, gradients.calls.objects

    def needed_by(self, target: Term, write: Term) -> Term | None:
        """A computation that may have saved `target` for a backward that comes after `write`.

        Only a write through `.data` gets past autograd's check for that.
        """
        root = self.aliases.root(target)
        if root.op is Op.ATTR and root.label in ("grad", "_grad"):
            return None
        definitions = list(self.aliases.definitions(root))
        made_here = [d for d in definitions if d.scope is write.scope and d.op is Op.BIND and self._is_made(d.args[0])]
        if definitions and len(made_here) == len(definitions):
            return next(filter(None, (self._needed_locally(definition, write) for definition in made_here)), None)
        return self._pending(write, root, 0)

    def overwrite_of(self, read: Term, tensor: Term) -> Term | None:
        """A write to `tensor` that comes between a computation that saves `read`, its alias, and the backward."""
        for definition in self.aliases.definitions(self.aliases.root(tensor)):
            for write in self.aliases.writes(definition):
                savers = (use.site for use in self.aliases.reach(read).uses if self.saves_operand(use))
                is_here = write.term.scope is read.scope and not write.makes_leaf
                if is_here and any(self._is_pending(saver, write.term, definition) for saver in savers):
                    return write.term
        return None

    def _is_made(self, term: Term) -> bool:
        """Whether it is a tensor computed on the spot, as opposed to one that lives on between calls."""
        root = self.aliases.root(term)
        if root.op is Op.NAME and root.args and root.args[0].op is Op.BIND:
            return self._is_made(root.args[0].args[0])
        return (
            root.op in (Op.CALL, Op.BINARY, Op.UNARY)
            and root.method not in ("parameters", "named_parameters", "state_dict", "get")
            and not self.objects.of(root)
        )

    def _needed_locally(self, definition: Term, write: Term) -> Term | None:
        producer = self.aliases.root(definition.args[0])
        if producer.op is Op.NAME:
            return self._needed_locally(producer.args[0], write)
        savers = [use.site for use in self.aliases.reach(definition).uses if self.saves_operand(use)]
        savers = [s for s in savers if s is not write and s.scope is write.scope]
        if self.may_save_result(producer):
            savers.append(producer)
        return next((saver for saver in savers if self._is_pending(saver, write, definition)), None)

    def _is_pending(self, saver: Term, write: Term, definition: Term) -> bool:
        """Whether the graph that `saver` builds can be backpropagated after the write."""
        is_earlier = precedes(saver, write)
        if not is_earlier and not repeats_without(saver, write, definition):
            return False
        fate = self.gradients.fate(saver)
        sites = [use.site for use in fate.backwards]
        if any(site.scope is not write.scope for site in sites) or fate.reach.escapes:
            return True
        return any(precedes(write, site) and (is_earlier or repeats_without(saver, write, site)) for site in sites)

    def may_save_result(self, producer: Term, depth: int = 3) -> bool:
        if not self.values.value(producer).may(Is.NODE | Is.UNTRACED) or producer.op is not Op.CALL:
            return False
        if operation := self.calls.operation(producer):
            return operation.name in torch_api.SAVES_RESULT
        if depth and (functions := self.calls.targets(producer)):
            results = (self.aliases.root(result.args[0]) for function in functions for result in function.results)
            return any(result.op is Op.NAME or self.may_save_result(result, depth - 1) for result in results)
        layers = [thing.maker for thing in self.objects.of(producer.args[0]) if isinstance(thing, Made)]
        return not layers or not all(
            maker.rpartition(".")[2].startswith(("Linear", "Conv", "Embedding")) for maker in layers
        )

    def saves_operand(self, use: Use) -> bool:
        """Whether the user may keep the used tensor for its backward."""
        user = use.user
        if self.values.is_grad_off(user) or not self.values.value(user).may(Is.NODE | Is.UNTRACED):
            return False
        if operation := self.calls.operation(user):
            computes = operation.effect in (Effect.POINTWISE, Effect.COMPUTE, Effect.REDUCE)
            return computes and not (operation.name in torch_api.SAVES_NOTHING and use.operand is operation.operands[0])
        if user.op is Op.BINARY:
            return user.label.__name__ not in ("Add", "Sub")
        return (user.op is Op.CALL and self.gradients.passes(use)) or (
            user.op is Op.INDEX and user.args[1] is use.operand
        )

    def _pending(self, point: Term, root: Term, depth: int) -> Term | None:
        """For a tensor that outlives the call: look around the write, then around the calls that lead to it."""
        function = point.scope
        if function.name in _SETUP:
            return None
        if function.name == "forward" and function.definition:
            return function.definition  # It may run again before the backward of its last result.
        for later, history in self._backwards_after(point):
            for term in sorted(history, key=lambda term: term.order):
                is_before = precedes(term, point) or repeats_without(term, point, later)
                if is_before and term.statement is not point.statement and self._may_involve(term, root):
                    return term
        callers = self.calls.callers(function) if depth < _MAX_CALLER_DEPTH else []
        callers = callers + (self.objects.handovers(function) if not callers and depth == 0 else [])
        return next(filter(None, (self._pending(call, root, depth + 1) for call in callers)), None)

    def _backwards_after(self, point: Term) -> Iterator[tuple[Term, set[Term]]]:
        """Each later call that runs a backward, with the terms of this function that its graph may come from."""
        scope = point.scope
        for call in scope.calls:
            if precedes(point, call) and (backwards := self.gradients.backwards_during(call)):
                history = self.gradients.history(call.args)
                if backwards != [call] and any(self._uses_stored_graph(backward) for backward in backwards):
                    history.update(other for other in scope.calls if self._stores_graph(other))
                yield call, history
        if not scope.is_generator and any(self.gradients.fate(result.args[0]).backwards for result in scope.results):
            yield scope.results[-1], self.gradients.history(scope.results)

    def _uses_stored_graph(self, backward: Term) -> bool:
        reads = (term for term in self.gradients.history(backward.args) if term.op is Op.ATTR and len(term.args) == 1)
        return any(self.calls.feeds(read) and self.values.value(read).may(Is.NODE) for read in reads)

    def _stores_graph(self, call: Term) -> bool:
        stores = (term for function in self.calls.reachable(call) for term in function.terms if term.op is Op.SET_ATTR)
        return any(self.values.value(store).may(Is.NODE) for store in stores)

    def _may_involve(self, term: Term, root: Term) -> bool:
        """Whether `term` is a computation that reads the tensor `root`, or runs a module that may own it."""
        if term.op not in (Op.CALL, Op.BINARY) or self.values.is_grad_off(term):
            return False
        mine = set(self.aliases.definitions(root))
        for operand in (
            term.args[1:]
            if term.op is Op.CALL and not term.method
            else (*term.args[1:], *term.args[0].args[:1])
            if term.method
            else term.args
        ):
            held = self.aliases.root(operand)
            is_same = not mine.isdisjoint(self.aliases.definitions(held)) or _spelling(held) == _spelling(root) != ()
            if is_same and self.saves_operand(Use(term, operand, (), ())):
                return True
        if term.op is not Op.CALL or self.calls.operation(term) or self.calls.libraries(term):
            return False
        if not self.values.value(root).may(Is.LEAF | Is.UNTRACED):
            return False
        result = self.values.value(term)
        runs_forward = result.may(Is.NODE) or (result.may(Is.FROM_TENSOR) and not self.calls.targets(term))
        runs_forward = runs_forward or self.values.value(term.args[0]).may(Is.MODULE) or self._stores_graph(term)
        return runs_forward and not self.are_apart(root, term.args[0])

    def are_apart(self, one: Term, other: Term) -> bool:
        """Whether two expressions certainly belong to different models."""
        mine, theirs = self.models(one), self.models(other)
        return bool(mine and theirs) and mine.isdisjoint(theirs)

    def models(self, term: Term) -> set[Term]:
        """The constructor calls of the objects that `term` is part of, and of their parts. Empty if unknown."""
        found: set[Term] = set()
        pending, seen = [term], {term}
        while pending:
            current = pending.pop()
            made = [thing for thing in self.objects.of(current) if isinstance(thing, Instance | Made)]
            sources = self.calls.feeds(current)
            if current.op is Op.CALL and made and not sources and current.method not in torch_api.MODULE_METHODS:
                found.add(current)
                sources = [arg for arg in current.args[1:] if self.values.value(arg).may(Is.MODULE)]
            elif not sources and current.op in (Op.ATTR, Op.INDEX, Op.ITEM, Op.CALL):
                sources = [current.args[0]]
            elif not sources and current.op is not Op.UNSET and current.op is not Op.CONST:
                return set()
            pending += (source for source in sources if source not in seen)
            seen.update(sources)
        return found


def _spelling(term: Term) -> tuple[object, ...]:
    """A dotted name as a tuple, or () for any other expression."""
    if term.op is Op.ATTR and (owner := _spelling(term.args[0])):
        return (*owner, term.label)
    return (term.scope, term.label) if term.op is Op.NAME else ()
