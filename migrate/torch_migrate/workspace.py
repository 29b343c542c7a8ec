"""Find the files to work on, and the project around them."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch_migrate.errors import UsageError
from torch_migrate.sources import FileError, Source
from torch_migrate_codemods.analysis.era import PIN_FILES, Pin, find_pins

_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_OTHER_FORMATS = {".ipynb": "notebooks are not migrated yet", ".pyc": "it is compiled", ".pyx": "it is Cython"}


@dataclass
class Workspace:
    """One project. Its files are named by their path from the root."""

    root: Path
    targets: list[str] = field(default_factory=list)
    """The files that were asked for. The others are read for what they tell about these."""
    sources: dict[str, Source] = field(default_factory=dict)
    pins: list[Pin] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)

    @property
    def home(self) -> Path:
        """The root, unless the whole project is one package and the root only serves its imports."""
        tops = {name.partition("/")[0] for name in self.sources}
        only = self.root / tops.pop() if len(tops) == 1 else self.root
        return (
            only
            if _is_package(only) and not _is_root(self.root) and not os.path.exists(self.root / "setup.py")
            else self.root
        )

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def texts(self) -> dict[str, str]:
        return {name: source.text for name, source in self.sources.items()}


def load(paths: Sequence[Path]) -> list[Workspace]:
    """A workspace for each project that the paths touch."""
    errors: list[FileError] = []
    targets: dict[Path, dict[Path, None]] = {}
    shallow = set()
    for given in sorted(map(_existing, paths), key=lambda path: len(path.parts)):
        folder = given if given.is_dir() else given.parent
        fallback = next((root for root in targets if root in (folder, *folder.parents) and root not in shallow), None)
        fallback = fallback or _above_packages(folder)
        if fallback != given and fallback not in targets and not _is_root(fallback):
            shallow.add(fallback)
        for path in _python_files(given, lambda _: True, errors) if given.is_dir() else [given]:
            root = next((parent for parent in path.parents if _is_root(parent)), fallback)
            targets.setdefault(root, {})[path] = None
    workspaces = [_read(root, list(files), root in shallow) for root, files in targets.items()]
    return [*workspaces, Workspace(Path.cwd(), errors=errors)] if errors else workspaces


def _existing(path: Path) -> Path:
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder")
    if not path.is_dir() and (path.suffix in _OTHER_FORMATS or not path.is_file()):
        raise UsageError(f"{path}: not a Python source file: {_OTHER_FORMATS.get(path.suffix, 'it is a special file')}")
    return path.resolve()


def _is_root(folder: Path) -> bool:
    return os.path.exists(folder / "pyproject.toml") or os.path.exists(folder / ".git")


def _is_package(folder: Path) -> bool:
    return os.path.exists(folder / "__init__.py")


def _above_packages(folder: Path) -> Path:
    while _is_package(folder) and folder.parent != folder:
        folder = folder.parent
    return folder


def _python_files(top: Path, enters: Callable[[Path], bool], errors: list[FileError]) -> Iterator[Path]:
    """Links are not followed, and hidden folders and virtual environments are passed over."""

    def report(error: OSError) -> None:
        errors.append(FileError(Path(error.filename), f"cannot be read: {error.strerror}"))

    for name, folders, files in os.walk(top, onerror=report):
        here = Path(name)
        folders[:] = [
            folder
            for folder in sorted(folders)
            if not folder.startswith(".")
            and folder not in _SKIPPED_FOLDERS
            and not any(os.path.exists(here / folder / marker) for marker in ("pyvenv.cfg", "conda-meta"))
            and enters(here / folder)
        ]
        paths = (here / file for file in sorted(files) if file.endswith(".py"))
        yield from (path for path in paths if not os.path.islink(path) and os.path.isfile(path))


def _read(root: Path, targets: list[Path], is_shallow: bool) -> Workspace:
    """A shallow root is merely the folder around what was asked for, which may be a home directory."""
    workspace, wanted = Workspace(root), set(targets)
    tops = {path.relative_to(root).parts[0] for path in targets}
    has_script = any(path.parent == root for path in targets)

    def enters(folder: Path) -> bool:
        is_near = folder.relative_to(root).parts[0] in tops or (has_script and _is_package(folder))
        return not _is_root(folder) and (is_near or not is_shallow)

    around = (path for path in _python_files(root, enters, []) if has_script or not is_shallow or path.parent != root)
    for path in sorted(wanted.union(around)):
        try:
            workspace.sources[workspace.name(path)] = Source.read(path)
        except FileError as error:
            workspace.errors += [error] if path in wanted else []
        else:
            workspace.targets += [workspace.name(path)] if path in wanted else []
    workspace.pins = list(_pins(workspace))
    return workspace


def _pins(workspace: Workspace) -> Iterator[Pin]:
    home = workspace.home
    for path in sorted([*home.glob("*"), *home.glob("requirements/*.txt")]):
        if PIN_FILES.fullmatch(path.relative_to(home).as_posix()) and os.path.isfile(path) and os.access(path, os.R_OK):
            yield from find_pins(workspace.name(path), path.read_text("utf-8", errors="replace"))
