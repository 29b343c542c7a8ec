"""The comments that this tool reads and writes: suppressions, and notes on what is left by hand."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from torch_migrate_codemods.syntax.document import Document, last_line

_TODO = re.compile(r"#\s*TODO\(torch-migrate\):\s*(TM\d+)\s*(.*)")
_IGNORE = re.compile(
    r"#\s*(?:torch-migrate:\s*ignore(?P<file>-file)?(?:\s*\[(?P<rules>[^\]\n]*)\]|(?![\w\[-]))"
    r"|(?P<tool>(?:torch-migrate|ruff|flake8):\s*)?noqa\s*:\s*(?P<codes>[\w, -]+)"
    r"|(?P<all>torch-migrate:\s*noqa\b))",
    re.IGNORECASE,
)
_CODE = re.compile(r"(?i:TM)(\d{0,3})|ALL")
WHOLE_FILE = 0


def todo(code: str, message: str) -> str:
    return f"# TODO(torch-migrate): {code} {' '.join(message.split())}"


def is_marker(line: str) -> bool:
    """Whether a line is a comment that must stay right above its statement."""
    return bool(_TODO.match(line.lstrip()) or _IGNORE.match(line.lstrip()))


class Note(NamedTuple):
    line: int
    statement_line: int
    code: str
    message: str


def notes(document: Document) -> Iterator[Note]:
    lines = document.lines
    for line in document.comments if "TODO(torch-migrate)" in document.text else ():
        if match := _TODO.match(lines[line - 1].lstrip()):
            below = next((n for n in range(line, len(lines) + 1) if not is_marker(lines[n - 1])), line)
            yield Note(line, below, match[1], match[2])


def suppressions(document: Document) -> dict[int, set[str]]:
    """The rule codes and names that are silenced on each line, and under WHOLE_FILE everywhere."""
    found: dict[int, set[str]] = {}
    for line, token in document.comments.items() if any(map(_silenced_by, _IGNORE.finditer(document.text))) else ():
        for match in _IGNORE.finditer(token.string):
            if match["file"] or match["tool"] or match["all"]:
                lines: Iterable[int] = [WHOLE_FILE]
            else:
                lines = [line] if token.line[: token.start[1]].strip() else _below(line, document)
            for each in lines:
                found.setdefault(each, set()).update(_silenced_by(match))
    return found


def _silenced_by(comment: re.Match[str]) -> frozenset[str]:
    listed = comment["codes"] or comment["rules"]
    words = ["ALL"] if listed is None else re.findall(r"[\w-]+", listed)
    return frozenset().union(*map(_meant_by, words))


@cache
def _meant_by(word: str) -> frozenset[str]:
    """A name, or every code that begins with a prefix. Nothing for the code of another tool."""
    if not (code := _CODE.fullmatch(word)):
        return frozenset([] if re.fullmatch(r"[A-Z]+\d+", word) else [word.lower()])
    return frozenset(f"TM{number:03}" for number in range(1000) if f"{number:03}".startswith(code[1] or ""))


def _below(line: int, document: Document) -> Iterable[int]:
    """What a comment on a line of its own is about: the file if no code is above it, else the next statement."""
    body = document.tree.body[ast.get_docstring(document.tree) is not None :]
    if not body or line < document.first_line(body[0]):
        return [WHOLE_FILE]
    code_lines = (n for n in range(line, len(document.lines)) if document.lines[n].lstrip()[:1] not in ("", "#"))
    start = next(code_lines, line) + 1
    starting = (node for kind in ast.stmt.__subclasses__() for node in document.nodes(kind) if node.lineno == start)
    ends = (node.body[0].lineno - 1 if hasattr(node, "body") else last_line(node) for node in starting)
    return range(start, max([start, *ends]) + 1)
