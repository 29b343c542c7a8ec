"""Which computations a volatile input kept from building a graph, and under what condition.

`volatile` followed the data: whatever was computed from a volatile input was volatile too, until `.data` or
`.volatile = False` ended it. `no_grad` covers a block of code. This module maps the one onto the other.
"""

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

from torch_migrate_codemods.analysis import conditions, torch_api
from torch_migrate_codemods.analysis.calls import Calls
from torch_migrate_codemods.analysis.code import Project
from torch_migrate_codemods.analysis.conditions import ALWAYS, NEVER
from torch_migrate_codemods.analysis.flow import Nesting, Reach, Use, follow
from torch_migrate_codemods.analysis.terms import Op, Scope, Statement, Term
from torch_migrate_codemods.analysis.torch_api import Effect
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.syntax.document import is_pure

_MAX_HOPS = 8
_ENDS_VOLATILITY = (Effect.CREATE, Effect.NUMBER, Effect.EXPORT, Effect.INSPECT)
_INERT_METHODS = torch_api.words(
    "add append close eval extend flush format info insert join set_description train update write zero_grad"
)


class Site(NamedTuple):
    """A statement that has to run without grad while `condition` holds."""

    statement: Statement
    condition: ast.expr


@dataclass
class Trace:
    sites: list[Site] = field(default_factory=list)
    volatile: set[Term] = field(default_factory=set)
    clash: Term | None = None
    """A computation that needs `no_grad`, where no block of statements can have it without harm to training."""
    is_complete: bool = True
    """False if the value goes on to code that cannot be found, or where its condition cannot be written."""


class _Links:
    """The project's links as seen from one function, less those that lead into code shared with training."""

    def __init__(self, calls: Calls, home: Scope, *, enters_models: bool) -> None:
        self.calls, self.home, self.enters_models, self.was_cut = calls, home, enters_models, False
        self.targets, self.callers = calls.targets, calls.callers

    def parameters_of(self, call: Term, argument: Term) -> list[tuple[Term, Nesting]]:
        is_model = any(function.name == "forward" for function in self.targets(call))
        return [] if is_model and not self.enters_models else self.calls.parameters_of(call, argument)

    def boxes(self, term: Term) -> list[Term]:
        return [box for box in self.calls.boxes(term) if box.scope is term.scope]

    def readers(self, store: Term) -> list[Term]:
        """A stored value is followed into other functions only if they can read nothing else there."""
        readers = self.calls.objects.readers(store)
        rivals = (source for reader in readers for source in self.calls.feeds(reader) if source.op is store.op)
        if store.scope is self.home and all(
            r.scope is self.home or r.args[-1].op is Op.CONST for r in rivals if r.args
        ):
            return readers
        near = [reader for reader in readers if reader.scope is store.scope]
        self.was_cut |= store.scope is self.home and near != readers
        return near


class Volatility:
    def __init__(self, project: Project, *, enters_models: bool) -> None:
        self.project, self.gradients, self.values = project, project.gradients, project.values
        self.calls, self.enters_models = project.calls, enters_models
        self.trace = Trace()
        self._seen: set[tuple[Term, Nesting, str]] = set()
        self._placed: set[tuple[Term, str]] = set()
        self.found_use = self._was_cut = False

    @classmethod
    def of(cls, source: Term, flag: ast.expr, project: Project) -> "Volatility":
        """A model's output is taken to be volatile if an input is. Only if that cannot be so is it looked into."""
        for enters_models in (False, True):
            volatility = cls(project, enters_models=enters_models)
            volatility._visit(source, (), conditions.simplified(flag), 0)
            volatility.trace.is_complete &= volatility.found_use or not volatility._was_cut
            if not volatility.trace.clash:
                break
        return volatility

    def _onward(self, use: Use) -> list[Term]:
        user = use.user
        if user.op is Op.VOLATILE:
            return [] if user.args[1].is_constant(False) else [user]
        if operation := self.calls.operation(user):
            spreads = operation.effect not in _ENDS_VOLATILITY and operation.name != "backward"
            spreads = spreads and use.operand in operation.inputs
        else:
            spreads = user.op in (Op.INDEX, Op.ITEM) or self.gradients.passes(use)
            spreads |= user.op is Op.COMPARE and self.values.value(user).may(Is.TENSOR)
        return [*([user] if spreads else []), *self.gradients.written_by(use)]

    def _visit(
        self, start: Term, nesting: Nesting, condition: ast.expr | None, hops: int, *, is_input: bool = True
    ) -> None:
        """Follow the value within the function of `start`, then from the calls that it is returned to."""
        key = start, nesting, ast.dump(condition) if condition else ""
        if condition is NEVER or key in self._seen:
            return
        self._seen.add(key)
        links = _Links(self.calls, start.scope, enters_models=self.enters_models)
        reach = follow(links, [start], self._onward, nesting=nesting, leave=False)
        self._was_cut |= links.was_cut
        self.trace.volatile |= reach.holders
        backwards = (use for use in reach.uses if self.gradients.is_differentiated(use))
        backward = next((use.user for use in backwards if not self._skips_backward(use.site)), None)
        guard = self._guard(start) if backward or reach.exits else None

        def condition_at(term: Term) -> ast.expr | None:
            is_outside = guard and not any(
                (s.parent, s.arm) == (guard[0].parent, guard[0].arm) for s in term.statement.chain()
            )
            full = conditions.both(condition, guard[1]) if condition and guard and is_outside else condition
            return full if full and self._holds_at(full, start, term) else None

        builders = [use for use in reach.uses if self._builds_graph(use, reach, is_input=is_input)]
        self.found_use |= bool(builders)
        for use in builders:
            self._place(use, condition_at(use.site), backward)
        exits = list(dict.fromkeys(reach.exits))
        if not exits and hops and condition and start.scope.results and self._is_passed_in(condition, start.scope):
            exits = [(start.scope, ())]  # The flag is only handed down, so what comes back up is what it was for.
        for function, around in exits:
            outgoing = condition
            if condition and guard and function is start.scope:
                outgoing = conditions.both(condition, guard[1])
            callers = self.calls.callers(function) if hops < _MAX_HOPS else []
            self.trace.is_complete &= bool(callers) or self.found_use or hops > 0
            self._was_cut |= not callers
            for call in callers:
                is_local = outgoing and (function is start.scope or outgoing is ALWAYS)
                self._visit(
                    call,
                    around,
                    self._at_call(outgoing, function, call) if outgoing and is_local else None,
                    hops + 1,
                    is_input=is_input and not builders,
                )

    def _builds_graph(self, use: Use, reach: Reach, *, is_input: bool) -> bool:
        """Whether the use would start a graph today: it runs a module, or meets something that requires grad."""
        user = use.user
        if any(self.values.is_grad_off(term) for term in (*use.stack, user)) or user not in reach.holders:
            return False
        if user.op is Op.CALL and not self.calls.operation(user) and not self.calls.libraries(user):
            return not use.is_receiver and self._may_be_model(user, is_input=is_input)
        operation = self.calls.operation(user)
        operands = operation.inputs if operation else user.args[user.op is Op.CALL :]
        others = (self.values.value(term) for term in operands if term not in reach.terms)
        return not use.nesting and any(other.has_graph and other.may(Is.TENSOR | Is.FROM_TENSOR) for other in others)

    def _may_be_model(self, call: Term, *, is_input: bool) -> bool:
        """An unknown callee is taken for a model if the value has not been through one yet."""
        if functions := self.calls.targets(call):
            return any(function.name == "forward" for function in functions)
        callee = self.values.value(call.args[0])
        is_container_method = call.method in _INERT_METHODS or call.method in dir(dict) or call.method in dir(list)
        return callee.may(Is.MODULE) or (is_input and callee.may(Is.UNKNOWN) and not is_container_method)

    def _place(self, use: Use, condition: ast.expr | None, backward: Term | None) -> None:
        key = use.site, ast.dump(condition) if condition else ""
        if condition is NEVER or (key in self._placed and not self.enters_models):
            return
        self._placed.add(key)
        if condition is None:
            self.trace.is_complete = False
        elif condition is ALWAYS and backward:
            self.trace.clash = backward
        elif self.is_harmless(use.site.statement, conditional=condition is not ALWAYS):
            self.trace.sites.append(Site(use.site.statement, condition))
        elif inner := next((call for call in (*use.stack[1:], use.user) if self._needs_no_graph(call)), None):
            self.trace.sites.append(Site(inner.statement, ALWAYS))
        else:
            self.trace.clash = use.site

    # Conditions

    def _guard(self, start: Term) -> tuple[Statement, ast.expr] | None:
        """The `if` that makes the value volatile on one of its arms only, and the test for that arm."""
        code = self.project.code(start.path)
        for inner in start.statement.chain():
            choice = code.statement(inner.parent) if inner.parent else None
            if isinstance(choice, ast.If):
                other = choice.orelse if inner.arm == "body" else choice.body
                keywords = (n for s in other for n in ast.walk(s) if isinstance(n, ast.keyword) and n.arg == "volatile")
                if all(conditions.simplified(keyword.value) is NEVER for keyword in keywords):
                    test = conditions.simplified(choice.test)
                    return (
                        (inner, test if inner.arm == "body" else conditions.negated(test))
                        if self._is_choice(start, choice)
                        else None
                    )
            elif inner.parent and inner.parent.is_loop:
                break
        return None

    def _is_choice(self, start: Term, choice: ast.If) -> bool:
        """Whether the value can leave the `if`, or the function from inside it, as can another value."""
        reach = follow(self.calls, [start], leave=False)
        returns = (result for result in start.scope.results if result.args[0] in reach.terms)
        return any(term.op in (Op.MERGE, Op.LOOP) for term in reach.terms) or (
            any(choice.lineno <= result.line <= (choice.end_lineno or 0) for result in returns)
            and len(start.scope.results) > 1
        )

    def _holds_at(self, condition: ast.expr, start: Term, site: Term) -> bool:
        """Whether the condition, written at `site`, means what it meant at `start`."""
        if isinstance(condition, ast.Constant):
            return True
        names, scope = conditions.names_in(condition), start.scope
        if site.scope is not scope:
            is_on_self = scope.this and site.scope.this and names == {scope.this.label} == {site.scope.this.label}
            return bool(
                is_on_self
                and scope.owner
                and site.scope.owner
                and self.project.names.related(scope.owner, site.scope.owner)
            )
        stores = (bind for name in names for bind in scope.bindings.get(name, ()))
        return is_pure(condition) and not any(start.order < bind.order < site.order for bind in stores)

    @staticmethod
    def _is_passed_in(condition: ast.expr, function: Scope) -> bool:
        names = conditions.names_in(condition) - {function.this.label if function.this else ""}
        return bool(names) and names <= function.parameters.keys()

    def _at_call(self, condition: ast.expr, function: Scope, call: Term) -> ast.expr | None:
        """The condition in the words of a caller."""
        values = {}
        for name in conditions.names_in(condition):
            parameter = function.parameters.get(name)
            if parameter is None and function.home_of(name) is call.scope.home_of(name) is not function:
                continue
            if parameter is None or len(function.bindings[name]) > 1:
                return None
            is_this = parameter.term is function.this
            given = (
                [call.receiver if call.method == function.name else call.args[0]]
                if is_this
                else self.calls.arguments_for(parameter.term, call)
            )
            node = self.project.code(given[0].path).node(given[0]) if len(given) == 1 else None
            if node is None or (given[0].scope is not call.scope and not isinstance(node, ast.Constant)):
                return None
            values[name] = node
        return conditions.substituted(condition, values)

    # Harm

    def _skips_backward(self, call: Term) -> bool:
        """A helper that trains under an `if` did not train on a volatile input: old torch would have raised."""
        is_old = self.project.version_of(call.path).has_variables
        return is_old and bool(self.calls.targets(call)) and not self.gradients.always_runs_backward(call)

    def _needs_no_graph(self, term: Term) -> bool:
        """Whether nothing that a statement computes reaches a backward, whoever calls its function."""
        terms = [t for t in term.scope.terms if t.within(term.statement) and t.op in (Op.CALL, Op.BINARY)]
        return term.statement.kind is ast.Assign and all(
            self.gradients.fate(t).is_unused for t in terms if self.values.value(t).may(Is.NODE | Is.UNTRACED)
        )

    def is_harmless(self, statement: Statement, *, conditional: bool = False, strict: bool = False) -> bool:
        """Whether turning grad off for a statement leaves all training as it is. `strict` distrusts unknown calls."""
        volatile = self.trace.volatile
        terms = [term for term in statement.scope.terms if term.within(statement)]
        if statement.kind is ast.Lambda or any(term.op is Op.YIELD for term in terms):
            return False
        for call in (term for term in terms if term.op is Op.CALL):
            backwards = self.gradients.backwards_during(call)
            is_switched = conditional and all(b.method and b.receiver in volatile for b in backwards)
            is_fed = any(arg in volatile for arg in call.args[1:])
            if backwards and not is_switched and not (is_fed and self._skips_backward(call)):
                return False
            if strict and call not in volatile and self._is_unknown(call):
                return False
        computed = (t for t in terms if t.op in (Op.CALL, Op.BINARY, Op.UPDATE, Op.INDEX) and t not in volatile)
        others = [t for t in computed if self.values.value(t).may(Is.NODE | Is.UNTRACED | Is.BOX | Is.SEQUENCE)]

        def until_volatile(use: Use) -> list[Term]:
            return [term for term in self.gradients.onward(use) if term not in volatile]

        reach = follow(self.calls, others, until_volatile)
        trained = (use for use in reach.uses if self.gradients.is_differentiated(use))
        return all(use.operand in volatile or (use.stack and use.site.within(statement)) for use in trained)

    def _is_unknown(self, call: Term) -> bool:
        is_known = self.calls.targets(call) or self.calls.libraries(call) or self.calls.operation(call)
        if is_known or call.method in _INERT_METHODS:
            return False
        subject = self.values.value(call.receiver if call.method else call.args[0])
        return subject.may(Is.UNKNOWN | Is.OBJECT | Is.OPTIMIZER) and not subject.may(Is.TENSOR | Is.FROM_TENSOR)
