"""The edits that make an old-style Function static."""

import ast
import re
from collections.abc import Iterator

from torch_migrate_codemods.rule_api import (
    Edit,
    Is,
    Joined,
    Lib,
    add_items,
    add_parameters,
    add_positional,
    decorate,
    elsewhere,
    last_line,
    rename,
    replace,
    replace_lines,
    surround,
)
from torch_migrate_codemods.rules.autograd_function.old_function import OldFunction, Site


class Conversion:
    """Turns one class and its uses into the static form. The constructor becomes the start of `forward`."""

    def __init__(self, old: OldFunction, sites: list[Site]) -> None:
        self.old, self.sites, self.document = old, sites, old.ctx.document
        self.settings_lead = old.settings_lead(sites)
        others = (method for method in old.methods.values() if method.args.args[0].arg != "ctx")
        self.context = "self" if any(re.search(r"\bctx\b", self.document.source(each)) for each in others) else "ctx"

    def edits(self) -> Iterator[Edit]:
        methods = self.old.methods
        for name in sorted(methods.keys() - {"__init__"}):
            yield from self._made_static(methods[name])
        if "__init__" in methods:
            yield from self._constructor_moved(methods["__init__"], methods["forward"])
        for site in self.sites:
            yield from (elsewhere(site.ctx.document, edit) for edit in self._applied(site))

    def _selves(self, method: ast.FunctionDef) -> list[ast.Name]:
        """The uses of a method's first parameter."""
        return [n for n in ast.walk(method) if isinstance(n, ast.Name) and n.id == method.args.args[0].arg]

    def _made_static(self, method: ast.FunctionDef) -> Iterator[Edit]:
        yield decorate(method, "staticmethod")
        yield rename(method.args.args[0], self.context)
        yield from (rename(name, self.context) for name in self._selves(method))
        if method.name == "backward" and self.old.settings:
            yield from map(self._padded, self._results(method))

    def _constructor_moved(self, constructor: ast.FunctionDef, forward: ast.FunctionDef) -> Iterator[Edit]:
        document = self.document
        last = last_line(constructor)
        last += not document.lines[last].strip()
        yield replace_lines(constructor.lineno, last + 1, "")
        if self.old.settings:
            yield add_parameters(forward, self.old.settings, 1 if self.settings_lead else len(forward.args.args))
        if setup := self.old.setup:
            has_docstring = ast.get_docstring(forward) is not None
            line = last_line(forward.body[0]) + 1 if has_docstring else self._top(forward.body[0])
            text = "".join(self._moved(statement, constructor, forward) for statement in setup)
            yield replace_lines(line, line, text)

    def _moved(self, statement: ast.stmt, constructor: ast.FunctionDef, forward: ast.FunctionDef) -> str:
        """A statement of the constructor, with the comments on it, as lines of `forward`."""
        document = self.document
        start, end = document.offset(self._top(statement)), document.offset(last_line(statement) + 1)
        text = document.text[start:end]
        for low, high in sorted(map(document.extent, self._selves(constructor)), reverse=True):
            if start <= low < end:
                text = text[: low - start] + self.context + text[high - start :]
        old, new = document.indent(statement.lineno), document.indent(forward.body[0].lineno)
        return re.sub(rf"(?m)^{old}", new, text)

    def _top(self, statement: ast.stmt) -> int:
        """The first line of a statement, counting the comments above it."""
        line = statement.lineno
        while self.document.lines[line - 2].lstrip().startswith("#"):
            line -= 1
        return line

    def _results(self, method: ast.FunctionDef) -> list[ast.expr]:
        """The values that a method returns, without those of the functions nested in it."""
        returned = (node.value for node in ast.walk(method) if isinstance(node, ast.Return) and node.value)
        return [result for result in returned if self.old.ctx.term(result).scope.owner is self.old.scope]

    def _padded(self, result: ast.expr) -> Edit:
        """Add a `None` to the gradients that `backward` returns, for each parameter that `forward` gains."""
        nones = ["None"] * len(self.old.settings)
        if isinstance(result, ast.Tuple):
            return add_items(result, nones, first=self.settings_lead)
        inputs = self.old.methods["forward"].args
        before = after = ""
        is_sequence = self.old.ctx.value(result).only(Is.CONTAINER)
        if (
            is_sequence or len(inputs.args) > 2 or inputs.vararg
        ):  # With several inputs, the value is a sequence of gradients.
            before, after = ("*", "") if isinstance(result, ast.Name | ast.Call) else ("*(", ")")
        if self.settings_lead:
            return surround(result, ", ".join([*nones, before]), after)
        return surround(result, before, ", ".join([after, *nones]))

    def _applied(self, site: Site) -> Iterator[Edit]:
        """Turn `Cls(a)(x)` into `Cls.apply(x, a)`, and a stored `Cls(a)` into a `functools.partial`."""
        name = site.construction.func
        if site.application is None and site.arguments:
            yield replace(site.construction, "{}({}.apply, {})", Lib("functools.partial"), name, Joined(site.arguments))
            return
        yield replace(site.construction, "{}.apply", name)
        if site.application and site.arguments:
            yield add_positional(site.application, site.arguments, first=self.settings_lead)
