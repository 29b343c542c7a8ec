"""Paths and text in a form that is safe to print."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

_CONTROL = "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
LOG_COMMAND = re.compile(r"#(?=#(?:vso)?\[)")
"""The start of a command that GitHub Actions or Azure Pipelines would obey anywhere in a line of a log."""


def printable(text: str) -> str:
    """Show as escapes whatever would let users' text drive a terminal or a CI job."""
    if not text.isprintable():
        text = re.sub(_CONTROL, lambda match: match[0].encode("unicode_escape").decode(), text)
    if text.lstrip().startswith("::"):
        text = text.replace(":", "\\x3a", 1)
    return LOG_COMMAND.sub(r"\\x23", text) if "##" in text else text


def tell(lines: Iterable[str]) -> None:
    """Print lines to stderr, after all that was printed to stdout."""
    sys.stdout.flush()
    for line in lines:
        print(printable(line), file=sys.stderr)


def shown(path: Path) -> str:
    """A path as the user sees it: relative to the current folder, if it is inside that."""
    here = Path.cwd()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 fix" or "2 fixes"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}{'es' if noun.endswith('x') else 's'}"
