"""Run rules over the files of an analysis, and no rule twice over the same texts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch_migrate.engine.types import RunSettings
from torch_migrate_codemods.analysis.program import Analysis
from torch_migrate_codemods.analysis.project.version_inference import VersionInterval
from torch_migrate_codemods.checker import Diagnostic, check, in_order
from torch_migrate_codemods.context import RuleContext
from torch_migrate_codemods.registry import Rule

FileVersions = Mapping[str, VersionInterval]
"""The releases of torch that each file may have been written for."""


class Checks:
    """Checks files that are read as of these versions."""

    def __init__(self, settings: RunSettings, versions: FileVersions) -> None:
        self._settings, self.versions = settings, versions
        self._key = frozenset(versions.items())

    def findings(self, analysis: Analysis, name: str, rules: Sequence[Rule]) -> list[Diagnostic]:
        """The findings of some rules in a file, without their fixes."""
        return self._run(analysis, name, rules, fixing=False)

    def fixes(self, analysis: Analysis, name: str, rules: Sequence[Rule]) -> list[Diagnostic]:
        """The findings with their fixes. The analysis keeps them until a file is edited."""
        done, found = analysis.rule_answers.setdefault((self._key, name), (set(), []))
        missing = [rule for rule in rules if rule not in done]
        if missing or not done:  # With no rules, the file is still parsed.
            found += self._run(analysis, name, missing, fixing=True)
            done.update(missing)
        return in_order(finding for finding in found if finding.rule in rules)

    def _run(self, analysis: Analysis, name: str, rules: Sequence[Rule], *, fixing: bool) -> list[Diagnostic]:
        ignored, interval = self._settings.ignored.get(name, ()), self.versions[name]
        found = check(
            RuleContext(analysis, name, self._settings.target),
            [rule for rule in rules if rule not in ignored] if ignored else rules,
            fixing=fixing,
            oldest=interval.lower.version if interval.is_in_doubt else None,
        )
        # A note would outlast the `--from` that settles the doubt, so leave one only where it is needed.
        return [replace(finding, fades=interval.age_fades) if finding.holds_until else finding for finding in found]
