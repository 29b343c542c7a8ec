"""A change as a patch, or coloured for a terminal."""

import difflib
import os
import re
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from torch_migrate.report.plain import printable

if TYPE_CHECKING:
    from rich.text import Text

_STYLES = {"-": ("red", "bold white on dark_red"), "+": ("green", "bold white on dark_green")}


def patch(name: str, before: bytes, after: bytes) -> bytes:
    """A unified diff of the files' own bytes, which `git apply` and `patch -p1` take."""
    old, new = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (before, after))
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, _header("a/" + name), _header("b/" + name))
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _header(name: str) -> bytes:
    raw = os.fsencode(name)
    if re.search(rb'[^ -~]|["\\]', raw):
        return b'"' + re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], raw) + b'"'
    return raw + b"\t" if b" " in raw else raw


def coloured(name: str, before: str, after: str) -> Iterator["Text"]:
    from rich.text import Text

    yield Text(printable(name), style="bold underline")
    lines = list(difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm=""))[2:]
    for is_change, group in groupby(map(printable, lines), key=lambda line: line[0] in _STYLES):
        if is_change:
            yield from _marked(list(group))
        else:
            yield from (Text(line, style="cyan" if line[0] == "@" else "") for line in group)
    yield Text()


def _marked(lines: list[str]) -> Iterator["Text"]:
    """Compare the removed lines with the added ones word by word, and mark the words that differ."""
    from rich.text import Text

    texts = [Text(line, style=_STYLES[line[0]][0]) for line in lines]
    sides = [
        [(text, word) for text in texts if text.plain[0] == sign for word in re.finditer(r"\w+|\S", text.plain[1:])]
        for sign in _STYLES
    ]
    old, new = ([word[0] for _, word in side] for side in sides)
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for tag, old_start, old_stop, start, stop in matcher.get_opcodes():
        words = sides[0][old_start:old_stop] + sides[1][start:stop] if tag != "equal" else []
        for _, group in groupby(words, key=lambda pair: id(pair[0])):
            run = list(group)
            line = run[0][0]
            line.stylize(_STYLES[line.plain[0]][1], run[0][1].start() + 1, run[-1][1].end() + 1)
    yield from texts
