"""A lowered file: a graph of terms that links each use to its definitions, with no syntax tree behind it."""

from __future__ import annotations

import ast
from typing import Any, Final, NamedTuple

from torch_migrate_codemods.analysis.ir.basic_blocks import Block

Span = tuple[int, int, int, int]
"""Line, column, end line and end column, as `ast` counts them."""
_TOP: Final = (1, -1, 0, 0)


def span_of(node: ast.AST) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset  # type: ignore[attr-defined]


class Op:
    """The opcodes of terms, as strings since an enum is too slow. Each comment gives the `label`, then the `args`."""

    CONST: Final = "CONST"  # the value
    NAME: Final = "NAME"  # the name; the definition that reaches it, unless that is in another scope
    BIND: Final = "BIND"  # the name; value
    PARAM: Final = "PARAM"  # the name; its default, if it has one
    UNSET: Final = "UNSET"  # the name; stands for what it held when the function was entered
    MERGE: Final = "MERGE"  # the name; its definitions in the branches that meet here
    LOOP: Final = "LOOP"  # the name; its definition before the loop, then those from the previous iteration
    NARROW: Final = "NARROW"  # the name; definition, the type that it was tested for
    VOLATILE: Final = "VOLATILE"  # the name; definition, the flag assigned to `.volatile`
    IMPORT: Final = "IMPORT"  # (level, module, member or None)
    DEFINE: Final = "DEFINE"  # the Scope of a function or class
    ATTR: Final = "ATTR"  # the name; object, and for `self.x` the store in this function that reaches it
    INDEX: Final = "INDEX"  # object, index
    ITEM: Final = "ITEM"  # the position when unpacked, else None; iterable
    SLICE: Final = "SLICE"  # bounds
    CALL: Final = "CALL"  # each argument's keyword, None, "*" or "**"; callee, arguments
    BINARY: Final = "BINARY"  # the operator; left, right
    UPDATE: Final = "UPDATE"  # the operator of an augmented assignment; target, value
    UNARY: Final = "UNARY"  # the operator; operand
    COMPARE: Final = "COMPARE"  # the first operator; operands
    EITHER: Final = "EITHER"  # `ast.And`, `ast.Or`, or None for a conditional expression; alternatives
    CONTAINER: Final = "CONTAINER"  # each item's position or key, None if unknown; items
    TEXT: Final = "TEXT"  # the values in an f-string
    SET_ATTR: Final = "SET_ATTR"  # the name; object, value
    SET_ITEM: Final = "SET_ITEM"  # object, index, value
    RETURN: Final = "RETURN"  # value
    YIELD: Final = "YIELD"  # value
    OPAQUE: Final = "OPAQUE"  # operands
    POINT: Final = "POINT"  # marks the start or end of a function or an iteration; is in no list of terms


_NAMED: Final = frozenset(
    {Op.NAME, Op.BIND, Op.PARAM, Op.UNSET, Op.MERGE, Op.LOOP, Op.NARROW, Op.VOLATILE, Op.ATTR, Op.SET_ATTR}
)


class Imported(NamedTuple):
    """`from ..module import member`, with a level of 2."""

    level: int
    module: str
    member: str | None


class Statement:
    """A statement's place among those that enclose it."""

    __slots__ = ("arm", "heads", "iteration_end", "iteration_start", "kind", "parent", "scope", "span")

    def __init__(self, kind: type[ast.AST], span: Span, scope: Scope, parent: Statement | None, arm: str) -> None:
        self.kind = kind
        self.span = span
        self.scope = scope
        self.parent = parent
        self.arm = arm
        """The field of the parent that holds it, such as `body` or `orelse`."""
        self.heads: tuple[Term, ...] = ()
        """The test of an `if` or `while`, or the managers of a `with`."""
        self.iteration_start: Term
        """Only a loop has this and `iteration_end`, which `continue` leads to."""
        self.iteration_end: Term

    def chain(self) -> list[Statement]:
        """This statement and those around it, from the inside out."""
        found = [self]
        while parent := found[-1].parent:
            found.append(parent)
        return found

    @property
    def is_loop(self) -> bool:
        return self.kind in (ast.For, ast.While, ast.AsyncFor)

    def terms(self) -> list[Term]:
        """Its terms, with those of the statements in it."""
        return self.scope.terms_by_statement().get(self, [])

    def loops(self) -> list[Statement]:
        """Those whose body holds it, from the inside out."""
        return [inner.parent for inner in self.chain() if inner.parent and inner.parent.is_loop and inner.arm == "body"]


class Term:
    """One value or effect: an expression, an assignment, or a merge of definitions, as in SSA form."""

    __slots__ = ("args", "block", "label", "method", "op", "order", "scope", "source", "span", "statement", "users")

    def __init__(
        self, op: str, label: Any, args: tuple[Term, ...], statement: Statement, block: Block, span: Span, order: int
    ) -> None:
        self.op = op
        self.label = label
        self.args = args
        self.span = span
        self.statement = statement
        self.block = block
        self.scope = statement.scope
        self.order = order
        """Its position in the file, in the order of evaluation. Whether it can run before another is `precedes`."""
        self.method: str | None = args[0].label if op is Op.CALL and args[0].op is Op.ATTR else None
        """For a call of the form `x.name(...)`, that name."""
        self.source = self
        """For a variable with a single definition, the expression that was assigned to it; else the term itself."""
        self.users: tuple[Term, ...] = ()
        """The terms that have this one among their `args`."""

    @property
    def path(self) -> str:
        return self.scope.file.path

    @property
    def line(self) -> int:
        return self.span[0]

    # What it is

    @property
    def is_call(self) -> bool:
        """`callee(arguments)`"""
        return self.op is Op.CALL

    @property
    def is_variable(self) -> bool:
        """A read of `name`."""
        return self.op is Op.NAME

    @property
    def is_assignment(self) -> bool:
        """`name = stored`"""
        return self.op is Op.BIND

    @property
    def is_parameter(self) -> bool:
        """The parameter `name`, as the function is entered."""
        return self.op is Op.PARAM

    @property
    def is_attribute(self) -> bool:
        """A read of `owner.name`."""
        return self.op is Op.ATTR

    @property
    def is_attribute_store(self) -> bool:
        """`owner.name = stored`"""
        return self.op is Op.SET_ATTR

    @property
    def is_subscript(self) -> bool:
        """A read of `owner[index]`."""
        return self.op is Op.INDEX

    @property
    def is_item_store(self) -> bool:
        """`owner[index] = stored`"""
        return self.op is Op.SET_ITEM

    @property
    def is_item(self) -> bool:
        """An item of `owner`, taken by iterating or unpacking."""
        return self.op is Op.ITEM

    @property
    def is_binary(self) -> bool:
        """`left + right`, with any `operator`."""
        return self.op is Op.BINARY

    @property
    def is_update(self) -> bool:
        """`target += stored`, with any `operator`."""
        return self.op is Op.UPDATE

    @property
    def is_comparison(self) -> bool:
        """`left < right`, with any `operator`."""
        return self.op is Op.COMPARE

    @property
    def is_container(self) -> bool:
        """A list, tuple, set or dictionary that is made here from its `operands`."""
        return self.op is Op.CONTAINER

    @property
    def is_literal(self) -> bool:
        """A `constant`."""
        return self.op is Op.CONST

    @property
    def is_slice(self) -> bool:
        """`lower:upper:step`; the `operands` are the bounds that are given."""
        return self.op is Op.SLICE

    @property
    def is_operator(self) -> bool:
        """Any arithmetic operator or comparison."""
        return self.op is Op.BINARY or self.op is Op.UPDATE or self.op is Op.UNARY or self.op is Op.COMPARE

    @property
    def is_unary(self) -> bool:
        """`-operand`, with any `operator`."""
        return self.op is Op.UNARY

    @property
    def is_holder(self) -> bool:
        """Whether it keeps a reference to a value: in a variable, an attribute or a container."""
        return self.op is Op.BIND or self.op is Op.SET_ATTR or self.op is Op.CONTAINER

    @property
    def is_choice(self) -> bool:
        """One of its `operands`: `a if test else b`, `a or b`, or a variable that several branches assign."""
        return self.op is Op.EITHER or self.op is Op.MERGE

    @property
    def is_loop_variable(self) -> bool:
        """The variable `name` at the top of the loop `statement`, which assigns it."""
        return self.op is Op.LOOP

    @property
    def is_unseen(self) -> bool:
        """Whether it stands for the terms that a search missed."""
        return self is self.scope.file.unseen

    # Its parts

    @property
    def name(self) -> str:
        """The identifier of a variable, parameter or attribute that it reads or assigns; "" for any other term."""
        return self.label if self.op in _NAMED else ""

    @property
    def owner(self) -> Term:
        """The `x` of `x.name`, `x[index]` or `for item in x`, whether that is read or assigned."""
        return self.args[0]

    @property
    def index(self) -> Term:
        return self.args[1]

    @property
    def stored(self) -> Term:
        """The right-hand side of any assignment, or what is returned or yielded."""
        return self.args[-1]

    @property
    def operands(self) -> tuple[Term, ...]:
        return self.args

    @property
    def operator(self) -> type[ast.AST] | None:
        """Such as `ast.Add`; None for a term that is no operator."""
        return self.label if self.is_operator else None

    @property
    def constant(self) -> object:
        return self.label

    @property
    def definition(self) -> Term | None:
        """For a variable's read, the term of its own function that gave it its value."""
        return self.args[0] if self.op is Op.NAME and self.args else None

    @property
    def reads(self) -> list[Term]:
        """For an assignment or a parameter, the reads of the variable that have no other definition."""
        return [user for user in self.users if user.op is Op.NAME]

    @property
    def is_preset(self) -> bool:
        """For a loop variable, whether it has a value before the loop."""
        return self.args[0].op is not Op.UNSET

    @property
    def target(self) -> Term:
        """The left side of an augmented assignment, as it is before the update."""
        return self.args[0]

    @property
    def keys(self) -> tuple[int | str | None, ...]:
        """For a container, the position or key of each of its `operands`; None where that is not certain."""
        return tuple(self.label)

    @property
    def key(self) -> int | str | None:
        """The position or key of the item that is read or assigned, if that is certain."""
        key = self.label if self.op is Op.ITEM else self.index.label if self.index.op is Op.CONST else None
        return key if isinstance(key, str) or (isinstance(key, int) and key >= 0) else None

    @property
    def made_volatile(self) -> Term:
        """For the `x` of `x.volatile = flag`, the variable as it is after that assignment."""
        return next((user for user in self.users if user.op is Op.VOLATILE), self)

    @property
    def imported(self) -> Imported:
        return Imported(*self.label)

    @property
    def class_of_self(self) -> Scope | None:
        """The class whose `self` it reads, if it does."""
        if self.op is not Op.NAME:
            return None
        method = self.scope.home_of(self.label)
        return method.owner if method.this and method.this.label == self.label else None

    @property
    def call(self) -> Term | None:
        """The call whose callee it is."""
        for user in self.users:
            if user.op is Op.CALL and user.args[0] is self:
                return user
        return None

    @property
    def callee(self) -> Term:
        return self.args[0]

    @property
    def receiver(self) -> Term:
        """The `x` of `x.method(...)`."""
        return self.args[0].args[0]

    @property
    def arguments(self) -> tuple[Term, ...]:
        """All of a call's, whether by position or by keyword."""
        return self.args[1:]

    @property
    def positional(self) -> list[Term]:
        return [arg for arg, key in zip(self.args[1:], self.label, strict=True) if key in (None, "*")]

    @property
    def keywords(self) -> list[str]:
        """The keywords of a call, with `*` and `**` for arguments that are unpacked."""
        return [key for key in self.label if key is not None]

    def keyword(self, name: str) -> Term | None:
        return self.args[1 + self.label.index(name)] if name in self.label else None

    @property
    def spelling(self) -> tuple[object, ...]:
        """A key that is equal for two reads of the same dotted name in one scope; () for any other expression."""
        if self.op is Op.ATTR and (owner := self.args[0].spelling):
            return (*owner, self.label)
        return (self.scope, self.label) if self.op is Op.NAME else ()

    def is_constant(self, *values: object) -> bool:
        return self.op is Op.CONST and any(self.label is value for value in values)

    def within(self, statement: Statement) -> bool:
        """Whether it is part of a statement, or of one nested in that."""
        current: Statement | None = self.statement
        while current and current is not statement:
            current = current.parent
        return current is statement

    def __repr__(self) -> str:
        return f"<{self.op} {self.label!r} at {self.path}:{self.line}>"


class Narrowing(Term):
    """A variable or an attribute of `self`, on one side of a test of its type."""

    __slots__ = ("holds", "previous")

    holds: bool
    """False on the side where the test has failed."""
    previous: Term | None
    """The definition that it narrows; None for an attribute that the function has not assigned."""

    @property
    def tested(self) -> Term:
        """A class, a tuple of classes, the function `is_tensor`, or the constant None."""
        return self.args[1]


class Conditional(Term):
    """`a if test else b`, whose `operands` are the two arms."""

    __slots__ = ("test",)

    test: Term


def place(term: Term) -> tuple[str, int]:
    """A sort key for terms, by file and position, so that no answer depends on the order of a set."""
    return term.path, term.order


class Parameter(NamedTuple):
    term: Term
    kind: str
    """`positional`, `keyword`, `*` or `**`."""
    default: Term | None
    annotation: Term | None


class Scope:
    """A module, class, function or lambda."""

    def __init__(self, kind: type[ast.AST], name: str, file: LoweredFile, parent: Scope | None) -> None:
        self.kind = kind
        self.name = name
        self.file = file
        self.parent = parent
        self.is_class = kind is ast.ClassDef
        self.owner = parent if parent and parent.is_class and not self.is_class else None
        """The class of a method."""
        self.definition: Term | None = None
        self.entry: Term
        """The start of its control-flow graph."""
        self.exit: Term
        """Where every `return` leads, and the end of the body. An exception does not."""
        self.bases: tuple[Term, ...] = ()
        self.decorators: tuple[Term, ...] = ()
        self.parameters: dict[str, Parameter] = {}
        self.this: Term | None = None
        """A method's `self` or `cls`."""
        self.terms: list[Term] = []
        self.calls: list[Term] = []
        self.results: list[Term] = []
        """Its yields if it is a generator, else its returns."""
        self.bindings: dict[str, list[Term]] = {}
        """Every assignment to each of its variables, including those made through `global` and `nonlocal`."""
        self.declared: dict[str, type[ast.AST]] = {}
        """The names in its `global` and `nonlocal` statements."""
        self._by_statement: dict[Statement, list[Term]] = {}

    def terms_by_statement(self) -> dict[Statement, list[Term]]:
        if not self._by_statement:
            for term in self.terms:
                for statement in term.statement.chain():
                    self._by_statement.setdefault(statement, []).append(term)
        return self._by_statement

    def is_decorated(self, name: str) -> bool:
        return any(decorator.label == name for decorator in self.decorators)

    @property
    def is_generator(self) -> bool:
        return bool(self.results) and self.results[0].op is Op.YIELD

    @property
    def calling_name(self) -> str:
        """The identifier that a file must mention to run this function: its name, or that of its class."""
        return self.owner.name if self.owner and (self.name == "forward" or self.name.endswith("__")) else self.name

    def home_of(self, name: str) -> Scope:
        """The scope whose variable `name` refers to here."""
        if self.parent is None or self.declared.get(name) is ast.Global:
            return self.file.module
        if name in self.bindings and name not in self.declared:
            return self
        outer = self.parent
        while outer.is_class and outer.parent:
            outer = outer.parent
        return outer.home_of(name)

    def __repr__(self) -> str:
        return f"<scope {self.name} of {self.file.path}>"


class LoweredFile:
    """The terms and scopes of one file. The analysis keeps these, and not the syntax tree."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.module = Scope(ast.Module, "<module>", self, None)
        self.scopes = [self.module]
        self.terms: list[Term] = []
        self.star_imports: list[Term] = []
        self.named: dict[str, list[Term]] = {}
        """The terms that read, import or store an attribute under each identifier."""
        self.unseen = Term(Op.OPAQUE, None, (), Statement(ast.Module, _TOP, self.module, None, ""), Block(0), _TOP, -1)
        """Stands for the terms that a search did not get to before its budget ran out. Nothing is known of it."""
        self._by_span: dict[Span, Term] = {}

    def at(self, span: Span) -> Term | None:
        """The term of an expression. Of those that share a span, the last one made is the expression itself."""
        if not self._by_span:
            self._by_span = {term.span: term for term in self.terms}
        return self._by_span.get(span)

    def term_of(self, node: ast.AST) -> Term:
        """Like `at`, with an opaque term for a node that has none."""
        span, entry = span_of(node), self.module.entry
        return self.at(span) or Term(Op.OPAQUE, None, (), entry.statement, entry.block, span, 0)
