"""Migrate with the help of runs, and keep what they confirm."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch_migrate.engine.observations import Observations
from torch_migrate.engine.public_findings import Location
from torch_migrate.engine.scheduler import inspect, migrate
from torch_migrate.engine.types import AppliedFix, FixKey, Job, Result, key_of, no_progress
from torch_migrate.guided.bisect import FixSearch, MigrationAttempt
from torch_migrate.guided.diagnose import findings_of_run, in_original, without_repeats
from torch_migrate.guided.evidence import SightingLog
from torch_migrate.guided.policy import GuidedPolicy
from torch_migrate.guided.predictions import prediction_of, predictions_of
from torch_migrate.project.sources import FileError
from torch_migrate.project.workspace import Workspace
from torch_migrate.text import counted, printable, shown
from torch_migrate.verify.outcome import Report
from torch_migrate.verify.protocol import Diagnoser, Original, Proposal, Shown, Verifier
from torch_migrate_codemods.checker import Diagnostic
from torch_migrate_codemods.registry import Stage, all_rules
from torch_migrate_codemods.torch_model.symptom import Symptom

_MAX_DIAGNOSES = 12
"""A crash hides the faults behind it, so each takes a run to show."""
_HEADINGS = {
    "rests_on_run": "on the evidence of this run alone; other input may need another",
    "not_needed": "left out, since this run showed no need",
    "held_back": "held back",
}


@dataclass(frozen=True)
class ProjectFinding:
    """A finding with the line numbers of the original, and its project."""

    workspace: Workspace
    finding: Diagnostic

    @property
    def root(self) -> Path:
        return self.workspace.root

    @property
    def place(self) -> Location:
        source = self.workspace.sources[self.finding.path]
        return Location(shown(source.path), *source.locator(source.text)(self.finding.line))

    def to_json(self) -> dict[str, object]:
        place, finding = self.place, self.finding
        where = {"path": place.path, "cell": place.cell, "line": place.line}
        return {**where, "rule": finding.rule.code, "message": finding.message, "advice": finding.advice}

    def __str__(self) -> str:
        return f"{self.place}: {self.finding.rule.code} {self.finding.message}; {self.finding.advice}"


@dataclass(frozen=True)
class VerifiedMigration:
    """The outcome of a guided migration."""

    results: list[Result]
    """The result of each project. They may be written if the report passed."""
    report: Report
    not_needed: Sequence[ProjectFinding] = ()
    """The findings of the source alone that the observations refute."""
    held_back: Sequence[ProjectFinding] = ()
    rejected: Report | None = None
    """The report on the migration that still had the fixes in `held_back`."""
    other_attempts: int = 0
    obstacles: Sequence[Diagnostic] = ()
    """The findings that are left where the result differs."""
    run_findings: Sequence[ProjectFinding] = ()
    """The faults that the runs showed, whether they were repaired or not."""
    diagnosis_failure: str | None = None

    def with_run_findings(self, checked: Sequence[Result]) -> list[Result]:
        """Add the faults that the runs showed to the findings of the unchanged projects."""
        results = []
        for result in checked:
            seen = [each.finding for each in self.run_findings if each.root == result.workspace.root]
            rank = {name: index for index, name in enumerate(result.workspace.targets)}
            findings = sorted([*result.findings, *seen], key=lambda found: (rank[found.path], found.line))
            results.append(replace(result, findings=without_repeats(findings)))
        return results

    @property
    def rests_on_run(self) -> list[ProjectFinding]:
        return [ProjectFinding(r.workspace, fix.finding) for r in self.results for fix in r.applied if fix.rests_on_run]

    def lines(self) -> list[str]:
        return list(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        if self.rejected:
            yield from (line for outcome in self.rejected.outcomes if outcome.required for line in outcome.lines())
            yield from self._listed("held_back")
            yield "without what is held back:"
        yield from self.report.lines()
        if self.diagnosis_failure:
            yield f"autograd was not watched for faults: {self.diagnosis_failure.strip().splitlines()[-1]}"
        if self.report.passed:
            yield from self._listed("rests_on_run")
            yield from self._listed("not_needed")
        elif self.obstacles:
            yield from (f"not fixed there: {f.rule.code} {f.message}; {f.advice}" for f in self.obstacles)
        elif self.other_attempts:
            yield f"no choice of fixes passes, of {self.other_attempts} more that were tried; a fix is likely missing"

    def _listed(self, name: str) -> Iterator[str]:
        if fixes := getattr(self, name):
            yield f"{counted(len(fixes), 'fix')} {_HEADINGS[name]}:"
            yield from (f"  {fix}" for fix in fixes)

    def to_json(self) -> dict[str, object]:
        fixes = {name: [fix.to_json() for fix in getattr(self, name)] for name in _HEADINGS}
        return {**self.report.to_json(), **fixes, "rejected": self.rejected and self.rejected.to_json()}


def migrate_verified(jobs: Sequence[Job], verifier: Verifier) -> VerifiedMigration:
    """Observe the original, migrate with what was seen, and search for a set of fixes that `verifier` passes."""
    with contextlib.closing(verifier):
        return _Migration(jobs, verifier).verified()


class _Migration:
    def __init__(self, jobs: Sequence[Job], verifier: Verifier) -> None:
        self.verifier = verifier
        self.unguided = [migrate(space, settings) for space, settings in jobs]
        self.jobs = [(space, replace(settings, progress=no_progress)) for space, settings in jobs]
        before = [inspect(space, replace(settings, rules=all_rules())) for space, settings in self.jobs]
        root = Path(os.path.commonpath([space.root for space, _ in jobs] or [Path.cwd()]))
        self.unchanged = Proposal(root, {}, predictions_of(before, next((s.version for _, s in jobs), None)))
        files = [space.root / name for space, _ in jobs for name in space.sources]
        self.observations: Observations = verifier.observe(
            replace(self.unchanged, contents=_contents(self.unguided)), files
        )
        self.log = SightingLog()
        self.policies = [GuidedPolicy(space, self.observations, self.log, unsafe=each.unsafe) for space, each in jobs]
        self.shown: dict[frozenset[tuple[Path, bytes]], Shown] = {}
        self.run_findings: dict[FixKey, ProjectFinding] = {}
        """What the runs showed, at the lines of the original."""
        self.open_at_first: set[tuple[Path, str, str]] | None = None
        """The faults at which a result may fail. Holding a fix back adds none: that would hide what comes after."""
        self.reports: dict[str, Report] = {}

    def verified(self) -> VerifiedMigration:
        first = self._attempt(frozenset(), diagnoses=True)
        search = FixSearch(lambda keys: self._attempt(keys, diagnoses=bool(self.run_findings)), self.observations)
        final = search.improve(first)
        if final is not first and not all(each.is_complete for each in self.shown.values()):
            final = self._attempt(final.overrides, diagnoses=True)
        kept = _applied(final.results)
        held = [fix for key, fix in _applied(first.results).items() if key in final.overrides and key not in kept]
        dropped, rejected = self._not_needed(final), first.report if held else None
        failure = next(filter(None, (each.failure for each in self.shown.values())), None)
        return VerifiedMigration(
            final.results,
            final.report,
            dropped,
            held,
            rejected,
            len(search.tried),
            final.obstacles,
            list(self.run_findings.values()),
            failure,
        )

    def _not_needed(self, final: MigrationAttempt) -> list[ProjectFinding]:
        """The findings of the source alone that are gone, unless the run brought another fix to their line."""
        applied, unguided = _applied(final.results), _applied(self.unguided)
        lines = {(key.path, key.line) for key in applied.keys() - unguided.keys()}
        known = applied.keys() | final.overrides | _skipped(final.results).keys()
        expected = sorted((_skipped(self.unguided) | unguided).items())
        return [fix for key, fix in expected if key not in known and (key.path, key.line) not in lines]

    def _attempt(self, overrides: frozenset[FixKey], *, diagnoses: bool) -> MigrationAttempt:
        """Migrate with these overrides, repair what runs of the result show, and verify what comes of that."""
        results = self._migrated(overrides)
        for _ in range(_MAX_DIAGNOSES if diagnoses else 0):
            if not self._diagnose(results):
                break
            results = self._migrated(overrides)
        proposal = replace(self.unchanged, contents=_contents(results), original=self._original(results))
        if repr(proposal) not in self.reports:
            self.reports[repr(proposal)] = self.verifier.verify(proposal)
        return MigrationAttempt(overrides, results, self.reports[repr(proposal)])

    def _migrated(self, overrides: frozenset[FixKey]) -> list[Result]:
        results = []
        for (space, settings), policy, unguided in zip(self.jobs, self.policies, self.unguided, strict=True):
            policy.overrides = overrides
            result, known = migrate(space, settings, policy), set(map(_identity, unguided.applied))
            result.applied = [replace(fix, rests_on_run=_identity(fix) not in known) for fix in result.applied]
            results.append(replace(result, findings=without_repeats(result.findings)))
        return results

    def _diagnose(self, results: list[Result]) -> bool:
        """Run the results with autograd watched, unless that was done. Returns whether the rules have more to go by."""
        contents = _contents(results)
        if not isinstance(self.verifier, Diagnoser) or frozenset(contents.items()) in self.shown:
            return False
        shown = self.shown[frozenset(contents.items())] = self.verifier.diagnose(
            replace(self.unchanged, contents=contents)
        )
        jobs = [(_with_contents(space, contents), settings) for space, settings in self.jobs]
        self.log.add(
            {source.path: source.text for space, _ in jobs for source in space.sources.values()}, shown.sightings
        )
        for result, seen in zip(
            results, findings_of_run(jobs, shown.sightings) if shown.sightings else (), strict=False
        ):
            for found in (
                in_original(each, result) for each in seen.findings if not each.source.lstrip().startswith("#")
            ):
                self.run_findings.setdefault(
                    key_of(result.workspace.root, found), ProjectFinding(result.workspace, found)
                )
        return bool(shown.sightings)

    def _original(self, results: list[Result]) -> Original:
        """What is known of the original's faults, from its source and from the runs, and which findings are left."""
        original, fixed = self.unchanged.original, _applied(results)
        predictions = list(original.predictions)
        for key, each in self.run_findings.items():
            # A silent fault explains a difference only if it was repaired.
            symptoms = tuple(s for s in each.finding.symptoms if key in fixed or s is not Symptom.LOST_GRADIENT)
            predictions.append(prediction_of(each.root, replace(each.finding, symptoms=symptoms)))
        left = [(each.workspace.root, found) for each in results for found in each.findings]
        faults = {(root / found.path, found.rule.code, found.source): (root, found) for root, found in left}
        if self.open_at_first is None:
            self.open_at_first = {key for key, (_, found) in faults.items() if found.rule.stage is Stage.FAULTS}
        still_open = [prediction_of(*fault) for key, fault in faults.items() if key in self.open_at_first]
        return replace(original, predictions=predictions, left_open=still_open)


def _contents(results: list[Result]) -> dict[Path, bytes]:
    contents = {}
    for result in results:
        for name, text in result.texts.items():
            source = result.workspace.sources[name]
            with contextlib.suppress(FileError):  # reported when it is to be written
                contents[source.path] = source.encode(text)
    return contents


def _with_contents(space: Workspace, contents: Mapping[Path, bytes]) -> Workspace:
    changed = {name: s.decode(s.path, contents[s.path]) for name, s in space.sources.items() if s.path in contents}
    return replace(space, sources=space.sources | changed)


def _identity(fix: AppliedFix) -> tuple[object, ...]:
    """What must be equal for a guided and an unguided migration to have made the same fix."""
    return fix.finding.path, fix.finding.line, fix.finding.rule.code, fix.finding.advice


def _applied(results: list[Result]) -> dict[FixKey, ProjectFinding]:
    fixes = (ProjectFinding(result.workspace, fix.finding) for result in results for fix in result.applied)
    return {key_of(fix.root, fix.finding): fix for fix in fixes}


def _skipped(results: list[Result]) -> dict[FixKey, ProjectFinding]:
    return {key: ProjectFinding(each.workspace, finding) for each in results for key, finding in each.skipped.items()}
