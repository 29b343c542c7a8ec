"""After a mismatch, search for the edits to hold back and the unproven ones to add."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf

from torch_migrate.evidence import Sightings
from torch_migrate.fixing import FixKey, Made, Result, key_of
from torch_migrate.verify.report import Report, Verdict
from torch_migrate_codemods.findings import Safety

MAX_ATTEMPTS = 24
_SYNTAX = ("TM001", "TM002")
"""Without these nothing would run."""


@dataclass(frozen=True)
class Attempt:
    """One migration, and what verification made of it."""

    flipped: frozenset[FixKey]
    """The fixes that are made although they would not be, and the reverse."""
    results: list[Result]
    report: Report

    @property
    def progress(self) -> float:
        """How much agreed before the runs parted."""
        if self.report.verdict is not Verdict.MISMATCH:
            return inf if self.report.passed else -1
        return sum(sum(outcome.compared.values()) for outcome in self.report.outcomes)


class _GiveUp(Exception):
    pass


class Search:
    """Flips a group of fixes at a time. A group that gets the result further is cut down to the part that does it."""

    def __init__(self, attempt: Callable[[frozenset[FixKey]], Attempt], sightings: Sightings) -> None:
        self._attempt, self._sightings = attempt, sightings
        self.tried: dict[frozenset[FixKey], Attempt] = {}
        self._best: Attempt | None = None

    def improve(self, first: Attempt) -> Attempt | None:
        """An attempt that passes, if one can be found."""
        current: Attempt | None = first
        try:
            while current and not current.report.passed:
                current = self._advance(current)
        except _GiveUp:
            passing = (attempt for attempt in self.tried.values() if attempt.report.passed)
            return min(passing, key=lambda attempt: len(attempt.flipped), default=None)
        return current

    def _try(self, flipped: frozenset[FixKey]) -> Attempt:
        if flipped not in self.tried:
            if len(self.tried) == MAX_ATTEMPTS:
                raise _GiveUp
            self.tried[flipped] = self._attempt(flipped)
        return self.tried[flipped]

    def _advance(self, current: Attempt) -> Attempt | None:
        for group in self._groups(current):
            keys = sorted(set(group) - current.flipped)
            if keys and (progress := self._try(current.flipped.union(keys)).progress) > current.progress:
                return self._try(current.flipped.union(self._needed(current.flipped, keys, progress)))
        return None

    def _needed(self, base: frozenset[FixKey], keys: Sequence[FixKey], progress: float) -> list[FixKey]:
        """Those of `keys` that `base` needs to get this far. It does with all of them, and not with none."""
        if len(keys) == 1:
            return list(keys)
        left, right = keys[: len(keys) // 2], keys[len(keys) // 2 :]
        for half in (left, right):
            if self._try(base.union(half)).progress >= progress:
                return self._needed(base, half, progress)
        of_left = self._needed(base.union(right), left, progress)
        return of_left + self._needed(base.union(of_left), right, progress)

    def _groups(self, current: Attempt) -> Iterator[list[FixKey]]:
        """The likeliest first. What the original never executed cannot be the cause."""
        yield [key for result in current.results for key in result.unproven if self._ran(key)]
        places = {outcome.difference.place for outcome in current.report.outcomes if outcome.difference}
        suspects: dict[FixKey, Made] = {}
        at_difference = []
        for result in current.results:
            root = result.workspace.root
            for made in result.made:
                key = key_of(root, made.finding)
                if self._ran(key) and key.code not in _SYNTAX:
                    suspects[key] = made
                    written = {(root / name, line) for name, lines in made.lines.items() for line in lines}
                    at_difference += [key] if written & places else []
        yield at_difference
        yield [key for key, made in suspects.items() if made.rests_on_run or made.finding.safety is Safety.UNSAFE]
        yield list(suspects)
        by_rule = groupby(sorted(suspects, key=lambda key: key.code), lambda key: key.code)
        yield from sorted((list(keys) for _, keys in by_rule), key=len)

    def _ran(self, key: FixKey) -> bool:
        return self._sightings.reached(key.path, key.line)
