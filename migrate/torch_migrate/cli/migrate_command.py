"""The main command: `--check`, `--diff` or `--apply`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from torch_migrate.cli.request import Mode, Request
from torch_migrate.engine import workers
from torch_migrate.engine.apply import store_result
from torch_migrate.engine.public_findings import failures_of
from torch_migrate.engine.scheduler import inspect, migrate
from torch_migrate.engine.types import Job, Result, RunSettings
from torch_migrate.errors import Exit, UsageError, worst
from torch_migrate.progress import Bar
from torch_migrate.project import journal, workspace
from torch_migrate.project.atomic_write import remove_leftovers, write_together
from torch_migrate.project.workspace import Workspace
from torch_migrate.report import summary
from torch_migrate.report.output import patch_of, print_diff, print_findings
from torch_migrate.text import counted, shown, tell
from torch_migrate_codemods.findings import Safety
from torch_migrate_codemods.torch_model import recorded
from torch_migrate_codemods.torch_model.version import TODAY

if TYPE_CHECKING:
    from torch_migrate.engine.baseline import Baseline
    from torch_migrate.guided.migrate import VerifiedMigration

_WITHHELD = "Nothing was written, since verification did not pass. Without --verify, --apply would write it."


def run(request: Request) -> Exit:
    with workers.at_most(request.jobs):
        return _run(request)


def _run(request: Request) -> Exit:
    if not request.paths and sys.stdin is None:
        raise UsageError("stdin is closed")
    if not request.paths:
        piped = sys.stdin.buffer.read()
        return _Run(request, workspace.load_input(piped, request.stdin_name, request.finder), piped).execute()
    spaces = workspace.load(request.paths, request.finder)
    if request.mode is not Mode.APPLY:
        for space in spaces:
            journal.refuse_interrupted(space)
        return _Run(request, spaces).execute()
    with journal.locked(spaces):
        for space in spaces:
            remove_leftovers({space.home, *(source.path.parent for source in space.sources.values())})
            journal.roll_back(space)
        # What was read before the lock may be out of date.
        return _Run(request, workspace.load(request.paths, request.finder)).execute()


class _Run:
    def __init__(self, request: Request, spaces: Sequence[Workspace], piped: bytes | None = None) -> None:
        self.request, self.piped = request, piped
        self.jobs: Sequence[Job] = [(space, request.settings(space)) for space in spaces]
        self.baselines = self._read_baselines()
        self.verifier = request.choose_verifier(list(spaces))
        self.verified: VerifiedMigration | None = None
        self.remarks: list[str] = []

    def execute(self) -> Exit:
        request = self.request
        migrated = self._migrated() if request.mode is not Mode.CHECK or self.verifier or request.page else []
        if request.page:
            from torch_migrate.report.page import write_page

            write_page(request.page, migrated, self.verified)
        if request.mode is Mode.CHECK:
            results = self._checked()
        elif request.mode is Mode.DIFF or self.piped is not None:
            from torch_migrate.cli.requirement_edits import with_requirements

            results = [
                with_requirements(store_result(result, settings), settings, request)
                for result, (_, settings) in zip(migrated, self.jobs, strict=True)
            ]
        elif self.verified and not self.verified.report.passed:
            results = self._checked()
            self.remarks.append(_WITHHELD)
        else:
            results = self._write(migrated)
        for baseline in self.baselines:
            results = self._without_known(baseline, results)
        self._print(results)
        return self._exit(results)

    def _checked(self) -> list[Result]:
        results = self._each(inspect, "Checking")
        return self.verified.with_run_findings(results) if self.verified else results

    def _each(self, work: Callable[[Workspace, RunSettings], Result], label: str) -> list[Result]:
        if self.request.use_cache and self.piped is None and not os.environ.get("TORCH_MIGRATE_NO_CACHE"):
            from torch_migrate.engine.cache import cached

            work = cached(work)
        with Bar(label, sum(len(space.targets) for space, _ in self.jobs), quiet=self.request.quiet) as bar:
            return [work(space, replace(settings, progress=bar.advance)) for space, settings in self.jobs]

    def _migrated(self) -> list[Result]:
        if self.request.is_interactive:
            from torch_migrate.cli.interactive import migrate_interactively

            return [migrate_interactively(*job) for job in self.jobs]
        if self.verifier is None:
            return self._each(migrate, "Migrating")
        from torch_migrate.guided.migrate import migrate_verified

        if sys.stderr.isatty() and not self.request.quiet:
            tell(["Running the code before and after the migration..."])
        here = Path.cwd()
        os.chdir(self.request.verify_in)
        try:
            self.verified = migrate_verified(self.jobs, self.verifier)
        finally:
            os.chdir(here)
        return self.verified.results

    def _write(self, migrated: list[Result]) -> list[Result]:
        from torch_migrate.cli.requirement_edits import with_requirements, write_requirements

        results = []
        for result, (space, settings) in zip(migrated, self.jobs, strict=True):
            planned = with_requirements(result, settings, self.request)
            with journal.journalled(space, planned.changes):
                results.append(write_requirements(store_result(result, settings, write_together), planned))
            is_partial = self.request.is_partial(space) or len(results[-1].texts) < len(result.texts)
            self.remarks += summary.advice_after_write(
                results[-1], is_partial=is_partial, is_verified=bool(self.verified)
            )
        return results

    def _read_baselines(self) -> list[Baseline]:
        """Read the baselines before any work is done, so that a bad one stops the run early."""
        request = self.request
        paths = dict.fromkeys(filter(None, (request.baseline_of(space) for space, _ in self.jobs)))
        if request.baseline and request.use_baseline:
            paths[request.baseline.resolve()] = None
        if request.update_baseline and not paths:
            raise UsageError("--update-baseline needs --baseline FILE, or `baseline` in [tool.torch-migrate]")
        if not paths:
            return []
        from torch_migrate.engine.baseline import Baseline

        return [Baseline.read(path, may_be_missing=request.update_baseline) for path in paths]

    def _without_known(self, baseline: Baseline, results: list[Result]) -> list[Result]:
        """Take the known findings out of the results of the projects that use a baseline."""
        users = [n for n, (space, _) in enumerate(self.jobs) if self.request.baseline_of(space) == baseline.path]
        remaining, known, stale, entries = baseline.compare([(results[n], self.jobs[n][1]) for n in users])
        name = shown(baseline.path)
        if self.request.update_baseline:
            baseline.save(entries)
            added = sum(len(result.findings) for result in remaining)
            self.remarks.append(f"{name} now holds {counted(len(entries), 'finding')}: {added} added, {stale} pruned.")
            remaining = [replace(result, findings=[]) for result in remaining]
        else:
            self.remarks.append(f"Not counted: {counted(known, 'known finding')} in {name}.")
            if stale and self.request.mode is not Mode.DIFF:
                self.remarks.append(f"{name} has {counted(stale, 'stale finding')}: prune with --update-baseline.")
        changed = dict(zip(users, remaining, strict=True))
        return [changed.get(n, result) for n, result in enumerate(results)]

    def _print(self, results: list[Result]) -> None:
        request, mode, verified = self.request, self.request.mode, self.verified
        if not request.quiet:
            tell(line for result in results for line in (*summary.version_lines(result), *summary.size_lines(result)))
        # The findings go to stderr where stdout carries a patch or the new source.
        stream = sys.stderr
        if mode is Mode.DIFF and request.format != "json":
            print_diff(results)
        elif mode is Mode.APPLY and self.piped is not None:
            new = (r.workspace.sources[name].encode(text) for r in results for name, text in r.texts.items())
            sys.stdout.buffer.write(next(new, self.piped))
        else:
            stream = sys.stdout
        is_brief = _WITHHELD in self.remarks and request.format == "text"
        listed = list(map(_without_safe_fixes, results)) if is_brief else results
        if request.format == "text" and stream.isatty():
            from torch_migrate.report import terminal

            terminal.print_findings(listed, stream)
        else:
            print_findings(listed, request.format, self._more_json(results), stream)
        tell(f"error: {failure}" for failure in failures_of(results))
        if verified and request.format != "json":
            tell(verified.lines())
        if not request.quiet:
            self._print_summary(results)

    def _print_summary(self, results: list[Result]) -> None:
        mode = self.request.mode
        table = summary.by_rule(results, "would be fixed" if mode is Mode.DIFF else "fixed")
        totals = summary.totals(results, {Mode.DIFF: "Would make", Mode.APPLY: "Made"}.get(mode))
        if sys.stderr.isatty():
            from torch_migrate.report import terminal

            terminal.print_summary(table, totals, sys.stderr)
        else:
            tell([*table, totals])
        tell(dict.fromkeys(self.remarks))
        spaces = (r.workspace for r in results if not (self.request.target or r.workspace.config.target))
        if gone := recorded.removed_later((s.sources[name].text for s in spaces for name in s.targets), TODAY):
            release = gone.removed_in
            tell([f"torch {release} removed `{gone.name}`, which this code uses; check it with --to {release}."])

    def _more_json(self, results: list[Result]) -> dict[str, object]:
        more: dict[str, object] = {}
        if self.request.format == "json" and self.request.mode is Mode.DIFF:
            more["diff"] = patch_of(results).decode(errors="replace")
        if self.request.format == "json" and self.verified:
            more["verification"] = verification = self.verified.to_json()
            if "models" in verification:
                more["models"] = verification["models"]
        return more

    def _exit(self, results: list[Result]) -> Exit:
        has_work = any(result.findings or (result.texts and self.request.mode is Mode.DIFF) for result in results)
        return worst(
            Exit.FINDINGS if has_work and not self.request.exit_zero else Exit.CLEAN,
            Exit.ERROR if any(result.errors for result in results) else Exit.CLEAN,
            self.verified.report.exit if self.verified else Exit.CLEAN,
        )


def _without_safe_fixes(result: Result) -> Result:
    """After a failed verification, what would have been fixed anyway only buries the cause."""
    return replace(result, findings=[finding for finding in result.findings if finding.safety is not Safety.SAFE])
