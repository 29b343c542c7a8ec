"""The files of a project: their trees and terms, made on demand, and which file an import means."""

import ast
import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final, Protocol, TypeVar

from torch_migrate_codemods.analysis.ir.lower import lower
from torch_migrate_codemods.analysis.ir.terms import LoweredFile, Term
from torch_migrate_codemods.analysis.project.word_index import STAR_IMPORT, WordIndex
from torch_migrate_codemods.analysis.store import Queries, Store, path_query, query
from torch_migrate_codemods.syntax.document import Document
from torch_migrate_codemods.syntax.parse import ParseError

_TORCH_IMPORT: Final = re.compile(r"(?m)(?:^|[;:])[ \t]*(?:from|import)[ \t][\w, .]*\btorch(?:vision|text|net)?\b")
_NEVER_LOCAL: Final = {"torch", "numpy"}
_CHARACTERS_KEPT: Final = 2_000_000

V = TypeVar("V")
Origins = Mapping[str, Sequence[int] | None]
"""For each file that was edited, the line of the original that each line stems from."""


class ExternalFiles(Protocol):
    """The project's files that an analysis leaves out, because all of them would not fit into memory."""

    @property
    def paths(self) -> Iterable[str]: ...

    def texts_with(self, word: str) -> list[str]: ...

    def reach(self, path: str) -> bool:
        """Whether the imports of one of them can lead to the analysed file at `path`."""

    def uses(self, path: str, name: str) -> bool:
        """Whether one of them may use a name that the file at `path` defines."""

    def imports(self, path: str, name: str) -> bool:
        """Whether one of them may import a name from the file at `path`."""

    def want(self, path: str, name: str) -> None:
        """Request a new analysis that includes the files which may use a name, unless they are too many."""


class Files(Queries):
    """Source texts by path. Paths are relative to the project's root, with forward slashes."""

    def __init__(
        self, texts: Mapping[str, str], origins: Origins | None = None, external: ExternalFiles | None = None
    ) -> None:
        self.texts = {**dict.fromkeys(external.paths if external else (), ""), **texts}
        """An external file is listed with an empty text, so that imports of it resolve."""
        self._external = external
        self.origins = dict(origins or {})
        self.store = Store()
        self._documents: dict[str, Document] = {}
        self._size = 0
        self._words: WordIndex | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return Files, (self.texts, self.origins)

    def update(self, *documents: Document) -> None:
        """Replace the texts of files, and drop the answers that this makes stale. Their old terms must not be used."""
        self._replace({document.path: document.text for document in documents})
        for document in documents:
            self.origins[document.path] = document.origins
            self._keep(document)

    def restore(self, originals: Mapping[str, str]) -> None:
        """Undo all updates."""
        self._replace({path: originals[path] for path in self.origins})
        for path in self.origins.keys() & self._documents.keys():
            self._size -= len(self._documents.pop(path).text)
        self.origins = {}

    def _replace(self, texts: dict[str, str]) -> None:
        for path, text in texts.items():
            self.words.replace(path, text)
            self.texts[path] = text
        self.store.invalidate(texts)

    def document(self, path: str) -> Document:
        """The file's syntax tree, or ParseError. Only the latest are kept: trees are large."""
        return self._keep(self._documents.get(path) or Document(path, self.texts[path], origins=self.origins.get(path)))

    def _keep(self, document: Document) -> Document:
        replaced = self._documents.pop(document.path, None)
        self._documents[document.path] = document
        self._size += len(document.text) - (len(replaced.text) if replaced else 0)
        while self._size > _CHARACTERS_KEPT and len(self._documents) > 1:
            self._size -= len(self._documents.pop(next(iter(self._documents))).text)
        return document

    def lowered(self, path: str) -> LoweredFile:
        """The file's terms and scopes; none if it cannot be parsed."""
        return self.store.of_file(path, lower, lambda: self._lower(path))

    def _lower(self, path: str) -> LoweredFile:
        try:
            return lower(path, self.document(path).tree)
        except (ParseError, RecursionError):
            return lower(path, ast.Module([], []))

    def give_up(self, start: Term) -> Term:
        """Record that a search from a term has run out of its budget. Returns what stands for all that it missed."""
        self.store.over_budget.add(start.path)
        return start.scope.file.unseen

    def about_text(self, question: Callable[[str], V], path: str) -> V:
        """The answer of a function for a file's text."""
        return self.store.of_file(path, question, lambda: question(self.texts[path]))

    @property
    def words(self) -> WordIndex:
        self._words = self._words or WordIndex(self.texts)
        return self._words

    def mentioning(self, word: str) -> list[str]:
        return self.words.mentioning(word)

    def texts_with(self, word: str) -> list[str]:
        """The text of every file that mentions a word, external files included."""
        return [self.texts[path] for path in self.mentioning(word)] + self.external_texts_with(word)

    @query
    def has_import_of(self, package: str) -> bool:
        statement = re.compile(rf"^[ \t]*(from|import([ \t]+[\w. ]+,)*)[ \t]*\b{package}\b", re.MULTILINE)
        return any(map(statement.search, self.texts_with(package)))

    def aliases(self, words: str | frozenset[str]) -> set[str]:
        return self.words.aliases(words)

    def lowered_with(self, word: str) -> list[LoweredFile]:
        return [self.lowered(path) for path in self.mentioning(word)]

    def named(self, name: str) -> list[Term]:
        """Every term in the project that reads or stores something called `name`."""
        return [term for file in self.lowered_with(name) for term in file.named.get(name, ())]

    def importers(self, path: str, name: str) -> list[str]:
        """The other files that could be importing `name` from this one."""
        naming = self._naming(path)
        return [other for other in self.mentioning(name) if other != path and other in naming]

    def is_shared(self, path: str, name: str) -> bool:
        """Whether an external file may use a name that the file at `path` defines."""
        return self._external is not None and self._external.uses(path, name)

    def is_imported_externally(self, path: str, name: str) -> bool:
        return self._external is not None and self._external.imports(path, name)

    def has_external_clients(self, path: str) -> bool:
        """Whether the imports of an external file can lead to this one."""
        return self._external is not None and self._external.reach(path)

    def external_texts_with(self, word: str) -> list[str]:
        return self._external.texts_with(word) if self._external else []

    def sees_every_use(self, path: str, name: str) -> bool:
        """Whether no external file may use a name. If one may, a new analysis that includes it is requested."""
        if self._external is not None:
            self._external.want(path, name)
        return not self.is_shared(path, name)

    @query
    def _naming(self, path: str) -> set[str]:
        return {*self.mentioning(posixpath.basename(module_of(path))), *self.mentioning(STAR_IMPORT)}

    # Modules are named by their path without the suffix, packages by their folder.

    @path_query
    def _modules(self) -> dict[str, set[str]]:
        """The modules and folders that end in each name."""
        modules: dict[str, set[str]] = {}
        for path in self.texts:
            module = module_of(path)
            while module:
                folder, name = posixpath.split(module)
                modules.setdefault(name, set()).add(module)
                module = folder
        return modules

    def has_module(self, module: str) -> bool:
        return module in self._modules().get(posixpath.basename(module), ())

    @path_query
    def path_of(self, module: str) -> str | None:
        return next((p for p in [posixpath.join(module, "__init__.py"), module + ".py"] if p in self.texts), None)

    @path_query
    def in_package(self, path: str) -> bool:
        return posixpath.join(posixpath.dirname(path), "__init__.py") in self.texts

    @path_query
    def resolve(self, importer: str, level: int, dotted: str) -> str | None:
        """The project module that an import statement names, or None for an outside one."""
        if dotted.partition(".")[0] in sys.stdlib_module_names and not level and self.in_package(importer):
            return None
        return next(iter(self.candidates(importer, level, dotted)), None)

    def candidates(self, importer: str, level: int, dotted: str) -> list[str]:
        """The modules that an import can mean: the likeliest, then others in the folders above the importer."""
        parts = dotted.split(".")
        if not level and (parts[0] in _NEVER_LOCAL or parts[0] not in self._modules()):
            return []
        folder = posixpath.dirname(importer)
        if level:
            for _ in range(level - 1):
                folder = posixpath.dirname(folder)
            return [posixpath.join(folder, *parts).rstrip("/")]
        found = []
        for top in self._modules()[parts[0]]:
            base, module = posixpath.dirname(top), "/".join([top, *parts[1:]])
            is_above = base == "" or importer.startswith(base + "/")
            is_importable = base == folder or not self.in_package(top)
            if self.has_module(module) and is_importable and (is_above or self.path_of(top)):
                shared = len(base if is_above else posixpath.commonpath([base, folder]))
                found.append((module == module_of(importer), -shared, len(base), module, is_above))
        return [module for rank, (*_, module, is_above) in enumerate(sorted(found)) if is_above or not rank]


def imports_torch(texts: Iterable[str]) -> bool:
    return any("torch" in text and _TORCH_IMPORT.search(text) for text in texts)


def module_of(path: str) -> str:
    return posixpath.dirname(path) if posixpath.basename(path) == "__init__.py" else posixpath.splitext(path)[0]
