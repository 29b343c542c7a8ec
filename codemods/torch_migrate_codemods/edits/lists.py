"""Edits to the lists in calls, signatures and imports.

libcst keeps the commas, line breaks and comments in place. Importing it takes as long as migrating a small project,
so a list that is written `a, b, c` is simply joined anew.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from torch_migrate_codemods.edits.draft import Draft, Edit
from torch_migrate_codemods.edits.expressions import splice
from torch_migrate_codemods.edits.statements import remove
from torch_migrate_codemods.edits.templates import Part, Template, render
from torch_migrate_codemods.syntax.document import Document

if TYPE_CHECKING:
    import libcst as cst

    Element = TypeVar("Element", cst.Arg, cst.Param, cst.ImportAlias)


def _without(elements: Sequence[Element], dropped: set[int]) -> list[Element]:
    """Remove some elements of a list; the one that becomes last takes over the list's ending."""
    kept = [element for index, element in enumerate(elements) if index not in dropped]
    if kept and len(elements) - 1 in dropped:
        names = ("comma", "whitespace_after_arg", "whitespace_after_param")
        ending = {name: getattr(elements[-1], name) for name in names if hasattr(elements[-1], name)}
        kept[-1] = kept[-1].with_changes(**ending)
    return kept


def edit_arguments(
    call: ast.Call, *, drop: Iterable[ast.expr | ast.keyword] = (), add: Mapping[str, Part] | None = None
) -> Edit:
    """Remove arguments from a call, and add keyword arguments at its end."""
    dropping = list(drop)

    def edit(draft: Draft) -> None:
        document = draft.document
        end = document.extent(call)[1]
        start = document.text.index("(", document.extent(call.func)[1])
        text, in_order = document.text[start:end], sorted([*call.args, *call.keywords], key=document.extent)
        added = [f"{name}={render(draft, Template('f({})', part), call)[2:-1]}" for name, part in (add or {}).items()]
        if text == f"({_listed(document, in_order)})":
            text = f"({_listed(document, [node for node in in_order if node not in dropping], *added)})"
        else:
            text = _in_its_layout(text, {in_order.index(node) for node in dropping}, added)
        splice(draft, call, start, end, text)

    return edit


def _listed(document: Document, nodes: Iterable[ast.AST], *more: str) -> str:
    return ", ".join([*map(document.source, nodes), *more])


def _in_its_layout(arguments: str, dropped: set[int], added: list[str]) -> str:
    import libcst as cst

    parsed = cst.ensure_type(cst.parse_expression("f" + arguments), cst.Call)
    args = list(parsed.args)
    for text in added:
        new = cst.ensure_type(cst.parse_expression(f"f({text})"), cst.Call).args[0]
        if args:
            last = args.pop()
            is_listed = len(args) > 0 and all(_breaks_line(arg) for arg in args)
            comma = args[-1].comma if is_listed else cst.MaybeSentinel.DEFAULT
            args.append(last.with_changes(comma=comma, whitespace_after_arg=cst.SimpleWhitespace("")))
            new = new.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
        args.append(new)
    args = _without(args, dropped)
    return cst.Module([]).code_for_node(parsed.with_changes(args=args) if args else cst.Call(parsed.func))[1:]


def _breaks_line(arg: cst.Arg) -> bool:
    import libcst as cst

    after = arg.comma.whitespace_after if isinstance(arg.comma, cst.Comma) else None
    return isinstance(after, cst.ParenthesizedWhitespace) and not after.first_line.comment and not after.empty_lines


def remove_parameter(function: ast.FunctionDef, name: str) -> Edit:
    """Remove an ordinary parameter that is not the only one."""

    def edit(draft: Draft) -> None:
        import libcst as cst

        document, signature = draft.document, function.args
        parts = [node for node in ast.walk(signature) if isinstance(node, ast.arg | ast.expr)]
        start = min(document.extent(part)[0] for part in parts)
        end = max(document.extent(part)[1] for part in parts)
        text = document.text[start:end]
        text += ")" * (text.count("(") - text.count(")"))  # A last default in parentheses.
        parsed = cst.ensure_type(cst.parse_statement(f"def f({text}): pass"), cst.FunctionDef).params
        index = [parameter.name.value for parameter in parsed.params].index(name)
        changed = parsed.with_changes(params=_without(parsed.params, {index}))
        splice(draft, function, start, start + len(text), cst.Module([]).code_for_node(changed))

    return edit


def remove_import(statement: ast.Import | ast.ImportFrom, names: Collection[ast.alias]) -> Edit:
    if len(names) == len(statement.names):
        return remove(statement)

    def edit(draft: Draft) -> None:
        document = draft.document
        text, listed = document.source(statement), _listed(document, statement.names)
        if text.endswith(listed):
            text = text.removesuffix(listed) + _listed(document, [a for a in statement.names if a not in names])
        else:
            text = _import_without(text, {statement.names.index(alias) for alias in names})
        splice(draft, statement, *document.extent(statement), text)

    return edit


def _import_without(statement: str, dropped: set[int]) -> str:
    import libcst as cst

    parsed = cst.ensure_type(cst.parse_statement(statement), cst.SimpleStatementLine).body[0]
    assert isinstance(parsed, cst.Import | cst.ImportFrom) and not isinstance(parsed.names, cst.ImportStar)
    return cst.Module([]).code_for_node(parsed.with_changes(names=_without(parsed.names, dropped)))
