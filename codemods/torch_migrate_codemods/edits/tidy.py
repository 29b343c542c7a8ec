"""Remove what a round of fixes left without purpose: `x = x`, a choice between equals, an unused import."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from torch_migrate_codemods.edits.draft import Draft, Edit, Splice
from torch_migrate_codemods.edits.expressions import replace
from torch_migrate_codemods.edits.imports import bound_name, imports_of
from torch_migrate_codemods.edits.lists import remove_import
from torch_migrate_codemods.edits.patch import Patch
from torch_migrate_codemods.edits.statements import delete_lines, remove
from torch_migrate_codemods.edits.templates import Joined
from torch_migrate_codemods.syntax.document import Document, is_pure, last_line, same_code
from torch_migrate_codemods.syntax.index import children

_ANNOTATIONS: dict[type[ast.AST], str] = {
    ast.arg: "annotation",
    ast.AnnAssign: "annotation",
    ast.FunctionDef: "returns",
    ast.AsyncFunctionDef: "returns",
}


def tidied(before: Document, after: Document, is_exported: Callable[[str], bool]) -> Document:
    """`is_exported` tells whether other files use a name that this one imports."""
    after = _edited(after, _leftovers(before, after))
    return _edited(after, _orphaned_imports(mentioned_names(before), after, is_exported))


def _edited(document: Document, edits: Iterable[Edit]) -> Document:
    if not (edits := list(edits)):
        return document
    patch = Patch(document)
    for edit in edits:
        edit(draft := Draft(document))
        if patch.accepts(draft.changes[document.path]):
            patch.add(draft.changes[document.path])
    return patch.apply() if patch.changes else document


def _leftovers(before: Document, after: Document) -> Iterator[Edit]:
    """Only statements that the fixes changed are touched; the author's own `x = x` stays."""
    added = Counter(map(str.strip, after.lines)) - Counter(map(str.strip, before.lines))

    def is_new(node: ast.stmt | ast.expr) -> bool:
        if isinstance(node, ast.expr):
            return after.source(node) not in before.text
        return not added.keys().isdisjoint(map(str.strip, after.lines[node.lineno - 1 : last_line(node)]))

    for assignment in filter(is_new, after.nodes(ast.Assign)):
        if edit := _self_assignment(assignment, after):
            yield edit
    for choice in filter(is_new, after.nodes(ast.IfExp)):
        if same_code(choice.body, choice.orelse) and is_pure(choice.test):
            yield replace(choice, "{}", choice.body)
    for loop in filter(is_new, after.nodes(ast.ListComp)):
        match loop.generators:
            case [ast.comprehension(target=ast.Name() as target, iter=items, ifs=[], is_async=0)]:
                if same_code(loop.elt, target) and not _is_bound("list", after):
                    yield replace(loop, "list({})", items)


def _is_bound(name: str, document: Document) -> bool:
    stored = (node.id for node in document.nodes(ast.Name) if isinstance(node.ctx, ast.Store))
    return name in stored or any(node.arg == name for node in document.nodes(ast.arg))


def _self_assignment(node: ast.Assign, document: Document) -> Edit | None:
    if len(node.targets) > 1 or isinstance(document.parent(node), ast.ClassDef):
        return None
    target, value = node.targets[0], node.value
    if same_code(target, value) and is_pure(value):
        return _remove_with_shell(node, document)
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        kept = [(t, v) for t, v in zip(target.elts, value.elts, strict=True) if not (same_code(t, v) and is_pure(v))]
        if len(kept) < len(target.elts) and node.lineno == last_line(node):
            return replace(node, "{} = {}", *(Joined([pair[side] for pair in kept]) for side in (0, 1)))
    return None


def _remove_with_shell(statement: ast.stmt, document: Document) -> Edit:
    """Remove a statement, and the `if` or `else` that holds nothing more."""
    parent = document.parent(statement)
    if not isinstance(parent, ast.If) or len(document.block(statement)) > 1:
        return remove(statement)
    is_elif = document.source(parent).startswith("elif")
    if statement in parent.orelse:
        return _remove_arm(document, last_line(parent.body[-1]), statement)
    if not is_pure(parent.test) or (
        parent.orelse and (is_elif or document.source(parent.orelse[0]).startswith("elif"))
    ):
        return remove(statement)
    if parent.orelse:
        return _invert(parent, document)
    return _remove_arm(document, parent.lineno - 1, parent) if is_elif else _remove_with_shell(parent, document)


def _remove_arm(document: Document, after: int, last: ast.stmt) -> Edit:
    return lambda draft: draft.add(delete_lines(document, after + 1, last_line(last)))


def _invert(choice: ast.If, document: Document) -> Edit:
    """Turn `if a: <nothing> else: b` into `if not a: b`."""

    def edit(draft: Draft) -> None:
        start, end = document.extent(choice.test)[1], document.extent(choice.orelse[0])[0]
        between = re.fullmatch(r":[^#]*\n[ \t]*else[ \t]*(:.*)", document.text[start:end], re.DOTALL)
        if not between:
            remove(choice.body[0])(draft)
            return
        test = choice.test
        is_negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
        (replace(test, "{}", getattr(test, "operand", test)) if is_negated else replace(test, "not {}", test))(draft)
        draft.add(Splice(start, end, between[1]))

    return edit


def mentioned_names(document: Document) -> set[str]:
    """The names that the code reads, counting string annotations, `__all__` and type comments."""
    names = {node.id for node in document.nodes(ast.Name) if not isinstance(node.ctx, ast.Store)}
    exports = [node for node in document.tree.body if document.lines[node.lineno - 1].startswith("__all__")]
    annotations = [getattr(node, field) for kind, field in _ANNOTATIONS.items() for node in document.nodes(kind)]
    parts: list[ast.AST] = [*exports, *filter(None, annotations)]
    texts = re.findall(r"# type:.*", document.text)
    for part in parts:
        parts += children(part)
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            texts.append(part.value)
    return names.union(re.findall(r"\w+", " ".join(texts)))


def _orphaned_imports(used_before: set[str], after: Document, is_exported: Callable[[str], bool]) -> Iterator[Edit]:
    orphans = used_before - mentioned_names(after)
    for statement in imports_of(after) if orphans else ():
        if names := [a for a in statement.names if bound_name(a) in orphans and not is_exported(bound_name(a))]:
            yield remove_import(statement, names)
