"""The fix loop: apply fixes in memory until none is left."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch_migrate.sources import FileError
from torch_migrate.workspace import Workspace
from torch_migrate_codemods.analysis.code import Project
from torch_migrate_codemods.analysis.era import Era
from torch_migrate_codemods.analysis.files import Files
from torch_migrate_codemods.checker import Changes, Diagnostic, Layout, RuleCrash, check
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


@dataclass(frozen=True)
class Made:
    """A fix that was made."""

    finding: Diagnostic
    """Its line is that of the original text."""
    lines: Mapping[str, Collection[int]]
    """The lines that it wrote, by file, in the new text. None, if it only removed some."""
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
    """Kept only in a verified migration."""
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


def migrate(workspace: Workspace, settings: Settings) -> Result:
    """A file that fails is left out and the loop starts again, so no other file keeps half of a shared fix."""
    errors: dict[str, FileError] = {}
    held: set[str] = set()
    while True:
        loop = _Loop(workspace, settings, errors, held)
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
    def __init__(self, workspace: Workspace, settings: Settings, errors: dict[str, FileError], held: set[str]) -> None:
        self.workspace, self.settings, self.errors = workspace, settings, errors
        self.original = workspace.texts()
        self.files = Files(self.original)
        self.era = Era(self.original, workspace.pins, settings.version, settings.versions)
        self.result = Result(workspace, self.era)
        self.project = Project(self.files, self.era.of)
        self.writable = set(workspace.targets) - held
        self.changed: set[str] = set()
        self.passes = 0

    @property
    def targets(self) -> list[str]:
        return [name for name in self.workspace.targets if name not in self.errors]

    def run(self) -> Result:
        while True:
            for stage in Stage:
                rules = [rule for rule in self.settings.rules if rule.stage is stage]
                pending = self.targets if rules else []
                while pending:
                    pending = self._apply(self._findings(pending, rules))
            # Go on as the next run would, with the version that it would infer, so that it finds nothing to change.
            self.era = replace(self.era, texts=dict(self.files.texts))
            self.project = Project(self.files, self.era.of)
            findings = self._findings(self.targets, self.settings.rules)
            if not any(map(self._changes_for, findings)):
                break
        for name in self.changed:
            if ASYNC in self.files.texts[name] and ASYNC not in self.original[name]:
                raise _Abandon(name)
        self.result.findings = list(map(self._with_obstacle, findings))
        self.result.errors = [*self.workspace.errors, *self.errors.values()]
        self.result.texts = {
            n: self.files.texts[n] for n in sorted(self.changed) if self.files.texts[n] != self.original[n]
        }
        return self.result

    def _findings(self, names: Iterable[str], rules: Sequence[Rule]) -> list[Diagnostic]:
        found = []
        for name in names:
            try:
                found += _check(self.project, name, _wanted(name, rules, self.settings), fixing=True)
            except _Abandon as failure:
                if name in self.changed:
                    raise
                self.errors[name] = failure.as_error(self.workspace)
        return found

    def _is_allowed(self, finding: Diagnostic) -> bool:
        return finding.safety is Safety.SAFE or (finding.safety is Safety.UNSAFE and self.settings.unsafe)

    def _out_of_reach(self, changes: Changes) -> list[str]:
        return [n for n in changes if n not in self.writable or n in self.errors]

    def _changes_for(self, finding: Diagnostic) -> Changes:
        """Its fix if that can be made, else its note, if it has one."""
        options = (finding.changes, finding.note) if self._is_allowed(finding) else (finding.note,)
        return next((changes for changes in options if changes and not self._out_of_reach(changes)), {})

    def _with_obstacle(self, finding: Diagnostic) -> Diagnostic:
        if not self._is_allowed(finding) or not (others := self._out_of_reach(finding.changes)):
            return finding
        if finding.path in others:
            return replace(finding, advice=f"{finding.advice}, once the file's syntax is fixed")
        return replace(finding, advice=f"{finding.advice}; this needs a change to {others[0]} in the same run")

    def _apply(self, findings: list[Diagnostic]) -> list[str]:
        """Make the fixes that do not overlap. Give the files that need another look."""
        patches: dict[str, Patch] = {}
        for finding in sorted(findings, key=lambda f: (f.path, f.line, f.column, -f.end_line, -f.end_column)):
            changes = self._changes_for(finding)
            for name in changes.keys() - patches.keys():
                patches[name] = Patch(self.files.document(name).text)
            if changes and all(patches[name].accepts(part) for name, part in changes.items()):
                for name, part in changes.items():
                    patches[name].add(part)
                self.result.fixed[finding.rule] += changes is finding.changes and not isinstance(changes, Layout)
                self.result.linked += [set(changes)] if len(changes) > 1 else []
        if not patches:
            return []
        self.passes += 1
        if self.passes > _MAX_PASSES:
            raise _Abandon(min(patches), "its fixes do not settle, which is a bug in torch-migrate")
        for document in [self._patched(name, patch) for name, patch in patches.items()]:
            self.files.update(document)
        self.changed.update(patches)
        self.project = Project(self.files, self.era.of)
        return sorted(patches)

    def _patched(self, name: str, patch: Patch) -> Document:
        before = self.files.document(name)
        if before.python2_lines and not any(rule.code == _PYTHON2_RULE for rule in self.settings.rules):
            raise _Abandon(name)
        try:
            text = patch.apply()
            after = Document(name, text, is_python3=True)
            after = tidied(before, after, lambda imported: self.project.is_exported(name, imported))
            _compiles_as_well(before, after)
        except ParseError as error:
            cause = f"the fixed code would not compile, which is a bug in torch-migrate: {error.cause}"
            raise _Abandon(name, cause, error.line) from None
        return after


def _compiles_as_well(before: Document, after: Document) -> None:
    try:
        parse_python3(after.text, compiling=True)
    except ParseError as failure:
        try:
            parse_python3(before.text, compiling=True)
        except ParseError:
            return
        raise failure from None
