"""`--verify` and `--verify-models` together."""

from dataclasses import dataclass

from torch_migrate.claims import Proposal, Verifier
from torch_migrate.verify.report import Report


@dataclass(frozen=True)
class Both:
    command: Verifier
    models: Verifier

    def verify(self, proposal: Proposal) -> Report:
        return self.command.verify(proposal).with_models(self.models.verify(proposal))
