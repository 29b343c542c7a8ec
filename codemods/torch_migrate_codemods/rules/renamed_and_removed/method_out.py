import ast

from torch_migrate_codemods.rule_api import Joined, Lib, RuleContext, Violation, keyword, replace, rule, safe_if, words

_ALSO_OF_ARRAYS = words("all any argmax argmin clip cumprod cumsum dot max mean min prod round std sum take trace var")
"""NumPy's methods of these names still take `out=`."""


@rule("TM815", "method-out", on=ast.Call, changed_in=(0, 4))
def method_out(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """A tensor's methods took `out=` before torch 0.4. Only the functions do now.

    Before:
        x.clamp(-1, 1, out=y)
    After:
        torch.clamp(x, -1, 1, out=y)
    Kept:
        x.numpy().mean(0, out=y[0].numpy())
    """
    if not isinstance(node.func, ast.Attribute) or not keyword(node, "out"):
        return None
    operation = ctx.operation(node)
    if operation is None or not operation.is_method or not ctx.value(node.func.value).is_like_tensor:
        return None
    function = f"torch.{operation.name}"
    edit = replace(node, "{}({})", Lib(function), Joined([node.func.value, *node.args, *node.keywords]))
    is_proven = ctx.value(node.func.value).is_tensor or operation.name not in _ALSO_OF_ARRAYS
    return Violation(node, "a method takes no `out=` any more", safe_if(is_proven, f"call `{function}`", edit))
