"""The analysis of a whole program, put together from its layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch_migrate_codemods.analysis.autograd.carried_state import CarriedState
from torch_migrate_codemods.analysis.autograd.cuts import Cuts
from torch_migrate_codemods.analysis.autograd.graph_flow import GraphFlow
from torch_migrate_codemods.analysis.autograd.optimizers import Optimizers
from torch_migrate_codemods.analysis.autograd.overwrites import Overwrites
from torch_migrate_codemods.analysis.autograd.saved_tensors import SavedTensors
from torch_migrate_codemods.analysis.autograd.training_loops import TrainingLoops
from torch_migrate_codemods.analysis.project.files import Files
from torch_migrate_codemods.analysis.resolve.call_order import CallOrder
from torch_migrate_codemods.analysis.resolve.calls import Calls
from torch_migrate_codemods.analysis.resolve.names import Names
from torch_migrate_codemods.analysis.resolve.points_to import PointsTo
from torch_migrate_codemods.analysis.values.aliases import Aliases
from torch_migrate_codemods.analysis.values.call_sensitive import CallSensitiveRanks
from torch_migrate_codemods.analysis.values.infer import ValueInference
from torch_migrate_codemods.analysis.values.observed import ObservedInference, ObservedValues
from torch_migrate_codemods.torch_model.version import Version


class Analysis:
    """All layers of the analysis, over one set of files. It follows their edits: the store drops stale answers."""

    def __init__(
        self, files: Files, version_of: Callable[[str], Version], values: ValueInference | None = None
    ) -> None:
        self.files, self.version_of = files, version_of
        self.unguided = self
        """The analysis of the source alone, without what a run observed."""
        self.values = values or ValueInference(Aliases(Calls(PointsTo(Names(files)))))
        self.aliases, self.calls = self.values.aliases, self.values.calls
        self.objects, self.names = self.values.objects, self.values.names
        self.ranks = CallSensitiveRanks(self.values)
        self.gradients = GraphFlow(self.values)
        self.models = Optimizers(self.values)
        self.order = CallOrder(self.calls)
        self.cuts = Cuts(self.gradients, self.order)
        self.saving = SavedTensors(self.gradients)
        self.overwrites = Overwrites(self.saving, self.models, self.order)
        self.training_loops = TrainingLoops(self.saving, self.models, self.order)
        self.carried_state = CarriedState(self.training_loops)
        self.rule_answers: dict[object, Any] = files.store.register({})
        """What the rules and their `project_wide` helpers have found since the last edit."""

    def guided(self, evidence: ObservedValues) -> Analysis:
        """An analysis of the same files whose values take into account what a run observed."""
        project = Analysis(self.files, self.version_of, ObservedInference(self.values, evidence))
        project.unguided = self
        return project

    def is_exported(self, path: str, name: str) -> bool:
        """Whether another file uses a module-level name of this one."""
        if self.files.is_imported_externally(path, name):
            return True
        if not self.files.importers(path, name):
            return False
        bindings = self.files.lowered(path).module.bindings.get(name, ())
        return any(reader.path != path for binding in bindings for reader in self.names.readers(binding))
