"""Check, diff or apply, from start to end."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING

from torch_migrate import workspace
from torch_migrate.errors import Exit, worst
from torch_migrate.fixing import Result, Settings, inspect, migrate
from torch_migrate.report import diff, summary
from torch_migrate.report.findings import as_json, error_line, finding_lines
from torch_migrate.report.plain import printable, shown
from torch_migrate.sources import FileError, Source, write_together
from torch_migrate.verify.options import RunOptions
from torch_migrate_codemods.registry import all_rules

if TYPE_CHECKING:
    from torch_migrate.verify.report import Report


class Mode(Enum):
    CHECK = auto()
    DIFF = auto()
    APPLY = auto()


@dataclass(frozen=True)
class Request:
    paths: Sequence[Path]
    mode: Mode
    settings: Settings
    as_json: bool
    verify: str | None
    run_options: RunOptions


def run(request: Request) -> Exit:
    mode, settings = request.mode, request.settings
    spaces = workspace.load(request.paths)
    report = None
    if request.verify is not None:
        from torch_migrate.guided import migrate_verified
        from torch_migrate.verify.commands import CommandVerifier

        verifier = CommandVerifier(request.verify, request.run_options)
        verified = migrate_verified([(space, settings) for space in spaces], verifier)
        results, report = verified.results, verified.report
    if request.verify is None or mode is Mode.CHECK:
        results = [(inspect if mode is Mode.CHECK else migrate)(space, settings) for space in spaces]
    _tell(line for result in results for line in summary.version_lines(result))
    is_withheld = mode is Mode.APPLY and report is not None and not report.passed
    if is_withheld:
        results = [inspect(space, settings) for space in spaces]
    elif mode is Mode.APPLY:
        for result in results:
            _write(result)
    _print_results(results, request, report)
    _tell(error_line(error) for result in results for error in result.errors)
    if report and not request.as_json:
        _tell(report.lines())
    _tell([summary.totals(results, {Mode.DIFF: "Would make", Mode.APPLY: "Made"}.get(mode))])
    if is_withheld:
        _tell(["Nothing was written, since verification did not pass. Without --verify, --apply would write it."])
    elif mode is Mode.APPLY:
        is_partial = len(settings.rules) < len(all_rules())
        _tell(
            line for r in results for line in summary.stale_evidence(r, is_partial=is_partial, is_verified=bool(report))
        )
    has_work = any(result.findings or (result.texts and mode is Mode.DIFF) for result in results)
    has_errors = any(result.errors for result in results)
    return worst(Exit.ERROR if has_errors else Exit(has_work), report.exit if report else Exit.CLEAN)


def _tell(lines: Iterable[str]) -> None:
    sys.stdout.flush()
    for line in lines:
        print(printable(line), file=sys.stderr)


def _contents(result: Result) -> Iterator[tuple[Source, bytes]]:
    for name, text in list(result.texts.items()):
        source = result.workspace.sources[name]
        try:
            yield source, source.encode(text)
        except FileError as error:
            result.errors.append(error)
            del result.texts[name]


def _write(result: Result) -> None:
    """Files that share a fix are written together or not at all."""
    contents = {result.workspace.name(source.path): (source, data) for source, data in _contents(result)}
    groups = {name: {name} for name in contents}
    for linked in result.linked:
        merged = set().union(*(groups.get(name, set()) for name in linked))
        groups.update(dict.fromkeys(merged, merged))
    for group in sorted({tuple(sorted(group)) for group in groups.values()}):
        try:
            write_together(dict(contents[name] for name in group))
        except FileError as error:
            for name in group:
                path = result.workspace.root / name
                cause = f"was not written, since it shares a fix with {shown(error.path)}"
                result.errors.append(error if path == error.path else FileError(path, cause))
                del result.texts[name]


def _print_results(results: list[Result], request: Request, report: Report | None) -> None:
    is_diff = request.mode is Mode.DIFF
    if request.as_json:
        patch = {"diff": _patch(results).decode(errors="replace")} if is_diff else {}
        verification = {"verification": report.to_json()} if report else {}
        print(json.dumps({**as_json(results), **patch, **verification}, indent=2))
        return
    lines = (line for r in results for finding in r.findings for line in finding_lines(finding, r.workspace.root))
    if not is_diff:
        sys.stdout.writelines(printable(line) + "\n" for line in lines)
        return
    if sys.stdout.isatty():
        from rich.console import Console

        console = Console(soft_wrap=True)
        for result in results:
            for name, text in result.texts.items():
                source = result.workspace.sources[name]
                console.print(*diff.coloured(shown(source.path), source.text, text), sep="\n")
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(_patch(results))
    _tell(lines)


def _patch(results: list[Result]) -> bytes:
    """Its paths start at the current folder or, for a file outside that, at the project's root."""
    return b"".join(
        diff.patch(shown(s.path) if s.path.is_relative_to(Path.cwd()) else result.workspace.name(s.path), s.data, data)
        for result in results
        for s, data in _contents(result)
    )
