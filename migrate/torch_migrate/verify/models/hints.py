"""What a project's source says about the arguments of its classes: call sites, options and constants."""

import ast
import contextlib
import functools
import operator
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torch_migrate.probe.models.values import CLASS, UNKNOWN, Value, group, literal, named, text
from torch_migrate.verify.models.classes import Project, Target, full_name, imports_of

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda base, power: base ** min(power, 20),
}
_IMAGE_SIZE = re.compile(r"(?i)^(i|im|img|image|crop|fine)_?size$")
_RESIZES = re.compile(r"Resize|Scale|\w*Crop")
_NOTHING = text(UNKNOWN)
_DEPTH, _CALLS, _CHOICES = 8, 2, 6
_OPTION, _COMPARED, _CONSTANT = range(3)
"""Sources of a value for a name, from the most trusted."""


@dataclass(frozen=True)
class _Site:
    path: Path
    call: ast.Call
    function: ast.FunctionDef | None


class Hints:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._imports = {path: imports_of(tree) for path, tree in project.trees.items()}
        self._sites: dict[str, list[_Site]] = defaultdict(list)
        self._settings: dict[str, list[tuple[int, Path, Value]]] = defaultdict(list)
        self._image_sizes: list[tuple[Path, int]] = []
        self._words = {word for node in project.classes.values() for word in _words(node)}
        for path, tree in project.trees.items():
            for node, function in _walk(tree, None):
                if isinstance(node, ast.Call):
                    self._sites[_last_name(node.func)].append(_Site(path, node, function))
                    self._image_sizes += [(path, size) for size in _image_size(node)]
                for trust, name, source in _settings(node):
                    if (value := _literal(source)).text not in (UNKNOWN, "None"):
                        self._settings[name].append((trust, path, value))
                        self._image_sizes += [(path, value.number)] if value.number and _IMAGE_SIZE.match(name) else []

    def of(self, target: Target) -> dict[str, object]:
        """As `probe/models` reads them. Whatever is nearer to the class's file comes first."""
        path = target.path
        sites = [site for site in self._sites[target.name] if self._class(target.name, site.path) == target]
        calls = sorted(dict.fromkeys(self._value(site.call, site, _DEPTH) for site in sites), key=_bulk)[:_CALLS]
        factories = [group(f"{CLASS}{path}:{name}", ()) for name in self.project.factories_of(target)[:1]]
        is_known = bool(calls) and not _bulk(calls[0])[0]
        sizes = sorted((each for each in self._image_sizes if 8 <= each[1] <= 512), key=lambda e: _apart(e[0], path))
        classes = sorted(self.project.classes, key=lambda other: _apart(other.path, path))
        return {
            "calls": calls + factories if is_known else factories + calls,
            "settings": {name: self._choices(name, path) for name in self._settings.keys() & self._words},
            "image_sizes": list(dict.fromkeys(size for place, size in sizes if _apart(place, path) <= 2)),
            "constants": {name: size for name, size in _constants(self.project.trees[path]) if name in self._words},
            "flags": sorted(set(_flags(self.project.trees[path]))),
            "classes": [other.place for other in classes],
        }

    def _choices(self, name: str, near: Path) -> list[Value]:
        found = sorted(
            self._settings.get(name, ()), key=lambda each: (_apart(each[1], near) > 2, each[0], _apart(each[1], near))
        )
        return list(dict.fromkeys(value for _, _, value in found))[:_CHOICES]

    def _class(self, name: str, path: Path) -> Target | None:
        """The class that a file most likely means by a name."""
        module = self._imports[path].get(name, "").split(".")[-2:-1]
        found = [target for target in self.project.classes if target.name == name]
        return min(found, key=lambda t: (t.path != path, [t.path.stem] != module, _apart(t.path, path)), default=None)

    def _value(self, node: ast.expr, site: _Site, depth: int) -> Value:
        if not depth:
            return _NOTHING
        if isinstance(node, ast.List | ast.Tuple):
            return group(
                "[" if isinstance(node, ast.List) else "(", (self._value(e, site, depth - 1) for e in node.elts)
            )
        if isinstance(node, ast.Dict) and all(key and _last_name(key) for key in node.keys):
            entries = ((_last_name(key), value) for key, value in zip(node.keys, node.values, strict=True) if key)
            return group("{", (named(key, self._value(value, site, depth - 1)) for key, value in entries))
        if isinstance(node, ast.BinOp):
            return _computed(node.op, *(self._value(side, site, depth - 1) for side in (node.left, node.right)))
        if isinstance(node, ast.Call):
            return self._call(node, site, depth)
        if isinstance(node, ast.Subscript):
            table, key = (self._value(part, site, depth - 1) for part in (node.value, node.slice))
            parts: list[Value] = list(table.parts) if table.text == "{" else []
            found = [part for part in parts if repr(part.name) == key.text] or parts
            return named("", found[0]) if found else self._setting(key.text.strip("'"), site)
        if isinstance(node, ast.Name | ast.Attribute):
            return self._reference(node, site, depth)
        return _literal(node)

    def _call(self, node: ast.Call, site: _Site, depth: int) -> Value:
        callee = self._value(node.func, site, depth - 1)
        if _last_name(node.func) in ("int", "cuda", "to") and callee.text == UNKNOWN:
            inner = node.func.value if isinstance(node.func, ast.Attribute) else next(iter(node.args), node.func)
            return self._value(inner, site, depth - 1)
        if callee.parts is not None or not callee.text.startswith((CLASS, "nn.")):
            return _NOTHING
        listed = next((i for i, each in enumerate(node.args) if isinstance(each, ast.Starred)), None)
        parts = [self._value(each, site, depth - 1) for each in node.args[:listed]] + [_NOTHING] * (listed is not None)
        parts += [named(each.arg, self._value(each.value, site, depth - 1), True) for each in node.keywords if each.arg]
        return group(callee.text, parts)

    def _reference(self, node: ast.Name | ast.Attribute, site: _Site, depth: int) -> Value:
        name, dotted = _last_name(node), full_name(node, self._imports[site.path])
        if dotted.startswith("torch.nn."):
            return text(dotted.removeprefix("torch."))
        if target := self._class(name, site.path):
            return text(CLASS + target.place)
        for scope in filter(None, (site.function, self.project.trees[site.path])):
            sources = [
                each.value for each in _assignments(scope, site) if ast.unparse(node) in map(ast.unparse, each.targets)
            ]
            for source in sources[::-1]:
                if (value := self._value(source, site, depth - 1)).text != UNKNOWN:
                    return value
            if isinstance(node, ast.Name) and isinstance(scope, ast.FunctionDef) and name in _parameters(scope):
                return self._argument(name, scope, site, depth - 1)
        return (
            self._setting(name, site)
            if isinstance(node, ast.Attribute) or name in self._imports[site.path]
            else _NOTHING
        )

    def _argument(self, name: str, function: ast.FunctionDef, site: _Site, depth: int) -> Value:
        """What a caller of the function passes, or else the default."""
        names = _parameters(function)
        for caller in self._sites[function.name][:3] if function.name != "__init__" else ():
            given = dict(zip([n for n in names if n != "self"], caller.call.args, strict=False))
            source = (given | {each.arg: each.value for each in caller.call.keywords if each.arg}).get(name)
            if source and (value := self._value(source, caller, depth)).text != UNKNOWN:
                return value
        default = dict(zip(names[::-1], function.args.defaults[::-1], strict=False)).get(name)
        return self._value(default, site, depth) if default else _NOTHING

    def _setting(self, name: str, site: _Site) -> Value:
        return next(iter(self._choices(name, site.path)), _NOTHING)


def _walk(node: ast.AST, function: ast.FunctionDef | None) -> Iterator[tuple[ast.AST, ast.FunctionDef | None]]:
    """Every node, with the function that it is in."""
    stack = [(node, function)]
    while stack:
        node, function = stack.pop()
        yield node, function
        inner = node if isinstance(node, ast.FunctionDef) else function
        stack += [(child, inner) for child in ast.iter_child_nodes(node)][::-1]


def _assignments(scope: ast.AST, site: _Site) -> list[ast.Assign]:
    """Those of a function before the site, or those at the top level."""
    function = scope if isinstance(scope, ast.FunctionDef) else None
    last = site.call.lineno if function is site.function else float("inf")
    nodes = (node for node, owner in _walk(scope, None) if owner is function)
    return [node for node in nodes if isinstance(node, ast.Assign) and node.lineno < last]


def _settings(node: ast.AST) -> Iterator[tuple[int, str, ast.expr]]:
    """The values that a node ties to a name."""
    if isinstance(node, ast.Call) and _last_name(node.func) == "add_argument":
        yield from _option(node)
    elif isinstance(node, ast.Compare):
        other = node.comparators[0]
        for each in other.elts if isinstance(other, ast.List | ast.Tuple | ast.Set) else [other]:
            if isinstance(each, ast.Constant) and isinstance(each.value, str):
                left = (
                    node.left.func.value
                    if isinstance(node.left, ast.Call) and isinstance(node.left.func, ast.Attribute)
                    else node.left
                )
                yield _COMPARED, _last_name(left), each
    elif isinstance(node, ast.Assign):
        yield from (
            (_CONSTANT, _last_name(target), node.value)
            for target in node.targets
            if ast.unparse(node.value) not in ("0", "[]", "{}", "''")
        )
    elif isinstance(node, ast.Dict):
        yield from (
            (_CONSTANT, _last_name(key), value) for key, value in zip(node.keys, node.values, strict=True) if key
        )


def _option(call: ast.Call) -> Iterator[tuple[int, str, ast.expr]]:
    keywords = {each.arg: each.value for each in call.keywords}
    flags = [_last_name(each) for each in call.args]
    name = _last_name(keywords["dest"]) if "dest" in keywords else max(flags, key=len, default="")
    name, action = name.lstrip("-").replace("-", "_"), _last_name(keywords.get("action", call))
    if "default" in keywords:
        yield _OPTION, name, keywords["default"]
    elif action.startswith("store_"):
        yield _OPTION, name, ast.Constant(action == "store_false")
    yield from ((_COMPARED, name, each) for each in getattr(keywords.get("choices"), "elts", ()))


def _constants(tree: ast.Module) -> Iterator[tuple[str, int]]:
    for node in tree.body:
        if (
            isinstance(node, ast.Assign)
            and isinstance(node.targets[0], ast.Name)
            and (size := _literal(node.value).number)
        ):
            yield node.targets[0].id, size


def _flags(tree: ast.Module) -> Iterator[str]:
    """The `x` of `if x`, `if not self.x` and `if x is True`."""
    for test in (node.test for node in ast.walk(tree) if isinstance(node, ast.If | ast.IfExp)):
        for part in test.values if isinstance(test, ast.BoolOp) else [test]:
            if isinstance(part, ast.Compare) and _literal(part.comparators[0]).text in ("True", "False"):
                yield _last_name(part.left)
            else:
                yield _last_name(part.operand if isinstance(part, ast.UnaryOp) else part)


def _image_size(call: ast.Call) -> list[int]:
    """The side in `Resize(64)` or `torch.randn(1, 3, 64, 64)`."""
    numbers = [_literal(each).number for each in call.args]
    is_image = len(numbers) == 4 and numbers[1] in (1, 3) and _last_name(call.func) in ("randn", "rand", "zeros")
    side = numbers[-1] if is_image else numbers[0] if numbers and _RESIZES.fullmatch(_last_name(call.func)) else None
    return [side] if side else []


def _last_name(node: ast.expr) -> str:
    """`c` of `a.b.c`, of `a["c"]` and of `"c"`."""
    if isinstance(node, ast.Subscript):
        return _last_name(node.slice) if isinstance(node.slice, ast.Constant) else ""
    name = node.value if isinstance(node, ast.Constant) else getattr(node, "attr", getattr(node, "id", ""))
    return name if isinstance(name, str) else ""


def _words(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        yield node.arg if isinstance(node, ast.arg) else _last_name(node) if isinstance(node, ast.expr) else ""


def _parameters(function: ast.FunctionDef) -> list[str]:
    return [each.arg for each in function.args.args]


def _literal(node: ast.expr) -> Value:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return literal(ast.literal_eval(node))
    return _NOTHING


def _computed(operation: ast.operator, left: Value, right: Value) -> Value:
    if left.text == "[" and isinstance(operation, ast.Mult) and right.number:
        return group("[", left.parts * min(right.number, 64))
    if left.number is None or not right.number or type(operation) not in _OPERATORS:
        return _NOTHING
    return text(_OPERATORS[type(operation)](left.number, right.number))


def _bulk(call: Value) -> tuple[int, int]:
    """The call that is best known comes first, and then the smallest."""
    values = [value for _, value in call.walk()]
    return sum(value.text == UNKNOWN for value in values), sum(value.number or 0 for value in values)


@functools.cache
def _apart(one: Path, other: Path) -> int:
    """How many steps lead from one file to the other."""
    return 0 if one == other else len(Path(os.path.relpath(one, other.parent)).parts)
