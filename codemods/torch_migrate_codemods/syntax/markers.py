"""The comments that this tool reads and writes: suppressions, and notes on what is left by hand."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torch_migrate_codemods.syntax.document import Document

_TODO = re.compile(r"#\s*TODO\(torch-migrate\):\s*(TM\d+)\s*(.*)")
_IGNORE = re.compile(r"#\s*(?:torch-migrate:\s*ignore(-file)?\[([^\]]*)\]|noqa:\s*([\w, ]+))", re.IGNORECASE)
WHOLE_FILE = 0


def todo(code: str, message: str) -> str:
    return f"# TODO(torch-migrate): {code} {' '.join(message.split())}"


def is_marker(line: str) -> bool:
    return _TODO.match(line.lstrip()) is not None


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
    for line, token in document.comments.items() if _IGNORE.search(document.text) else ():
        for match in _IGNORE.finditer(token.string):
            found.setdefault(WHOLE_FILE if match[1] else line, set()).update(
                re.findall(r"[\w-]+", match[2] or match[3] or "")
            )
    return found
