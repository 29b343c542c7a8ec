"""Write a migration. Files that share a fix are written together or not at all."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from torch_migrate.fixing import Result, Settings, inspect, migrate
from torch_migrate.report.plain import shown
from torch_migrate.sources import FileError, Source

Store = Callable[[Mapping[Source, bytes]], object]


def stored(result: Result, settings: Settings, store: Store) -> Result:
    """Encode the new texts and hand them to `store`. Give the result as it then stands."""
    sources = result.workspace.sources
    failed: dict[str, FileError] = {}
    for group in _groups(result):
        try:
            store({sources[name]: sources[name].encode(result.texts[name]) for name in group})
        except FileError as error:
            cause = f"is left as it was, since it shares a fix with {shown(error.path)}"
            for name in group:
                failed[name] = error if sources[name].path == error.path else FileError(sources[name].path, cause)
    return _without(failed, result, settings) if failed else result


def _groups(result: Result) -> list[tuple[str, ...]]:
    groups = {name: {name} for name in result.texts}
    for linked in result.linked:
        merged = set().union(*(groups.get(name, set()) for name in linked))
        groups.update(dict.fromkeys(merged, merged))
    return sorted({tuple(sorted(group)) for group in groups.values()})


def _without(failed: dict[str, FileError], result: Result, settings: Settings) -> Result:
    """The files that failed still have their old findings, and their fixes do not count."""
    workspace = result.workspace
    texts = {name: text for name, text in result.texts.items() if name not in failed}
    findings = [finding for finding in result.findings if finding.path not in failed]
    findings += inspect(replace(workspace, targets=list(failed)), settings).findings
    return replace(
        result,
        texts=texts,
        findings=sorted(findings, key=lambda finding: finding.path),
        fixed=migrate(replace(workspace, targets=list(texts)), settings).fixed if texts else Counter(),
        made=[made for made in result.made if made.finding.path not in failed],
        errors=[*result.errors, *failed.values()],
    )
