"""Migrate with the help of runs, and keep what they confirm."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch_migrate.claims import Proposal, Verifier
from torch_migrate.fixing import Job, Result, inspect, migrate
from torch_migrate.sources import FileError
from torch_migrate.survey import original
from torch_migrate.verify.report import Report
from torch_migrate_codemods.registry import all_rules


@dataclass(frozen=True)
class Verified:
    results: list[Result]
    """One for each job. They may be written if the report passed."""
    report: Report

    def lines(self) -> list[str]:
        return self.report.lines()

    def to_json(self) -> dict[str, object]:
        return self.report.to_json()


def migrate_verified(jobs: Sequence[Job], verifier: Verifier) -> Verified:
    results = [migrate(space, settings) for space, settings in jobs]
    before = [inspect(space, replace(settings, rules=all_rules())) for space, settings in jobs]
    root = Path(os.path.commonpath([space.root for space, _ in jobs] or [Path.cwd()]))
    contents = {}
    for result in results:
        for name, text in result.texts.items():
            with contextlib.suppress(FileError):
                contents[result.workspace.sources[name].path] = result.workspace.sources[name].encode(text)
    version = next((settings.version for _, settings in jobs), None)
    return Verified(results, verifier.verify(Proposal(root, contents, original(before, version))))
