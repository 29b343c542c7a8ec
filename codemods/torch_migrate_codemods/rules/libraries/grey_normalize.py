import ast
import re
from collections.abc import Iterator

from torch_migrate_codemods.rule_api import (
    Edit,
    Is,
    RuleContext,
    Term,
    Use,
    Violation,
    argument,
    chain,
    manual,
    replace,
    rule,
    safe_if,
    words,
)
from torch_migrate_codemods.rules.libraries.datasets import GREY_DATASETS, is_dataset, names_dataset

_NORMALIZE = ("torchvision.transforms.Normalize", "torchvision.transforms.transforms.Normalize")
_MAKES_GREY = re.compile(r"""convert\(['"](L|1|F)['"]\)|\bGrayscale\((num_output_channels=)?1?\)""")
_CAN_ADD_CHANNELS = words("Compose Grayscale Lambda RGB RandomApply RandomChoice RandomOrder")
_MAKES_COLOUR = re.compile(r"""convert\(['"]RGB|Grayscale\([^)]*3|\.(repeat|expand)\(\(?3|torch\.cat\(""")


@rule("TM856", "grey-normalize", on=ast.Call, named=["Normalize"])
def grey_normalize(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """`Normalize` with three means raises on a grey image; up to torchvision 0.2.1 it used the first.

    The rule applies where the transform is traced to MNIST or its like, or to an image that is made grey. One mean
    serves any number of channels, so three equal ones are always safe to replace; in an old project that uses MNIST
    they also are for images of unknown kind. Unequal ones are left to you if the transform may get other images.

    Before:
        from torchvision import transforms as T
        prepare = T.Compose([T.Grayscale(), T.Normalize((0.5, 0.5, 0.5), (0.2, 0.2, 0.2))])
        grey = prepare(torch.rand(3, 4, 4))
    After:
        from torchvision import transforms as T
        prepare = T.Compose([T.Grayscale(), T.Normalize((0.5,), (0.2,))])
        grey = prepare(torch.rand(3, 4, 4))
    Kept:
        from torchvision import transforms as T
        colour = T.Normalize((0.5, 0.5, 0.5), (0.2, 0.2, 0.2))(torch.rand(3, 4, 4))
    """
    if ctx.qualified(node.func) not in _NORMALIZE:
        return None
    given = filter(None, (argument(node, 0, "mean"), argument(node, 1, "std")))
    triples = {each: items for each in given if (items := _three_items(each, ctx))}
    if not triples:
        return None
    reach = ctx.follow(node, lambda use: [use.user] if _composes(use, ctx) else [])
    steps = [step for use in reach.uses if _composes(use, ctx) for step in ctx.contents(use.operand)]
    pipeline = " ".join(text for step in steps for text in _code_of(step, ctx))
    sinks = [use.user for use in reach.uses if use.user.is_call and not use.is_receiver and not _composes(use, ctx)]
    grey = [sink for sink in sinks if _may_be_grey(sink, ctx)]
    is_equal = all(len(set(items)) == 1 and ctx.value(each).only(Is.CONTAINER) for each, items in triples.items())
    is_suspect = grey or _MAKES_GREY.search(pipeline) or (is_equal and any(_is_unknown(sink, ctx) for sink in sinks))
    if _MAKES_COLOUR.search(pipeline) or not is_suspect:
        return None
    only_grey = bool(grey) and not reach.escapes and all(_is_grey(sink, ctx) for sink in sinks)
    if is_equal or only_grey or _follows_grey_step(node, ctx):
        is_proven = is_equal or all(_stays_grey(step, ctx) for step in steps if step not in _from_here(node, ctx))
        fix = safe_if(is_proven, "keep only the first mean and deviation", *map(_first_only, triples))
    else:
        fix = manual("give the grey images a transform of their own, with only the first mean and deviation")
    return Violation(node, "three means no longer fit a grey image", fix, {"grey images": grey[0]} if grey else {})


def _three_items(sequence: ast.expr, ctx: RuleContext) -> list[str]:
    """The source of each item of a sequence that has three, and else nothing."""
    made = ctx.containers(sequence)
    match ctx.of(made[0]).node(made[0]) if len(made) == 1 and not isinstance(sequence, ast.Subscript) else None:
        case ast.Tuple(elts=[_, _, _] as items) | ast.List(elts=[_, _, _] as items):
            return [ast.unparse(item) for item in items]
        case ast.BinOp(left=ast.Tuple(elts=[item]) | ast.List(elts=[item]), op=ast.Mult(), right=ast.Constant(value=3)):
            return [ast.unparse(item)] * 3
    return []


def _first_only(sequence: ast.expr) -> Edit:
    match sequence:
        case ast.Tuple(elts=[first, *_]):
            return replace(sequence, "({},)", first)
        case ast.List(elts=[first, *_]):
            return replace(sequence, "[{}]", first)
        case ast.BinOp(left=single):
            return replace(sequence, "{}", single)
    return chain(sequence, "[:1]")


def _composes(use: Use, ctx: RuleContext) -> bool:
    return bool(use.nesting) and use.user.is_call and ctx.qualified(use.user.callee).endswith(".Compose")


def _follows_grey_step(normalize: ast.Call, ctx: RuleContext) -> bool:
    steps = ctx.parent(normalize)
    earlier = steps.elts[: steps.elts.index(normalize)] if isinstance(steps, ast.List) else []
    return any(isinstance(step, ast.Call) and _MAKES_GREY.search(ast.unparse(step)) for step in earlier)


def _from_here(normalize: ast.Call, ctx: RuleContext) -> list[Term]:
    """The transform, and those that follow it in its list."""
    steps = ctx.parent(normalize)
    later = steps.elts[steps.elts.index(normalize) :] if isinstance(steps, ast.List) else [normalize]
    return [ctx.term(step) for step in later]


def _stays_grey(step: Term, ctx: RuleContext) -> bool:
    """Whether a transform is known to give one channel for one."""
    makers = [ctx.qualified(term.callee) for term in ctx.trace_back(step, lambda _: []) if term.is_call]
    is_plain = all(name.startswith("torchvision.") and name.split(".")[-1] not in _CAN_ADD_CHANNELS for name in makers)
    return (bool(makers) and is_plain) or any(map(_MAKES_GREY.search, _code_of(step, ctx)))


def _code_of(step: Term, ctx: RuleContext) -> Iterator[str]:
    """The source of a transform, and of the project's functions and classes that it names."""
    for origin in ctx.trace_back(step, lambda term: [term.callee, *term.arguments] if term.is_call else []):
        home = ctx.of(origin)
        if node := home.node(origin) or home.statement(origin.statement):
            yield ast.unparse(node)


def _may_be_grey(call: Term, ctx: RuleContext) -> bool:
    """Whether a call that is given the transform, or that applies it, can have grey images."""
    if is_dataset(call, GREY_DATASETS, ctx):
        return True
    return any(_makes_grey(term) for image in call.positional[:1] for term in ctx.trace_back(image, _resized))


def _is_unknown(call: Term, ctx: RuleContext) -> bool:
    """Whether the transform is applied to images that are not seen to have colour, in old code that works on MNIST."""
    if ctx.version > (1, 0) or ctx.qualified(call.callee) or not any(map(ctx.files_mentioning, GREY_DATASETS)):
        return False
    images = (term for image in call.positional[:1] for term in ctx.trace_back(image, _resized))
    return not any(image.method == "convert" for image in images)


def _is_grey(call: Term, ctx: RuleContext) -> bool:
    if names_dataset(ctx.qualified(call.callee), GREY_DATASETS):
        return True
    return any(_makes_grey(image.source) for image in call.positional[:1])


def _makes_grey(image: Term) -> bool:
    if not image.is_call or image.method not in ("convert", "new"):
        return False
    return any(mode.is_literal and mode.constant in ("1", "F", "L") for mode in image.arguments[:1])


def _resized(image: Term) -> list[Term]:
    return [image.receiver] if image.method in ("crop", "resize", "rotate", "transpose") else []
