import ast
import contextlib

from torch_migrate_codemods.rule_api import RuleContext, Scope, Symptom, Violation, identifier, manual, rule, safe
from torch_migrate_codemods.rules.autograd_function.conversion import Conversion
from torch_migrate_codemods.rules.autograd_function.instance_base import rebased
from torch_migrate_codemods.rules.autograd_function.old_function import Obstacle, OldFunction

_FUNCTIONS = ("torch.autograd.Function", "torch.autograd.InplaceFunction")


@rule("TM811", "instance-function", on=ast.ClassDef, symptoms=(Symptom.OLD_FUNCTION,))
def instance_function(node: ast.ClassDef, ctx: RuleContext) -> Violation | None:
    """An `autograd.Function` can no longer be instantiated and called: its methods are static.

    The constructor's arguments become arguments of `forward`, with no gradient, and every call site in the project
    changes with the class. An instance that is stored for later becomes a `functools.partial`. A class with
    subclasses, helper methods or state that lasts between calls keeps its instances and its call sites: it gets a base
    class, written into its file, that runs an instance through a static Function.

    Before:
        class Reverse(torch.autograd.Function):
            def __init__(self, strength):
                self.strength = strength

            def forward(self, x):
                return x.clone()

            def backward(self, grad):
                return -self.strength * grad
        Reverse(0.5)(model(x)).sum().backward()
    After:
        class Reverse(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, strength):
                ctx.strength = strength
                return x.clone()

            @staticmethod
            def backward(ctx, grad):
                return -ctx.strength * grad, None
        Reverse.apply(model(x), 0.5).sum().backward()
    Kept:
        class Identity(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x.clone()
    """
    base = _function_base(node, ctx)
    scope = ctx.scope_of(node) if base else None
    if base is None or scope is None:
        return None
    family = _family(scope, ctx)
    forwards = [forward for cls in family for forward in _methods(cls, "forward")]
    is_static = [forward.is_decorated("staticmethod") or forward.is_decorated("classmethod") for forward in forwards]
    if all(is_static) or _is_applied(scope, ctx):
        return None
    takes_context = all(next(iter(forward.parameters), "") == "ctx" for forward in forwards)
    if takes_context and not any(_is_instantiated(cls, ctx) for cls in family):
        return None  # Its `apply` is called out of sight.
    message, advice = f"`{node.name}` is an old-style Function, which now raises", "make its methods static"
    methods = {part.name: part for part in node.body if isinstance(part, ast.FunctionDef)}
    with contextlib.suppress(Obstacle):
        if len(family) == 1 and "forward" in methods and identifier(base) != "InplaceFunction":
            old = OldFunction(ctx, node, scope, methods)
            old.check()
            edits = Conversion(old, old.sites()).edits()
            return Violation(node, message, safe(f"{advice} and call `{node.name}.apply`", *edits))
    if any(is_static) or any(_is_applied(cls, ctx) for cls in family):
        return Violation(node, message, manual(f"{advice} and call `apply`, as some of its subclasses do"))
    if not all(ctx.sees_every_use(cls.name) for cls in family):  # One out of sight may call `apply`.
        return Violation(node, message, manual(f"{advice}; more files mention it than can be analysed together"))
    first = next(s for s in ctx.document.tree.body for part in ast.walk(s) if _function_base(part, ctx))
    return Violation(node, message, safe("run its instances through a static Function", *rebased(base, first, ctx)))


def _function_base(node: ast.AST, ctx: RuleContext) -> ast.expr | None:
    bases = node.bases if isinstance(node, ast.ClassDef) else []
    return next((base for base in bases if any(ctx.refers_to(base, name) for name in _FUNCTIONS)), None)


def _family(root: Scope, ctx: RuleContext) -> list[Scope]:
    """A class and its subclasses."""
    found = [root]
    for cls in found:
        ctx.sees_every_use(cls.name)  # Asking brings the files that use it into the analysis.
        files = dict.fromkeys(term.scope.file for name in ctx.spellings(cls.name) for term in ctx.terms_named(name))
        found += [s for file in files for s in file.scopes if s.is_class and s not in found and root in ctx.lineage(s)]
    return found


def _methods(cls: Scope, name: str) -> list[Scope]:
    return [scope for scope in cls.file.scopes if scope.owner is cls and scope.name == name]


def _is_applied(cls: Scope, ctx: RuleContext) -> bool:
    """Whether the project calls its `apply`. That works without `@staticmethod`, so the class is new-style."""
    for owner in (term.owner for term in ctx.terms_named("apply") if term.is_attribute):
        is_own = owner.scope.owner is cls and owner.source.is_parameter and owner.name in ("cls", "self")
        if is_own or ctx.names_scope(owner, cls) or cls in ctx.objects(owner) or cls in ctx.classes_of(owner):
            return True
    return False


def _is_instantiated(cls: Scope, ctx: RuleContext) -> bool:
    calls = (term.call for name in ctx.spellings(cls.name) for term in ctx.terms_named(name) if term.call)
    return any(ctx.names_scope(call.callee, cls) for call in calls)
