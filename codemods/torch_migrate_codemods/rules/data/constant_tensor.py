"""Write `x.new(n).zero_()` as `x.new_zeros(n)`, where a fix changes that expression anyway."""

import ast

from torch_migrate_codemods.rule_api import Is, Joined, RuleContext, Template, identifier


def as_constant_tensor(node: ast.AST, ctx: RuleContext, like: ast.expr | None = None) -> Template | None:
    """The one call that does what `node` does in two. `like` takes the place of the tensor that lends its type."""
    match node:
        case ast.Call(func=ast.Attribute(attr="zero_", value=new), args=[], keywords=[]):
            name = "new_zeros"
        case ast.Call(func=ast.Attribute(attr="fill_", value=new), args=[ast.Constant(value=0 | 1) as fill]):
            name = "new_ones" if fill.value else "new_zeros"
        case _:
            return None
    match new:
        case ast.Call(func=ast.Attribute(attr="new", value=owner), args=[_, *_] as sizes, keywords=[]):
            if new.lineno == node.end_lineno and (len(sizes) > 1 or _is_size(sizes[0], ctx)):
                return Template(f"{{}}.{name}({{}})", like or owner, Joined(sizes))
    return None


def _is_size(only: ast.expr, ctx: RuleContext) -> bool:
    """`new` takes a list, a tuple or a tensor for the data."""
    if isinstance(only, ast.Starred):
        return True
    if identifier(only) == "shape":
        return not ctx.value(only.value if isinstance(only, ast.Attribute) else only).may(Is.ARRAY | Is.CONTAINER)
    return (isinstance(only, ast.Call) and identifier(only.func) == "size") or ctx.value(only).only(Is.NUMBER)
