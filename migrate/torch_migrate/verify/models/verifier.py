"""Verify a migration class by class."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import replace

from torch_migrate.claims import Proposal
from torch_migrate.probe.models.recipe import Recipe
from torch_migrate.verify.edits import Edit, FileDiff
from torch_migrate.verify.models import supplied
from torch_migrate.verify.models.classes import Project
from torch_migrate.verify.models.forks import ForkingRunner
from torch_migrate.verify.models.judge import ModelJudge
from torch_migrate.verify.options import ModelOptions, RunOptions
from torch_migrate.verify.report import Model, Report
from torch_migrate.verify.runs import scratch_folder
from torch_migrate.verify.trial import Change, Trial
from torch_migrate.verify.workspace import Program
from torch_migrate.workspace import Workspace


class ModelVerifier:
    def __init__(self, spaces: Sequence[Workspace], options: RunOptions, asked: ModelOptions) -> None:
        self.options, self.asked = replace(options, timeout=options.timeout or 60, steps=None), asked
        self.projects = [Project(space) for space in spaces]
        self.given = {t: r for project in self.projects for t, r in supplied.from_settings(project).items()}
        self.given |= supplied.from_command_line(asked.models, self.projects)

    def verify(self, proposal: Proposal) -> Report:
        diffs = [FileDiff(path, path.read_bytes(), path, new) for path, new in proposal.contents.items()]
        models = []
        executed: set[Edit] = set()
        with scratch_folder() as scratch:
            pythons = {self.options.python, self.options.before_python or self.options.python}
            with contextlib.closing(ForkingRunner(scratch, self.options.timeout or 60, pythons)) as runner:
                for project in self.projects:
                    for target in project.targets:
                        given = self.given.get(target, Recipe())
                        recipe = Recipe(given.constructor or target.name + "()", given.inputs or ["4x4"])
                        task = {
                            "root": str(project.root),
                            "path": str(target.path),
                            "name": target.name,
                            "recipe": recipe,
                            "wanted": {str(p): sorted(n) for p, n in project.wanted.items()},
                            "megabytes": self.asked.megabytes,
                        }
                        before = Program(json.dumps(task), target.path.parent, project.root)
                        change = Change(before, replace(before, overlay=proposal.contents), proposal.original, diffs)
                        trial = Trial(change, self.options, "cpu", runner)
                        outcome = ModelJudge(trial).decide()
                        executed |= trial.executed
                        runner.forget()
                        models.append(Model(target.path, target.line, target.name, [outcome], recipe))
        edits = [edit for diff in diffs for edit in diff.edits()]
        return Report.of_models(models, edits, [edit for edit in edits if edit not in executed])
