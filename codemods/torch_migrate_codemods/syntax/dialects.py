"""Recognise the syntax of a Python that is older or newer than the running one, without converting it."""

import ast
import builtins
import re
import sys

_LONG_STRING = r"QQQ[^Q\\]*(?:(?:\\(?s:.)|Q(?!QQ))[^Q\\]*)*QQQ"
_SHORT_STRING = r"Q[^Q\\\n]*(?:\\(?s:.)[^Q\\\n]*)*Q"
_STRING = "|".join(f"{_LONG_STRING}|{_SHORT_STRING}".replace("Q", quote) for quote in "\"'")
NOT_CODE = f"#.*|{_STRING}"
"""A pattern for a comment or a string."""

_PYTHON3_ONLY = (ast.JoinedStr, ast.AnnAssign, ast.NamedExpr, ast.Nonlocal, ast.YieldFrom, ast.AsyncFunctionDef)
_PRINT_OPERAND = re.compile(r"print[ \t]*(?:>>|[-+\[])")
_EXCEPT_PAIR = re.compile(r"except\b[^:#\n]*,[ \t]*\w+[ \t]*:")
_BARE_EXCEPTIONS = re.compile(r"(?m)^([ \t]*except[ \t]+)((?:[\w.]+[ \t]*,[ \t]*)+([\w.]+))(?=[ \t]*:)")
_NEWER_SYNTAX = (
    ((3, 11), "`except*`", r"^\s*except\s*\*"),
    ((3, 11), "a `*` in a subscript or an annotation", r"\w\[(?:[^][()]*,)?\s*\*\w|\*\w+:\s*\*\w"),
    ((3, 13), "a default for a type parameter", r"^\s*(?:(?:async\s+)?def|class|type)\s+\w+\[[^]]*="),
    ((3, 12), "a type parameter", r"^\s*(?:(?:async\s+)?def|class|type)\s+\w+\["),
    ((3, 12), "the `type` statement", r"^\s*type\s+\w+\s*="),
    ((3, 12), "this f-string", r"""(?i)\b(?:r?f|fr)(["'])(?:(?!\1).)*\{(?:(?!\1)[^}])*(?:(?:\1|\\).*\}|$)"""),
    ((3, 14), "a template string", rf"""(?i)^(?:{_STRING}|[^#"'])*?\b(?:r?t|tr)["']"""),
    ((3, 15), "a lazy import", r"^\s*lazy\s+(?:import|from)\b"),
)
"""The release of Python that added some syntax, its name, and a pattern for a line that has it."""


def has_python3_syntax(tree: ast.Module) -> bool:
    """Whether a tree has an f-string, an annotation or the like, which no Python 2 file can have."""
    return any(
        isinstance(node, _PYTHON3_ONLY) or getattr(node, "annotation", None) or getattr(node, "returns", None)
        for node in ast.walk(tree)
    )


def is_misread_python2(text: str, tree: ast.Module) -> bool:
    """Whether Python 3 parsed `print >>f, x` or, from 3.14 on, `except E, e:` as something that fails when it runs."""
    if not (_PRINT_OPERAND.search(text) or _EXCEPT_PAIR.search(text)):
        return False
    return any(
        _is_print_statement(node.value) if isinstance(node, ast.Expr) else _names_the_exception(node, text)
        for node in ast.walk(tree)
        if isinstance(node, ast.Expr | ast.ExceptHandler)
    )


def _is_print_statement(value: ast.expr) -> bool:
    """Whether an expression begins with `print` as an operand, as in `print >>f, x`, `print -x` and `print [x]`."""
    first = value = value.elts[0] if isinstance(value, ast.Tuple) and value.elts else value
    while isinstance(first, ast.BinOp | ast.Subscript):
        first = first.left if isinstance(first, ast.BinOp) else first.value
    return first is not value and isinstance(first, ast.Name) and first.id == "print"


def _names_the_exception(handler: ast.ExceptHandler, text: str) -> bool:
    match handler.type:
        case ast.Tuple(elts=[_, ast.Name() as last]) as pair:
            has_parentheses = (pair.end_lineno, pair.end_col_offset) != (last.end_lineno, last.end_col_offset)
            return not has_parentheses and not _is_class(last.id, text)
    return False


def _is_class(name: str, text: str) -> bool:
    """Whether the `name` of `except E, name:` is a second class to catch, and no variable for the exception."""
    builtin = getattr(builtins, name, None)
    if "." in name or (isinstance(builtin, type) and issubclass(builtin, BaseException)):
        return True
    definition = rf"(?m)^[ \t]*(?:class +|from +(?!math|numpy)[\w.]+ +import\b[^#\n]*\b){name}\b"
    return re.match(r"_*[A-Z]\w", name) is not None or re.search(definition, text) is not None


def with_exceptions_enclosed(text: str) -> str:
    """The text with parentheses around the classes of each `except A, B:`, which Python needs before 3.14."""

    def enclosed(match: re.Match[str]) -> str:
        lists_classes = match[2].count(",") > 1 or _is_class(match[3], text)
        return f"{match[1]}({match[2]})" if lists_classes else match[0]

    return _BARE_EXCEPTIONS.sub(enclosed, text)


def newer_syntax(line: str) -> str | None:
    """For a line that does not parse, a message if that is because it needs a newer Python."""
    found = ((release, name) for release, name, pattern in _NEWER_SYNTAX if re.search(pattern, line))
    return next((needs_python(release, name) for release, name in found if sys.version_info < release), None)


def needs_python(release: tuple[int, int], syntax: str) -> str:
    """The message for syntax that the running Python is too old for."""
    running = f"{sys.version_info.major}.{sys.version_info.minor}"
    needed = f"Python {release[0]}.{release[1]} or newer"
    return f"{syntax} needs {needed}, and torch-migrate runs on Python {running}; install it with the newer Python"
