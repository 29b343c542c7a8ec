"""Source text to a syntax tree."""

import ast
import re
import warnings
from typing import NamedTuple

ASYNC = "aSYNC"
"""Stands in for `async` used as a name, until a rule chooses the new one. Same length, so columns hold."""


class ParseError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line, self.cause = line, cause


class Parsed(NamedTuple):
    text: str
    """The text that the tree describes: Python 3, even if the source was not."""
    tree: ast.Module
    python2_lines: tuple[int, ...] = ()


def parse_python3(text: str, *, compiling: bool = False) -> ast.Module:
    """With `compiling`, also reject what only the compiler notices, such as a misplaced `nonlocal`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
            if compiling:
                compile(text, "<source>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or text.count("\n", 0, max(text.find("\0"), 0)) + 1
        raise ParseError(line, getattr(error, "msg", str(error))) from None
    except (RecursionError, MemoryError):
        raise ParseError(1, "the code is nested too deeply") from None
    return tree


def parse(text: str) -> Parsed:
    try:
        return Parsed(text, parse_python3(text))
    except ParseError as error:
        failure = error
    from torch_migrate_codemods.syntax import legacy

    for is_python2 in (False, True) if re.search(r"\basync\b", text) else (True,):
        try:
            renamed, converted = legacy.convert(text, is_python2=is_python2)
            return Parsed(converted, parse_python3(converted), legacy.changed_lines(renamed, converted))
        except ParseError as error:
            # The parser that got furthest is the one that understood the dialect.
            failure = max(failure, error, key=lambda each: each.line)
    raise failure
