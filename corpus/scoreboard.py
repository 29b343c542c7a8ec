"""Download the pinned real packages, migrate them, and print a scoreboard. Exits with 1 if a target is missed.

Idioms are counted here by syntax, without the tool's analysis, so that the tool does not mark its own work.
"""

import argparse
import ast
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyflakes.checker
from rich.console import Console
from rich.table import Table

PINS = Path(__file__).with_name("packages.txt")
TARGETS = {"Variable(": 0.95, "volatile=": 0.95, ".data[0]": 0.95, "other .data": 0.80}
NOT_TENSORS = {"self", "args", "utils", "torchtext", "allennlp", "skimage", "response", "db", "row"}
"""The owners of a `.data` that is not a tensor's in these packages (model-labelled)."""


@dataclass
class Census:
    idioms: Counter[str]
    compiling: int
    undefined: Counter[tuple[Path, str]]
    contents: dict[Path, bytes]


def download(cache: Path) -> list[Path]:
    pins = [line for line in PINS.read_text().splitlines() if not line.startswith("#")]
    archives = cache / "archives"
    if len(list(archives.glob("*"))) != len(pins):
        pip = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--require-hashes"]
        subprocess.run([*pip, "-r", str(PINS), "-d", str(archives)], check=True)
    return sorted(archives.iterdir())


def unpack(archive: Path, cache: Path) -> Path:
    tree = cache / "migrated" / re.split(r"-\d", archive.name)[0]
    shutil.rmtree(tree, ignore_errors=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        shutil.unpack_archive(archive, tree, "zip" if archive.suffix == ".whl" else None)
    root = tree if archive.suffix == ".whl" else next(tree.iterdir())
    (root / ".git").mkdir()  # Marks the root, wherever the cache is.
    return root


def idioms(tree: ast.Module) -> Iterator[str]:
    nodes = list(ast.walk(tree))
    names = {"Variable"} | {a.asname for a in nodes if isinstance(a, ast.alias) and a.name == "Variable" and a.asname}
    first_items = set()
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in names:
                yield "Variable("
            case ast.keyword(arg="volatile"):
                yield "volatile="
            case ast.Subscript(value=value, slice=ast.Constant(value=0)):
                first_items.add(value)
            case ast.Attribute(attr="data", value=owner) if ast.unparse(owner).split(".")[-1] not in NOT_TENSORS:
                yield ".data[0]" if node in first_items else "other .data"


def census(root: Path) -> Census:
    found = Census(Counter(), 0, Counter(), {path: path.read_bytes() for path in root.rglob("*.py")})
    for path, data in found.contents.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                compile(data, path, "exec")
                found.compiling += 1
            except SyntaxError:
                data = re.sub(rb"\basync\b", b"async_", data)
            tree = ast.parse(data)
        found.idioms.update(idioms(tree))
        messages = pyflakes.checker.Checker(tree).messages
        found.undefined.update((path, m.message_args[0]) for m in messages if type(m).__name__ == "UndefinedName")
    return found


def apply(root: Path) -> dict[str, list[dict[str, str]]]:
    command = [sys.executable, "-m", "torch_migrate", "--apply", "--format", "json", "."]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    if not run.stdout:
        sys.exit(f"torch-migrate crashed on {root}:\n{run.stderr}")
    report: dict[str, list[dict[str, str]]] = json.loads(run.stdout)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(tempfile.gettempdir(), "torch-migrate-corpus")
    parser.add_argument("--cache", type=Path, default=default, help="where the packages and their migrations go")
    cache = parser.parse_args().cache
    table = Table("package", *TARGETS, "compile", "left", "seconds", box=None)
    had: Counter[str] = Counter()
    left: Counter[str] = Counter()
    failures = []
    for archive in download(cache):
        root = unpack(archive, cache)
        before, start = census(root), time.perf_counter()
        report = apply(root)
        seconds, after = time.perf_counter() - start, census(root)
        failures += [f"{root.name}: {error['path']}: {error['message']}" for error in report["errors"]]
        failures += [f"{path}: `{name}` is undefined" for path, name in after.undefined - before.undefined]
        if after.compiling < len(after.contents):
            failures.append(f"{root.name}: not every file compiles")
        apply(root)
        failures += [f"{p}: a second apply changes it" for p, data in after.contents.items() if p.read_bytes() != data]
        had, left = had + before.idioms, left + after.idioms
        counts = (f"{before.idioms[idiom]} > {after.idioms[idiom]}" for idiom in TARGETS)
        compiling = f"{before.compiling} > {after.compiling} of {len(after.contents)}"
        table.add_row(root.name, *counts, compiling, str(len(report["findings"])), f"{seconds:.1f}")
    gone = {idiom: 1 - left[idiom] / had[idiom] for idiom in TARGETS}
    table.add_row("all", *(f"{had[idiom]} > {left[idiom]}" for idiom in TARGETS))
    table.add_row("gone", *(f"{gone[idiom]:.1%}" for idiom in TARGETS))
    failures += [
        f"less than {target:.0%} of {idiom} is gone" for idiom, target in TARGETS.items() if gone[idiom] < target
    ]
    console = Console(width=120, markup=False, highlight=False)
    console.print(table, f"The migrated packages are in {cache / 'migrated'}", *failures, sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
