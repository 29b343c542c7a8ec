"""Check or migrate a project, section by section."""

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
from torch_migrate_codemods.analysis.sections import UNCUT, Division, Section

Step = Callable[[Part, Division, Progress], None]

_WORTH_COLLECTING = 500_000
"""In objects."""


def inspect(workspace: Workspace, settings: Settings) -> Result:
    """Find, and change nothing."""
    work = _Work(workspace, settings, None)
    work.take(Part.inspect, work.fresh_parts(), settings.progress)
    while pending := work.fresh_parts():
        work.take(Part.inspect, pending)
    return work.result()


def migrate(workspace: Workspace, settings: Settings, guidance: Guidance | None = None) -> Result:
    work = _Work(workspace, settings, guidance)
    work.take(Part.advance, work.fresh_parts(), settings.progress)
    while pending := work.fresh_parts() or work.next_round():
        work.take(Part.advance, pending)
    return work.result()


class _Work:
    def __init__(self, workspace: Workspace, settings: Settings, guidance: Guidance | None) -> None:
        self.workspace, self.settings, self.guidance = workspace, settings, guidance
        self.era = Era(workspace.texts(), workspace.pins, settings.version, settings.versions)
        self.division = Division(self.era.texts, are_installed=workspace.holds_installed_packages)
        self.parts: dict[Section, Part] = {}

    def fresh_parts(self) -> list[Part]:
        """One for each section that is new: at first all, and later those that gained or lost files for a fix."""
        targets = set(self.workspace.targets)
        for section, part in sorted(self.parts.items(), key=lambda item: item[1].targets[0]):
            self.division.bring(section, part.loop.wanted)
            for names in filter(targets.issuperset, part.loop.blocked):
                self.division.join(names)
        sections = self.division.sections(targets)
        self.parts = {section: self.parts[section] for section in sections if section in self.parts}
        return [self._part(section, targets) for section in sections if section not in self.parts]

    def _part(self, section: Section, targets: set[str]) -> Part:
        names, wanted, settings = sorted(section.view), sorted(section.own & targets), self.settings
        original, versions = {name: self.era.texts[name] for name in names}, {name: self.era.of(name) for name in names}
        # The tools around an old project are as old. Other code that has nothing to do with torch is only parsed.
        is_concerned = imports_torch(original.values()) or min(versions.values()).has_variables
        ignored = {name: settings.ignored[name] for name in wanted if name in settings.ignored}
        own = Settings(settings.rules if is_concerned else (), unsafe=settings.unsafe, ignored=ignored)
        return Part(self.workspace.root, section, original, wanted, own, self.guidance, [versions])

    def next_round(self) -> list[Part]:
        """The parts in which a next run, with the versions that it would infer, may find more to do."""
        loops = [part.loop for part in self.parts.values()]
        now = replace(self.era, texts={**self.era.texts, **{n: t for loop in loops for n, t in loop.texts.items()}})
        self.division.update(now.texts, {name: loop.files.origins[name] for loop in loops for name in loop.changed})
        pending = []
        for part in self.parts.values():
            versions = {name: now.of(name) for name in part.original}
            if not part.loop.is_settled or versions != part.versions[-1] or part.loop.lagging(self.division):
                part.versions.append(versions)
                pending.append(part)
        return pending

    def take(self, step: Step, parts: list[Part], progress: Progress = no_progress) -> None:
        sizes = {part.section: self.division.size(part.original) for part in parts}
        parts = sorted(parts, key=lambda part: -sizes[part.section])
        count = 1 if self.guidance else workers.count_for(list(sizes.values()))
        is_kept = count == 1 and sum(sizes.values()) <= UNCUT
        for part in [] if is_kept else self.parts.values():
            part.loop.release()
        work = partial(_take, step, self.division, progress if count == 1 else no_progress, is_kept)
        for part in workers.each(work, parts, count):
            progress(0 if count == 1 else len(part.targets))
            self.parts[part.section] = part

    def result(self) -> Result:
        """In the order of the files, whichever part was done first."""
        workspace, parts = self.workspace, sorted(self.parts.values(), key=lambda part: part.targets[0])
        rank = {name: index for index, name in enumerate(workspace.targets)}
        loops = [part.loop for part in parts]
        errors = {name: error for part in parts for name, error in part.errors.items()}
        made = [fix for loop in loops for fix in loop.made]
        return Result(
            workspace,
            self.era,
            findings=sorted((finding for loop in loops for finding in loop.findings), key=lambda f: rank[f.path]),
            errors=[*workspace.errors, *(errors[name] for name in sorted(errors, key=rank.__getitem__))],
            texts=dict(sorted(item for loop in loops for item in loop.texts.items())),
            fixed=Counter(fix.finding.rule for fix in made),
            made=made,
            passed_over={key: finding for loop in loops for key, finding in loop.passed_over.items()},
            linked=[names for loop in loops for names in loop.linked],
            cut=len(self.division.cut.texts) if any(p.targets[0] in self.division.cut.texts for p in parts) else 0,
        )


def _take(step: Step, division: Division, progress: Progress, is_kept: bool, part: Part) -> Part:
    step(part, division, progress)
    if not is_kept:
        part.loop.release()
        if gc.get_count()[0] > _WORTH_COLLECTING:
            gc.collect()
    return part
