"""Run the fix loop on one shard, and keep it up to date with the other shards."""

from collections.abc import Iterator

from torch_migrate.engine.checks import FileVersions
from torch_migrate.engine.fix_loop import AbandonFile, FixLoop
from torch_migrate.engine.sharding.outside import FilesOutsideShard, ShardRequests
from torch_migrate.engine.sharding.plan import Shard, ShardPlan
from torch_migrate.engine.types import Progress
from torch_migrate_codemods.analysis.project.files import Files
from torch_migrate_codemods.analysis.project.version_inference import VersionInference


class ShardJob:
    """The work on one shard. It can be sent to another process after `loop.release()`."""

    def __init__(self, shard: Shard, loop: FixLoop, versions: FileVersions) -> None:
        self.shard = shard
        self._sweeps = [versions]
        """The versions for each sweep, whether it is made yet or not. A new loop repeats them all."""
        self._start(loop)

    def _start(self, loop: FixLoop) -> None:
        self.loop, self.requests, self._sweeps_done = loop, ShardRequests(), 0

    def inspect(self, plan: ShardPlan, progress: Progress) -> None:
        """Collect the findings, and change nothing."""
        self.loop.inspect(self._begin_sweep(plan), progress)

    def migrate(self, plan: ShardPlan, progress: Progress, inference: VersionInference | None = None) -> None:
        """Make the sweeps that are due.

        With `inference`, guess the versions of the next sweep from this shard's files alone, and try to settle under
        them while the analysis is still in memory. If the guess is right, that sweep is not needed.
        """
        while True:
            try:
                self._catch_up(plan, progress)
                if inference and self.loop.settled_for is None:
                    texts = {**self.loop.originals, **self.loop.new_texts}
                    self.loop.settle(inference.after_edits(texts, self.loop.new_texts).of_each(texts))
                return
            except AbandonFile as abandoned:
                self._start(self.loop.without(abandoned))

    def add_sweep(self, versions: FileVersions) -> None:
        self._sweeps.append(versions)

    def is_done(self, plan: ShardPlan, versions: FileVersions) -> bool:
        """Whether the loop has settled under these versions, and no other shard has since changed what it relied on."""
        if self.loop.settled_for != versions or self._changed_by_others(plan):
            return False
        outside = FilesOutsideShard(plan, self.shard, ShardRequests())
        return all(outside.imports(path, name) for path, name in self.requests.imported)

    def fixes_across_shards(self) -> Iterator[list[str]]:
        """The files of each fix that needs a file of another shard, beginning with the file of its finding."""
        return (names for names in self.loop.blocked if not self.shard.owned.issuperset(names))

    def _catch_up(self, plan: ShardPlan, progress: Progress) -> None:
        while self._sweeps_done < len(self._sweeps):
            is_first = self._sweeps_done == 0
            versions = self._begin_sweep(plan)
            if is_first or not self.loop.settle(versions):
                self.loop.sweep(versions, progress)

    def _begin_sweep(self, plan: ShardPlan) -> FileVersions:
        """Show the loop the files of other shards: the originals in the first sweep, and the current texts later."""
        if plan.is_split(self.shard):
            files, current = self.loop.files, plan.split_files
            changed = self._changed_by_others(plan) if self._sweeps_done else []
            texts = files.texts | {name: current.texts[name] for name in changed}
            origins = files.origins | {name: current.origins.get(name) for name in changed}
            self.loop.replace_files(Files(texts, origins, FilesOutsideShard(plan, self.shard, self.requests)))
            self.requests.imported.clear()
        self._sweeps_done += 1
        return self._sweeps[self._sweeps_done - 1]

    def _changed_by_others(self, plan: ShardPlan) -> list[str]:
        """The files that this shard reads, and that their own shard has edited since."""
        borrowed = self.shard.visible - self.shard.owned
        return [name for name in borrowed if self.loop.files.texts[name] != plan.split_files.texts[name]]
