import ast

from torch_migrate_codemods.rule_api import (
    RuleContext,
    Stage,
    Violation,
    identifier,
    is_literal,
    rename,
    replace,
    rule,
    safe,
)


@rule("TM510", "empty-dim", on=ast.Call, stage=Stage.MEANING, named=["dim", "len", "ndimension"], changed_in=(0, 4))
def empty_dim(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """Before torch 0.4, `x.dim() == 0` meant that `x` was empty, as `nonzero()` is when it finds nothing.

    An empty tensor has dimensions now, and one without any holds a number.

    Before:
        found = (x > 100).nonzero()
        is_empty = found.dim() == 0
    After:
        found = (x > 100).nonzero()
        is_empty = found.numel() == 0
    Kept:
        is_vector = x.dim() == 1
    """
    if identifier(node.func) not in ("dim", "len", "ndimension"):
        return None
    match node:
        case ast.Call(func=ast.Attribute(attr="dim" | "ndimension") as method, args=[]) if ctx.operation(node):
            tensor, edit = method.value, rename(method, "numel")
        case ast.Call(
            func=ast.Name(id="len"), args=[ast.Call(func=ast.Attribute(attr="size", value=tensor), args=[]) as size]
        ) if not ctx.calls_own_function(size):
            edit = replace(node, "{}.numel()", tensor)
        case _:
            return None
    if not _is_tested_for_zero(node, ctx):
        return None
    message = f"{ctx.quote(node)} is no longer 0 when {ctx.quote(tensor)} is empty"
    return Violation(node, message, safe("use `numel()`", edit))


def _is_tested_for_zero(node: ast.Call, ctx: RuleContext) -> bool:
    match ctx.parent(node):
        case ast.Compare(ops=[ast.Eq() | ast.NotEq() | ast.Gt() | ast.LtE()], comparators=[other]):
            return is_literal(other, 0)
        case ast.Compare(ops=[ast.Lt() | ast.GtE()], comparators=[other]):
            return is_literal(other, 1)
        case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test) | ast.UnaryOp(op=ast.Not(), operand=test):
            return test is node
    return False
