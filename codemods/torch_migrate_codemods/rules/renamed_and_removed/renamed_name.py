import ast
from dataclasses import replace

from torch_migrate_codemods.rule_api import (
    FIRST_CURRENT,
    RuleContext,
    Symptom,
    Term,
    Violation,
    identifier,
    manual,
    rule,
)
from torch_migrate_codemods.rules.renames import REFERENCES, Moves, Reference

_CONTAINER = "torch.nn.Container"
_SIX = {"container_abcs": "collections.abc", "int_classes": "int", "string_classes": "(str, bytes)"}
_SIX_USERS = ("torch._six", "torch.nn.modules.utils", "torch.utils.data._utils.collate", "torch.utils.data.dataloader")
MOVES = Moves(
    {
        "torch._TensorBase": "torch.Tensor",
        "torch.tensor._TensorBase": "torch.Tensor",
        "torch.tensor.Tensor": "torch.Tensor",
        **{f"{module}.{name}": new for module in _SIX_USERS for name, new in _SIX.items()},
        "torch._six.FileNotFoundError": "FileNotFoundError",
        "torch._six.PY2": "False",
        "torch._six.PY3": "True",
        "torch._six.PY37": "True",
        "torch._six.StringIO": "io.StringIO",
        "torch._six.builtins": "builtins",
        "torch._six.imap": "map",
        "torch._six.nan": "math.nan",
        "torch._six.queue": "queue",
        "torch._utils._accumulate": "itertools.accumulate",
        "torch.is_deterministic": "torch.are_deterministic_algorithms_enabled",
        "torch.set_deterministic": "torch.use_deterministic_algorithms",
        "torch.nn.modules.linear._LinearWithBias": "torch.nn.Linear",
        "torch.nn.modules.module.ModuleAttributeError": "AttributeError",
        "torch._six.inf": "math.inf",
        "torch.cuda.max_memory_cached": "torch.cuda.max_memory_reserved",
        "torch.cuda.memory_cached": "torch.cuda.memory_reserved",
        _CONTAINER: "torch.nn.Module",
        "torch.nn.NLLLoss2d": "torch.nn.NLLLoss",
        "torch.nn.functional.upsample": "torch.nn.functional.interpolate",
        "torch.nn.functional.upsample_nearest": "torch.nn.functional.interpolate",
    }
)
ACTIVATIONS = Moves({f"torch.nn.functional.{name}": f"torch.{name}" for name in ("sigmoid", "tanh")})


@rule("TM801", "renamed-name", on=REFERENCES, symptoms=(Symptom.MISSING_NAME,), named=MOVES.words | ACTIVATIONS.words)
def renamed_name(node: Reference, ctx: RuleContext) -> Violation | None:
    """A deprecated function or class of torch, or a removed internal, has a public equal under another name.

    `F.sigmoid` and `F.tanh` were deprecated in 0.4 and later restored, so they change only in code for a release
    before 2.0. `nn.Container` becomes `nn.Module` only if the project never gives it children by keyword, nor tests
    for it.

    Before:
        pixel_loss = nn.NLLLoss2d()
        gate = F.sigmoid(x)
    After:
        pixel_loss = nn.NLLLoss()
        gate = torch.sigmoid(x)
    Kept:
        gate = x.sigmoid()
    Reported:
        parts = nn.Container(encoder=model)
    """
    violation = MOVES.finding(node, ctx)
    if violation is None and ctx.newest_version < FIRST_CURRENT:
        return ACTIVATIONS.finding(node, ctx)
    if violation and ctx.qualified(node) == _CONTAINER and not _is_container_plain(ctx):
        choices = "use `nn.ModuleDict` for children passed by keyword, and `nn.Module` as a base class"
        return replace(violation, fix=manual(choices))
    return violation


def _is_container_plain(ctx: RuleContext) -> bool:
    """Whether `nn.Module` would do for every use of `nn.Container` in the project."""
    names = (term for word in ctx.spellings("Container") for term in ctx.terms_named(word))
    reads = (term for term in names if term.is_variable or term.is_attribute)
    return all(_takes_no_children(term, ctx.of(term)) for term in reads if ctx.qualified(term) == _CONTAINER)


def _takes_no_children(container: Term, ctx: RuleContext) -> bool:
    node = ctx.node(container)
    match ctx.parent(node) if node else None:
        case ast.Call(func=function, keywords=[]):
            return function is node
        case ast.Attribute(attr="__init__") as initialiser:
            call = ctx.document.call_of(initialiser)
            return call is not None and not call.keywords
        case ast.ClassDef() as subclass:
            calls = (part for part in ast.walk(subclass) if isinstance(part, ast.Call))
            has_own = any(isinstance(part, ast.FunctionDef) and part.name == "__init__" for part in subclass.body)
            return has_own and not any(identifier(call.func) == "__init__" and call.keywords for call in calls)
    return False
