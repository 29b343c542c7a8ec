"""Check or migrate a project. Shards and worker processes are hidden behind `inspect` and `migrate`."""

import gc
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torch_migrate.engine import limits, workers
from torch_migrate.engine.fix_loop import FixLoop, FixPolicy
from torch_migrate.engine.policy import StaticPolicy
from torch_migrate.engine.shard_job import ShardJob
from torch_migrate.engine.sharding.plan import Shard, ShardPlan
from torch_migrate.engine.types import Progress, Result, RunSettings, no_progress
from torch_migrate.project.workspace import Workspace
from torch_migrate_codemods.analysis.project.files import Files, imports_torch
from torch_migrate_codemods.analysis.project.version_inference import VersionInference

_Step = Callable[[ShardJob, ShardPlan, Progress], None]


def inspect(workspace: Workspace, settings: RunSettings) -> Result:
    """Collect a project's findings, and change nothing."""
    scheduler = _Scheduler(workspace, settings)
    scheduler.run(ShardJob.inspect, scheduler.new_jobs(), settings.progress)
    while jobs := scheduler.new_jobs():
        scheduler.run(ShardJob.inspect, jobs)
    return scheduler.result()


def migrate(workspace: Workspace, settings: RunSettings, policy: FixPolicy | None = None) -> Result:
    """Fix a project, in memory, until a second migration would find nothing to do.

    A `policy` takes the place of the `StaticPolicy` that the settings describe. It is only used in this process.
    """
    scheduler = _Scheduler(workspace, settings, policy)
    # Another policy may edit files when the loop settles, and must not do so under versions that are only a guess.
    step = partial(ShardJob.migrate, inference=None if policy else replace(scheduler.versions, texts={}))
    scheduler.run(step, scheduler.new_jobs(), settings.progress)
    while jobs := scheduler.new_jobs() or scheduler.unfinished_jobs():
        scheduler.run(step, jobs)
    return scheduler.result()


class _Scheduler:
    def __init__(self, workspace: Workspace, settings: RunSettings, policy: FixPolicy | None = None) -> None:
        commits = {} if settings.version else workspace.last_commits()
        self.versions = VersionInference(
            workspace.texts(), workspace.pins, settings.version, settings.file_versions, commits
        )
        self._workspace, self._settings = workspace, settings
        self._policy, self._may_use_workers = policy or StaticPolicy(unsafe=settings.unsafe), policy is None
        self._plan = ShardPlan(self.versions.texts, are_installed=workspace.holds_installed_packages)
        self._jobs: dict[Shard, ShardJob] = {}

    def new_jobs(self) -> list[ShardJob]:
        """A job for each shard that has none: at first all, and later those that gained or lost files for a fix."""
        targets = set(self._workspace.targets)
        for job in self._jobs_in_order():
            self._plan.make_visible(job.shard, job.requests.wanted)
            for names in filter(targets.issuperset, job.fixes_across_shards()):
                self._plan.keep_together(names)
        shards = self._plan.shards(targets)
        self._jobs = {shard: self._jobs[shard] for shard in shards if shard in self._jobs}
        return [self._job_for(shard, sorted(shard.owned & targets)) for shard in shards if shard not in self._jobs]

    def _job_for(self, shard: Shard, targets: list[str]) -> ShardJob:
        originals = {name: self.versions.texts[name] for name in sorted(shard.visible)}
        versions = self.versions.of_each(originals)
        # Code that does not import torch is only parsed, unless the project is so old that it may be Python 2.
        needs_rules = imports_torch(originals.values()) or any(
            each.upper.version.has_variables for each in versions.values()
        )
        ignored = {name: self._settings.ignored[name] for name in targets if name in self._settings.ignored}
        settings = RunSettings(
            self._settings.rules if needs_rules else (), ignored=ignored, target=self._settings.target
        )
        return ShardJob(shard, FixLoop(self._workspace.root, originals, targets, settings, self._policy), versions)

    def unfinished_jobs(self) -> list[ShardJob]:
        """Infer the versions from the migrated code, as a second run would, and add a sweep where it may find more."""
        loops = [job.loop for job in self._jobs.values()]
        edited = {name: text for loop in loops for name, text in loop.new_texts.items()}
        texts = {**self.versions.texts, **edited}
        self._plan.update(texts, {name: loop.files.origins[name] for loop in loops for name in loop.changed})
        inference = self.versions.after_edits(texts, edited)
        unfinished = []
        for job in self._jobs.values():
            versions = inference.of_each(job.loop.originals)
            if not job.is_done(self._plan, versions):
                job.add_sweep(versions)
                unfinished.append(job)
        return unfinished

    def run(self, step: _Step, jobs: list[ShardJob], progress: Progress = no_progress) -> None:
        """Run a step of each job. If one core and memory are enough, the analyses are kept for the next step."""
        costs = {job.shard: self._plan.memory_cost(job.shard) for job in jobs}
        processes, all_fit = workers.process_count(list(costs.values())), sum(costs.values()) <= limits.MAX_UNSPLIT
        if not self._may_use_workers or (processes == 1 and all_fit):
            for job in jobs:
                step(job, self._plan, progress)
                self._jobs[job.shard] = job
                if not all_fit:
                    job.loop.release()
                    gc.collect(0)
            return
        for job in self._jobs.values():
            job.loop.release()
        self._plan.prepare_to_fork(costs)
        work = partial(_run_in_worker, step, self._plan)
        for job in workers.map_unordered(work, jobs, lambda job: costs[job.shard], processes):
            progress(len(job.loop.targets))
            self._share_texts(job.loop)
            self._jobs[job.shard] = job

    def _share_texts(self, loop: FixLoop) -> None:
        """Drop the copies of the original texts that a loop has brought back from another process."""
        loop.originals = {name: self.versions.texts[name] for name in loop.originals}
        edited = {name: text for name, text in loop.files.texts.items() if text != loop.originals[name]}
        loop.replace_files(Files({**loop.originals, **edited}, loop.files.origins))

    def result(self) -> Result:
        """The merged results of all jobs, in the order of the files, whichever job finished first."""
        workspace, loops = self._workspace, [job.loop for job in self._jobs_in_order()]
        rank = {name: index for index, name in enumerate(workspace.targets)}
        errors = {name: error for loop in loops for name, error in loop.errors.items()}
        applied = [fix for loop in loops for fix in loop.applied]
        return Result(
            workspace,
            self.versions,
            findings=sorted((finding for loop in loops for finding in loop.findings), key=lambda f: rank[f.path]),
            errors=[*workspace.errors, *(errors[name] for name in sorted(errors, key=rank.__getitem__))],
            texts=dict(sorted(item for loop in loops for item in loop.new_texts.items())),
            fixed=Counter(fix.finding.rule for fix in applied),
            applied=applied,
            skipped={key: finding for loop in loops for key, finding in loop.skipped.items()},
            linked=[names for loop in loops for names in loop.linked],
            split_file_count=len(self._plan.split_files.texts) if any(map(self._plan.is_split, self._jobs)) else 0,
            over_budget=sorted({name for loop in loops for name in loop.over_budget}),
        )

    def _jobs_in_order(self) -> list[ShardJob]:
        return sorted(self._jobs.values(), key=lambda job: job.loop.targets[0])


def _run_in_worker(step: _Step, plan: ShardPlan, job: ShardJob) -> ShardJob:
    step(job, plan, no_progress)
    job.loop.release()
    return job
