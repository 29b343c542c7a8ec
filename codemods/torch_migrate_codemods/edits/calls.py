"""Edits that add a call or an argument, and leave the text inside to other edits where they can."""

import ast
import re
from collections.abc import Sequence

from torch_migrate_codemods.edits.draft import Draft, Edit
from torch_migrate_codemods.edits.expressions import replace, splice
from torch_migrate_codemods.edits.templates import Joined, Part, Template, render


def enclose(node: ast.expr, function: Part) -> Edit:
    """Turn `x` into `function(x)`."""

    def edit(draft: Draft) -> None:
        start, end = draft.document.extent(node)
        # Each end takes a character with it, so that two edits at one position count as overlapping.
        text = draft.document.text
        splice(draft, node, start, start + 1, f"{render(draft, function, node)}({text[start]}")
        splice(draft, node, end - 1, end, f"{text[end - 1]})")

    return edit


def add_positional(call: ast.Call, parts: Sequence[Part], *, first: bool = False) -> Edit:
    """Add arguments at the start or the end of a call that has no keywords."""

    def edit(draft: Draft) -> None:
        document, text = draft.document, render(draft, Joined(parts), call)
        if first or not call.args:
            at = document.text.index("(", document.extent(call.func)[1]) + 1
            splice(draft, call, at, at, text + ", " * bool(call.args))
            return
        start, closing = document.extent(call.args[-1])[1], document.extent(call)[1] - 1
        # The last argument may be in parentheses of its own.
        at = start + re.sub(r"#.*", lambda comment: " " * len(comment[0]), document.text[start:closing]).rfind(")") + 1
        splice(draft, call, at, at, ", " + text)

    return edit


def chain(node: ast.expr, pattern: str, *parts: Part) -> Edit:
    """Add a trailer such as `.view({})` to any expression, after the parentheses that an operand already has."""

    def edit(draft: Draft) -> None:
        document, parent = draft.document, draft.document.parent(node)
        start, end = document.extent(node)
        is_operand = isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Compare)
        if is_operand and document.text[start - 1] + document.text[end : end + 1] == "()":
            splice(draft, node, end, end + 1, ")" + render(draft, Template(pattern, *parts), node))
        else:
            replace(node, "{}" + pattern, node, *parts)(draft)

    return edit
