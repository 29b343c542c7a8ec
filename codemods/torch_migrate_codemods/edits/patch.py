"""Combine the changes of many fixes to one file, and apply them."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from torch_migrate_codemods.edits.draft import Change, Removal, Shift, Splice, Wrap
from torch_migrate_codemods.edits.templates import realigned
from torch_migrate_codemods.syntax.document import Document
from torch_migrate_codemods.syntax.parse import ParseError


class Patch:
    """The changes that one pass makes to one file."""

    def __init__(self, document: Document) -> None:
        self.document, self.text, self.lines = document, document.text, document.lines
        self.starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.changes: dict[Change, None] = {}
        self._by_line: dict[int, list[Change]] = defaultdict(list)

    def _line(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def _lines_of(self, change: Change) -> range:
        if isinstance(change, Wrap):
            return range(change.first, change.last + 1)
        if isinstance(change, Shift):
            return range(0)
        start, end, _ = change.deletion if isinstance(change, Removal) else change
        return range(self._line(start), self._line(max(start, end - 1)) + 1)

    def accepts(self, changes: Iterable[Change]) -> bool:
        """Whether `changes` conflict with none that the patch holds. The same change twice is no conflict."""
        return not any(
            _conflict(change, other)
            for change in changes
            if change not in self.changes
            for line in self._lines_of(change)
            for other in self._by_line.get(line, ())
        )

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change not in self.changes:
                self.changes[change] = None
                for line in self._lines_of(change):
                    self._by_line[line].append(change)

    def origins_of(self, changes: Iterable[Change]) -> set[int]:
        """The lines that `changes` touch, numbered as in the file before any fix."""
        return {self.document.origin(line) for change in changes for line in self._lines_of(change)}

    def apply(self) -> Document:
        """The document with all changes made. Raises ParseError if they overlap or the result does not parse."""
        wraps = _merged([change for change in self.changes if isinstance(change, Wrap)])
        extra: dict[int, str] = defaultdict(str)
        headers = []
        for wrap in wraps:
            position = self.starts[wrap.first - 1]
            headers.append(Splice(position, position, f"{wrap.indent}{extra[wrap.first]}{wrap.header}\n"))
            for line in range(wrap.first, wrap.last + 1):
                if line not in wrap.verbatim and self.lines[line - 1].strip():
                    extra[line] += wrap.unit
        shifts = self._shifts()
        splices = [self._indented(splice, extra, shifts) for splice in self._splices()]
        moved = {*shifts, *filter(extra.get, extra)}.difference(*map(self._margins_within, splices))
        margins = [self._margin(line, extra[line], shifts[line]) for line in moved]
        pieces: list[Splice] = []
        position = 0
        for splice in sorted([*headers, *splices, *margins], key=lambda each: each[:2]):
            if splice.start >= position:
                pieces += Splice(position, splice.start, self.text[position : splice.start]), splice
                position = splice.end
            elif splice not in margins:  # The indentation of a deleted line needs no change.
                raise ParseError(self._line(splice.start), "two edits of one fix overlap")
        pieces.append(Splice(position, len(self.text), self.text[position:]))
        return Document(self.document.path, "".join(piece.text for piece in pieces), origins=self._origins(pieces))

    def _origins(self, pieces: list[Splice]) -> Sequence[int]:
        """For each line of the new text, the line of the unfixed file that it stems from.

        That is where its first piece was. The lines within a piece are matched to the old ones in order.
        """
        lines: list[int] = []
        is_open = False
        for start, end, text in (piece for piece in pieces if piece.text):
            first, last = self._line(start), self._line(max(start, end - 1))
            count = text.count("\n", 0, -1) + 1
            lines += (min(first + index, last) for index in range(is_open, count))
            is_open = not text.endswith("\n")
        return array("I", map(self.document.origin, (*lines, len(self.lines))))

    def _splices(self) -> list[Splice]:
        splices = [change for change in self.changes if isinstance(change, Splice)]
        removed: Counter[int] = Counter()
        for removal in (change for change in self.changes if isinstance(change, Removal)):
            removed[removal.block] += 1
            splices.append(removal.placeholder if removed[removal.block] == removal.block_size else removal.deletion)
        return splices

    def _shifts(self) -> Counter[int]:
        """By how many columns each continuation line moves."""
        shifts: Counter[int] = Counter()
        for change in self.changes:
            if isinstance(change, Shift):
                shifts[change.line] += change.columns
        return shifts

    def _indented(self, splice: Splice, extra: dict[int, str], shifts: Counter[int]) -> Splice:
        """Move the lines of a splice's text as far as the lines that it replaces are moved."""
        indent, text = extra[self._line(splice.start)], splice.text
        if '"""' in text or "'''" in text:
            return splice
        if splice.start == splice.end and text.endswith("\n"):
            return splice._replace(text="".join(indent + line for line in text.splitlines(keepends=True)))
        if columns := shifts[self._line(splice.end)]:
            text = realigned(text, max(-columns, 0), max(columns, 0))
        return splice._replace(text=text.replace("\n", "\n" + indent))

    def _margins_within(self, splice: Splice) -> range:
        """The lines whose indentation a splice replaces. One that replaces whole lines leaves the next line alone."""
        first, last = self._line(splice.start), self._line(splice.end)
        is_whole_lines = (splice.start, splice.end) == (self.starts[first - 1], self.starts[last - 1])
        return range(first + 1, last + (not is_whole_lines))

    def _margin(self, line: int, indent: str, columns: int) -> Splice:
        """Add `indent` to a line's indentation, and move the line by `columns`, which may be negative."""
        content = self.lines[line - 1]
        width = len(content) - len(content.lstrip())
        end = self.starts[line - 1] + width
        return Splice(end - min(max(-columns, 0), width), end, indent + " " * columns)


def _conflict(one: Change, other: Change) -> bool:
    """Whether two changes that touch the same line cannot both be made."""
    if isinstance(one, Wrap) and isinstance(other, Wrap):
        return one.header != other.header
    if isinstance(one, Removal) or isinstance(other, Removal):
        return True
    if isinstance(one, Splice) and isinstance(other, Splice):
        return one.start < other.end and other.start < one.end
    return False


def _merged(wraps: Sequence[Wrap]) -> list[Wrap]:
    """Join the `with` blocks that have the same header and overlap or follow each other."""
    merged: list[Wrap] = []
    for wrap in sorted(wraps, key=lambda wrap: (wrap.first, -wrap.last)):
        last = merged[-1] if merged else None
        if last and last.header == wrap.header and wrap.first <= last.last:
            merged[-1] = last._replace(last=max(last.last, wrap.last), verbatim=last.verbatim | wrap.verbatim)
        elif last and (last.header, last.indent, last.last) == (wrap.header, wrap.indent, wrap.follows):
            merged[-1] = last._replace(last=wrap.last, verbatim=last.verbatim | wrap.verbatim)
        else:
            merged.append(wrap)
    return merged
