"""Print the results of a run in the format that was asked for."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from torch_migrate.engine.public_findings import findings_of
from torch_migrate.engine.types import Result
from torch_migrate.project.discovery import is_repository
from torch_migrate.report.findings import as_json, finding_lines, json_text
from torch_migrate.text import printable, shown


def print_findings(results: Sequence[Result], form: str, more_json: Mapping[str, object], stream: TextIO) -> None:
    sys.stdout.flush()
    stream.writelines(line + "\n" for line in _lines(results, form, more_json))


def _lines(results: Sequence[Result], form: str, more_json: Mapping[str, object]) -> Iterator[str]:
    if form == "json":
        yield json_text({**as_json(results), **more_json})
    elif form == "sarif":
        from torch_migrate.report.sarif import as_sarif

        yield json_text(as_sarif(results))
    elif form == "github":
        from torch_migrate.report.github import annotations

        yield from annotations(results)
    else:
        yield from (printable(line) for finding in findings_of(results) for line in finding_lines(finding))


def print_diff(results: Sequence[Result]) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(patch_of(results))
        return
    from rich.console import Console

    from torch_migrate.report import diff

    console = Console(soft_wrap=True)
    for result in results:
        for source, text in result.changes.items():
            before = source.by_cell(source.text)
            for cell, after in source.by_cell(text).items():
                if after != before[cell]:
                    title = shown(source.path) + (f":cell {cell}" if cell else "")
                    console.print(*diff.coloured(title, before[cell], after), sep="\n")


def patch_of(results: Sequence[Result]) -> bytes:
    """All changes as one patch. Paths start at the current folder or, for a file outside it, at the project's root."""
    from torch_migrate.report import diff

    here, patches = Path.cwd(), []
    for result in results:
        for source, text in result.changes.items():
            base = here if source.path.is_relative_to(here) else result.workspace.root
            top = next(filter(is_repository, (base, *base.parents)), base)
            folder = "".join(f"{part}/" for part in base.relative_to(top).parts)
            path = source.path.relative_to(base).as_posix()
            patches.append(diff.patch(path, source.data, source.encode(text), folder=folder))
    return b"".join(patches)
