"""The policy of the fix loop in a guided migration."""

from collections.abc import Callable, Collection, Mapping, Sequence

from torch_migrate.engine.fix_loop import Decision, FixLoop, PlannedChange
from torch_migrate.engine.limits import MAX_UNSPLIT
from torch_migrate.engine.observations import Observations
from torch_migrate.engine.policy import StaticPolicy
from torch_migrate.engine.types import FixKey
from torch_migrate.guided.evidence import SightingLog
from torch_migrate.project.workspace import Workspace
from torch_migrate_codemods.analysis.ir.terms import Span
from torch_migrate_codemods.analysis.program import Analysis
from torch_migrate_codemods.analysis.project.files import Files
from torch_migrate_codemods.analysis.values.lattice import Value
from torch_migrate_codemods.analysis.values.observed import ObservedValues
from torch_migrate_codemods.checker import Diagnostic, dismissed
from torch_migrate_codemods.torch_model.version import Version


class GuidedPolicy(StaticPolicy):
    """A `FixPolicy` that also goes by runs: the values in one of the original, and the faults in those of results.

    It serves all attempts on a project, one after the other, and keeps their analysis if that fits into memory.
    """

    def __init__(self, workspace: Workspace, observations: Observations, log: SightingLog, *, unsafe: bool) -> None:
        super().__init__(unsafe=unsafe)
        self.overrides: Collection[FixKey] = ()
        """The decisions to reverse: an allowed fix is held back, and one that only lacks proof is made."""
        self._root, self._observations, self._log = workspace.root, observations, log
        self._may_keep = sum(map(len, workspace.texts().values())) <= MAX_UNSPLIT
        self._files: dict[frozenset[str], Files] = {}
        self._analyses: dict[Files, Analysis] = {}

    def files(self, originals: Mapping[str, str]) -> Files:
        if not self._may_keep:
            return Files(originals)
        files = self._files.setdefault(frozenset(originals), Files(originals))
        files.restore(originals)
        return files

    def analyse(self, files: Files, version_of: Callable[[str], Version]) -> Analysis:
        def observed(name: str) -> dict[Span, Value]:
            path = self._root / name
            return self._observations.within(path, files.document(name)) if path in self._observations else {}

        evidence = ObservedValues(observed, lambda name: self._log.within(self._root, name, files))
        analysis = self._analyses.get(files) or Analysis(files, version_of).guided(evidence)
        analysis.version_of = analysis.unguided.version_of = version_of
        for each in (analysis, analysis.unguided):
            each.rule_answers.clear()  # A run may have shown further faults since.
        if self._may_keep:
            self._analyses[files] = analysis
        return analysis

    def decide(self, finding: Diagnostic, key: FixKey) -> Decision:
        if key not in self.overrides:
            return super().decide(finding, key)
        if self.allows(finding):
            return Decision.HOLD_BACK
        return Decision.FIX if finding.is_provable else Decision.SKIP

    def final_changes(self, loop: FixLoop, remaining: Sequence[Diagnostic]) -> list[PlannedChange]:
        """Leave nothing for the user's next run, which has no observations.

        Make the fixes that it would make, and silence those of its other findings that the observations refute.
        """
        confirmed = {(finding.path, finding.line, finding.rule) for finding in remaining}
        planned = []
        for finding in loop.find_all(loop.analysis.unguided):
            changes = loop.changes_for(finding)
            is_refuted = (finding.path, finding.line, finding.rule) not in confirmed
            if is_refuted and changes is not finding.changes and finding.path in loop.writable:
                changes = dismissed(finding, loop.files.document(finding.path)) or changes
                loop.skipped.pop(loop.key_of(finding), None)
            planned.append(PlannedChange(finding, changes))
        return planned
