"""Which names each release of torch has, from 1.0 on. `python -m corpus.measure` records them in NAMES_FILE.

A line there has a module, the releases in which some of its names came and went by turns, and those names.
"""

import pkgutil
import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from torch_migrate_codemods.torch_model.version import Version

NAMES_FILE = "recorded_names.txt"
TENSOR = "torch.Tensor"
_WRAPPED = "m"
"""A module such as `torch.backends.cudnn` stands in for the one under this name, whose members it does not list."""
_CLASS = re.compile(r"\._?[A-Z]")
_DOTTED = re.compile(r"torch(?<!\wtorch)(?:\.\w+)+")
"""A pattern that starts with plain text is found many times as fast as one that starts with `\\b`."""


class Missing(NamedTuple):
    """The part of a dotted name that a release lacks."""

    name: str
    removed_in: Version | None
    added_in: Version | None
    """The next release that has it."""


@cache
def _lines() -> dict[str, list[str]]:
    """The rest of the lines of each module. A run asks about few modules, so only theirs are taken apart."""
    found: dict[str, list[str]] = {}
    for line in (pkgutil.get_data(__name__, NAMES_FILE) or b"").decode().splitlines():
        module, _, rest = line.partition(" ")
        found.setdefault(module, []).append(rest)
    return found


@cache
def _turns(module: str) -> dict[str, tuple[Version, ...]]:
    """For each name of a module, the releases in which it came and went."""
    found: dict[str, tuple[Version, ...]] = {}
    for releases, *names in map(str.split, _lines().get(module, ())):
        found.update(dict.fromkeys(names, _releases(releases)))
    return found


@cache
def _releases(listed: str) -> tuple[Version, ...]:
    return tuple(map(Version.parse, listed.split(",")))


def is_complete(owner: str) -> bool:
    """Whether all of its names are recorded. Of a class, and of what depends on the platform, only the removed are."""
    return owner == TENSOR or not _CLASS.search(owner)


def missing(dotted: str, release: Version, *, is_module: bool = False) -> Missing | None:
    """The first part of a name that the release lacks. None if it has all of it that lies in recorded modules."""
    module, *parts = dotted.split(".")
    for part in parts:
        if module not in _lines() or part.startswith("__"):
            return None
        turns = _turns(module).get(part, ())
        if not turns and (not is_complete(module) or _WRAPPED in _turns(module)):
            return None
        module = f"{module}.{part}"
        if (passed := bisect_right(turns, release)) % 2 == 0:
            return Missing(module, turns[passed - 1] if passed else None, next(iter(turns[passed:]), None))
    members = _turns(dotted).values() if is_module else ()
    if members and not any(bisect_right(turns, release) % 2 for turns in members):  # A function has taken its name.
        return Missing(dotted, max(turns[-1] for turns in members), None)
    return None


def homes(name: str) -> list[str]:
    """The modules of the newest release that have a name, the shortest first."""
    mentioning = (module for module, lines in _lines().items() if name in "".join(lines))
    return sorted((module for module in mentioning if len(_turns(module).get(name, ())) % 2), key=len)


@cache
def lost_methods() -> frozenset[str]:
    """The attributes that some release removed from tensors, or from a class of torch's."""
    classes = (owner for owner in _lines() if owner == TENSOR or not (is_complete(owner) or owner == "torch._C"))
    lines = (line.split() for owner in classes for line in _lines()[owner])
    return frozenset(name for releases, *names in lines if "," in releases for name in names)


def removed_later(texts: Iterable[str], release: Version) -> Missing | None:
    """A public name that one of the texts spells out in full, and that a release after this one removed."""
    for dotted in sorted({name for text in texts for name in _DOTTED.findall(text) if "._" not in name}):
        module, _, name = dotted.rpartition(".")
        turns = _turns(module).get(name, ())
        if turns and len(turns) % 2 == 0 and turns[-2] <= release < turns[-1]:
            return Missing(dotted, turns[-1], None)
    return None
