"""Make Python 2 and `async=` parseable, with bowler. It works on strings here and never touches a file."""

import difflib
import importlib
from functools import cache
from typing import Any

from bowler import BowlerTool, Query
from fissix.fixes.fix_print import FixPrint
from fissix.pgen2 import token
from fissix.pygram import python_symbols as syms

from torch_migrate_codemods.syntax.parse import ASYNC, ParseError

_SYNTAX_FIXERS = ("except", "exec", "raise", "ne", "repr", "numliterals", "paren", "tuple_params")


def _rename_async(node: Any, capture: Any, filename: Any) -> None:
    if node.type == token.NAME:
        node.value = ASYNC
        node.changed()


class _PrintStatements(FixPrint):  # type: ignore[misc]
    """Leaves `print(...)` as it is, where the stock fixer would double the parentheses."""

    def transform(self, node: Any, results: Any) -> Any:
        operand = node.children[1] if len(node.children) == 2 else None
        is_call = operand is not None and operand.type == syms.atom and operand.children[0].type == token.LPAR
        return None if is_call else super().transform(node, results)


@cache
def _tool(*, is_python2: bool, converts: bool) -> Any:
    fixers = Query().select("'async'").modify(_rename_async).compile() + [_PrintStatements] * converts
    for name in _SYNTAX_FIXERS if converts else ():
        module = importlib.import_module(f"fissix.fixes.fix_{name}")
        fixers.append(getattr(module, "Fix" + name.title().replace("_", "")))
    return BowlerTool(fixers, options={"print_function": not is_python2}, in_process=True)


def _run(tool: Any, text: str) -> str:
    # bowler drops an edit on a last line that has no newline.
    padding = "" if text.endswith("\n") else "\n"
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


def convert(text: str, *, is_python2: bool) -> tuple[str, str]:
    """The text with `async` names replaced, and that text in Python 3 syntax."""
    renamed = _run(_tool(is_python2=is_python2, converts=False), text) if "async" in text else text
    return renamed, _run(_tool(is_python2=True, converts=True), renamed) if is_python2 else renamed


def changed_lines(before: str, after: str) -> tuple[int, ...]:
    matcher = difflib.SequenceMatcher(None, before.split("\n"), after.split("\n"), autojunk=False)
    changes = (range(start, max(end, start + 1)) for tag, _, _, start, end in matcher.get_opcodes() if tag != "equal")
    return tuple(index + 1 for change in changes for index in change)
