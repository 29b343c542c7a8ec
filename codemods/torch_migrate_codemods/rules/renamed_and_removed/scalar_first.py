import ast

from torch_migrate_codemods.rule_api import Is, RuleContext, Violation, edit_arguments, identifier, rule, safe_if

_PRODUCTS = ("addmm", "addmv", "addr", "addbmm", "baddbmm")
_SIGNATURES = {
    **dict.fromkeys(("add", "sub"), ("self alpha _",)),
    **dict.fromkeys(("addcmul", "addcdiv"), ("self value _ _",)),
    **dict.fromkeys(_PRODUCTS, ("beta self _ _", "beta self alpha _ _")),
}
"""The old signatures: `self` is absent from a method's, and `_` is a tensor that stays where it is."""


@rule("TM305", "scalar-first", on=ast.Call, named=[*_SIGNATURES, *(name + "_" for name in _SIGNATURES)])
def scalar_first(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """`add_(scalar, t)` and its family take the scalar by keyword now, after the tensors.

    Before:
        z = x.clone().add_(-0.5, y).addcmul_(2, x, y)
    After:
        z = x.clone().add_(y, alpha=-0.5).addcmul_(x, y, value=2)
    Kept:
        z = torch.add(x, y)
    """
    name = identifier(node.func).removesuffix("_")
    if name not in _SIGNATURES or len(node.args) < 2 or any(isinstance(arg, ast.Starred) for arg in node.args):
        return None
    operation = ctx.operation(node)
    if operation is None or not (ctx.uses_torch or ctx.value(node).has_graph):
        return None
    signatures = ([word for word in s.split() if word != "self" or not operation.is_method] for s in _SIGNATURES[name])
    signature = next((words for words in signatures if len(words) == len(node.args)), None)
    if signature is None:
        return None
    scalars = {word: arg for word, arg in zip(signature, node.args, strict=True) if word not in ("self", "_")}
    is_proven = not operation.is_method or operation.is_in_place
    if not is_proven:
        # The owner can be another thing: `pattern.sub(a, b)`, `meter.add(a, b)`, `backend.addmm(a, b, c)`.
        owner, values = ctx.value(operation.call.receiver), [ctx.value(scalar) for scalar in scalars.values()]
        is_common = name in ("add", "sub")
        if (is_common and not owner.may(Is.TENSOR)) or any(value.only(Is.TEXT) or value.rank for value in values):
            return None
        is_proven = owner.is_like_tensor or (not is_common and any(value.only(Is.NUMBER) for value in values))
    edit = edit_arguments(node, drop=scalars.values(), add=scalars)
    advice = "pass " + " and ".join(f"`{keyword}=`" for keyword in scalars)
    return Violation(node, f"`{operation.name}` with the scalar first is deprecated", safe_if(is_proven, advice, edit))
