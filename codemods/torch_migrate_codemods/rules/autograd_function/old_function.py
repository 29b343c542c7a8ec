"""The parts of an old-style Function, the places that use it, and what stands in the way of converting it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from torch_migrate_codemods.rule_api import RuleContext, Scope, Term, identifier, is_literal, is_pure, is_spread

_CONTAINERS = (ast.Dict, ast.DictComp, ast.List, ast.ListComp, ast.Set, ast.SetComp)


class Obstacle(Exception):
    """Why the class has to be converted by hand."""


class Site(NamedTuple):
    """One `Cls(...)`."""

    ctx: RuleContext
    construction: ast.Call
    arguments: list[ast.expr | str]
    """One for each of the constructor's parameters."""
    application: ast.Call | None
    """The call of the new instance, unless that is stored for later."""


@dataclass
class OldFunction:
    ctx: RuleContext
    node: ast.ClassDef
    scope: Scope
    methods: dict[str, ast.FunctionDef]

    @property
    def settings(self) -> list[str]:
        """The constructor's parameters."""
        return [arg.arg for arg in self.methods["__init__"].args.args[1:]] if "__init__" in self.methods else []

    @property
    def setup(self) -> list[ast.stmt]:
        """The constructor's statements, less its docstring and its call of the base class's."""
        body = self.methods["__init__"].body if "__init__" in self.methods else []
        return [statement for statement in body if not _is_formality(statement)]

    def check(self) -> None:
        """Raise an Obstacle unless the constructor can become part of `forward`."""
        if extra := self.methods.keys() - {"__init__", "forward", "backward"}:
            raise Obstacle(f"it has a method `{min(extra)}`")
        on_class = self.scope.bindings.keys() - self.methods.keys()
        if len(self.node.bases) > 1 or on_class & _reads(self.node):
            raise Obstacle("a context lacks the attributes of its class")
        document = self.ctx.document
        for method in self.methods.values():
            signature = method.args
            is_open = signature.vararg and method.name == "__init__"
            is_plain = signature.args and not (is_open or signature.kwarg or signature.kwonlyargs)
            if not is_plain or method.decorator_list or not all(map(document.starts_line, method.body)):
                raise Obstacle(f"of the form of `{method.name}`")
        forward, constructor = self.methods["forward"], self.methods.get("__init__")
        if constructor is None:
            return
        own = {*self.settings, *(n.id for n in _names(constructor) if isinstance(n.ctx, ast.Store))}
        if clash := own & {*(name.id for name in _names(forward)), *(arg.arg for arg in forward.args.args)}:
            raise Obstacle(f"`__init__` and `forward` both use the name `{min(clash)}`")
        if any(isinstance(part, ast.Return) for part in ast.walk(constructor)):
            raise Obstacle("`__init__` has a `return`")

    def settings_lead(self, sites: list[Site]) -> bool:
        """Whether the constructor's arguments have to go before the tensors, and not after them."""
        signature = self.methods["forward"].args
        must_lead = signature.defaults or signature.vararg or any(site.application is None for site in sites)
        if must_lead and self.settings and "needs_input_grad" in self.ctx.document.source(self.node):
            raise Obstacle("the positions in `needs_input_grad` would shift")
        return bool(must_lead)

    def sites(self) -> list[Site]:
        if not self.ctx.sees_every_use(self.node.name):
            raise Obstacle("more files mention it than can be analysed together")
        mentions = (term for name in self.ctx.spellings(self.node.name) for term in self.ctx.terms_named(name))
        uses = [t for t in mentions if (t.is_variable or t.is_attribute) and self.ctx.names_scope(t, self.scope)]
        if any(use.call and use.scope.owner is self.scope for use in uses):
            raise Obstacle("it calls itself")
        return [self._site(use) for use in uses if use.scope.owner is not self.scope]

    def _site(self, use: Term) -> Site:
        ctx = self.ctx.of(use)
        name = ctx.node(use)
        call = ctx.document.call_of(name) if name else None
        where = f"{use.path}:{use.line}"
        if call is None or is_spread(call):
            raise Obstacle(f"of how {where} uses it")
        application = ctx.document.call_of(call)
        if application and application.keywords:
            raise Obstacle(f"of the keywords at {where}")
        if application is None:
            self._check_stored(ctx.term(call), where)
        return Site(ctx, call, self._arguments(call, where), application)

    def _check_stored(self, instance: Term, where: str) -> None:
        reach = self.ctx.follow(instance)
        if any(not use.user.is_call or use.is_receiver for use in reach.uses if not use.nesting):
            raise Obstacle(f"the instance made at {where} is more than called")
        parts = (part for statement in self.setup for part in ast.walk(statement))
        if not all(map(is_pure, self.setup)) or any(isinstance(part, _CONTAINERS) for part in parts):
            raise Obstacle(f"the instance made at {where} would build its state anew in each call")
        initial = {t.attr for s in self.setup if not is_literal(getattr(s, "value", s), None) for t in _stores(s)}
        changed = {t.attr for name, method in self.methods.items() if name != "__init__" for t in _stores(method)}
        if kept := changed & (initial | _read_first(self.methods["forward"])):
            raise Obstacle(f"the instance made at {where} keeps `{min(kept)}` between calls")

    def _arguments(self, call: ast.Call, where: str) -> list[ast.expr | str]:
        defaults = self.methods["__init__"].args.defaults if self.settings else []
        given: dict[str | None, ast.expr | str] = {
            name: self.ctx.document.source(default)
            for name, default in zip(reversed(self.settings), reversed(defaults), strict=False)
            if not any(_names(default))
        }
        given |= dict(zip(self.settings, call.args, strict=False)) | {k.arg: k.value for k in call.keywords}
        if given.keys() != set(self.settings) or len(call.args) > len(self.settings):
            raise Obstacle(f"of the arguments at {where}")
        return [given[name] for name in self.settings]


def _is_formality(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Expr(value=ast.Call(func=function)):
            return identifier(function) == "__init__"
    return False


def _names(node: ast.AST) -> Iterator[ast.Name]:
    return (part for part in ast.walk(node) if isinstance(part, ast.Name))


def _stores(node: ast.AST) -> Iterator[ast.Attribute]:
    return (part for part in ast.walk(node) if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store))


def _reads(node: ast.AST) -> set[str]:
    return {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Load)}


def _read_first(method: ast.FunctionDef) -> set[str]:
    """The attributes that a method can read before it has set them."""
    read: set[str] = set()
    stored: set[str] = set()
    for statement in method.body:
        read |= _reads(statement) - stored
        stored |= {target.attr for target in _stores(statement) if isinstance(statement, ast.Assign)}
    return read
