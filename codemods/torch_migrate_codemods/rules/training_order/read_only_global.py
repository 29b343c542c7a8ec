import ast

from torch_migrate_codemods.rule_api import Is, RuleContext, Stage, Violation, remove, rule, safe


@rule("TM413", "read-only-global", on=ast.Global, stage=Stage.FAULTS)
def read_only_global(node: ast.Global, ctx: RuleContext) -> Violation | None:
    """`global` on tensors that the function only reads does nothing.

    It is often added in the hope of making gradients flow. They flow without it, and it suggests state that is not
    there.

    Before:
        w = torch.ones(3, requires_grad=True)
        def loss():
            global w
            return (x @ w).sum()
    After:
        w = torch.ones(3, requires_grad=True)
        def loss():
            return (x @ w).sum()
    Kept:
        w = torch.ones(3, requires_grad=True)
        def shrink():
            global w
            w = w * 0.5
    """
    function = next((outer for outer in ctx.document.ancestors(node) if isinstance(outer, ast.FunctionDef)), None)
    scope = ctx.scope_of(function) if function and ctx.uses_torch else None
    if function is None or scope is None:
        return None
    bindings = [bind for name in node.names for bind in scope.file.module.bindings.get(name, ())]
    is_changed = any(isinstance(part, ast.Delete | ast.NamedExpr) for part in ast.walk(function))
    outer = scope.parent
    while outer and outer.is_class:
        outer = outer.parent
    is_shadowed = outer and any(outer.home_of(name).parent for name in node.names)
    if is_changed or is_shadowed or any(bind.scope is scope for bind in bindings):
        return None
    if not any(ctx.value(bind).may(Is.LEAF | Is.NODE) for bind in bindings):
        return None
    message = f"`{node.names[0]}` is only read here, which needs no `global`"
    return Violation(node, message, safe("remove the declaration", remove(node)), {"defined": bindings[0]})
