"""The `[tool.torch-migrate]` table of a pyproject.toml."""

import math
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from torch_migrate.errors import UsageError
from torch_migrate.project.ignore_patterns import Patterns
from torch_migrate.text import shown
from torch_migrate_codemods.registry import matching
from torch_migrate_codemods.torch_model.version import Version

T = TypeVar("T")

FILE_NAME = "pyproject.toml"
FORMATS = ("text", "json", "sarif", "github")


@dataclass(frozen=True)
class Config:
    """The settings in one pyproject.toml. Path patterns are relative to that file's folder."""

    path: Path = Path(FILE_NAME)
    version: Version | None = None
    target: Version | None = None
    select: Sequence[str] = ()
    extend_select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    unsafe_fixes: bool = False
    exclude: Sequence[str] = ()
    force_exclude: bool = False
    respect_gitignore: bool = True
    per_file_from: Mapping[str, Version] = field(default_factory=dict)
    per_file_ignores: Mapping[str, Sequence[str]] = field(default_factory=dict)
    baseline: Path | None = None
    run_defaults: Mapping[str, Any] = field(default_factory=dict)
    """Defaults for the options that apply to a whole run, by their `argparse` destination."""


def read(path: Path) -> Config | None:
    """The settings in a pyproject.toml, if it has any. UsageError if they are wrong."""
    try:
        table = _table(path)
        if table is None or table.keys() == {"models"}:  # Saving models must not hide the settings further up.
            return None
        return _config(path, {key: _checked(key, value) for key, value in table.items()})
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{shown(path)}: {error}") from None


def _table(path: Path) -> dict[str, Any] | None:
    data = path.read_bytes() if os.path.isfile(path) else b""
    if not re.search(rb"torch[-_]migrate", data.replace(b"\0", b"")):
        return None
    if b"\0" in data:
        raise ValueError("is not valid TOML: it looks like UTF-16; save it as UTF-8")
    from decimal import Decimal

    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        # As a float, `from = 1.10` would be torch 1.1.
        tools = tomllib.loads(data.decode("utf-8-sig"), parse_float=Decimal).get("tool")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not valid TOML: {error}") from None
    if not isinstance(tools, dict):
        return None
    if "torch_migrate" in tools:
        raise ValueError("there is no table [tool.torch_migrate]; did you mean [tool.torch-migrate]?")
    if not isinstance(table := tools.get("torch-migrate"), dict | None):
        raise ValueError("[tool.torch-migrate] must be a table")
    return table


def _checked(key: str, value: object) -> Any:
    if key not in KEYS:
        import difflib

        nearest = difflib.get_close_matches(key.lower(), KEYS, n=1)
        hint = f"did you mean `{nearest[0]}`?" if nearest else f"the keys are {', '.join(KEYS)}"
        raise ValueError(f"unknown key `{key}` in [tool.torch-migrate]; {hint}")
    try:
        return KEYS[key](value)
    except ValueError as error:
        raise ValueError(f"`{key}` in [tool.torch-migrate]: {error}") from None


def _config(path: Path, table: dict[str, Any]) -> Config:
    values = {key.replace("-", "_"): value for key, value in table.items() if key != "models"}
    values["version"] = values.pop("from", None)
    values["target"] = values.pop("to", None)
    values["exclude"] = [*values.get("exclude", ()), *values.pop("extend_exclude", ())]
    for key in values.keys() & {"baseline", "before_requirements", "report"}:
        values[key] = path.parent / values[key]
    for key in values.keys() & {"python", "before_python"}:
        if os.path.dirname(values[key]):  # A bare name is looked up on the PATH.
            values[key] = str(path.parent / os.path.expanduser(values[key]))
    run_defaults = {key: values.pop(key) for key in list(values) if key not in Config.__dataclass_fields__}
    return Config(path, **values, run_defaults=run_defaults)


# Each of these takes a value from the file, and gives it in the form that is used, or raises ValueError.


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("must be a string that is not empty")
    return value


def _texts(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError("must be a list of strings")
    return value


def _count(value: object) -> int:
    if type(value) is not int or value < 1:
        raise ValueError("must be a whole number, at least 1")
    return value


def _seconds(value: object) -> float:
    from decimal import Decimal

    if isinstance(value, bool) or not isinstance(value, int | Decimal) or not 0 < float(value) < math.inf:
        raise ValueError("must be a positive number of seconds")
    return float(value)


def _version(value: object) -> Version:
    return Version.parse(str(value))


def _rules(value: object) -> list[str]:
    for selector in (selectors := _texts(value)):
        matching(selector)
    return selectors


def _some_rules(value: object) -> list[str]:
    if value == []:
        raise ValueError("must name a rule; leave it out to use them all")
    return _rules(value)


def _patterns(value: object) -> list[str]:
    Patterns.of_user(Path(), patterns := _texts(value))
    return patterns


def _one_of(*choices: str) -> Callable[[object], str]:
    def check(value: object) -> str:
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}, not {value!r}")
        return value

    return check


def _by_pattern(check_each: Callable[[object], T]) -> Callable[[object], dict[str, T]]:
    def check(value: object) -> dict[str, T]:
        if not isinstance(value, dict):
            raise ValueError("must be a table whose keys are path patterns")
        return {pattern: check_each(value[pattern]) for pattern in _patterns(list(value))}

    return check


KEYS: dict[str, Callable[[object], object]] = {
    "from": _version,
    "to": lambda value: Version.parse_target(str(value)),
    "select": _some_rules,
    "extend-select": _rules,
    "ignore": _rules,
    "unsafe-fixes": _flag,
    "exclude": _patterns,
    "extend-exclude": _patterns,
    "force-exclude": _flag,
    "respect-gitignore": _flag,
    "per-file-from": _by_pattern(_version),
    "per-file-ignores": _by_pattern(_rules),
    "baseline": _text,
    "format": _one_of(*FORMATS),
    "quiet": _flag,
    "exit-zero": _flag,
    "report": _text,
    "verify": _text,
    "verify-models": _flag,
    "models": lambda value: value,  # Verification reads and checks these itself.
    "python": _text,
    "before-python": _text,
    "before-torch": _version,
    "before-requirements": _text,
    "device": _one_of("cpu", "cuda", "all"),
    "steps": _count,
    "batches": _count,
    "fake-data": _flag,
    "timeout": _seconds,
}
