import ast

from torch_migrate_codemods.rule_api import (
    NO_GRAD,
    Edit,
    Is,
    RuleContext,
    Stage,
    Symptom,
    Template,
    Term,
    Violation,
    replace,
    rule,
    same_code,
    unsafe,
)

_OPERATORS = {ast.Add: "+=", ast.Sub: "-="}
_SYMPTOMS = (Symptom.NO_GRADIENT, Symptom.NO_GRAPH, Symptom.LOST_GRADIENT)


@rule("TM438", "rebound-leaf", on=ast.Assign, stage=Stage.FAULTS, symptoms=_SYMPTOMS, needs=".grad")
def rebound_leaf(node: ast.Assign, ctx: RuleContext) -> Violation | None:
    """`w = w - rate * w.grad` gives the name to a new tensor, which is no leaf and never gets a gradient.

    The next `w.grad` is None. In a loop over `parameters()`, the model keeps its old weights and nothing says so. The
    fix updates the leaf in place, and clears its gradient unless the code does.

    Before:
        w = torch.ones(3, requires_grad=True)
        for _ in range(3):
            (x @ w).pow(2).mean().backward()
            with torch.no_grad():
                w = w - 0.1 * w.grad
    After:
        w = torch.ones(3, requires_grad=True)
        for _ in range(3):
            (x @ w).pow(2).mean().backward()
            with torch.no_grad():
                w -= 0.1 * w.grad
                w.grad = None
    Kept:
        for _ in range(3):
            x.requires_grad_()
            criterion(model(x), y).backward()
            with torch.no_grad():
                x = x + 0.1 * x.grad.sign()
    """
    target = node.targets[0]
    if len(node.targets) > 1 or not _updates_by_gradient(node.value, target, ctx) or not ctx.uses_torch:
        return None
    old = ctx.term(next(part for part in ast.walk(node.value) if _spells(part, target)))
    store = ctx.term(target)
    if not ctx.value(old).may(Is.LEAF) or ctx.value(node.value).may(Is.LEAF) or not ctx.is_fresh(node.value):
        return None
    reach = ctx.aliases(node.value)
    if any(
        use.user.method in ("retain_grad", "requires_grad_") or use.user.name == "requires_grad" for use in reach.uses
    ):
        return None
    reads = [use.user for use in reach.uses if use.user.is_attribute and use.user.name == "grad" and not use.nesting]
    reads = [read for read in reads if ctx.can_reach(store, [read])]
    is_lost = store.is_assignment and not reach.uses and not reach.exits and not reach.filled
    if not reads and not (is_lost and old.source.is_item and not any(term.is_container for term in reach.terms)):
        return None
    message = f"this makes {ctx.quote(target)} a new tensor, and leaves the leaf as it was"
    related = {"its gradient is read": reads[0]} if reads else {}
    return Violation(node, message, unsafe("update the leaf in place", _in_place(node, old, ctx)), related)


def _spells(node: ast.AST, target: ast.expr) -> bool:
    return type(node) is type(target) and same_code(node, target)


def _updates_by_gradient(value: ast.expr, target: ast.expr, ctx: RuleContext) -> bool:
    parts = ast.walk(value) if isinstance(value, ast.BinOp | ast.Call) and ".grad" in ctx.document.source(value) else ()
    return any(
        isinstance(part, ast.Attribute) and part.attr == "grad" and _spells(part.value, target) for part in parts
    )


def _in_place(node: ast.Assign, old: Term, ctx: RuleContext) -> Edit:
    target, value = node.targets[0], node.value
    operator = _OPERATORS.get(type(value.op)) if isinstance(value, ast.BinOp) else None
    if operator and isinstance(value, ast.BinOp) and _spells(value.left, target):
        lines = [Template(f"{{}} {operator} {{}}", target, value.right)]
    else:
        lines = [Template("{}.copy_({})", target, value)]
    lines += [] if _is_cleared(old, ctx) else [Template("{}.grad = None", target)]
    margin = ctx.document.indent(node.lineno)
    if not ctx.may_build_graph(old):
        return replace(node, f"\n{margin}".join(["{}"] * len(lines)), *lines)
    margin += "\t" if "\t" in margin else "    "
    return replace(node, "with {}:" + f"\n{margin}{{}}" * len(lines), NO_GRAD, *lines)


def _is_cleared(leaf: Term, ctx: RuleContext) -> bool:
    """Whether the file zeroes this gradient, or all those of a model."""
    named, path = leaf.scope.file.named, ctx.access_path(leaf)
    accesses = [term for term in named.get("grad", []) if ctx.access_path(term)[:-1] == path]
    nodes = (ctx.node(term) for term in accesses)
    zeroed = (ctx.document.source(ctx.document.statement(node)) for node in nodes if node)
    is_own = any(term.is_attribute_store for term in accesses) or any(".zero_(" in text for text in zeroed)
    return is_own or "zero_grad" in named
