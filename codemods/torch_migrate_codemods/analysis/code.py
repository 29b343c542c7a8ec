"""The analysis as rules see it: questions about the nodes of one file, answered from the whole project."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Final

from torch_migrate_codemods.analysis.aliases import Aliases
from torch_migrate_codemods.analysis.calls import Calls, Operation
from torch_migrate_codemods.analysis.carried import Carried
from torch_migrate_codemods.analysis.evaluate import Evaluator
from torch_migrate_codemods.analysis.files import Files
from torch_migrate_codemods.analysis.gradients import Gradients
from torch_migrate_codemods.analysis.models import Models
from torch_migrate_codemods.analysis.names import Names
from torch_migrate_codemods.analysis.objects import Objects
from torch_migrate_codemods.analysis.overwrites import Overwrites
from torch_migrate_codemods.analysis.rounds import Rounds
from torch_migrate_codemods.analysis.saving import Saving
from torch_migrate_codemods.analysis.sighted import Evidence, GuidedEvaluator
from torch_migrate_codemods.analysis.terms import Op, Scope, Statement, Summary, Term, span_of
from torch_migrate_codemods.analysis.value import UNKNOWN, Value
from torch_migrate_codemods.syntax.document import Document, identifier
from torch_migrate_codemods.version import Version

_QUOTE_WIDTH: Final = 40
_TORCH: Final = re.compile(r"torch\b(?<!\wtorch)")


class Project:
    """The analysis of one state of the files. After an edit, make a new one; the summaries are reused."""

    def __init__(self, files: Files, version_of: Callable[[str], Version], values: Evaluator | None = None) -> None:
        self.files, self.version_of = files, version_of
        self.unguided = self
        """The analysis of the source alone."""
        self.values = values or Evaluator(Aliases(Calls(Objects(Names(files)))))
        self.aliases, self.calls = self.values.aliases, self.values.calls
        self.objects, self.names = self.values.objects, self.values.names
        self.gradients = Gradients(self.values)
        self.models = Models(self.values)
        self.overwrites = Overwrites(Saving(self.gradients), self.models)
        self.rounds = Rounds(self.gradients, self.models)
        self.carried = Carried(self.rounds)

    def guided(self, evidence: Evidence) -> Project:
        """The same, with values that take into account what a run saw."""
        project = Project(self.files, self.version_of, GuidedEvaluator(self.values, evidence))
        project.unguided = self
        return project

    def discard(self) -> None:
        """Free the answers now. They are tied in cycles, and the garbage collector is slow to take those apart."""
        for layer in (
            self.overwrites,
            self.gradients,
            self.values,
            self.aliases,
            self.calls,
            self.objects,
            self.calls.candidates,
            self.names,
        ):
            layer.forget()

    def code(self, path: str) -> Code:
        return Code(self, self.files.document(path))

    def is_exported(self, path: str, name: str) -> bool:
        """Whether another file uses a module-level name of this one."""
        if self.files.unseen and self.files.unseen.imports(path, name):
            return True
        if not self.files.importers(path, name):
            return False
        bindings = self.files.summary(path).module.bindings.get(name, ())
        return any(reader.path != path for binding in bindings for reader in self.names.readers(binding))


class Code:
    def __init__(self, project: Project, document: Document) -> None:
        self.project, self.document = project, document
        self.parent = document.parent
        self.version = project.version_of(document.path)
        """The torch that this file was written for."""
        self.uses_torch = self.version.has_variables or _TORCH.search(document.text) is not None
        """Whether the file names torch, or belongs to an old torch project."""
        self._summary: Summary | None = None

    @property
    def summary(self) -> Summary:
        self._summary = self._summary or self.project.files.summary(self.document.path)
        return self._summary

    def term(self, node: ast.AST) -> Term:
        """The term of an expression, a target, a parameter or an augmented assignment."""
        term = self.summary.at(span_of(node))
        return term or Term(
            Op.OPAQUE, None, (), Statement(ast.Expr, span_of(node), self.summary.module, None, ""), span_of(node), 0
        )

    def value(self, of: ast.expr | Term) -> Value:
        value = self.project.values.value(of if isinstance(of, Term) else self.term(of))
        return value if value.flags else UNKNOWN

    def qualified(self, node: ast.expr) -> str:
        """The dotted name of the library object that a name refers to, whatever it was imported as; or ""."""
        if not isinstance(node, (ast.Name, ast.Attribute)):
            return ""
        return self.project.names.qualified(self.term(node)) or ""

    def refers_to(self, node: ast.expr, dotted: str) -> bool:
        """Like comparing `qualified(node)`, but without summarising files that cannot match."""
        spellings = self.project.files.aliases(dotted.rpartition(".")[2])
        return identifier(node) in spellings and self.qualified(node) == dotted

    def library_name(self, node: ast.expr, module: str, names: frozenset[str]) -> str | None:
        """Which of a module's `names` an expression reads, if any."""
        if identifier(node) not in self.project.files.aliases(names) or isinstance(getattr(node, "ctx", 0), ast.Store):
            return None
        owner, _, name = self.qualified(node).rpartition(".")
        is_assigned = isinstance(node, ast.Name) and any(
            d.args[0].op is not Op.IMPORT for d in self.project.names.links(self.term(node)) if d.op is Op.BIND
        )
        return name if owner == module and name in names and not is_assigned else None

    def operation(self, node: ast.expr) -> Operation | None:
        return self.project.calls.operation(self.term(node)) if isinstance(node, ast.Call) else None

    def is_grad_off(self, node: ast.AST) -> bool:
        return self.project.values.is_grad_off(self.term(node))

    def of(self, term: Term) -> Code:
        """The file that a term is in."""
        return self if term.path == self.document.path else self.project.code(term.path)

    def node(self, term: Term) -> ast.expr | None:
        """The expression of one of this file's terms; None for a term that the source only implies."""
        return self.document.find(term.span, ast.expr)

    def statement(self, statement: Statement) -> ast.stmt | None:
        """The node of one of this file's statements; None for the body of a lambda."""
        return self.document.find(statement.span, ast.stmt)

    def definition(self, function: Scope) -> ast.FunctionDef | None:
        return self.document.find(function.definition.span, ast.FunctionDef) if function.definition else None

    def quote(self, node: ast.AST) -> str:
        """A node's source for use in a message."""
        text = " ".join(self.document.source(node).split())
        return f"`{text if len(text) <= _QUOTE_WIDTH else text[: _QUOTE_WIDTH - 3] + '...'}`"
