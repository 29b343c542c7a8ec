"""Keep a project's result, so that a rerun on unchanged files has nothing to analyse.

A project has one entry for each kind of work. It is gzipped JSON, whose checksum shows damage. The entries lie outside
the project, where a commit cannot bring one that says "no findings".
"""

import contextlib
import gzip
import hashlib
import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import cattrs
from platformdirs import user_cache_path

import torch_migrate
import torch_migrate_codemods
from torch_migrate.engine.types import Result, RunSettings
from torch_migrate.project.atomic_write import write
from torch_migrate.project.sources import FileError
from torch_migrate.project.workspace import Workspace
from torch_migrate_codemods.analysis.project.version_inference import VersionInference
from torch_migrate_codemods.checker import Changes
from torch_migrate_codemods.registry import Rule, all_rules

Work = Callable[[Workspace, RunSettings], Result]

_NOT_STORED = ("requirements", "workspace", "versions", "skipped")
"""The first two are made anew. Only guided runs read the last, and those are never cached."""
_KEPT_SECONDS = 30 * 24 * 3600
_DAMAGE = (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, cattrs.BaseValidationError)


def cached(work: Work) -> Work:
    """`work`, which is skipped where the cache has its result."""

    def run(workspace: Workspace, settings: RunSettings) -> Result:
        commits = {} if settings.version else workspace.last_commits()
        versions = VersionInference(
            workspace.texts(), workspace.pins, settings.version, settings.file_versions, commits
        )
        errors = [(error.path, error.cause, error.line) for error in workspace.errors]
        key = _digest(_tool(), versions, settings, workspace.targets, workspace.holds_installed_packages, errors)
        entry = _folder() / f"{_digest(workspace.root, work.__name__)}.json.gz"
        with contextlib.suppress(*_DAMAGE):
            stored = json.loads(gzip.decompress(entry.read_bytes()))
            if stored["key"] == key:
                return _restored(stored, workspace, versions)
        result = work(workspace, settings)
        with contextlib.suppress(OSError, FileError):  # A cache that cannot be written only costs time.
            _store(entry, key, result)
        return result

    return run


def _folder() -> Path:
    return Path(os.environ.get("TORCH_MIGRATE_CACHE") or user_cache_path("torch-migrate")).absolute() / "results"


@cache
def _tool() -> list[object]:
    """What tells this install from any other, an edited checkout included."""
    files = sorted(
        file for package in (torch_migrate, torch_migrate_codemods) for file in _files_in(package.__path__[0])
    )
    return [sys.version, *((file, (status := os.stat(file)).st_mtime_ns, status.st_size) for file in files)]


def _files_in(top: str) -> Iterator[str]:
    for folder, inner, names in os.walk(top):
        inner[:] = set(inner) - {"__pycache__"}
        yield from (os.path.join(folder, name) for name in names)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=_plain, sort_keys=True).encode()).hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, Rule):
        return value.code
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.name != "progress"}
    return sorted(map(_digest, value)) if isinstance(value, set | frozenset) else str(value)


def _store(entry: Path, key: str, result: Result) -> None:
    parts = {name: _converter().unstructure(getattr(result, name), kind) for name, kind in _stored_fields().items()}
    entry.parent.mkdir(0o700, parents=True, exist_ok=True)
    (entry.parent / ".gitignore").write_text("*\n")
    write(entry, gzip.compress(json.dumps({"key": key, **parts}, default=sorted).encode(), compresslevel=1))
    for other in entry.parent.iterdir():
        if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
            other.unlink()


def _restored(stored: dict[str, Any], workspace: Workspace, versions: VersionInference) -> Result:
    parts = {name: _converter().structure(stored[name], kind) for name, kind in _stored_fields().items()}
    result = Result(workspace, versions, **parts)
    result.errors[: len(workspace.errors)] = workspace.errors  # The summary knows these by their identity.
    return result


def _stored_fields() -> dict[str, Any]:
    return {name: kind for name, kind in get_type_hints(Result).items() if name not in _NOT_STORED}


@cache
def _converter() -> cattrs.Converter:
    rules = {rule.code: rule for rule in all_rules()}
    converter = cattrs.Converter(detailed_validation=False)
    converter.register_unstructure_hook(Rule, lambda rule: rule.code)
    converter.register_structure_hook(Rule, lambda code, _: rules[code])
    converter.register_unstructure_hook(Enum, lambda member: member.name)
    converter.register_structure_hook(Enum, lambda name, kind: kind[name])
    converter.register_unstructure_hook(FileError, lambda error: [str(error.path), error.cause, error.line])
    converter.register_structure_hook(FileError, lambda parts, _: FileError(Path(parts[0]), *parts[1:]))
    converter.register_unstructure_hook_func(lambda kind: kind == Changes, lambda _: {})
    converter.register_structure_hook_func(lambda kind: kind == Changes, lambda *_: {})
    converter.register_structure_hook_func(lambda kind: kind == Collection[int], lambda lines, _: lines)
    return converter
