"""A change as a patch, or coloured for a terminal."""

import difflib
import os
import re
import string
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from torch_migrate.text import printable

if TYPE_CHECKING:
    from rich.text import Text

_STYLES = {"-": ("red", "bold white on dark_red"), "+": ("green", "bold white on dark_green")}
# What a terminal or a CI job would act on: control characters, and workflow commands.
_ACTIVE = re.compile(rb"[\x00-\x08\x0e-\x1f]|\xc2[\x90\x9b\x9d]|[\r\n][ \t]*::\w[^\n]*::|##(?:vso)?\[")
_MANY_LINES = 1000
_ROW_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def patch(name: str, before: bytes, after: bytes, *, folder: str = "") -> bytes:
    """A unified diff of the files' own bytes, which `git apply` and `patch -p1` take.

    `folder` leads from the top of the repository to where `name` starts.
    """
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", data.decode("latin-1")) for data in (before, after))
    ending = b"\t" if " " in name else b""
    lines = (
        line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in _hunks(old, new, "\n")
    )
    hunks = "".join(lines).encode("latin-1")
    text = hunks and b"--- %s\n+++ %s\n%s" % (_quoted("a/" + name) + ending, _quoted("b/" + name) + ending, hunks)
    if not _ACTIVE.search(text):
        return text
    readable = "".join(f"# {printable(line)}\n" for line in text.decode(errors="replace").split("\n")[:-1])
    return readable.encode() + _binary_patch(folder + name, before, after)


class _LineMatcher(difflib.SequenceMatcher[str]):
    """Splits a long file near its middle. difflib takes the first of equal matches, which costs quadratic time."""

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        if ahi and bhi and ahi - alo > _MANY_LINES:
            old_margin, new_margin = (ahi - alo) // 4, (bhi - blo) // 4
            middle = super().find_longest_match(alo + old_margin, ahi - old_margin, blo + new_margin, bhi - new_margin)
            if middle.size:
                return middle
        return super().find_longest_match(alo, ahi, blo, bhi)


def _hunks(old: list[str], new: list[str], line_end: str) -> Iterator[str]:
    """The lines of a unified diff below its names. `difflib.unified_diff` takes no other matcher."""
    for group in _LineMatcher(None, old, new).get_grouped_opcodes():
        yield f"@@ -{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])} @@{line_end}"
        for tag, old_start, old_stop, start, stop in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_start:old_stop])
            yield from ("+" + line for line in new[start:stop] if tag != "equal")


def _range(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


def _quoted(name: str) -> bytes:
    raw = os.fsencode(name)
    escaped = re.sub(rb'[^ -~]|["\\]|#(?=#)', lambda match: b"\\%03o" % match[0][0], raw)
    return raw if escaped == raw else b'"' + escaped + b'"'


def _binary_patch(name: str, before: bytes, after: bytes) -> bytes:
    """Git's form for content that cannot be shown as it is."""
    import base64
    import hashlib
    import zlib

    old, new = (hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest().encode() for data in (before, after))
    packed = zlib.compress(after)
    rows = (packed[start : start + len(_ROW_LENGTHS)] for start in range(0, len(packed), len(_ROW_LENGTHS)))
    return b"diff --git %s %s\nindex %s..%s\nGIT binary patch\nliteral %d\n%s\n" % (
        *(_quoted("a/" + name), _quoted("b/" + name), old, new, len(after)),
        b"".join(b"%c%s\n" % (_ROW_LENGTHS[len(row) - 1], base64.b85encode(row, pad=True)) for row in rows),
    )


def coloured(name: str, before: str, after: str) -> Iterator["Text"]:
    from rich.text import Text

    yield Text(printable(name), style="bold underline")
    lines = _hunks(before.split("\n"), after.split("\n"), "")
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
    matcher = difflib.SequenceMatcher(None, old, new)
    for tag, old_start, old_stop, start, stop in matcher.get_opcodes():
        words = sides[0][old_start:old_stop] + sides[1][start:stop] if tag != "equal" else []
        for _, group in groupby(words, key=lambda pair: id(pair[0])):
            run = list(group)
            line = run[0][0]
            line.stylize(_STYLES[line.plain[0]][1], run[0][1].start() + 1, run[-1][1].end() + 1)
    yield from texts
