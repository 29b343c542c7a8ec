"""The closing lines of a run."""

from collections import Counter
from collections.abc import Iterator, Sequence

from torch_migrate.fixing import Result
from torch_migrate.report.plain import counted, shown
from torch_migrate_codemods.findings import Safety
from torch_migrate_codemods.version import TODAY

_NOT_COVERED = (
    "Some results changed in later releases with no change of spelling, and the source does not show them all: "
    "confirm the result with --verify."
)


def version_lines(result: Result) -> Iterator[str]:
    era, targets = result.era, result.workspace.targets
    if era.given or not targets:
        return
    version, reason = era.inferred
    yield f"Reading {shown(result.workspace.home)} as torch {version}: {reason}. Override with --from."
    for other, count in sorted(Counter(era.of(name) for name in targets if era.of(name) != version).items()):
        yield f"Reading {counted(count, 'file')} as torch {other}, by the idioms in {'it' if count == 1 else 'them'}."


def totals(results: Sequence[Result], fixed_verb: str | None) -> str:
    files = sum(len(result.workspace.targets) + len(result.workspace.errors) for result in results)
    left = Counter(finding.safety for result in results for finding in result.findings)
    parts = [f"Checked {counted(files, 'file')}."]
    if fixed_verb and (changed := sum(len(result.texts) for result in results)):
        fixes = sum(result.fixed.total() for result in results)
        parts.append(f"{fixed_verb} {counted(fixes, 'fix')} in {counted(changed, 'file')}.")
    phrases = {Safety.SAFE: "with a safe fix", Safety.UNSAFE: "for --unsafe-fixes", Safety.MANUAL: "to settle by hand"}
    kinds = ", ".join(f"{left[safety]} {phrase}" for safety, phrase in phrases.items() if left[safety])
    suffix = " left" if fixed_verb else ""
    parts.append(f"{counted(left.total(), 'finding')}{suffix}: {kinds}." if left else f"No findings{suffix}.")
    if errors := sum(len(result.errors) for result in results):
        parts.append(f"{counted(errors, 'file')} failed.")
    return " ".join(parts)


def stale_evidence(result: Result, *, is_partial: bool, is_verified: bool) -> Iterator[str]:
    """After a write, the code no longer shows which torch it came from."""
    oldest = min((result.era.of(name) for name in result.texts), default=TODAY)
    is_whole = not is_partial and len(result.workspace.targets) == len(result.workspace.sources)
    if oldest.has_variables and not is_verified:
        yield _NOT_COVERED
    if oldest < (2, 0) and not is_whole:
        yield f"A partial migration hides the signs of the old version: pass --from {oldest} next time."
    elif result.texts and is_whole:
        for pin in result.workspace.pins:
            if pin.version < (2, 0):
                yield f"{shown(result.workspace.root / pin.path)}:{pin.line}: `{pin.text}` is now out of date."
        if result.era.given and result.era.given < (2, 0):
            yield f"--from {result.era.given} is now out of date: leave it out from here on."
