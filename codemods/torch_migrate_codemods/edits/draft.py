"""The changes that one fix makes, as positions and text, so that they outlive the syntax tree."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from torch_migrate_codemods.syntax.document import Document


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class Shift(NamedTuple):
    """Keeps a continuation line aligned with its bracket after the text that ends at `cause` changed width."""

    line: int
    columns: int
    cause: int


class Wrap(NamedTuple):
    """Puts whole lines under a `with`."""

    first: int
    last: int
    header: str
    indent: str
    unit: str
    follows: int
    """The last line of the statement before it in the same block, or 0."""
    verbatim: frozenset[int]


class Removal(NamedTuple):
    """Deletes a statement, unless that would leave its block empty."""

    deletion: Splice
    placeholder: Splice
    block: int
    block_size: int


Change = Splice | Shift | Wrap | Removal


@dataclass
class Draft:
    document: Document
    changes: dict[str, list[Change]] = field(default_factory=dict)
    """By path: a fix can span files."""

    def add(self, *changes: Change) -> None:
        self.changes.setdefault(self.document.path, []).extend(changes)


Edit = Callable[[Draft], None]


def elsewhere(document: Document, edit: Edit) -> Edit:
    """An edit to a file that need not be the one with the finding."""
    return lambda draft: edit(Draft(document, draft.changes))
