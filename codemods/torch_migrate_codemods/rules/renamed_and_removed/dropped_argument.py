import ast
import re
from typing import NamedTuple

from torch_migrate_codemods.rule_api import (
    Ended,
    Is,
    RuleContext,
    Symptom,
    Version,
    Violation,
    edit_arguments,
    identifier,
    is_pure,
    keyword,
    rule,
    safe_if,
    words,
)
from torch_migrate_codemods.rules.guards import is_guarded
from torch_migrate_codemods.rules.library_calls import initialised


class Dropped(NamedTuple):
    parameter: str
    position: int
    since: Version


_SCHEDULERS = """_LRScheduler:2 LRScheduler:2 ConstantLR:4 CosineAnnealingLR:4 CosineAnnealingWarmRestarts:5 CyclicLR:14
    ExponentialLR:3 LambdaLR:3 LinearLR:5 MultiStepLR:4 MultiplicativeLR:3 OneCycleLR:14 PolynomialLR:4
    ReduceLROnPlateau:9 SequentialLR:4 StepLR:4"""
_PLATEAU = "torch.optim.lr_scheduler.ReduceLROnPlateau"
DROPPED = {
    **{
        f"torch.optim.lr_scheduler.{name}": Dropped("verbose", int(position), Ended.VERBOSE_SCHEDULERS)
        for name, position in re.findall(r"(\w+):(\d+)", _SCHEDULERS)
    },
    **dict.fromkeys(
        ("torch.utils.data.Sampler", "torch.utils.data.sampler.Sampler"),
        Dropped("data_source", 0, Ended.SAMPLER_SOURCE),
    ),
}
_WORDS = frozenset(name.rpartition(".")[2] for name in DROPPED) | words("__init__")


@rule("TM816", "dropped-argument", on=ast.Call, symptoms=(Symptom.KEYWORD,), needs="torch")
def dropped_argument(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """The schedulers have lost `verbose`, and `Sampler` its `data_source`, which it never used.

    Passed by position to `ReduceLROnPlateau`, `verbose` is now silently taken for the `threshold`.

    Before:
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, 'min', 0.1, 10, True)
        steps = torch.optim.lr_scheduler.StepLR(optimizer, 5, verbose=True)
    After:
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, 'min', 0.1, 10)
        steps = torch.optim.lr_scheduler.StepLR(optimizer, 5)
    Kept:
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, 'min', 0.1, 10, 0.01)
    """
    if identifier(node.func) not in ctx.spellings(_WORDS) and not keyword(node, "verbose"):
        return None
    made = initialised(node, ctx)
    if made is None or made.name not in DROPPED or is_guarded(node, ctx):
        return None
    row = DROPPED[made.name]
    positional = [] if any(isinstance(arg, ast.Starred) for arg in node.args) else node.args[made.offset :]
    by_keyword = keyword(node, row.parameter)
    if made.name == _PLATEAU and len(positional) > 4 and not by_keyword and _is_verbose(positional[4], ctx):
        row = Dropped("verbose", 4, Ended.VERBOSE_BY_POSITION)
    elif made.name == _PLATEAU and by_keyword:
        return None  # TM802 has it.
    given = by_keyword or next(iter(positional[row.position :]), None)
    if given is None or ctx.target < row.since:
        return None
    value = given.value if isinstance(given, ast.keyword) else given
    fix = safe_if(is_pure(value), "drop it", edit_arguments(node, drop=[given]))
    return Violation(given, f"`{made.name.rpartition('.')[2]}` no longer takes `{row.parameter}`", fix)


def _is_verbose(fifth: ast.expr, ctx: RuleContext) -> bool:
    """Whether it is a flag, and so no threshold."""
    value = ctx.value(fifth)
    if value.only(Is.NUMBER) and not value.may(Is.INTEGER):
        return value.is_mask
    is_old = ctx.version < Ended.VERBOSE_BY_POSITION
    return (is_old and not value.only(Is.NUMBER)) or "verbose" in identifier(fifth).lower()
