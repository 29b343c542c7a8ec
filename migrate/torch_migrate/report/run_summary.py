"""What `diagnose` says of the run itself, after the findings."""

import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence

from torch_migrate.text import counted
from torch_migrate.verify.running.diagnosis import Diagnosis
from torch_migrate_codemods.checker import Diagnostic
from torch_migrate_codemods.findings import Safety
from torch_migrate_codemods.registry import Rule

_OUTPUT_LINES = 40
_ERROR_WIDTH = 110
_NAMES_SHOWN = 5


def explains(findings: Sequence[Diagnostic], found: Diagnosis) -> bool:
    """Whether one of the findings is the cause of the run's crash."""
    message = found.error_text
    return any(re.search(symptom.value, message or "") for finding in findings for symptom in finding.symptoms)


def as_json(found: Diagnosis, known: Sequence[Rule]) -> dict[str, object]:
    run = found.run
    return {
        "error": run.error,
        "timed_out": run.status is None,
        "backwards": found.backwards,
        "steps": found.steps,
        "failure": found.failure,
        "rules_for_error": [rule.code for rule in known],
        "output": None if run.finished else "\n".join(_last_lines(found)),
    }


def lines(
    found: Diagnosis, findings: Sequence[Diagnostic], known: Sequence[Rule], command: str | None
) -> Iterator[str]:
    run = found.run
    work = f"{counted(found.backwards, 'backward call')} and {counted(found.steps, 'optimizer step')}"
    if run.error and not explains(findings, found):
        yield from (f"| {line}" for line in _last_lines(found))
        yield f"The program failed after {work}, and the run did not show why."
        yield from _rules(known)
    elif run.error:
        yield f"The program failed after {work}: {textwrap.shorten(run.error, _ERROR_WIDTH, placeholder=' ...')}"
    elif run.status is None:
        yield f"The program was ended at the timeout, after at least {work}. --steps ends it with a full report."
    else:
        yield f"The program {'was ended' if run.trace.first('stopped') else 'finished'} after {work}."
    if found.failure:
        yield from f"Autograd was not watched to the end: {found.failure}".splitlines()
    elif not found.is_watched:
        yield "It never imported torch, so nothing was watched."
    yield from _idle(found, findings)
    if findings:
        yield f"{counted(len(findings), 'finding')}."
    else:
        yield "No findings." if found.is_conclusive else "Inconclusive: nothing was found, but not all was seen."
    fixes = {finding.safety for finding in findings} - {Safety.MANUAL}
    if fixes and command:
        flags = "--apply --unsafe-fixes" if Safety.UNSAFE in fixes else "--apply"
        yield f"To make the fixes and prove them: torch-migrate {flags} --verify {shlex.quote(command)} ."


def _last_lines(found: Diagnosis) -> list[str]:
    return found.run.output.rstrip().splitlines()[-_OUTPUT_LINES:]


def _rules(known: Sequence[Rule]) -> Iterator[str]:
    if known:
        yield "These rules know that error:"
        yield from (f"  {rule.code} {rule.name}: {rule.summary}" for rule in known)
        yield f"Look for them with: torch-migrate --select {','.join(rule.code for rule in known)} ."


def _idle(found: Diagnosis, findings: Sequence[Diagnostic]) -> Iterator[str]:
    """Parameters that got no gradient may be meant for another mode of the program, so they are only mentioned."""
    names = [name for seen in found.sightings if seen.kind == "idle" for name in seen.facts["names"]]
    names = [name for name in names if not any(f"`{name}`" in finding.message for finding in findings)]
    if names:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        yield f"In an optimizer, but without a gradient in this run: {', '.join(names[:_NAMES_SHOWN])}{more}."
