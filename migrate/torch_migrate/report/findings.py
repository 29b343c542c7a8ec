"""Findings and errors, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence

from torch_migrate.engine.public_findings import Finding, Related, failures_of, findings_of
from torch_migrate.engine.types import Result
from torch_migrate.text import LOG_COMMAND, shown

JSON_VERSION = 1
_SOURCE_WIDTH = 160


def finding_lines(finding: Finding) -> Iterator[str]:
    yield f"{finding}:{finding.column}: {finding.rule} {finding.message}"
    source = finding.source.rstrip()
    yield f"{finding.line:5} | {source if len(source) <= _SOURCE_WIDTH else source[:_SOURCE_WIDTH] + '...'}"
    yield from (f"      = {note}" for note in notes(finding))


def notes(finding: Finding) -> Iterator[str]:
    """The lines that follow a finding's message: its related lines, and what to do."""
    if finding.related:
        yield ", ".join(f"{end.label} at {_seen_from(finding, end)}" for end in finding.related)
    yield f"{'by hand' if finding.fix == 'manual' else f'fix ({finding.fix})'}: {finding.advice}"


def _seen_from(finding: Finding, end: Related) -> str:
    if end.path != finding.path:
        return str(end)
    return f"line {end.line}" if end.cell == finding.cell else f"line {end.line} of cell {end.cell}"


def json_text(value: object) -> str:
    """JSON in ASCII, with nothing that a CI log would take for a command."""
    import json

    return LOG_COMMAND.sub(r"\\u0023", json.dumps(value, indent=2))


def as_json(results: Sequence[Result]) -> dict[str, object]:
    fixed = sum((result.fixed for result in results), Counter())
    return {
        "version": JSON_VERSION,
        "findings": [_finding(finding) for finding in findings_of(results)],
        "fixed": dict(sorted((rule.code, count) for rule, count in fixed.items())),
        "changed": [shown(source.path) for result in results for source in result.changes],
        "errors": [
            {
                "path": failure.path,
                "cell": failure.position and failure.position.cell,
                "line": failure.position and failure.position.line,
                "message": failure.message,
            }
            for failure in failures_of(results)
        ],
        "projects": [
            {"root": shown(r.workspace.root), "from": str(r.versions.inferred[0]), "reason": r.version_reason}
            for r in results
            if r.workspace.targets
        ],
    }


def _finding(finding: Finding) -> dict[str, object]:
    fields = ("path", "cell", "line", "column", "end_line", "end_column", "rule", "name", "message", "fix", "advice")
    related = [{"label": end.label, "path": end.path, "cell": end.cell, "line": end.line} for end in finding.related]
    return {**{name: getattr(finding, name) for name in fields}, "related": related}
