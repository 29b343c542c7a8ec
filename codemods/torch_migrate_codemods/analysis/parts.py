"""Split a project into parts that cannot affect each other, so that each is analysed alone."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from torch_migrate_codemods.analysis.files import Files

_IMPORT = re.compile(r"\bfrom[ \t]+(\.*)([\w.]*)[ \t]+import\b[ \t(]*([\w, \t]*)|\bimport[ \t]+([\w., \t]+)")
_DYNAMIC = ("import_module", "__import__", "load_source", "spec_from_file_location")


def parts_of(texts: Mapping[str, str], *, are_installed: bool = False) -> list[list[str]]:
    """A part is a set of whole folders. Imports join folders, and so does belonging to one package.

    Packages that are installed side by side were written apart, and stay so.
    """
    files = Files(texts)
    folders = defaultdict(list)
    for path in texts:
        folders[posixpath.dirname(path)].append(path)
    neighbours = defaultdict(set)
    for folder, paths in folders.items():
        for other in folders.keys() & _linked(folder, paths, files):
            if not are_installed or other.partition("/")[0] == folder.partition("/")[0]:
                neighbours[folder].add(other)
                neighbours[other].add(folder)
    parts, seen = [], set()
    for first in folders:
        if first not in seen:
            seen.add(first)
            part = [first]
            for folder in part:
                part += neighbours[folder] - seen
                seen |= neighbours[folder]
            parts.append(sorted(path for folder in part for path in folders[folder]))
    return parts


def _linked(folder: str, paths: list[str], files: Files) -> Iterator[str]:
    """The folders that the files of this one can import from."""
    parent = posixpath.dirname(folder)
    if folder and files.path_of(parent) == posixpath.join(parent, "__init__.py"):
        yield parent
    texts = [files.texts[path] for path in paths]
    if any(word in text for text in texts for word in _DYNAMIC):
        yield from (posixpath.dirname(path) for path in files.texts if path.startswith(posixpath.join(folder, "")))
    lines = {line for text in texts for line in text.split("\n") if "import" in line}
    for level, dotted in {module for line in lines for module in _modules(line)}:
        for module in files.candidates(paths[0], level, dotted):
            yield from (module, posixpath.dirname(module))


def _modules(line: str) -> Iterator[tuple[int, str]]:
    for dots, module, members, modules in _IMPORT.findall(line):
        names = [words[0] for item in (members or modules).split(",") if (words := item.split())]
        if modules:
            yield from ((0, name) for name in names)
        else:
            yield len(dots), module
            yield from ((len(dots), f"{module}.{name}".lstrip(".")) for name in names)
