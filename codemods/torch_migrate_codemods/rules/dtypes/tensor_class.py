import ast
import re

from torch_migrate_codemods.rule_api import (
    Is,
    Joined,
    RuleContext,
    Stage,
    Value,
    Violation,
    replace,
    rule,
    safe,
    unsafe,
)

_TYPED_CLASS = re.compile(r"torch(\.cuda)?\.[A-Z][a-z]+Tensor")


@rule("TM606", "tensor-class", on=(ast.Call, ast.Compare), stage=Stage.MEANING, needs="type")
def tensor_class(node: ast.Call | ast.Compare, ctx: RuleContext) -> Violation | None:
    """`type(t)` was `torch.FloatTensor`, `torch.LongTensor` and so on; it is `torch.Tensor` for every tensor now.

    For a Variable, and in code for torch 0.4 or later, such a comparison never held, so its fix is unsafe.

    Before:
        counts = type(x.long())(2).zero_()
        is_float = type(x) == torch.FloatTensor
    After:
        counts = x.long().new(2).zero_()
        is_float = isinstance(x, torch.FloatTensor)
    Kept:
        again = type(model)(3, 3)
    """
    match node:
        case ast.Call(func=ast.Call(func=ast.Name(id="type"), args=[tensor])) if ctx.version.has_variables:
            value = ctx.value(tensor)
            if not value.is_like_tensor or _was_variable(value):
                return None
            fix = safe("use `.new`", replace(node, "{}.new({})", tensor, Joined([*node.args, *node.keywords])))
        case ast.Compare(left=ast.Call(func=ast.Name(id="type"), args=[tensor]), ops=[operator], comparators=[kind]):
            name = ctx.qualified(kind)
            if not _TYPED_CLASS.fullmatch(name) or not isinstance(operator, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
                return None
            negation = "not " * isinstance(operator, ast.NotEq | ast.IsNot)
            edit = replace(node, negation + "isinstance({}, {})", tensor, kind)
            was_typed = ctx.version.has_variables and not _was_variable(ctx.value(tensor))
            fix = (safe if was_typed else unsafe)("use `isinstance`", edit)
        case _:
            return None
    return Violation(node, f"the class of {ctx.quote(tensor)} no longer tells the type of its elements", fix)


def _was_variable(value: Value) -> bool:
    return value.has_graph or value.may(Is.FROM_VARIABLE)
