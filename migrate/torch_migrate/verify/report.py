"""What a verification found, as text and as JSON."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from torch_migrate.errors import Exit
from torch_migrate.report.plain import printable, shown
from torch_migrate.verify.compare import Difference
from torch_migrate.verify.edits import Edit, by_file
from torch_migrate.verify.traces import Place

_COUNTED = {
    "backward": ("gradients", "gradient"),
    "step": ("parameters", "parameter update"),
    "final": ("final_values", "final value"),
    "forward": ("outputs", "module output"),
    "loss": ("losses", "loss value"),
    "print": ("printed_numbers", "printed number"),
}


class Verdict(Enum):
    """From the best to the one that wins when devices disagree."""

    MATCH = "match"
    REPAIRED = "repaired"
    MISMATCH = "mismatch"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Outcome:
    """The verdict on one device."""

    device: str
    verdict: Verdict
    reason: str
    reference: str | None = None
    compared: Mapping[str, int] = field(default_factory=dict)
    difference: Difference | None = None
    notes: Sequence[str] = ()
    output: str | None = None
    """The end of a failed run's output, with its traceback."""
    required: bool = True
    """False for a GPU that was not asked for by name, and is absent or went unused."""

    def to_json(self) -> dict[str, object]:
        return {
            "device": self.device,
            "verdict": self.verdict.value if self.required else "skipped",
            "reason": self.reason,
            "reference": self.reference,
            "compared": {key: self.compared.get(kind, 0) for kind, (key, _) in _COUNTED.items()},
            "difference": self.difference and _difference_json(self.difference),
            "notes": list(self.notes),
            "output": self.output,
        }

    def lines(self) -> list[str]:
        if not self.required:
            return [f"{self.device}: not verified: {self.reason}"]
        lines = [f"{self.verdict.value} on {self.device}: {self.reason}"]
        if self.reference:
            lines.append(f"  reference: {self.reference}")
        if self.difference:
            where = f", {show(self.difference.place)}" if self.difference.place else ""
            lines.append(f"  at step {self.difference.step}{where}: {self.difference.message}")
        counts = [count(self.compared[kind], noun) for kind, (_, noun) in _COUNTED.items() if self.compared.get(kind)]
        if counts:
            lines.append("  agreed: " + ", ".join(counts))
        lines += [f"  note: {note}" for note in self.notes]
        return lines + [f"  | {line}" for line in (self.output or "").splitlines()]


@dataclass(frozen=True)
class Report:
    outcomes: Sequence[Outcome]
    edits: Sequence[Edit]
    unexecuted: Sequence[Edit]

    @property
    def verdict(self) -> Verdict:
        return max((outcome.verdict for outcome in self.outcomes if outcome.required), key=list(Verdict).index)

    @property
    def passed(self) -> bool:
        return self.verdict in (Verdict.MATCH, Verdict.REPAIRED)

    @property
    def exit(self) -> Exit:
        return Exit.CLEAN if self.passed else Exit.FINDINGS if self.verdict is Verdict.MISMATCH else Exit.INCONCLUSIVE

    def to_json(self) -> dict[str, object]:
        return {
            "verdict": self.verdict.value,
            "devices": [outcome.to_json() for outcome in self.outcomes],
            "edits": {
                "total": len(self.edits),
                "executed": len(self.edits) - len(self.unexecuted),
                "not_executed": [
                    {"path": shown(edit.path), "line": edit.line, "removed": edit.removed} for edit in self.unexecuted
                ],
            },
        }

    def lines(self) -> list[str]:
        lines = [line for outcome in self.outcomes for line in outcome.lines()]
        if self.edits:
            executed = len(self.edits) - len(self.unexecuted)
            lines.append(f"executed {executed} of {count(len(self.edits), 'edited line')}")
        for removed, label in ((False, "not executed"), (True, "not executed, and removed")):
            for path, numbers in by_file(edit.place for edit in self.unexecuted if edit.removed == removed).items():
                lines.append(f"  {label}: {shown(Path(path))}:{_ranges(numbers)}")
        return list(map(printable, lines))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def show(place: Place) -> str:
    return f"{shown(place[0])}:{place[1]}"


def _ranges(numbers: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def _difference_json(difference: Difference) -> dict[str, object]:
    error, scale = (x if x is not None and math.isfinite(x) else None for x in (difference.error, difference.scale))
    return {
        "kind": difference.kind,
        "step": difference.step,
        "tensor": difference.name,
        "error": error,
        "scale": scale,
        "path": difference.place and shown(difference.place[0]),
        "line": difference.place and difference.place[1],
        "message": difference.message,
    }
