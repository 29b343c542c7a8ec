import ast
import re

from torch_migrate_codemods.rule_api import Is, Joined, RuleContext, Stage, Violation, replace, rule, safe

_TYPED_CLASS = re.compile(r"torch(\.cuda)?\.[A-Z][a-z]+Tensor")


@rule("TM606", "tensor-class", on=(ast.Call, ast.Compare), stage=Stage.MEANING, needs="type")
def tensor_class(node: ast.Call | ast.Compare, ctx: RuleContext) -> Violation | None:
    """`type(t)` was `torch.FloatTensor`, `torch.LongTensor` and so on; it is `torch.Tensor` for every tensor now.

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
            if not value.is_like_tensor or value.has_graph or value.may(Is.FROM_VARIABLE):
                return None
            fix = safe("use `.new`", replace(node, "{}.new({})", tensor, Joined([*node.args, *node.keywords])))
        case ast.Compare(left=ast.Call(func=ast.Name(id="type"), args=[tensor]), ops=[operator], comparators=[kind]):
            name = ctx.qualified(kind)
            if not _TYPED_CLASS.fullmatch(name) or not isinstance(operator, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
                return None
            negation = "not " * isinstance(operator, ast.NotEq | ast.IsNot)
            fix = safe("use `isinstance`", replace(node, negation + "isinstance({}, {})", tensor, kind))
        case _:
            return None
    return Violation(node, f"the class of {ctx.quote(tensor)} no longer tells the type of its elements", fix)
