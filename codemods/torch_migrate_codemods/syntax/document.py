"""A parsed file: its tree, with the links back to the text and up the tree that `ast` lacks."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

from torch_migrate_codemods.syntax.index import Index
from torch_migrate_codemods.syntax.index import identifier as identifier
from torch_migrate_codemods.syntax.parse import Parsed, parse, parse_python3

N = TypeVar("N", bound=ast.AST)

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def origin_of(line: int, origins: Sequence[int] | None) -> int:
    """The line of the original that a line stems from. Text that was not edited has no `origins`."""
    return origins[min(line, len(origins)) - 1] if origins else line


class Document:
    """The text has `\\n` line ends only."""

    def __init__(self, path: str, source: str, *, origins: Sequence[int] | None = None) -> None:
        """Text that was edited, and so is Python 3, comes with the line of the original that each line stems from."""
        self.path, self._source, self.origins = path, source, origins
        parsed = Parsed(source, parse_python3(source)) if origins else parse(source)
        self.text, self.tree, self.python2_lines, self.dropped_lines = parsed
        self._contained: dict[str, bool] = {}
        self._places: dict[ast.stmt, tuple[list[ast.stmt], int]] = {}

    # The tree

    @cached_property
    def index(self) -> Index:
        return Index(self.tree)

    def nodes(self, kind: type[N]) -> list[N]:
        return self.index.by_type.get(kind, [])

    @cached_property
    def import_aliases(self) -> dict[str, str]:
        """For each `from module import name as alias`, the name by its alias."""
        return {alias.asname: alias.name for s in self.nodes(ast.ImportFrom) for alias in s.names if alias.asname}

    @cached_property
    def imported_names(self) -> dict[str, str]:
        """The dotted name behind each name that an absolute import binds, anywhere in the file."""
        found = {
            alias.asname or alias.name: f"{statement.module}.{alias.name}"
            for statement in self.nodes(ast.ImportFrom)
            for alias in statement.names
            if not statement.level
        }
        modules = (alias for statement in self.nodes(ast.Import) for alias in statement.names)
        return found | {alias.asname: alias.name for alias in modules if alias.asname}

    def parent(self, node: ast.AST) -> ast.AST:
        return self.index.parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node is not self.tree:
            yield (node := self.parent(node))

    def call_of(self, callee: ast.AST) -> ast.Call | None:
        parent = self.parent(callee)
        return parent if isinstance(parent, ast.Call) and parent.func is callee else None

    def method_call(self, receiver: ast.AST) -> tuple[str, ast.Call] | None:
        """For the `x` of `x.name(...)`, the name and the call."""
        parent = self.parent(receiver)
        call = self.call_of(parent) if isinstance(parent, ast.Attribute) else None
        return (identifier(parent), call) if call else None

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(outer for outer in (node, *self.ancestors(node)) if isinstance(outer, ast.stmt))

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The list of statements that holds this one."""
        return self._place(statement)[0]

    def position(self, statement: ast.stmt) -> int:
        """The index of a statement in its block."""
        return self._place(statement)[1]

    def _place(self, statement: ast.stmt) -> tuple[list[ast.stmt], int]:
        if statement not in self._places:
            fields = (value for _, value in ast.iter_fields(self.parent(statement)))
            block = next(value for value in fields if isinstance(value, list) and statement in value)
            self._places.update((each, (block, index)) for index, each in enumerate(block))
        return self._places[statement]

    def find(self, span: tuple[int, int, int, int], kind: type[N]) -> N | None:
        found = (node for node in self.index.starting_on(span[0]) if isinstance(node, kind))
        return next((node for node in found if tuple(getattr(node, name) for name in kind._attributes) == span), None)

    # The text

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def contains(self, part: str) -> bool:
        """Like `part in text`, for what is asked at many nodes."""
        if part not in self._contained:
            self._contained[part] = part in self.text
        return self._contained[part]

    def origin(self, line: int) -> int:
        return origin_of(line, self.origins)

    def original_line(self, line: int) -> str:
        """A line as the user wrote it, before any Python 2 was converted."""
        return self._original_lines[line - 1]

    @cached_property
    def _original_lines(self) -> list[str]:
        lines = self.lines if self._source is self.text else self._source.split("\n")
        return lines if len(lines) == len(self.lines) else self.lines

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines)]

    def offset(self, line: int, byte: int = 0) -> int:
        """The index in the text of a position as `ast` gives it."""
        content = self.lines[line - 1] if byte else ""
        column = byte if content.isascii() else len(content.encode()[:byte].decode(errors="ignore"))
        return min(self._starts[line - 1] + column, len(self.text))

    def extent(self, node: ast.AST) -> tuple[int, int]:
        return self.offset(node.lineno, node.col_offset), self.offset(node.end_lineno, node.end_col_offset)  # type: ignore[attr-defined]

    def source(self, node: ast.AST) -> str:
        return self.text[slice(*self.extent(node))]

    def column(self, offset: int) -> int:
        return offset - self.text.rfind("\n", 0, offset) - 1

    def indent(self, line: int) -> str:
        content = self.lines[line - 1]
        return content[: len(content) - len(content.lstrip(" \t\f"))].rpartition("\f")[2]

    def starts_line(self, statement: ast.stmt) -> bool:
        return not self.text[self.offset(statement.lineno) : self.extent(statement)[0]].strip()

    def ends_line(self, statement: ast.stmt) -> bool:
        end = self.extent(statement)[1]
        return re.match(r"[\s;]*(#|$)", self.lines[last_line(statement) - 1][self.column(end) :]) is not None

    def first_line(self, node: ast.AST) -> int:
        """The line above which a comment on this node belongs."""
        statement = self.statement(node)
        while not self.starts_line(statement):
            block = self.block(statement)
            index = self.position(statement)
            if not index and not isinstance(self.parent(statement), ast.stmt):
                break
            if not index and block is not getattr(self.parent(statement), "body", None):
                break
            statement = block[index - 1] if index else self.statement(self.parent(statement))
        return min(part.lineno for part in (statement, *getattr(statement, "decorator_list", ())))

    @cached_property
    def _tokens(self) -> list[tokenize.TokenInfo]:
        return list(tokenize.generate_tokens(io.StringIO(self.text).readline))

    @cached_property
    def comments(self) -> dict[int, tokenize.TokenInfo]:
        return {token.start[0]: token for token in self._tokens if token.type == tokenize.COMMENT}

    @cached_property
    def string_lines(self) -> set[int]:
        """The lines that begin inside a string, whose indentation is data."""
        return {line for token in self._tokens for line in range(token.start[0] + 1, token.end[0] + 1)}

    @cached_property
    def quote(self) -> str:
        """The quotation mark that the file prefers."""
        plain = re.sub(r'"{3}|\'{3}|#.*', "", self.text)
        return '"' if plain.count('"') > plain.count("'") else "'"


def last_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def keyword(call: ast.Call, name: str | None) -> ast.keyword | None:
    for given in call.keywords:
        if given.arg == name:
            return given
    return None


def is_literal(node: ast.AST, value: object) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is type(value) and node.value == value


def same_code(one: ast.AST, other: ast.AST) -> bool:
    return type(one) is type(other) and ast.unparse(one) == ast.unparse(other)


def is_pure(node: ast.AST) -> bool:
    """Whether evaluating an expression again, or not at all, changes nothing."""
    harmless = ("isinstance", "type", "len", "hasattr", "is_tensor", "is_available")
    return not any(
        isinstance(part, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        or (isinstance(part, ast.Call) and identifier(part.func) not in harmless)
        for part in ast.walk(node)
    )
