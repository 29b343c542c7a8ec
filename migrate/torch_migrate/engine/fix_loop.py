"""The fix loop: apply fixes to a set of files, in memory, until none is left.

A pass runs some rules and makes those of their fixes that do not overlap. A sweep takes the stages of the rules in
order, and repeats passes in each until it has nothing left to fix. A `FixPolicy` decides which fixes to make.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from torch_migrate.engine.checks import Checks, FileVersions
from torch_migrate.engine.types import AppliedFix, FixKey, Progress, RunSettings
from torch_migrate.project.sources import FileError
from torch_migrate_codemods.analysis.program import Analysis
from torch_migrate_codemods.analysis.project.files import Files
from torch_migrate_codemods.checker import Changes, Diagnostic, Layout, RuleCrash, noted
from torch_migrate_codemods.edits.aliases import alias_renames
from torch_migrate_codemods.edits.patch import Patch
from torch_migrate_codemods.edits.tidy import edited, tidied
from torch_migrate_codemods.registry import Rule, Stage
from torch_migrate_codemods.syntax.document import Document, origin_of
from torch_migrate_codemods.syntax.parse import ASYNC, ParseError, require_compiling
from torch_migrate_codemods.torch_model.version import Version

_MAX_PASSES = 100


class Decision(Enum):
    """What to do about a finding."""

    FIX = auto()
    SKIP = auto()
    HOLD_BACK = auto()
    """Skip its fix, and leave a comment that makes later runs skip it too."""


class PlannedChange(NamedTuple):
    finding: Diagnostic
    changes: Changes
    """The finding's fix, or a comment about the finding, or nothing."""


class FixPolicy(Protocol):
    """Which fixes the loop makes, and on what analysis they rest."""

    def files(self, originals: Mapping[str, str]) -> Files:
        """The files for a new loop to edit."""

    def analyse(self, files: Files, version_of: Callable[[str], Version]) -> Analysis:
        """The analysis for the rules to consult."""

    def allows(self, finding: Diagnostic) -> bool:
        """Whether the user's options permit a fix as safe or unsafe as this finding's."""

    def decide(self, finding: Diagnostic, key: FixKey) -> Decision:
        """What to do about a finding. `key` identifies it whichever fixes were made before."""

    def final_changes(self, loop: FixLoop, remaining: Sequence[Diagnostic]) -> list[PlannedChange]:
        """Any further changes to make when none of the `remaining` findings calls for one."""


class AbandonFile(Exception):
    """A file must keep its original text. With no `cause` that is no error: it needs a fix that was not selected."""

    def __init__(self, name: str, cause: str | None = None, line: int | None = None) -> None:
        self.name, self.cause, self.line = name, cause, line


class FixLoop:
    """Reads all of `originals`, and reports on and edits the `targets` among them."""

    def __init__(
        self, root: Path, originals: Mapping[str, str], targets: Sequence[str], settings: RunSettings, policy: FixPolicy
    ) -> None:
        self.root, self.originals, self.targets = root, originals, targets
        self.files = policy.files(originals)
        self.writable = set(targets)
        """The targets, less those that failed or were abandoned."""
        self.changed: set[str] = set()
        self.errors: dict[str, FileError] = {}
        self.findings: list[Diagnostic] = []
        """What is left to report, after `inspect` or a successful `settle`."""
        self.settled_for: FileVersions | None = None
        """The versions under which `findings` are those of the current texts, and call for no change."""
        self.skipped: dict[FixKey, Diagnostic] = {}
        """The findings that the policy skipped, with the line numbers of the original."""
        self.linked: list[set[str]] = []
        """The sets of files that one fix changed together."""
        self.blocked: list[list[str]] = []
        """The files of each fix that needs one that is not writable, beginning with the file of its finding."""
        self.over_budget: set[str] = set()
        """The files in which a question has run out of its budget."""
        self._settings, self._policy = settings, policy
        self._applied: list[tuple[Diagnostic, dict[str, set[int]]]] = []
        self._analysis: Analysis | None = None
        self._checks = Checks(settings, {})
        self._passes = 0

    def without(self, abandoned: AbandonFile) -> FixLoop:
        """A loop that starts again from the originals, so that no file keeps half of a fix shared with `abandoned`."""
        self._give_up(abandoned)
        loop = FixLoop(self.root, self.originals, self.targets, self._settings, self._policy)
        loop.writable, loop.errors = self.writable, self.errors
        return loop

    def replace_files(self, files: Files) -> None:
        """Go on with other `Files`, which must hold the current texts of the targets."""
        self.files, self._analysis = files, None

    def release(self) -> None:
        """Free the syntax trees and the analysis, which can be computed again. The loop can then be pickled."""
        self.replace_files(Files({name: self.files.texts[name] for name in self.originals}, self.files.origins))

    def inspect(self, versions: FileVersions, progress: Progress) -> None:
        """Collect the findings of the targets, and change nothing."""
        self._checks = Checks(self._settings, versions)
        for name in self.targets:
            self.findings += self._check(self.analysis, [name], self._settings.rules, fixing=False)
            progress(1)

    def sweep(self, versions: FileVersions, progress: Progress) -> None:
        """Make the fixes of each stage in turn. May raise `AbandonFile`."""
        self._checks = Checks(self._settings, versions)
        for stage in Stage:
            rules = [rule for rule in self._settings.rules if rule.stage is stage]
            pending = self._checkable if rules else []
            while pending:
                findings = self._check(self.analysis, pending, rules)
                pending = self._apply([PlannedChange(finding, self.changes_for(finding)) for finding in findings])
            progress(len(self.targets[stage :: len(Stage)]))

    def settle(self, versions: FileVersions) -> bool:
        """Whether no rule calls for another change; if so, keep the remaining findings. May raise `AbandonFile`."""
        self._checks, self.settled_for = Checks(self._settings, versions), None
        self._remove_aliases()
        findings = self.find_all(self.analysis)
        if any(map(self.changes_for, findings)) or self._apply(self._policy.final_changes(self, findings)):
            return False
        for name in self.changed:
            # The parser renames the keyword argument `async`, and that placeholder must not reach the user's file.
            if ASYNC in self.files.texts[name] and ASYNC not in self.originals[name]:
                raise AbandonFile(name)
        self.findings = [replace(self._with_obstacle(finding), changes={}) for finding in findings]
        self.settled_for = versions
        return True

    @property
    def analysis(self) -> Analysis:
        """The analysis of the current texts."""
        if self._analysis is None:
            self._analysis = self._policy.analyse(self.files, lambda name: self._checks.versions[name].upper.version)
        return self._analysis

    @property
    def new_texts(self) -> dict[str, str]:
        """The text of each file that differs from its original."""
        texts = self.files.texts
        return {name: texts[name] for name in sorted(self.changed) if texts[name] != self.originals[name]}

    @property
    def applied(self) -> list[AppliedFix]:
        """The fixes made so far, in order."""
        written = {name: self._written_lines(name) for name in self.changed}
        fixes = []
        for finding, touched in self._applied:
            lines = {name: [new for old in sorted(touched[name]) for new in written[name][old]] for name in touched}
            fixes.append(AppliedFix(finding, lines))
        return fixes

    def find_all(self, analysis: Analysis) -> list[Diagnostic]:
        """The findings of every selected rule in the targets, with their fixes."""
        return self._check(analysis, self._checkable, self._settings.rules)

    def key_of(self, finding: Diagnostic) -> FixKey:
        """The key of a finding in the current texts."""
        line = origin_of(finding.line, self.files.origins.get(finding.path))
        return FixKey(self.root / finding.path, line, finding.rule.code)

    def changes_for(self, finding: Diagnostic) -> Changes:
        """A finding's fix, if the policy wants it and its files are writable; or else any TODO comment it needs."""
        key = self.key_of(finding)
        decision = self._policy.decide(finding, key)
        if decision is Decision.FIX and finding.changes:
            if self.writable.issuperset(finding.changes):
                return finding.changes
            self.blocked.append([finding.path, *finding.changes])
        if decision is Decision.SKIP:
            self.skipped.setdefault(key, self._in_original(finding))
        is_held_back = decision is Decision.HOLD_BACK
        if (finding.fades or is_held_back) and finding.path in self.writable:
            return noted(finding, self.files.document(finding.path), is_held_back=is_held_back)
        return {}

    @property
    def _checkable(self) -> list[str]:
        return [name for name in self.targets if name not in self.errors]

    def _check(
        self, analysis: Analysis, names: Iterable[str], rules: Sequence[Rule], *, fixing: bool = True
    ) -> list[Diagnostic]:
        found: list[Diagnostic] = []
        for name in names:
            try:
                found += (self._checks.fixes if fixing else self._checks.findings)(analysis, name, rules)
            except (ParseError, RuleCrash) as error:
                cause = f"cannot be parsed: {error.cause}" if isinstance(error, ParseError) else str(error)
                abandoned = AbandonFile(name, cause, error.line)
                if name in self.changed:
                    raise abandoned from None
                self._give_up(abandoned)
        self.over_budget |= analysis.files.store.over_budget
        return found

    def _remove_aliases(self) -> None:
        """This comes last, since a run's observations are found by the names in an expression."""
        renamed = []
        for name in sorted(self.changed & self.writable):
            before, is_exported = self.files.document(name), partial(self.analysis.is_exported, name)
            written = {line for lines in self._written_lines(name).values() for line in lines}
            if edits := list(alias_renames(before, written, is_exported)):
                renamed.append(tidied(before, edited(before, edits), is_exported))
        self.files.update(*renamed)

    def _give_up(self, abandoned: AbandonFile) -> None:
        self.writable.discard(abandoned.name)
        if abandoned.cause:
            self.errors[abandoned.name] = FileError(self.root / abandoned.name, abandoned.cause, abandoned.line)

    def _apply(self, planned: list[PlannedChange]) -> list[str]:
        """Make the changes that do not overlap, and return the files to check again."""
        patches: dict[str, Patch] = {}
        for finding, changes in sorted(planned, key=_outermost_first):
            for name in changes.keys() - patches.keys():
                patches[name] = Patch(self.files.document(name))
            if changes and all(patches[name].accepts(edits) for name, edits in changes.items()):
                for name, edits in changes.items():
                    patches[name].add(edits)
                if changes is finding.changes and not isinstance(changes, Layout):
                    touched = {name: patches[name].origins_of(edits) for name, edits in changes.items()}
                    self._applied.append((self._in_original(finding), touched))
                if len(changes) > 1:
                    self.linked.append(set(changes))
        if not patches:
            return []
        self._passes += 1
        if self._passes > _MAX_PASSES:
            raise AbandonFile(min(patches), "its fixes do not settle, which is a bug in torch-migrate")
        self.files.update(*(self._patched(name, patch) for name, patch in patches.items()))
        self.changed.update(patches)
        return sorted(patches)

    def _patched(self, name: str, patch: Patch) -> Document:
        before = self.files.document(name)
        # A Python 2 module is parsed in its converted form, so any edit would also write the conversion.
        if before.python2_lines and not any(_converts(rule, before) for rule in self._settings.rules):
            raise AbandonFile(name)
        try:
            after = tidied(before, patch.apply(), lambda imported: self.analysis.is_exported(name, imported))
            _require_no_new_syntax_error(before, after)
        except ParseError as error:
            cause = f"the fixed code would not compile, which is a bug in torch-migrate: {error.cause}"
            raise AbandonFile(name, cause, error.line) from None
        return after

    def _in_original(self, finding: Diagnostic) -> Diagnostic:
        """A finding with the line numbers of the original text, and without its fix."""
        origins = self.files.origins.get(finding.path)
        line, end_line = origin_of(finding.line, origins), origin_of(finding.end_line, origins)
        return replace(finding, line=line, end_line=max(line, end_line), changes={})

    def _written_lines(self, name: str) -> dict[int, list[int]]:
        """For each line of the original, the lines of the new text that stem from it and differ from it."""
        old, written = self.originals[name].split("\n"), defaultdict(list)
        lines = zip(self.files.texts[name].split("\n"), self.files.origins[name] or (), strict=False)
        for number, (text, origin) in enumerate(lines, 1):
            if [text] != old[origin - 1 : origin]:
                written[origin].append(number)
        return written

    def _with_obstacle(self, finding: Diagnostic) -> Diagnostic:
        """If a finding's fix is allowed but needs a file that is not writable, say so in its advice."""
        unwritable = [name for name in finding.changes if name not in self.writable]
        if not unwritable or not self._policy.allows(finding):
            return finding
        if finding.path in unwritable:
            return replace(finding, advice=f"{finding.advice}, once the file's syntax is fixed")
        return replace(finding, advice=f"{finding.advice}; this needs a change to {unwritable[0]} in the same run")


def _outermost_first(planned: PlannedChange) -> tuple[str, int, int, int, int]:
    finding = planned.finding
    return finding.path, finding.line, finding.column, -finding.end_line, -finding.end_column


def _converts(rule: Rule, document: Document) -> bool:
    """Whether a rule repairs the syntax of a module as a whole."""
    return rule.is_prerequisite and isinstance(document.tree, rule.on)


def _require_no_new_syntax_error(before: Document, after: Document) -> None:
    """Raise `ParseError` if a file compiled before an edit and does not after it."""
    try:
        require_compiling(after.text, after.tree)
    except ParseError as failure:
        try:
            require_compiling(before.text, before.tree)
        except ParseError:
            return
        raise failure from None
