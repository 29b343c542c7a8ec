import ast
import re
from collections.abc import Iterator

from torch_migrate_codemods.rule_api import (
    SEQUENTIAL,
    Edit,
    Fix,
    InPlaceFlag,
    LibraryInstance,
    RuleContext,
    Spoiled,
    Stage,
    Symptom,
    Term,
    Use,
    Violation,
    edit_arguments,
    elsewhere,
    keyword,
    likely,
    rule,
    safe,
    safe_if,
)
from torch_migrate_codemods.rules.inplace.writes import clones

_BY_POSITION = re.compile(r"(?i)(lu6?|dropout\w*|hard\w+|mish|threshold)\(.*True\)")
_LISTING = ("add_module", "append", "extend")
_ADVICE = "drop `inplace=True`"


@rule(
    "TM404", "inplace-flag", on=ast.Call, stage=Stage.FAULTS, symptoms=(Symptom.IN_PLACE,), needs=("inplace", "True)")
)
def inplace_flag(node: ast.Call, ctx: RuleContext) -> Iterator[Violation]:
    """An activation or dropout with `inplace=True` overwrites a tensor that autograd has saved.

    The flag only saves memory. Without it the result is the same, in a new tensor. If the input is read again,
    here or after another call of the same layer, the flag stays, and what saves the tensor gets a copy. In an
    `nn.Sequential`, the saved tensor is the output of the layer before.

    Before:
        h = F.dropout(torch.relu(model(x)), 0.1, inplace=True)
        h.sum().backward()
    After:
        h = F.dropout(torch.relu(model(x)), 0.1)
        h.sum().backward()
    Before:
        net = nn.Sequential(model, nn.ReLU(), nn.Dropout(0.1, inplace=True))
        net(x).sum().backward()
    After:
        net = nn.Sequential(model, nn.ReLU(), nn.Dropout(0.1))
        net(x).sum().backward()
    Kept:
        h = F.relu(model(x), inplace=True)
        h.sum().backward()
    """
    if not ctx.uses_torch or not ctx.about_text(_may_have_flags, ctx.document.path):
        return
    if ctx.refers_to(node.func, SEQUENTIAL):
        yield from _in_sequential(node, ctx)
    elif node.args and (flags := _flags(ctx.term(node), ctx)):
        call, given = ctx.term(node), ctx.term(node.args[0])
        if spoiled := ctx.spoiled_by(given, call):
            message = f"this overwrites {ctx.quote(node.args[0])}, which autograd has saved for backward"
            yield Violation(node, message, _fix(call, flags, spoiled, ctx), spoiled[0].ends)


def _may_have_flags(text: str) -> bool:
    return "inplace" in text or any(_BY_POSITION.search(line) for line in text.split("\n") if "True)" in line)


def _flags(call: Term, ctx: RuleContext) -> list[InPlaceFlag]:
    """The flags that make a call overwrite its input; none unless it is sure to."""
    if ctx.operation(call):
        flags = [ctx.in_place_flag(call)]
    else:
        layers = ctx.first_layers(call.callee)
        flags = [ctx.in_place_flag(each.call) if isinstance(each, LibraryInstance) else None for each in layers]
    switched_on = [flag for flag in flags if flag and flag.is_on]
    return switched_on if len(switched_on) == len(flags) else []


def _in_sequential(node: ast.Call, ctx: RuleContext) -> Iterator[Violation]:
    reported = set()
    for saver, writer in ctx.adjacent_layers(node):
        layers = [each for each in ctx.first_layers(writer) if isinstance(each, LibraryInstance)]
        flags = [flag for each in layers if (flag := ctx.in_place_flag(each.call)) and flag.is_on]
        if flags and writer not in reported and ctx.may_save_output(saver) and _gets_graph(saver, node, ctx):
            reported.add(writer)
            place = ctx.node(writer) if writer.path == ctx.document.path else None
            message = "this layer overwrites the output of the one before it, which autograd has saved for backward"
            is_seen = _is_relied_on(flags, ctx) or _is_seen_between_layers(node, ctx)
            fix = safe_if(not is_seen, _ADVICE, *_without(flags, ctx))
            yield Violation(place or node, message, fix, {"saved": saver} | ({} if place else {"written": writer}))


def _gets_graph(layer: Term, sequential: ast.Call, ctx: RuleContext) -> bool:
    """False for the first layer of a `Sequential` that no call gives an input with a graph."""
    if layer is not ctx.term(sequential.args[0] if sequential.args else sequential) or ctx.has_parameters(layer):
        return True
    calls = (use.user for use in ctx.follow(sequential).uses if use.is_callee)
    return any(ctx.value(argument).has_graph for call in calls for argument in call.arguments)


def _fix(call: Term, flags: list[InPlaceFlag], spoiled: list[Spoiled], ctx: RuleContext) -> Fix:
    given = call.arguments[0]
    if not (_is_input_read_again(call, ctx) or _is_held_elsewhere(given, call, ctx) or _is_relied_on(flags, ctx)):
        return safe(_ADVICE, *_without(flags, ctx))
    if edits := clones(spoiled, ctx):
        return safe("let autograd save a copy", *edits)
    return likely(_ADVICE, *_without(flags, ctx))


def _is_relied_on(flags: list[InPlaceFlag], ctx: RuleContext) -> bool:
    """Whether any call of the same layers may need the write, also as the first layer of a `Sequential`."""
    makers = [flag.call for flag in flags if not ctx.operation(flag.call)]

    def blocks(use: Use) -> list[Term]:
        first = ctx.first_layers(use.user) if SEQUENTIAL in ctx.libraries(use.user) else []
        return [use.user] if any(isinstance(each, LibraryInstance) and each.call in makers for each in first) else []

    def may_rely(use: Use) -> bool:
        if use.is_callee:
            return _is_input_read_again(use.user, ctx)
        is_listed = any(name.startswith(("torch.nn.", "collections.")) for name in ctx.libraries(use.user))
        return use.user.is_call and not (use.is_receiver or is_listed or use.user.method in _LISTING)

    return any(map(may_rely, ctx.follow(makers, blocks).uses))


def _is_seen_between_layers(sequential: ast.Call, ctx: RuleContext) -> bool:
    """Whether a hook, or a loop over the layers, can keep a layer's output and see the next one overwrite it."""
    reach = ctx.follow(sequential, lambda use: [use.user] if use.is_owner and not use.user.name else [])
    whole = ctx.follow(sequential).terms
    return ctx.has_forward_hooks() or any(use.is_callee and use.operand not in whole for use in reach.uses)


def _is_input_read_again(call: Term, ctx: RuleContext) -> bool:
    """Whether the function relies on the write: it drops the result of the call, or goes on to read the input."""
    for origin in ctx.origins(call.arguments[0]) if call.arguments else []:
        again = [loop for loop in ctx.repeating_loops(call) if not origin.within(loop)]
        holders = (term for term in ctx.aliases(origin).holders if term.scope is call.scope)
        reads = [term for term in holders if term.is_variable or term.is_attribute]
        if any(read.order > call.order or any(map(read.within, again)) for read in reads if read not in call.arguments):
            return True
    return not call.users


def _is_held_elsewhere(tensor: Term, call: Term, ctx: RuleContext) -> bool:
    """Whether more than the function's own variables can hold the tensor."""
    holder = ctx.other_holder(tensor, call)
    is_own = holder is None or (holder.is_assignment and holder.scope is call.scope)
    return not is_own or len(ctx.access_path(tensor)) > 1


def _without(flags: list[InPlaceFlag], ctx: RuleContext) -> Iterator[Edit]:
    for flag in flags:
        home = ctx.of(flag.call)
        call, value = home.node(flag.call), home.node(flag.flag)
        if isinstance(call, ast.Call) and value:
            yield elsewhere(home.document, edit_arguments(call, drop=[keyword(call, "inplace") or value]))
