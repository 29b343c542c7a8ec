"""`--verify` and `--verify-models` together."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from torch_migrate.claims import Proposal, Verifier
from torch_migrate.evidence import Sightings
from torch_migrate.verify.report import Report


@dataclass(frozen=True)
class Both:
    command: Verifier
    models: Verifier

    def observe(self, proposal: Proposal, files: Collection[Path]) -> Sightings:
        return Sightings.of_all([self.command.observe(proposal, files), self.models.observe(proposal, files)])

    def verify(self, proposal: Proposal) -> Report:
        return self.command.verify(proposal).with_models(self.models.verify(proposal))

    def close(self) -> None:
        try:
            self.models.close()
        finally:
            self.command.close()
