"""Remove the code that a pass of fixes made needless: `x = x`, `a if c else a`, `else: pass`, an import."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import compress

from torch_migrate_codemods.edits.draft import Draft, Edit, Splice
from torch_migrate_codemods.edits.expressions import replace
from torch_migrate_codemods.edits.imports import bound_name, imports_of
from torch_migrate_codemods.edits.lists import remove_import, remove_items
from torch_migrate_codemods.edits.patch import Patch
from torch_migrate_codemods.edits.statements import delete_lines, remove
from torch_migrate_codemods.syntax.document import Document, is_pure, last_line, same_code
from torch_migrate_codemods.syntax.index import children

_ANNOTATIONS: dict[type[ast.AST], str] = {
    ast.arg: "annotation",
    ast.AnnAssign: "annotation",
    ast.FunctionDef: "returns",
    ast.AsyncFunctionDef: "returns",
}


def tidied(before: Document, after: Document, is_exported: Callable[[str], bool]) -> Document:
    """Clean up `after`, which fixes made from `before`. `is_exported` tells whether other files use an import."""
    after = edited(after, _leftovers(before, after))
    after = edited(after, _emptied_branches(before, after))
    return edited(after, _orphaned_imports(before, after, is_exported))


def edited(document: Document, edits: Iterable[Edit]) -> Document:
    """The document with as many of the edits as do not overlap."""
    if not (edits := list(edits)):
        return document
    patch = Patch(document)
    for edit in edits:
        edit(draft := Draft(document))
        if patch.accepts(draft.changes[document.path]):
            patch.add(draft.changes[document.path])
    return patch.apply() if patch.changes else document


def _leftovers(before: Document, after: Document) -> Iterator[Edit]:
    """Edits that simplify the statements which the fixes changed. An `x = x` that the author wrote stays."""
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


def _emptied_branches(before: Document, after: Document) -> Iterator[Edit]:
    """Edits that remove the branches in which the fixes left only a `pass`. One that the author wrote stays."""
    own = {before.origin(node.lineno) for node in before.nodes(ast.Pass)}
    for node in after.nodes(ast.Pass):
        if after.origin(node.lineno) not in own and isinstance(after.parent(node), ast.If):
            yield _remove_with_branch(node, after)


def _is_bound(name: str, document: Document) -> bool:
    stored = (node.id for node in document.nodes(ast.Name) if isinstance(node.ctx, ast.Store))
    return name in stored or any(node.arg == name for node in document.nodes(ast.arg))


def _self_assignment(node: ast.Assign, document: Document) -> Edit | None:
    """The edit that removes `x = x`, or turns `x, y = x, z` into `y = z`."""
    if len(node.targets) > 1 or isinstance(document.parent(node), ast.ClassDef):
        return None
    target, value = node.targets[0], node.value
    if same_code(target, value) and is_pure(value):
        return remove(node)
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return _without_idle_pairs(target, value)
    return None


def _without_idle_pairs(targets: ast.Tuple, values: ast.Tuple) -> Edit | None:
    """Remove from a tuple assignment each target that is assigned to itself."""
    if any(isinstance(item, ast.Starred) for item in (*targets.elts, *values.elts)):
        return None
    idle = [same_code(t, v) and is_pure(v) for t, v in zip(targets.elts, values.elts, strict=True)]

    def edit(draft: Draft) -> None:
        for side in (targets, values):
            if idle.count(False) == 1:
                replace(side, "{}", side.elts[idle.index(False)])(draft)
            else:
                remove_items(side, list(compress(side.elts, idle)))(draft)

    return edit if any(idle) else None


def _remove_with_branch(statement: ast.stmt, document: Document) -> Edit:
    """Remove a statement, and with it an `if`, `elif` or `else` branch that holds nothing else."""
    parent = document.parent(statement)
    if not isinstance(parent, ast.If) or len(document.block(statement)) > 1:
        return remove(statement)
    is_elif = document.source(parent).startswith("elif")
    if statement in parent.orelse:
        return _remove_branch(document, last_line(parent.body[-1]), statement)
    if not is_pure(parent.test) or (
        parent.orelse and (is_elif or document.source(parent.orelse[0]).startswith("elif"))
    ):
        return remove(statement)
    if parent.orelse:
        return _invert(parent, document)
    return _remove_branch(document, parent.lineno - 1, parent) if is_elif else _remove_with_branch(parent, document)


def _remove_branch(document: Document, after: int, last: ast.stmt) -> Edit:
    """Delete the lines from the one below line `after` to the end of the statement `last`."""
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


def _orphaned_imports(before: Document, after: Document, is_exported: Callable[[str], bool]) -> Iterator[Edit]:
    unused = {bound_name(alias) for alias in after.nodes(ast.alias)} - mentioned_names(after)
    orphans = unused and unused & mentioned_names(before)
    for statement in imports_of(after) if orphans else ():
        if names := [a for a in statement.names if bound_name(a) in orphans and not is_exported(bound_name(a))]:
            yield remove_import(statement, names)
