"""What the rules on `volatile` have in common."""

import ast

from torch_migrate_codemods.rule_api import (
    Edit,
    Is,
    RuleContext,
    Term,
    edit_arguments,
    elsewhere,
    is_pure,
    remove_parameter,
)


def is_tensor_flag(node: ast.expr, ctx: RuleContext) -> bool:
    """Whether this is `x.volatile` on a tensor, and not an attribute of the project's own."""
    if not isinstance(node, ast.Attribute) or node.attr != "volatile" or not ctx.uses_torch:
        return False
    owner = ctx.value(node.value)
    kinds = Is.TENSOR | (Is.UNKNOWN if ctx.version.has_variables else Is.FROM_TENSOR)
    return owner.may(kinds) and not owner.may(Is.OBJECT | Is.MODULE | Is.SETTINGS)


def assigned_flag(node: ast.Assign, ctx: RuleContext) -> ast.expr | None:
    """The value in `x.volatile = value`."""
    return node.value if len(node.targets) == 1 and is_tensor_flag(node.targets[0], ctx) else None


def _may_be_passed_unseen(name: str, ctx: RuleContext) -> bool:
    """Whether the file gives this keyword to a call of which nothing is known."""
    calls = (ctx.parent(keyword) for keyword in ctx.document.nodes(ast.keyword) if keyword.arg == name)
    return any(isinstance(call, ast.Call) and not ctx.targets(call) and not ctx.libraries(call) for call in calls)


def parameter_removal(parameter: Term, ctx: RuleContext) -> list[Edit] | None:
    """The edits that take a parameter out of a function and all its calls, if that can be done."""
    function = parameter.scope
    definition = ctx.function_node(function)
    if definition is None or parameter is function.this or ctx.is_callback(function):
        return None
    if parameter.name not in (arg.arg for arg in definition.args.args) or ctx.outside_readers(parameter):
        return None
    if _may_be_passed_unseen(parameter.name, ctx):
        return None
    edits = [remove_parameter(definition, parameter.name)]
    for call in ctx.callers(function):
        caller = ctx.of(call)
        node = caller.node(call)
        if not isinstance(node, ast.Call) or ctx.targets(call) != [function] or {"*", "**"} & set(call.keywords):
            return None
        given = ctx.arguments_for(parameter, call)
        dropped: list[ast.expr | ast.keyword] = [arg for arg in node.args if caller.term(arg) in given]
        dropped += [keyword for keyword in node.keywords if caller.term(keyword.value) in given]
        if not all(map(is_pure, dropped)):
            return None
        if dropped:
            edits.append(elsewhere(caller.document, edit_arguments(node, drop=dropped)))
    return edits
