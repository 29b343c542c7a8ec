"""The rules, found by their decorator."""

import ast
import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any, TypeVar

from torch_migrate_codemods.context import RuleContext
from torch_migrate_codemods.findings import Violation
from torch_migrate_codemods.torch_model.symptom import Symptom
from torch_migrate_codemods.torch_model.version import TODAY, Version

Check = Callable[[Any, RuleContext], Violation | Iterable[Violation] | None]
C = TypeVar("C", bound=Check)


class Stage(IntEnum):
    """Fixes are made a stage at a time, because later stages remove the idioms that earlier ones take as evidence."""

    PREPARE = 0
    """The fixes for Python 2, which a file no longer looks like after any edit, and those that the rest build on."""
    MEANING = 1
    """Spell out what the old idioms implied."""
    IDIOMS = 2
    """Remove the idioms."""
    FAULTS = 3
    """Repair the graph of the code that results."""


@dataclass(frozen=True, eq=False)
class Rule:
    code: str
    name: str
    on: tuple[type[ast.AST], ...]
    stage: Stage
    symptoms: tuple[Symptom, ...]
    check: Check
    named: frozenset[str] = frozenset()
    """If given, the names, attributes, calls and keywords with another identifier are not checked."""
    needs: tuple[str, ...] = ()
    """If given, the files that have none of these texts are not checked."""
    changed_in: Version | None = None
    """The release in which the behaviour changed. Code for that release or a later one is not checked."""
    is_prerequisite: bool = False
    """Whether a file with this finding does not compile until it is fixed."""
    is_opt_in: bool = False
    """Whether it is used only when selected by its full code or its name."""

    def __reduce__(self) -> tuple[Callable[[str], "Rule"], tuple[str]]:
        """There is one object for each rule, also after a trip to another process."""
        return _by_code, (self.code,)

    def applies_to(self, version: Version, target: Version = TODAY) -> bool:
        """Whether code written for one release, which has to run on another, is checked."""
        return self.changed_in is None or version < self.changed_in <= target

    @property
    def _sections(self) -> list[str]:
        return re.split(r"^(Before|After|Kept|Reported):\n", inspect.getdoc(self.check) or "", flags=re.MULTILINE)

    @property
    def explanation(self) -> str:
        return self._sections[0].strip()

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]

    @property
    def examples(self) -> list[tuple[str, str]]:
        """The code under the docstring's headings: Before with its After, Kept, and Reported."""
        import textwrap

        parts = self._sections[1:]
        return [(parts[i], textwrap.dedent(parts[i + 1]).strip("\n") + "\n") for i in range(0, len(parts), 2)]


_RULES: dict[str, Rule] = {}


def rule(
    code: str,
    name: str,
    *,
    on: type[ast.AST] | tuple[type[ast.AST], ...],
    stage: Stage = Stage.IDIOMS,
    symptoms: tuple[Symptom, ...] = (),
    named: Iterable[str] = (),
    needs: str | tuple[str, ...] = (),
    changed_in: tuple[int, int] | None = None,
    is_prerequisite: bool = False,
    is_opt_in: bool = False,
) -> Callable[[C], C]:
    """Register a check, to be called on each node of the given types. Its docstring is its documentation."""

    def register(check: C) -> C:
        if code in _RULES:
            raise ValueError(f"two rules have the code {code}")
        kinds = on if isinstance(on, tuple) else (on,)
        texts = (needs,) if isinstance(needs, str) else needs
        release = Version(*changed_in) if changed_in else None
        _RULES[code] = Rule(
            code, name, kinds, stage, symptoms, check, frozenset(named), texts, release, is_prerequisite, is_opt_in
        )
        return check

    return register


@cache
def all_rules() -> tuple[Rule, ...]:
    package = importlib.import_module("torch_migrate_codemods.rules")
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
    return tuple(_RULES[code] for code in sorted(_RULES))


def _by_code(code: str) -> Rule:
    return next(rule for rule in all_rules() if rule.code == code)


def matching(selector: str) -> list[Rule]:
    """The rules with a code, a code prefix or a name. ValueError if there are none."""
    rules = all_rules()
    found = [r for r in rules if r.code.startswith(selector.upper()) or selector.lower() in (r.name, "all")]
    if found and selector:
        return found
    import difflib

    known = [word for r in rules for word in (r.code, r.name)]
    as_code = selector.upper().replace("O", "0")
    nearest = [as_code] if as_code in known else difflib.get_close_matches(selector, known, n=1)
    raise ValueError(f"no rule is called {selector!r}" + (f"; did you mean {nearest[0]}?" if nearest else ""))


def selected(select: Iterable[str] = (), ignore: Iterable[str] = (), extend: Iterable[str] = ()) -> list[Rule]:
    """The rules to use. No prefix selects an opt-in rule, nor does `ALL`."""
    wanted = {
        r
        for selector in [*(list(select) or ["all"]), *extend]
        for r in matching(selector)
        if not r.is_opt_in or selector.lower() in (r.code.lower(), r.name)
    }
    wanted -= {r for selector in ignore for r in matching(selector)}
    return [r for r in all_rules() if r in wanted]
