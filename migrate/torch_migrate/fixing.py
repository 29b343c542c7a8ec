"""The fix loop: apply fixes in memory until none is left."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torch_migrate.evidence import Sightings
from torch_migrate.sources import FileError
from torch_migrate.workspace import Workspace
from torch_migrate_codemods.analysis.code import Project
from torch_migrate_codemods.analysis.era import Era
from torch_migrate_codemods.analysis.files import Files
from torch_migrate_codemods.analysis.terms import Span
from torch_migrate_codemods.analysis.value import Value
from torch_migrate_codemods.checker import Changes, Diagnostic, Layout, RuleCrash, check, dismissed, noted
from torch_migrate_codemods.edits.patch import Patch
from torch_migrate_codemods.edits.tidy import tidied
from torch_migrate_codemods.findings import Safety
from torch_migrate_codemods.registry import Rule, Stage
from torch_migrate_codemods.syntax.document import Document
from torch_migrate_codemods.syntax.parse import ASYNC, ParseError, parse_python3
from torch_migrate_codemods.version import Version

_MAX_PASSES = 100
_PYTHON2_RULE = "TM001"


@dataclass(frozen=True)
class Settings:
    rules: Sequence[Rule]
    version: Version | None = None
    unsafe: bool = False
    versions: Mapping[str, Version] = field(default_factory=dict)
    """The files that have a version of their own, which `version` does not override."""
    ignored: Mapping[str, Collection[Rule]] = field(default_factory=dict)
    """The rules to leave out, by file."""
    progress: Callable[[int], None] = lambda files: None
    """Told how many more of the targets are done."""


Job = tuple[Workspace, Settings]


class FixKey(NamedTuple):
    """Names a fix across migrations of one original."""

    path: Path
    line: int
    code: str


def key_of(root: Path, finding: Diagnostic) -> FixKey:
    """For a finding whose line is that of the original."""
    return FixKey(root / finding.path, finding.line, finding.rule.code)


@dataclass(frozen=True)
class Guidance:
    """What runs have shown."""

    sightings: Sightings
    flipped: Collection[FixKey] = ()
    """The fixes to hold back, and the unproven ones to make."""


@dataclass(frozen=True)
class Made:
    """A fix that was made."""

    finding: Diagnostic
    """Its line is that of the original text."""
    lines: Mapping[str, Collection[int]]
    """The lines that it wrote, by file, in the new text. Empty if it only removed some."""
    rests_on_run: bool = False
    """Whether the source alone would not have justified it."""


@dataclass
class Result:
    workspace: Workspace
    era: Era
    """Of the code as it was found."""
    findings: list[Diagnostic] = field(default_factory=list)
    """Of the code as it is left."""
    errors: list[FileError] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    """The new text of each file that changed."""
    fixed: Counter[Rule] = field(default_factory=Counter)
    made: list[Made] = field(default_factory=list)
    unproven: set[FixKey] = field(default_factory=set)
    """The fixes that were not made for want of a fact that a run can supply."""
    linked: list[set[str]] = field(default_factory=list)
    """The sets of files that one fix changed together."""


class _Abandon(Exception):
    """A file must stay as it was. With no cause, it is only waiting for a fix that was not made."""

    def __init__(self, name: str, cause: str | None = None, line: int | None = None) -> None:
        self.name, self.cause, self.line = name, cause, line

    def as_error(self, workspace: Workspace) -> FileError:
        return FileError(workspace.root / self.name, self.cause or "", self.line)


def inspect(workspace: Workspace, settings: Settings) -> Result:
    """Find, and change nothing."""
    texts = workspace.texts()
    result = Result(
        workspace, Era(texts, workspace.pins, settings.version, settings.versions), errors=list(workspace.errors)
    )
    project = Project(Files(texts), result.era.of)
    for name in workspace.targets:
        try:
            result.findings += _check(project, name, _wanted(name, settings.rules, settings), fixing=False)
        except _Abandon as failure:
            result.errors.append(failure.as_error(workspace))
        settings.progress(1)
    return result


def migrate(workspace: Workspace, settings: Settings, guidance: Guidance | None = None) -> Result:
    """A file that fails is left out and the loop starts again, so no other file keeps half of a shared fix."""
    errors: dict[str, FileError] = {}
    held: set[str] = set()
    while True:
        loop = _Loop(workspace, settings, guidance, errors, held)
        try:
            return loop.run()
        except _Abandon as failure:
            if failure.cause:
                errors[failure.name] = failure.as_error(workspace)
            held.add(failure.name)


def _wanted(name: str, rules: Sequence[Rule], settings: Settings) -> list[Rule]:
    return [rule for rule in rules if rule not in settings.ignored.get(name, ())]


def _check(project: Project, name: str, rules: Sequence[Rule], *, fixing: bool) -> list[Diagnostic]:
    try:
        return check(project.code(name), rules, fixing=fixing)
    except ParseError as error:
        raise _Abandon(name, f"cannot be parsed: {error.cause}", error.line) from None
    except RuleCrash as crash:
        raise _Abandon(name, str(crash), crash.line) from None


class _Loop:
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        guidance: Guidance | None,
        errors: dict[str, FileError],
        held: set[str],
    ) -> None:
        self.workspace, self.settings, self.guidance, self.errors = workspace, settings, guidance, errors
        self.original = workspace.texts()
        self.files = Files(self.original)
        self.era = Era(self.original, workspace.pins, settings.version, settings.versions)
        self.result = Result(workspace, self.era)
        self.project = self._analysed()
        self.writable = set(workspace.targets) - held
        self.changed: set[str] = set()
        self.passes = 0
        self._made: list[tuple[Diagnostic, dict[str, set[int]]]] = []

    @property
    def targets(self) -> list[str]:
        return [name for name in self.workspace.targets if name not in self.errors]

    def run(self) -> Result:
        while True:
            for stage in Stage:
                rules = [rule for rule in self.settings.rules if rule.stage is stage]
                pending = self.targets if rules else []
                while pending:
                    pending = self._apply(self._plans(self._findings(self.project, pending, rules)))
            # Go on as the next run would, with the version that it would infer, so that it finds nothing to change.
            self.era = replace(self.era, texts=dict(self.files.texts))
            self.project = self._analysed()
            findings = self._findings(self.project, self.targets, self.settings.rules)
            if not any(map(self._changes_for, findings)) and not self._settle_unguided(findings):
                break
        for name in self.changed:
            if ASYNC in self.files.texts[name] and ASYNC not in self.original[name]:
                raise _Abandon(name)
        self.result.findings = list(map(self._with_obstacle, findings))
        self.result.errors = [*self.workspace.errors, *self.errors.values()]
        self.result.texts = {
            n: self.files.texts[n] for n in sorted(self.changed) if self.files.texts[n] != self.original[n]
        }
        written = {name: self._written(name) for name in self.changed}
        self.result.made = [
            Made(
                finding, {n: [line for at in sorted(lines) for line in written[n][at]] for n, lines in touched.items()}
            )
            for finding, touched in self._made
        ]
        return self.result

    def _analysed(self) -> Project:
        def evidence(name: str) -> dict[Span, Value]:
            path = self.workspace.root / name
            is_seen = self.guidance is not None and path in self.guidance.sightings
            return self.guidance.sightings.within(path, self.files.document(name)) if self.guidance and is_seen else {}

        return Project(self.files, self.era.of, evidence if self.guidance else None)

    def _settle_unguided(self, guided: list[Diagnostic]) -> bool:
        """The next run has no evidence. Make the fixes that it would make, and silence what the evidence refutes."""
        if not self.guidance:
            return False
        known = {(finding.path, finding.line, finding.rule) for finding in guided}
        plans = []
        for finding in self._findings(Project(self.files, self.era.of), self.targets, self.settings.rules):
            changes = self._changes_for(finding)
            is_refuted = (finding.path, finding.line, finding.rule) not in known and changes is not finding.changes
            if is_refuted and finding.path in self.writable:
                changes = dismissed(finding, self.files.document(finding.path)) or changes
            plans.append((finding, changes))
        return bool(self._apply(plans))

    def _written(self, name: str) -> dict[int, list[int]]:
        """For each line of the original, the lines of the new text that stem from it and differ from it."""
        old, written = self.original[name].split("\n"), defaultdict(list)
        lines = zip(self.files.texts[name].split("\n"), self.files.origins[name] or (), strict=False)
        for number, (text, origin) in enumerate(lines, 1):
            if [text] != old[origin - 1 : origin]:
                written[origin].append(number)
        return written

    def _findings(self, project: Project, names: Iterable[str], rules: Sequence[Rule]) -> list[Diagnostic]:
        found = []
        for name in names:
            try:
                found += _check(project, name, _wanted(name, rules, self.settings), fixing=True)
            except _Abandon as failure:
                if name in self.changed:
                    raise
                self.errors[name] = failure.as_error(self.workspace)
        return found

    def _in_original(self, finding: Diagnostic) -> Diagnostic:
        line, end_line = (self.files.origin(finding.path, line) for line in (finding.line, finding.end_line))
        return replace(finding, line=line, end_line=max(line, end_line), changes={})

    def _key(self, finding: Diagnostic) -> FixKey:
        return key_of(self.workspace.root, self._in_original(finding))

    def _is_flipped(self, finding: Diagnostic) -> bool:
        return self.guidance is not None and self._key(finding) in self.guidance.flipped

    def _is_allowed(self, finding: Diagnostic) -> bool:
        return finding.safety is Safety.SAFE or (finding.safety is Safety.UNSAFE and self.settings.unsafe)

    def _out_of_reach(self, changes: Changes) -> list[str]:
        return [n for n in changes if n not in self.writable or n in self.errors]

    def _plans(self, findings: list[Diagnostic]) -> list[tuple[Diagnostic, Changes]]:
        return [(finding, self._changes_for(finding)) for finding in findings]

    def _changes_for(self, finding: Diagnostic) -> Changes:
        """Its fix if that is to be made and can be, else a note, if it needs one."""
        is_allowed, is_flipped = self._is_allowed(finding), self._is_flipped(finding)
        is_wanted = not is_flipped if is_allowed else is_flipped and finding.is_provable
        if is_wanted and finding.changes and not self._out_of_reach(finding.changes):
            return finding.changes
        if self.guidance and finding.is_provable and not is_allowed:
            self.result.unproven.add(self._key(finding))
        is_held_back = is_allowed and is_flipped
        if (finding.fades or is_held_back) and finding.path in self.writable:
            return noted(finding, self.files.document(finding.path), is_held_back=is_held_back)
        return {}

    def _with_obstacle(self, finding: Diagnostic) -> Diagnostic:
        if not self._is_allowed(finding) or not (others := self._out_of_reach(finding.changes)):
            return finding
        if finding.path in others:
            return replace(finding, advice=f"{finding.advice}, once the file's syntax is fixed")
        return replace(finding, advice=f"{finding.advice}; this needs a change to {others[0]} in the same run")

    def _apply(self, plans: list[tuple[Diagnostic, Changes]]) -> list[str]:
        """Make the changes that do not overlap. Give the files that need another look."""
        patches: dict[str, Patch] = {}
        for finding, changes in sorted(plans, key=lambda plan: _outermost_first(plan[0])):
            for name in changes.keys() - patches.keys():
                patches[name] = Patch(self.files.document(name))
            if changes and all(patches[name].accepts(part) for name, part in changes.items()):
                for name, part in changes.items():
                    patches[name].add(part)
                if changes is finding.changes and not isinstance(changes, Layout):
                    self.result.fixed[finding.rule] += 1
                    touched = {name: patches[name].origins_of(part) for name, part in changes.items()}
                    self._made.append((self._in_original(finding), touched))
                self.result.linked += [set(changes)] if len(changes) > 1 else []
        if not patches:
            return []
        self.passes += 1
        if self.passes > _MAX_PASSES:
            raise _Abandon(min(patches), "its fixes do not settle, which is a bug in torch-migrate")
        for document in [self._patched(name, patch) for name, patch in patches.items()]:
            self.files.update(document)
        self.changed.update(patches)
        self.project = self._analysed()
        return sorted(patches)

    def _patched(self, name: str, patch: Patch) -> Document:
        before = self.files.document(name)
        if before.python2_lines and not any(rule.code == _PYTHON2_RULE for rule in self.settings.rules):
            raise _Abandon(name)
        try:
            after = tidied(before, patch.apply(), lambda imported: self.project.is_exported(name, imported))
            _compiles_as_well(before, after)
        except ParseError as error:
            cause = f"the fixed code would not compile, which is a bug in torch-migrate: {error.cause}"
            raise _Abandon(name, cause, error.line) from None
        return after


def _outermost_first(finding: Diagnostic) -> tuple[str, int, int, int, int]:
    return finding.path, finding.line, finding.column, -finding.end_line, -finding.end_column


def _compiles_as_well(before: Document, after: Document) -> None:
    try:
        parse_python3(after.text, compiling=True)
    except ParseError as failure:
        try:
            parse_python3(before.text, compiling=True)
        except ParseError:
            return
        raise failure from None
