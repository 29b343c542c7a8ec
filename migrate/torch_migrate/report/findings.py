"""Findings and errors, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from torch_migrate.fixing import Result
from torch_migrate.report.plain import shown
from torch_migrate.sources import FileError
from torch_migrate_codemods.checker import Diagnostic
from torch_migrate_codemods.findings import Safety

JSON_VERSION = 1
_SOURCE_WIDTH = 160


def finding_lines(finding: Diagnostic, root: Path) -> Iterator[str]:
    yield f"{shown(root / finding.path)}:{finding.line}:{finding.column}: {finding.rule.code} {finding.message}"
    source = finding.source.rstrip()
    yield f"{finding.line:5} | {source if len(source) <= _SOURCE_WIDTH else source[:_SOURCE_WIDTH] + '...'}"
    places = (
        f"{end.label} at {'line ' if end.path == finding.path else shown(root / end.path) + ':'}{end.line}"
        for end in finding.related
    )
    if finding.related:
        yield f"      = {', '.join(places)}"
    kind = "by hand" if finding.safety is Safety.MANUAL else f"fix ({finding.safety.value})"
    yield f"      = {kind}: {finding.advice}"


def error_line(error: FileError) -> str:
    return f"error: {shown(error.path)}{f':{error.line}' if error.line else ''}: {error.cause}"


def as_json(results: Sequence[Result]) -> dict[str, object]:
    fixed = sum((result.fixed for result in results), Counter())
    return {
        "version": JSON_VERSION,
        "findings": [_finding(f, result.workspace.root) for result in results for f in result.findings],
        "fixed": dict(sorted((rule.code, count) for rule, count in fixed.items())),
        "changed": [shown(result.workspace.root / name) for result in results for name in result.texts],
        "errors": [{"path": shown(e.path), "line": e.line, "message": e.cause} for r in results for e in r.errors],
        "projects": [
            {"root": shown(r.workspace.root), "from": str(r.era.inferred[0]), "reason": r.era.inferred[1]}
            for r in results
            if r.workspace.targets
        ],
    }


def _finding(finding: Diagnostic, root: Path) -> dict[str, object]:
    return {
        "path": shown(root / finding.path),
        "line": finding.line,
        "column": finding.column,
        "end_line": finding.end_line,
        "end_column": finding.end_column,
        "rule": finding.rule.code,
        "name": finding.rule.name,
        "message": finding.message,
        "fix": finding.safety.value,
        "advice": finding.advice,
        "related": [{"label": r.label, "path": shown(root / r.path), "line": r.line} for r in finding.related],
    }
