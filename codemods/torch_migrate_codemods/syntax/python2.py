"""Make Python 2 parseable, with bowler. It works on strings here and never touches a file."""

import difflib
import importlib
import re
from functools import cache
from typing import Any

from bowler import BowlerTool
from fissix.fixes.fix_print import FixPrint
from fissix.pgen2 import token
from fissix.pygram import python_symbols as syms

from torch_migrate_codemods.syntax.dialects import NOT_CODE
from torch_migrate_codemods.syntax.errors import ParseError

_SYNTAX_FIXERS = ("except", "exec", "raise", "ne", "repr", "numliterals", "paren", "tuple_params")
_PREFIXED = re.compile(rf"""(\b[bBrRuU]{{1,2}}(?=["']))?({NOT_CODE})""")
_NO_ESCAPE = re.compile(r"\\\\|\\(?=u(?![\da-fA-F]{4})|U(?![\da-fA-F]{8})|N(?!\{))")
_INDENT = re.compile(rf"(?m){NOT_CODE}|^([ \t]+)(?=\S)")
_TAB_WIDTH = 8
_RAW_ESCAPES = {"u": r"\u", "U": r"\U", "\\": "\\" * 4, "'": r"\\\'", '"': r"\\" + '\\"', "\n": r"\\\n" + "\\\n"}
"""For a backslash and this character in a `ur` string, the same in a string that is not raw."""


class _PrintStatements(FixPrint):  # type: ignore[misc]
    """Leaves `print(...)` as it is, where the stock fixer would double the parentheses."""

    def transform(self, node: Any, results: Any) -> Any:
        operand = node.children[1] if len(node.children) == 2 else None
        is_call = operand is not None and operand.type == syms.atom and operand.children[0].type == token.LPAR
        return None if is_call else super().transform(node, results)


@cache
def _tool() -> Any:
    fixers = [_PrintStatements]
    for name in _SYNTAX_FIXERS:
        module = importlib.import_module(f"fissix.fixes.fix_{name}")
        fixers.append(getattr(module, "Fix" + name.title().replace("_", "")))
    return BowlerTool(fixers, options={"print_function": False}, in_process=True)


def convert(text: str) -> str:
    """The text in Python 3 syntax."""
    text = _PREFIXED.sub(_with_same_escapes, text)
    # bowler drops an edit on a last line that has no newline.
    padding = "" if text.endswith("\n") else "\n"
    tool = _tool()
    failures: list[BaseException] = []
    tool.log_error = lambda _message, *args: failures.append(args[-1])
    try:
        tree = tool.refactor_string(text + padding, "<source>")
    except RecursionError:
        raise ParseError(1, "the code is nested too deeply") from None
    if tree is None:
        context = getattr(failures[0], "context", None)
        raise ParseError(context[1][0] if context else 1, "invalid syntax")
    return str(tree).removesuffix(padding)


def _with_same_escapes(match: re.Match[str]) -> str:
    r"""A string in Python 3 syntax. In a plain one, as in `"C:\Users"`, `\U` began no escape."""
    prefix, quoted = match.groups("")
    if prefix.lower() == "ur":
        return _from_raw_unicode(quoted)
    return match[0] if prefix or quoted.startswith("#") else _NO_ESCAPE.sub(lambda _: "\\" * 2, quoted)


def _from_raw_unicode(quoted: str) -> str:
    r"""A `ur` string in Python 3 syntax. It was raw, except that it read `\u` and `\U` escapes."""
    escape = re.compile(r"(?s)\\(.)")
    if {"u", "U"}.isdisjoint(escape.findall(quoted)):
        return "r" + quoted
    return escape.sub(lambda match: _RAW_ESCAPES.get(match[1], "\\" + match[0]), quoted)


def reindented(text: str) -> list[str]:
    """Ways to indent alike what mixes tabs and spaces, by Python 2's width of a tab. The smallest change is first."""

    def indented(tab: str) -> str:
        def margin(match: re.Match[str]) -> str:
            return match[1].expandtabs(_TAB_WIDTH).replace(" " * _TAB_WIDTH, tab) if match[1] else match[0]

        return _INDENT.sub(margin, text)

    with_spaces = indented(" " * _TAB_WIDTH)
    return [indented("\t"), with_spaces] if text.count("\n\t") > text.count("\n ") else [with_spaces]


def changed_lines(before: str, after: str) -> tuple[int, ...]:
    matcher = difflib.SequenceMatcher(None, before.split("\n"), after.split("\n"), autojunk=False)
    changes = (range(start, max(end, start + 1)) for tag, _, _, start, end in matcher.get_opcodes() if tag != "equal")
    return tuple(index + 1 for change in changes for index in change)
