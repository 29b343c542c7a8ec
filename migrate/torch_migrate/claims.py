"""What the static side tells verification about a migration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch_migrate_codemods.symptom import Symptom
from torch_migrate_codemods.version import Version


@dataclass(frozen=True)
class Prediction:
    """A finding's claim that the original fails in one of some ways."""

    path: Path
    line: int
    rule: str
    symptoms: tuple[Symptom, ...]
    places: tuple[tuple[Path, int], ...]
    """The other ends of the fault, such as the `backward()` that raises."""


@dataclass(frozen=True)
class Original:
    """What analysis knows of the program before the change."""

    version: Version
    reason: str
    predictions: Sequence[Prediction]


@dataclass(frozen=True)
class Proposal:
    """A migration that has not been written. All paths are absolute."""

    root: Path
    contents: Mapping[Path, bytes]
    original: Original
