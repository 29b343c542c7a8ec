import ast
import re
from collections.abc import Iterator

from torch_migrate_codemods.rule_api import (
    ANY_SHAPE,
    LAYERS,
    Lib,
    RuleContext,
    Stage,
    Term,
    Trait,
    Value,
    Violation,
    manual,
    replace,
    rule,
    safe_if,
)

_BY_RANK = {2: "BatchNorm1d", 3: "BatchNorm1d", 4: "BatchNorm2d", 5: "BatchNorm3d"}
_NAMES = frozenset(_BY_RANK.values())
_CLASS_TEST = re.compile(r"""\b(?:isinstance|type)\(|__class__|['"]BatchNorm""")


@rule("TM514", "batch-norm-rank", on=ast.Call, stage=Stage.MEANING, named=_NAMES, changed_in=(0, 4))
def batch_norm_rank(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """Torch 0.2 and 0.3 let any batch norm take input of any rank. Today each takes only its own.

    The classes compute the same and have the same state, so checkpoints still load. The fix is unsafe where the
    project tests for one of them.

    Before:
        net = nn.Sequential(nn.Linear(3, 5), nn.BatchNorm2d(5))
        net(x)
    After:
        net = nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5))
        net(x)
    Kept:
        net = nn.Sequential(nn.Conv2d(3, 5, 1), nn.BatchNorm2d(5))
    """
    name = ctx.library_name(node.func, "torch.nn", _NAMES)
    if name is None:
        return None
    ranks = set(_input_ranks(ctx.term(node), ctx))
    fitting = {_BY_RANK[rank] for rank in ranks if rank in _BY_RANK}
    if not fitting - {name}:
        return None
    message = f"`{name}` now refuses the rank of the input that it gets"
    if len(fitting) > 1:
        return Violation(node, message, manual("give its inputs one rank, or use a layer for each"), fades=True)
    new = fitting.pop()
    is_proven = None not in ranks and not _are_told_apart(name, new, ctx)
    fix = safe_if(is_proven, f"use `{new}`", replace(node.func, "{}", Lib(f"torch.nn.{new}")))
    return Violation(node, message, fix, fades=True)


def _are_told_apart(old: str, new: str, ctx: RuleContext) -> bool:
    """Whether the project tests for one of two classes without the other, as code that sets first weights does."""
    texts = {*ctx.texts_with(old), *ctx.texts_with(new)}
    tests = (line for text in texts for line in text.splitlines() if _CLASS_TEST.search(line))
    return any((old in line) != (new in line) for line in tests)


def _input_ranks(layer: Term, ctx: RuleContext) -> Iterator[int | None]:
    for use in ctx.follow(layer).uses:
        call = use.user
        if not call.is_call or use.nesting:
            continue
        if use.is_callee and call.positional:
            # Where the callee may be another layer, so may the input be meant for that.
            if len(ctx.objects(use.operand)) == 1:
                yield ctx.value(call.positional[0]).rank
        elif ctx.libraries(call) == ["torch.nn.Sequential"] and use.operand in call.positional:
            yield _rank_after(call.positional[: call.positional.index(use.operand)], ctx)
        elif call.method == "add_module" and _is_sequential(call.receiver, ctx):
            added = (other for other in call.scope.calls if other.method == "add_module" and ctx.precedes(other, call))
            earlier = [other.arguments[-1] for other in added if other.receiver.spelling == call.receiver.spelling]
            yield _rank_after(earlier, ctx)


def _is_sequential(module: Term, ctx: RuleContext) -> bool:
    return [each.maker for each in ctx.library_instances(module)] == ["torch.nn.Sequential"]


def _is_elementwise(layer: str) -> bool:
    return layer in LAYERS and Trait.ELEMENTWISE in LAYERS[layer].forward.traits


def _rank_after(layers: list[Term], ctx: RuleContext) -> int | None:
    """A linear layer that feeds a batch norm is taken to give a matrix, since that normalises its features."""
    made = [(ctx.libraries(layer) or [""])[0] if layer.is_call else "" for layer in layers]
    last = next((name for name in reversed(made) if not _is_elementwise(name)), "")
    rank = Value(0, ctx.shape_through(layers, ANY_SHAPE)).rank
    return 2 if rank is None and last == "torch.nn.Linear" else rank
