"""What a rule reports: a violation, and its fix."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from torch_migrate_codemods.analysis.ir.terms import Term
from torch_migrate_codemods.edits import Edit
from torch_migrate_codemods.torch_model.symptom import Symptom


class Safety(str, Enum):
    SAFE = "safe"
    UNSAFE = "unsafe"
    MANUAL = "manual"


class Fix(NamedTuple):
    safety: Safety
    advice: str
    """What the edits do, or for a manual fix the choices."""
    edits: Sequence[Edit] = ()
    is_provable: bool = False
    """Whether it is unsafe only for want of a fact that a run can supply."""


def safe(advice: str, *edits: Edit) -> Fix:
    """A fix that is applied by default."""
    return Fix(Safety.SAFE, advice, edits)


def unsafe(advice: str, *edits: Edit) -> Fix:
    """A fix that needs the user's consent, since it changes the numbers of code that runs."""
    return Fix(Safety.UNSAFE, advice, edits)


def likely(advice: str, *edits: Edit) -> Fix:
    """An unsafe fix that rests on a likely fact, and that a run can therefore confirm."""
    return Fix(Safety.UNSAFE, advice, edits, is_provable=True)


def safe_if(proven: bool, advice: str, *edits: Edit) -> Fix:
    return (safe if proven else likely)(advice, *edits)


def manual(choices: str) -> Fix:
    """No edit: only the author can choose."""
    return Fix(Safety.MANUAL, choices)


@dataclass(frozen=True)
class Violation:
    """What a rule finds at a node. The checker places it as a `Diagnostic`, which users see as a finding."""

    node: ast.AST
    message: str
    fix: Fix
    related: Mapping[str, Term] = field(default_factory=dict)
    """The other ends of the fault, each under a phrase that reads well before "at line N"."""
    fades: bool = False
    """Whether the evidence for it disappears as the rest is migrated. If it is not fixed, a note is left."""
    symptoms: tuple[Symptom, ...] = ()
    """How the code fails on today's torch, if it does."""
