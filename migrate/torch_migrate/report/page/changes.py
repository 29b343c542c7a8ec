"""Each changed file as hunks, with every edit under the lines that it changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from pathlib import Path

from torch_migrate.fixing import Made, Result
from torch_migrate.report.page.sides import Row, side_by_side
from torch_migrate.verify.edits import Edit
from torch_migrate.verify.report import Report

_CONTEXT = 3


class Execution(Enum):
    ALL = "executed"
    PART = "partly executed"
    NONE = "not executed"
    NO_CODE = "nothing to execute"
    UNVERIFIED = "not verified"


@dataclass(frozen=True)
class ShownEdit:
    made: Made
    execution: Execution
    origin: Path | None
    """The file of its finding, if that is another."""


@dataclass(frozen=True)
class ShownRow:
    row: Row
    edits: Sequence[ShownEdit]
    is_unexecuted: bool


@dataclass(frozen=True)
class ChangedFile:
    path: Path
    hunks: Sequence[Sequence[ShownRow]]
    edits: Sequence[ShownEdit]

    @property
    def own_edits(self) -> list[ShownEdit]:
        return [edit for edit in self.edits if not edit.origin]

    @property
    def unexecuted(self) -> int:
        return sum(edit.execution in (Execution.NONE, Execution.PART) for edit in self.edits)


def changed_files(results: Sequence[Result], report: Report | None) -> list[ChangedFile]:
    ran = dict.fromkeys(report.edits, True) | dict.fromkeys(report.unexecuted, False) if report else None
    files = []
    for result in results:
        made_in = defaultdict(list)
        for made in result.made:
            for name in {made.finding.path, *made.lines}:
                made_in[name].append(made)
        files += [_Annotator(result, name, ran).file(made_in[name]) for name in sorted(result.texts)]
    return files


class _Annotator:
    """Rows are referred to by their index."""

    def __init__(self, result: Result, name: str, ran: Mapping[Edit, bool] | None) -> None:
        source = result.workspace.sources[name]
        self.root, self.name, self.path, self.ran = result.workspace.root, name, source.path, ran
        self.rows = side_by_side(source.text, result.texts[name])
        self.by_old_line = {row.old.number: index for index, row in enumerate(self.rows) if row.old}
        self.by_new_line = {row.new.number: index for index, row in enumerate(self.rows) if row.new}

    def file(self, fixes: Sequence[Made]) -> ChangedFile:
        under: dict[int, list[ShownEdit]] = defaultdict(list)
        for made in sorted(fixes, key=lambda made: (made.finding.line, made.finding.column)):
            is_own = made.finding.path == self.name
            written = sorted(self.by_new_line[n] for n in made.lines.get(self.name, ()) if n in self.by_new_line)
            found_at = self.by_old_line.get(made.finding.line, 0) if is_own else next(iter(written), 0)
            anchor = found_at if self.rows[found_at].is_changed or not written else written[0]
            origin = None if is_own else self.root / made.finding.path
            under[anchor].append(ShownEdit(made, self._execution(written or [anchor]), origin))
        hunks = [
            [ShownRow(self.rows[index], under.get(index, []), self._ran(index) is False) for index in hunk]
            for hunk in self._hunks({*under, *(index for index, row in enumerate(self.rows) if row.is_changed)})
        ]
        return ChangedFile(self.path, hunks, [edit for edits in under.values() for edit in edits])

    def _hunks(self, wanted: set[int]) -> Iterator[list[int]]:
        near = {index + step for index in wanted for step in range(-_CONTEXT, _CONTEXT + 1)}
        runs = groupby(range(len(self.rows)), key=near.__contains__)
        return (list(run) for is_near, run in runs if is_near)

    def _ran(self, index: int) -> bool | None:
        """None for a row that the runs did not watch."""
        old, new, _ = self.rows[index]
        sides = [Edit(self.path, line.number, removed) for line, removed in ((new, False), (old, True)) if line]
        return next((self.ran[edit] for edit in sides if self.ran and edit in self.ran), None)

    def _execution(self, indices: Sequence[int]) -> Execution:
        if self.ran is None:
            return Execution.UNVERIFIED
        seen = {self._ran(index) for index in indices} - {None}
        seen = seen or {self._ran(index) for index in self._change_around(indices[0])} - {None}
        if not seen:
            return Execution.NO_CODE
        return Execution.PART if len(seen) == 2 else Execution.ALL if True in seen else Execution.NONE

    def _change_around(self, index: int) -> range:
        """Lines that go where others come are not watched themselves: those others stand for them."""
        start, stop = index, index + 1
        while start > 0 and self.rows[start - 1].is_changed:
            start -= 1
        while stop < len(self.rows) and self.rows[stop].is_changed:
            stop += 1
        return range(start, stop)
