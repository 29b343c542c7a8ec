"""Combine the changes of many fixes to one file, and apply them."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from torch_migrate_codemods.edits.draft import Change, Removal, Shift, Splice, Wrap
from torch_migrate_codemods.syntax.document import Document
from torch_migrate_codemods.syntax.parse import ParseError


class Patch:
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
        """Whether these can be made along with what the patch holds. The same change twice is no conflict."""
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
        """The lines of the original that these touch."""
        return {self.document.origin(line) for change in changes for line in self._lines_of(change)}

    def apply(self) -> Document:
        wraps = _merged([change for change in self.changes if isinstance(change, Wrap)])
        extra: dict[int, str] = defaultdict(str)
        headers = []
        for wrap in wraps:
            position = self.starts[wrap.first - 1]
            headers.append(Splice(position, position, f"{wrap.indent}{extra[wrap.first]}{wrap.header}\n"))
            for line in range(wrap.first, wrap.last + 1):
                if line not in wrap.verbatim and self.lines[line - 1].strip():
                    extra[line] += wrap.unit
        splices = [self._indented(splice, extra[self._line(splice.start)]) for splice in self._splices()]
        pieces: list[Splice] = []
        position = 0
        margins = self._margins(extra)
        for splice in sorted([*headers, *splices, *margins], key=lambda each: each[:2]):
            if splice.start >= position:
                pieces += Splice(position, splice.start, self.text[position : splice.start]), splice
                position = splice.end
            elif splice not in margins:  # A margin inside replaced text has gone with it.
                raise ParseError(self._line(splice.start), "two edits of one fix overlap")
        pieces.append(Splice(position, len(self.text), self.text[position:]))
        return Document(self.document.path, "".join(piece.text for piece in pieces), origins=self._origins(pieces))

    def _origins(self, pieces: list[Splice]) -> list[int]:
        """A new line stems from the line where its first piece was. The lines of a piece are matched in order."""
        lines: list[int] = []
        is_open = False
        for start, end, text in (piece for piece in pieces if piece.text):
            first, last = self._line(start), self._line(max(start, end - 1))
            count = text.count("\n", 0, -1) + 1
            lines += (min(first + index, last) for index in range(is_open, count))
            is_open = not text.endswith("\n")
        return [self.document.origin(line) for line in (*lines, len(self.lines))]

    def _splices(self) -> list[Splice]:
        splices = [change for change in self.changes if isinstance(change, Splice)]
        removed: Counter[int] = Counter()
        for removal in (change for change in self.changes if isinstance(change, Removal)):
            removed[removal.block] += 1
            splices.append(removal.placeholder if removed[removal.block] == removal.block_size else removal.deletion)
        return splices

    def _indented(self, splice: Splice, extra: str) -> Splice:
        if not extra or '"""' in splice.text or "'''" in splice.text:
            return splice
        if splice.start == splice.end and splice.text.endswith("\n"):
            return splice._replace(text="".join(extra + line for line in splice.text.splitlines(keepends=True)))
        return splice._replace(text=splice.text.replace("\n", "\n" + extra))

    def _margins(self, extra: dict[int, str]) -> list[Splice]:
        shifts: Counter[int] = Counter()
        for change in self.changes:
            if isinstance(change, Shift):
                shifts[change.line] += change.columns
        margins = []
        for line in sorted({*shifts, *(line for line in extra if extra[line])}):
            content, columns = self.lines[line - 1], shifts[line]
            width = len(content) - len(content.lstrip())
            end = self.starts[line - 1] + width
            removed = min(max(-columns, 0), width)
            margins.append(Splice(end - removed, end, extra[line] + " " * columns))
        return margins


def _conflict(one: Change, other: Change) -> bool:
    """For two changes that share a line."""
    if isinstance(one, Wrap) and isinstance(other, Wrap):
        return one.header != other.header
    if isinstance(one, Removal) or isinstance(other, Removal):
        return True
    if isinstance(one, Splice) and isinstance(other, Splice):
        return one.start < other.end and other.start < one.end
    return False


def _merged(wraps: Sequence[Wrap]) -> list[Wrap]:
    """Neighbours with the same header share one block."""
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
