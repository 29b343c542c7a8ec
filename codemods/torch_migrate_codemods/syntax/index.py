"""Find the nodes of a tree by type, identifier, line or child."""

import ast
from collections.abc import Set
from typing import Any, Final

_LEAF_FIELDS: Final = ("ctx", "op", "ops", "id", "attr", "kind", "type_comment", "arg", "level", "module")
_NAMED: Final = (ast.Name, ast.Attribute, ast.Call, ast.keyword, ast.arg)
_FIELDS: Final[dict[type, list[str]]] = {ast.Constant: [], ast.alias: []}


def identifier(node: ast.AST) -> str:
    """The last name in `name` or `a.b.name`; "" for any other node."""
    return node.id if type(node) is ast.Name else node.attr if type(node) is ast.Attribute else ""


def children(node: ast.AST) -> list[ast.AST]:
    """Those that are more than an operator or a context."""
    fields = _FIELDS.get(type(node))
    if fields is None:
        fields = _FIELDS[type(node)] = [name for name in node._fields if name not in _LEAF_FIELDS]
    found = []
    for name in fields:
        value = getattr(node, name)
        if isinstance(value, list):
            for child in value:
                if isinstance(child, ast.AST):
                    found.append(child)
        elif value is not None and isinstance(value, ast.AST):
            found.append(value)
    return found


class Index:
    def __init__(self, tree: ast.AST) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.by_type: dict[type, list[Any]] = {}
        nodes = [tree]
        for node in nodes:
            same = self.by_type.get(type(node))
            if same is None:
                same = self.by_type[type(node)] = []
            same.append(node)
            for child in children(node):
                self.parents[child] = node
                nodes.append(child)
        self._by_name: dict[type, dict[str, list[ast.AST]]] = {}
        self._by_line: dict[int, list[ast.AST]] = {}

    def select(self, kinds: tuple[type, ...], names: Set[str]) -> list[ast.AST]:
        """The nodes of these types. With `names`, those of a type that has an identifier must have one of them."""
        found: list[ast.AST] = []
        for kind in kinds:
            if names and kind in _NAMED:
                named = self._named(kind)
                for name in sorted(named.keys() & names):
                    found += named[name]
            elif kind in self.by_type:
                found += self.by_type[kind]
        return found

    def _named(self, kind: type) -> dict[str, list[ast.AST]]:
        named = self._by_name.get(kind)
        if named is None:
            named = self._by_name[kind] = {}
            is_call, field = kind is ast.Call, "id" if kind is ast.Name else "attr" if kind is ast.Attribute else "arg"
            for node in self.by_type.get(kind, []):
                named.setdefault(identifier(node.func) if is_call else getattr(node, field) or "", []).append(node)
        return named

    def starting_on(self, line: int) -> list[ast.AST]:
        if not self._by_line:
            for node in self.parents:
                self._by_line.setdefault(getattr(node, "lineno", 0), []).append(node)
        return self._by_line.get(line, [])
