import ast

from torch_migrate_codemods.rule_api import (
    METHODS,
    Edit,
    Effect,
    Fix,
    Is,
    RuleContext,
    Spoiled,
    Stage,
    Symptom,
    Template,
    Term,
    Violation,
    identifier,
    insert_before,
    likely,
    manual,
    names_with,
    rename,
    replace,
    rule,
    safe,
)
from torch_migrate_codemods.rules.inplace.writes import (
    IN_PLACE_METHODS,
    NODES,
    InPlace,
    Node,
    clones,
    finding,
    in_place,
    spoiled_by,
)

_FILLS = names_with(Effect.FILL)
_MASKS = names_with(Effect.COMPARE)
"""These give a mask, where their in-place forms keep the dtype."""
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


@rule("TM402", "activation-write", on=NODES, stage=Stage.FAULTS, symptoms=(Symptom.IN_PLACE,), named=IN_PLACE_METHODS)
def activation_write(node: Node, ctx: RuleContext) -> Violation | None:
    """`h += x` overwrites an activation that autograd has saved.

    ReLU, sigmoid, tanh, softmax and exp keep their result for backward, and a layer keeps its input. `h = h + x`
    gives the same values in a new tensor. Where another name, a container or a caller may rely on seeing the
    change, the write stays, and the computation that saves the tensor gets a copy.

    Before:
        h = torch.relu(model(x))
        h += x
        h.sum().backward()
    After:
        h = torch.relu(model(x))
        h = h + x
        h.sum().backward()
    Kept:
        h = model(x)
        h += x
        h.sum().backward()
    """
    write = in_place(node, ctx)
    spoiled = spoiled_by(write, ctx) if write else []
    if write is None or not spoiled or (write.is_indexed and all(each.reads for each in spoiled)):
        return None
    return finding(write, spoiled, _fix(write, spoiled, ctx), ctx)


def _fix(write: InPlace, spoiled: list[Spoiled], ctx: RuleContext) -> Fix:
    if ctx.value(write.target).may(Is.LEAF) or ctx.is_grad_off(write.term):
        return manual("write after the backward, or to a copy")
    rewrite = _out_of_place(write, ctx)
    if rewrite and ctx.other_holder(write.target, write.term) is None:
        return safe("write to a new tensor", rewrite)
    if edits := clones(spoiled, ctx):
        return safe("let autograd save a copy", *edits)
    is_for_caller = any(origin.is_parameter for origin in ctx.origins(write.target)) and not _is_returned(write, ctx)
    if rewrite and not is_for_caller:
        return likely("write to a new tensor, which other names for the old one will not see", rewrite)
    return manual("write after the backward, or to a copy")


def _is_returned(write: InPlace, ctx: RuleContext) -> bool:
    return write.term in ctx.graph_history(*write.term.scope.results)


def _out_of_place(write: InPlace, ctx: RuleContext) -> Edit | None:
    """The same write, on a new tensor that takes the name of the old."""
    node, tensor, term = write.statement, write.tensor, write.term
    operands = term.arguments if term.is_call else (term.stored,)
    has_twin = not write.is_indexed and not any(ctx.can_widen(each, write.target) for each in operands)
    method = term.method or ""
    has_twin = has_twin and (
        not method or (method[:-1] in METHODS and method not in _FILLS and method[:-1] not in _MASKS)
    )
    if write.inner_call:
        function = write.inner_call.func
        if not isinstance(function, ast.Attribute) or write.is_indexed or not _is_last_use(write, ctx):
            return None
        return rename(function, method[:-1]) if has_twin else replace(tensor, "{}.clone()", tensor)
    if not ctx.access_path(write.target) or (isinstance(tensor, ast.Subscript) and not _is_assignable(write, ctx)):
        return None
    if has_twin and isinstance(node, ast.AugAssign) and type(node.op) in _OPERATORS:
        return replace(node, f"{{}} = {{}} {_OPERATORS[type(node.op)]} {{}}", tensor, tensor, node.value)
    if not isinstance(node, ast.AugAssign) and not _is_rebindable(write.target):
        return None
    if has_twin and method:
        arguments = ctx.document.source(node).partition(method)[2]
        return replace(node, "{} = {}", tensor, Template(f"{{}}.{method[:-1]}{{}}", tensor, arguments))
    return insert_before(node, "{} = {}.clone()", tensor, tensor)


def _is_last_use(write: InPlace, ctx: RuleContext) -> bool:
    """Whether the written tensor is afterwards known only as the result of the call."""
    path = ctx.access_path(write.target)
    reads = [term for term in write.term.scope.terms if term.is_variable and path and ctx.access_path(term) == path]
    stores = [term for term in write.term.scope.terms if term.is_assignment and ctx.access_path(term) == path]
    return not path or (write.target.definition is not None and not ctx.can_reach(write.term, reads, stores))


def _is_assignable(write: InPlace, ctx: RuleContext) -> bool:
    """Whether an item is one of a list or a dictionary, and not of a tuple."""
    made = [ctx.of(each).node(each) for each in ctx.containers(write.target.owner)]
    is_tuple = any(
        isinstance(each, ast.Tuple) or identifier(getattr(each, "func", each)) == "tuple" for each in made if each
    )
    return write.term.is_update or (bool(made) and all(made) and not is_tuple)


def _is_tuple_call(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Call) and identifier(node.func) == "tuple"


def _is_rebindable(target: Term) -> bool:
    """False for a variable of an outer function, which an assignment here would make local."""
    scope = target.scope
    return not target.is_variable or scope.home_of(target.name) is scope or target.name in scope.declared
