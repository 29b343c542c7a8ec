"""Run the rules over one file."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.edits import Edit, comment_above
from torch_migrate_codemods.edits.draft import Change, Draft
from torch_migrate_codemods.edits.statements import SharedLine, delete_lines
from torch_migrate_codemods.findings import Finding, Safety
from torch_migrate_codemods.registry import Rule
from torch_migrate_codemods.symptom import Symptom
from torch_migrate_codemods.syntax import markers
from torch_migrate_codemods.syntax.document import Document
from torch_migrate_codemods.syntax.parse import ASYNC

Changes = dict[str, list[Change]]


@dataclass(frozen=True)
class Related:
    label: str
    path: str
    line: int


@dataclass(frozen=True)
class Diagnostic:
    """A finding as the user sees it. Lines and columns count from 1, and the end column is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    rule: Rule
    message: str
    safety: Safety
    advice: str
    source: str
    related: tuple[Related, ...] = ()
    symptoms: tuple[Symptom, ...] = ()
    changes: Changes = field(default_factory=dict, compare=False)
    """Its fix, if fixes were asked for."""
    note: Changes = field(default_factory=dict, compare=False)
    """The comment to leave if it is not fixed, where one is needed."""


class RuleCrash(Exception):
    def __init__(self, rule: Rule, line: int, error: Exception) -> None:
        super().__init__(f"{rule.code} crashed, which is a bug in torch-migrate: {type(error).__name__}: {error}")
        self.line = line


class Layout(Changes):
    """Changes that only make room for a fix."""


def draft(document: Document, edits: Sequence[Edit]) -> Changes:
    drafted = Draft(document, {document.path: []})
    try:
        for edit in edits:
            edit(drafted)
    except SharedLine as shared:
        return Layout({document.path: [], shared.document.path: [*shared.splices()]})
    return drafted.changes


def check(code: Code, rules: Sequence[Rule], *, fixing: bool = False) -> list[Diagnostic]:
    document = code.document
    silenced = markers.suppressions(document)
    notes = {
        (_noted_line(document, line), rule_code): (line, column, text)
        for line, column, rule_code, text in markers.todos(document)
    }
    found: dict[tuple[int, int, str, str], Diagnostic] = {}
    for rule in rules:
        noted = {line: note for (line, rule_code), note in notes.items() if rule_code == rule.code}
        unclaimed = dict(noted)
        for finding, diagnostic in _run(rule, code, fixing):
            anchor = diagnostic.line if finding.node is document.tree else document.first_line(finding.node)
            unclaimed.pop(anchor, None)
            lines = (markers.WHOLE_FILE, *range(diagnostic.line, diagnostic.end_line + 1))
            if any(not silenced.get(line, set()).isdisjoint((rule.code, rule.name)) for line in lines):
                continue
            if fixing and anchor in noted and diagnostic.changes:
                line = noted[anchor][0]
                diagnostic.changes[document.path].append(delete_lines(document, line, line)._replace(text=""))
            elif fixing and finding.fades and anchor not in noted:
                comment = markers.todo(rule.code, f"{diagnostic.message}; {diagnostic.advice}")
                diagnostic = replace(diagnostic, note=draft(document, [comment_above(finding.node, comment)]))
            found.setdefault((diagnostic.line, diagnostic.column, rule.code, diagnostic.message), diagnostic)
        for line, column, text in unclaimed.values():
            source, advice = document.lines[line - 1], "settle it and delete this comment"
            place = (document.path, line, column + 1, line, len(source) + 1)
            found[line, column + 1, rule.code, text] = Diagnostic(*place, rule, text, Safety.MANUAL, advice, source)
    return sorted(found.values(), key=lambda each: (each.line, each.column, each.rule.code))


def _noted_line(document: Document, line: int) -> int:
    """The line of the statement that a note is on."""
    while line < len(document.lines) and markers.is_marker(document.lines[line - 1]):
        line += 1
    return line


def _run(rule: Rule, code: Code, fixing: bool) -> Iterator[tuple[Finding, Diagnostic]]:
    for kind in rule.on:
        for node in code.document.nodes(kind):
            try:
                result = rule.check(node, code)
                findings = [result] if isinstance(result, Finding) else list(result or ())
                described = [(finding, _describe(finding, rule, code.document, fixing)) for finding in findings]
            except Exception as error:
                raise RuleCrash(rule, getattr(node, "lineno", 1), error) from error
            yield from described


def _describe(finding: Finding, rule: Rule, document: Document, fixing: bool) -> Diagnostic:
    node, fix = finding.node, finding.fix
    line: int = getattr(node, "lineno", 1)
    start, end = (0, 0) if node is document.tree else document.extent(node)
    if isinstance(node, ast.stmt) and hasattr(node, "body"):
        end = document.offset(line) + len(document.lines[line - 1])
    return Diagnostic(
        document.path,
        line,
        document.column(start) + 1,
        line + document.text.count("\n", start, end),
        document.column(end) + 1,
        rule,
        finding.message.replace(ASYNC, "async"),
        fix.safety,
        fix.advice,
        document.original_line(line),
        tuple(Related(label, term.path, term.line) for label, term in finding.related.items()),
        finding.symptoms or rule.symptoms,
        draft(document, fix.edits) if fixing and fix.safety is not Safety.MANUAL else {},
    )
