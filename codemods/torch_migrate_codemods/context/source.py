"""Questions about text and syntax: of the file, and of the project around it."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from torch_migrate_codemods.analysis.ir.terms import LoweredFile, Op, Scope, Statement, Term
from torch_migrate_codemods.analysis.program import Analysis
from torch_migrate_codemods.syntax.parse import ParseError
from torch_migrate_codemods.torch_model.version import TODAY, Version

Expression = ast.AST | Term
"""A term of any file, or a node of the context's own."""
C = TypeVar("C", bound="SourceQuestions")
V = TypeVar("V")

_QUOTE_WIDTH = 40
_TORCH = re.compile(r"torch\b(?<!\wtorch)")


class SourceQuestions:
    def __init__(self, analysis: Analysis, path: str, target: Version = TODAY) -> None:
        self._analysis, self._files = analysis, analysis.files
        self.document = self._files.document(path)
        """The file's text and syntax tree."""
        self.parent = self.document.parent
        self.version = analysis.version_of(path)
        """The torch that the file was written for. Where that is in doubt, a rule also runs with the oldest."""
        self.newest_version = self.version
        """The newest torch that it may have been written for."""
        self.target = target
        """The torch that it has to run on."""
        self.uses_torch = self.version.has_variables or _TORCH.search(self.document.text) is not None
        """Whether the file names torch, or belongs to an old torch project."""
        self.shared_answers: dict[object, Any] = {}
        """What the `shared` helpers of the rules have found in this file."""
        self.project_answers = analysis.rule_answers

    # From nodes to terms and back

    @cached_property
    def file(self) -> LoweredFile:
        """The file's terms and scopes. Lowering takes time, so a rule tests the syntax first."""
        return self._files.lowered(self.document.path)

    def term(self, node: Expression) -> Term:
        """The term of an expression, a target, a parameter, a definition or an augmented assignment."""
        return node if isinstance(node, Term) else self.file.term_of(node)

    def node(self, term: Term) -> ast.expr | None:
        """The expression of one of this file's terms; None for a term that the source only implies."""
        return self.document.find(term.span, ast.expr)

    def statement(self, statement: Statement) -> ast.stmt | None:
        """The node of one of this file's statements; None for the body of a lambda."""
        return self.document.find(statement.span, ast.stmt)

    def function_node(self, function: Scope) -> ast.FunctionDef | None:
        """The `def` of one of this file's functions."""
        return self.document.find(function.definition.span, ast.FunctionDef) if function.definition else None

    def scope_of(self, definition: ast.FunctionDef | ast.ClassDef) -> Scope | None:
        """The scope that a `def` or a `class` opens."""
        term = self.term(definition)
        return term.label if term.op is Op.DEFINE else None

    def of(self: C, term: Term) -> C:
        """The context of the file that a term is in."""
        return self if term.path == self.document.path else type(self)(self._analysis, term.path, self.target)

    def quote(self, node: ast.AST) -> str:
        """A node's source, shortened and in backticks, for a message."""
        text = " ".join(self.document.source(node).split())
        return f"`{text if len(text) <= _QUOTE_WIDTH else text[: _QUOTE_WIDTH - 3] + '...'}`"

    # The project

    def files_mentioning(self, word: str) -> list[str]:
        """The paths of the files that have an identifier anywhere in their text."""
        return self._files.mentioning(word)

    def texts_with(self, word: str) -> list[str]:
        """The text of every file that mentions an identifier, for a setting that affects the whole program."""
        return self._files.texts_with(word)

    def has_import_of(self, package: str) -> bool:
        """Whether any file of the project has an absolute import of a package."""
        return self._files.has_import_of(package)

    def text_of(self, path: str) -> str:
        """The text of any file of the project."""
        return self._files.texts[path]

    def about_text(self, question: Callable[[str], V], path: str) -> V:
        """The answer of a function for a file's text, kept until that file is edited."""
        return self._files.about_text(question, path)

    def spellings(self, words: str | frozenset[str]) -> set[str]:
        """Some identifiers, and the aliases that the project gives them by `import ... as` or assignment."""
        return self._files.aliases(words)

    def terms_named(self, name: str) -> list[Term]:
        """Every term of the project that reads or imports a name, or reads or assigns an attribute of that name."""
        return self._files.named(name)

    def method_calls(self, name: str) -> list[Term]:
        """Every call in the project of the form `x.name(...)`."""
        return [term.call for term in self.terms_named(name) if term.is_attribute and term.call]

    def sees_every_use(self, name: str) -> bool:
        """Whether all files that may use a name of this one are analysed. A fix that edits every use must ask."""
        return self._files.sees_every_use(self.document.path, name)

    def is_exported(self, name: str) -> bool:
        """Whether another file uses a module-level name of this one."""
        return self._analysis.is_exported(self.document.path, name)

    def is_in_package(self) -> bool:
        """Whether the file has an `__init__.py` beside it."""
        return self._files.in_package(self.document.path)

    def has_module(self, module: str) -> bool:
        """Whether the project has a module or a folder of modules at this path, given without a suffix."""
        return self._files.has_module(module)

    def file_of_module(self, module: str) -> str | None:
        """The path of the file that holds such a module."""
        return self._files.path_of(module)

    def is_own_module(self, dotted: str) -> bool:
        """Whether an absolute import in this file would find one of the project's modules."""
        return bool(self._files.resolve(self.document.path, 0, dotted))

    def imports_in(self, path: str) -> Iterator[tuple[str, bool]]:
        """The project's modules that any file imports, each with whether the import goes through a package."""
        try:
            document = self._files.document(path)
        except ParseError:
            return
        named = [(0, alias.name) for node in document.nodes(ast.Import) for alias in node.names]
        for node in document.nodes(ast.ImportFrom):
            named += [(node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names]
            named.append((node.level, node.module or ""))
        for level, dotted in named:
            if module := self._files.resolve(path, level, dotted):
                yield module, level > 0 or "." in dotted
