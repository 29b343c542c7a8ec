"""The default policy of the fix loop."""

from collections.abc import Callable, Mapping, Sequence

from torch_migrate.engine.fix_loop import Decision, FixLoop, PlannedChange
from torch_migrate.engine.types import FixKey
from torch_migrate_codemods.analysis.program import Analysis
from torch_migrate_codemods.analysis.project.files import Files
from torch_migrate_codemods.checker import Diagnostic
from torch_migrate_codemods.findings import Safety
from torch_migrate_codemods.torch_model.version import Version


class StaticPolicy:
    """A `FixPolicy` that goes by the source alone. It makes the safe fixes and, with `unsafe`, the unsafe ones."""

    def __init__(self, *, unsafe: bool) -> None:
        self._unsafe = unsafe

    def files(self, originals: Mapping[str, str]) -> Files:
        return Files(originals)

    def analyse(self, files: Files, version_of: Callable[[str], Version]) -> Analysis:
        return Analysis(files, version_of)

    def allows(self, finding: Diagnostic) -> bool:
        return finding.safety is Safety.SAFE or (finding.safety is Safety.UNSAFE and self._unsafe)

    def decide(self, finding: Diagnostic, key: FixKey) -> Decision:
        return Decision.FIX if self.allows(finding) else Decision.SKIP

    def final_changes(self, loop: FixLoop, remaining: Sequence[Diagnostic]) -> list[PlannedChange]:
        return []
