"""Source text to a syntax tree."""

import ast
import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from torch_migrate_codemods.syntax import dialects
from torch_migrate_codemods.syntax.dialects import NOT_CODE as NOT_CODE
from torch_migrate_codemods.syntax.errors import ParseError as ParseError
from torch_migrate_codemods.syntax.index import children

ASYNC = "aSYNC"
"""Stands in for `async` used as a name, until a rule chooses the new one. Same length, so columns hold."""
MAX_DEPTH = 1000
"""Of a syntax tree. Each link of a chain such as `a + b + c`, `x.f().g()` or `elif` is one level."""
_FRAMES_PER_LEVEL = 12
_ASYNC_NAME = rf"({NOT_CODE})|\basync\b(?![\s\\]+(?:def|for|with)\b)"


class TooDeep(ParseError):
    """No dialect of Python would do better."""


@contextlib.contextmanager
def room_to_recurse() -> Iterator[None]:
    """The analysis follows the nesting of the code, which takes more frames than Python allows by default."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, MAX_DEPTH * _FRAMES_PER_LEVEL))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


class Parsed(NamedTuple):
    text: str
    """The text that the tree describes: Python 3, even if the source was not."""
    tree: ast.Module
    python2_lines: tuple[int, ...] = ()
    dropped_lines: tuple[int, ...] = ()
    """The lines that only an earlier Python 3 accepted."""


def parse_python3(text: str) -> ast.Module:
    with _as_parse_error(text):
        return ast.parse(text)


def require_compiling(text: str, tree: ast.Module) -> None:
    """Also reject what only the compiler notices, such as a misplaced `nonlocal`."""
    with _as_parse_error(text):
        compile(tree, "<source>", "exec", dont_inherit=True)


@contextlib.contextmanager
def _as_parse_error(text: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or text.count("\n", 0, max(text.find("\0"), 0)) + 1
        cause = getattr(error, "msg", str(error))
        if cause.startswith(("too many nested", "too many levels")):
            raise TooDeep(line, f"the code is nested too deeply for Python: {cause}") from None
        raise ParseError(line, cause) from None
    except (RecursionError, MemoryError):
        raise _too_deep(1) from None


def _too_deep(line: int) -> TooDeep:
    return TooDeep(line, f"the code is nested too deeply: the limit is {MAX_DEPTH} levels")


def _within_limit(text: str) -> ast.Module:
    """A node has no more levels than characters, so only the large ones are entered."""
    tree = parse_python3(text)
    starts = [0, *accumulate(map(len, text.split("\n")))]
    pending: list[tuple[ast.AST, int, int]] = [(tree, 0, 1)]
    for node, depth, line in pending:
        if depth > MAX_DEPTH:
            raise _too_deep(line)
        for child in children(node):
            if not isinstance(child, (ast.stmt, ast.expr)) or hasattr(child, "decorator_list"):
                pending.append((child, depth + 1, line))
            elif starts[child.end_lineno or -1] - starts[child.lineno - 1] + depth > MAX_DEPTH:
                pending.append((child, depth + 1, child.lineno))
    return tree


def parse(text: str) -> Parsed:
    """Read a file as Python 3 if that makes sense of it, and otherwise as Python 2."""
    try:
        return _as_python3(text)
    except TooDeep:
        raise
    except ParseError as error:
        failure = error
    from torch_migrate_codemods.syntax.dropped import without_dropped_syntax

    if (renamed := re.sub(_ASYNC_NAME, lambda match: match[1] or ASYNC, text)) != text:
        try:
            return _as_python3(renamed)
        except ParseError as error:
            failure = max(failure, error, key=lambda each: each.line)
    if (current := without_dropped_syntax(renamed)) != renamed and _is_python3(current):
        pairs = enumerate(zip(renamed.split("\n"), current.split("\n"), strict=True), 1)
        return Parsed(current, _within_limit(current), (), tuple(line for line, (old, new) in pairs if old != new))
    # Python 2 would take the second class of `except A, B:` for a variable.
    if (enclosed := dialects.with_exceptions_enclosed(text)) != text and _is_python3(enclosed):
        raise ParseError(failure.line, dialects.needs_python((3, 14), "`except` without parentheses"))
    try:
        return _as_python2(renamed)
    except ParseError as error:
        if cause := dialects.newer_syntax("".join(text.split("\n")[failure.line - 1 : failure.line])):
            raise ParseError(failure.line, cause) from None
        # The parser that got furthest is the one that understood the dialect.
        raise max(failure, error, key=lambda each: each.line) from None


def _is_python3(text: str) -> bool:
    try:
        return not dialects.is_misread_python2(text, parse_python3(text))
    except ParseError:
        return False


def _as_python3(text: str) -> Parsed:
    tree = _within_limit(text)
    if dialects.is_misread_python2(text, tree):
        with contextlib.suppress(ParseError):
            return _as_python2(text)
    return Parsed(text, tree)


def _as_python2(source: str) -> Parsed:
    from torch_migrate_codemods.syntax import python2

    text = python2.convert(source)
    try:
        tree = _within_limit(text)
    except ParseError as error:
        if "\t" not in text:
            raise
        *preferred, last = python2.reindented(text)
        text = next(filter(_is_python3, preferred), last)
        tree = _within_limit(text)
        # Only Python 2 says how wide a tab is.
        if dialects.has_python3_syntax(tree):
            raise error from None
    return Parsed(text, tree, python2.changed_lines(source, text))
