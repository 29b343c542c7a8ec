"""What a run was asked to do, and how that combines with each project's settings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from torch_migrate.engine.types import RunSettings
from torch_migrate.project.config import Config
from torch_migrate.project.discovery import Finder
from torch_migrate.project.ignore_patterns import Patterns
from torch_migrate.project.workspace import Workspace
from torch_migrate_codemods.registry import Rule, matching, selected
from torch_migrate_codemods.torch_model.version import TODAY, Version

if TYPE_CHECKING:
    from torch_migrate.verify.protocol import Verifier


class Mode(Enum):
    CHECK = auto()
    DIFF = auto()
    APPLY = auto()


class Request(NamedTuple):
    """The options of a check, diff or apply. Where a field is None or empty, each project's settings decide."""

    finder: Finder
    paths: Sequence[Path] = ()
    """Empty if the source comes from standard input."""
    stdin_name: Path | None = None
    mode: Mode = Mode.CHECK
    version: Version | None = None
    target: Version | None = None
    select: Sequence[str] = ()
    extend_select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    is_interactive: bool = False
    use_cache: bool = True
    jobs: int | None = None
    unsafe: bool | None = None
    baseline: Path | None = None
    use_baseline: bool = True
    update_baseline: bool = False
    format: str = "text"
    quiet: bool = False
    exit_zero: bool = False
    page: Path | None = None
    choose_verifier: Callable[[Sequence[Workspace]], Verifier | None] = lambda spaces: None
    verify_in: Path = Path()
    """The folder in which the command of `--verify` runs."""

    def settings(self, workspace: Workspace) -> RunSettings:
        """Combine the options with a project's configuration."""
        config = workspace.config
        # As in ruff, --select starts afresh and --ignore adds.
        select, ignore = (self.select, ()) if self.select else (config.select, config.ignore)
        versions: dict[str, Version] = {}
        for pattern, version in config.per_file_from.items():
            versions.update(dict.fromkeys(_matching(pattern, workspace), version))
        ignored: dict[str, set[Rule]] = {}
        for pattern, selectors in config.per_file_ignores.items():
            rules = [rule for selector in selectors for rule in matching(selector)]
            for name in _matching(pattern, workspace):
                ignored.setdefault(name, set()).update(rules)
        unsafe = config.unsafe_fixes if self.unsafe is None else self.unsafe
        version_of_rest = self.version or config.version
        rules = selected(select, [*ignore, *self.ignore], self._extended(config))
        return RunSettings(
            rules, version_of_rest, unsafe, versions, ignored, target=self.target or config.target or TODAY
        )

    def _extended(self, config: Config) -> list[str]:
        return [*(() if self.select else config.extend_select), *self.extend_select]

    def baseline_of(self, workspace: Workspace) -> Path | None:
        path = (self.baseline or workspace.config.baseline) if self.use_baseline else None
        return path and path.resolve()

    def is_partial(self, workspace: Workspace) -> bool:
        """Whether some rules are left for a later run. Rules that the project's settings ignore do not count."""
        config = workspace.config
        return not set(selected(self.select or config.select, self.ignore, self._extended(config))) >= set(selected())


def _matching(pattern: str, workspace: Workspace) -> list[str]:
    """The files that a pattern matches or, if it begins with `!`, those that it does not."""
    patterns, is_negated = Patterns.of_user(workspace.config.path.parent, [pattern.lstrip("!")]), pattern[:1] == "!"
    return [name for name, source in workspace.sources.items() if patterns.cover(source.path) != is_negated]
