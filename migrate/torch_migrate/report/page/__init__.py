"""The report as one HTML page. It holds no script and loads nothing."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
from markupsafe import Markup

from torch_migrate.errors import UsageError
from torch_migrate.fixing import Result
from torch_migrate.report.page import plots
from torch_migrate.report.page.changes import Execution, changed_files
from torch_migrate.report.plain import printable, shown
from torch_migrate.verify.report import show
from torch_migrate_codemods.findings import Safety

if TYPE_CHECKING:
    from torch_migrate.guided import Verified


def check_destination(path: Path) -> None:
    """Refuse a path before the work is done that the page is to show."""
    if os.path.isdir(path):
        raise _unwritable(path, "it is a folder")
    if path.suffix.lower() not in (".html", ".htm"):
        raise _unwritable(path, "its name must end in .html")
    if not os.path.isdir(path.parent):
        raise _unwritable(path, f"there is no folder {path.parent}")
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise _unwritable(path, "Permission denied")


def write_page(path: Path, results: Sequence[Result], verified: Verified | None) -> None:
    check_destination(path)
    page = _render(results, verified)
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def _unwritable(path: Path, cause: str | None) -> UsageError:
    return UsageError(f"the report cannot be written to {path}: {cause}")


def _render(results: Sequence[Result], verified: Verified | None) -> str:
    report = verified.report if verified else None
    files = changed_files(results, report)
    findings = [(result.workspace.root, finding) for result in results for finding in result.findings]
    return (
        _environment()
        .get_template("page.html")
        .render(
            projects=[result for result in results if result.workspace.targets],
            report=report,
            files=files,
            fixed=+sum((result.fixed for result in results), Counter()),
            executions=Counter(edit.execution for file in files for edit in file.own_edits),
            left={safety: [pair for pair in findings if pair[1].safety is safety] for safety in reversed(Safety)},
            errors=[error for result in results for error in result.errors],
        )
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(plots=plots, Execution=Execution, Safety=Safety)
    environment.filters.update(shown=shown, place=show, number="{:,}".format, counted=_counted)
    return environment


def _as_text(value: object) -> object:
    """Beside the escaping of HTML: a control character could hide or reorder the code that a reviewer reads."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"
