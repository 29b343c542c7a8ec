"""Check or migrate a project, part by part."""

import gc
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torch_migrate import workers
from torch_migrate.jobs import Guidance, Progress, Result, Settings, no_progress
from torch_migrate.loop import Part
from torch_migrate.workspace import Workspace
from torch_migrate_codemods.analysis.era import Era
from torch_migrate_codemods.analysis.files import imports_torch
from torch_migrate_codemods.analysis.parts import parts_of

_WORTH_COLLECTING = 200_000
_KEPT = 3_000_000
"""Up to this many characters of source, the analyses of all parts are kept in memory together."""


def inspect(workspace: Workspace, settings: Settings) -> Result:
    """Find, and change nothing."""
    era, parts = _split(workspace, settings, None)
    return _result(workspace, era, _each(Part.inspect, parts, settings.progress))


def migrate(workspace: Workspace, settings: Settings, guidance: Guidance | None = None) -> Result:
    era, parts = _split(workspace, settings, guidance)
    parts = _each(Part.advance, parts, settings.progress)
    while True:
        texts = {**era.texts, **{name: text for part in parts for name, text in part.loop.texts.items()}}
        now = replace(era, texts=texts)
        done: list[Part] = []
        pending: list[Part] = []
        for part in parts:
            versions = {name: now.of(name) for name in part.original}
            if part.loop.is_settled and versions == part.versions[-1]:
                done.append(part)
            else:
                part.versions.append(versions)
                pending.append(part)
        if not pending:
            return _result(workspace, era, parts)
        parts = done + _each(Part.advance, pending, no_progress)


def _split(workspace: Workspace, settings: Settings, guidance: Guidance | None) -> tuple[Era, list[Part]]:
    texts, targets = workspace.texts(), set(workspace.targets)
    era = Era(texts, workspace.pins, settings.version, settings.versions)
    parts = []
    for names in parts_of(texts, are_installed=workspace.holds_installed_packages):
        if wanted := [name for name in names if name in targets]:
            original, versions = {name: texts[name] for name in names}, {name: era.of(name) for name in names}
            # The tools around an old project are as old. Other code that has nothing to do with torch is only parsed.
            is_concerned = imports_torch(original.values()) or min(versions.values()).has_variables
            ignored = {name: settings.ignored[name] for name in wanted if name in settings.ignored}
            own = Settings(settings.rules if is_concerned else (), unsafe=settings.unsafe, ignored=ignored)
            parts.append(Part(workspace.root, original, wanted, own, guidance, [versions]))
    return era, parts


def _each(work: Callable[[Part, Progress], None], parts: list[Part], progress: Progress) -> list[Part]:
    parts = sorted(parts, key=_size, reverse=True)
    sizes = list(map(_size, parts))
    count = 1 if any(part.guidance for part in parts) else workers.count_for(sizes)
    is_kept = count == 1 and sum(sizes) <= _KEPT
    done = []
    for part in workers.each(partial(_do, work, progress if count == 1 else no_progress, is_kept), parts, count):
        progress(0 if count == 1 else len(part.targets))
        done.append(part)
    return done


def _do(work: Callable[[Part, Progress], None], progress: Progress, is_kept: bool, part: Part) -> Part:
    work(part, progress)
    if not is_kept:
        part.loop.release()
        if _size(part) > _WORTH_COLLECTING:
            gc.collect()
    return part


def _size(part: Part) -> int:
    return sum(map(len, part.original.values()))


def _result(workspace: Workspace, era: Era, parts: list[Part]) -> Result:
    """In the order of the files, whichever part was done first."""
    rank = {name: index for index, name in enumerate(workspace.targets)}
    loops = [part.loop for part in sorted(parts, key=lambda part: part.targets[0])]
    errors = {name: error for part in parts for name, error in part.errors.items()}
    made = [fix for loop in loops for fix in loop.made]
    return Result(
        workspace,
        era,
        findings=sorted((finding for loop in loops for finding in loop.findings), key=lambda f: rank[f.path]),
        errors=[*workspace.errors, *(errors[name] for name in sorted(errors, key=rank.__getitem__))],
        texts=dict(sorted(item for loop in loops for item in loop.texts.items())),
        fixed=Counter(fix.finding.rule for fix in made),
        made=made,
        passed_over={key: finding for loop in loops for key, finding in loop.passed_over.items()},
        linked=[names for loop in loops for names in loop.linked],
    )
