import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.objects import Made
from torch_migrate_codemods.analysis.terms import Term
from torch_migrate_codemods.edits import Edit, edit_arguments, elsewhere
from torch_migrate_codemods.findings import Finding, safe_if
from torch_migrate_codemods.registry import Stage, rule
from torch_migrate_codemods.symptom import Symptom
from torch_migrate_codemods.syntax.document import is_literal, keyword


@rule("TM404", "inplace-flag", on=ast.Call, stage=Stage.FAULTS, symptoms=(Symptom.IN_PLACE,), needs="inplace")
def inplace_flag(node: ast.Call, code: Code) -> Finding | None:
    """An activation or dropout with `inplace=True` overwrites a tensor that autograd has saved.

    The flag only saves memory. Without it the result is the same, in a new tensor. The fix is unsafe if the input
    is read again, since that no longer sees the change.

    Before:
        h = F.dropout(torch.relu(model(x)), 0.1, inplace=True)
        h.sum().backward()
    After:
        h = F.dropout(torch.relu(model(x)), 0.1)
        h.sum().backward()
    Kept:
        h = F.relu(model(x), inplace=True)
        h.sum().backward()
    """
    if not node.args or not code.uses_torch:
        return None
    call, given = code.term(node), code.term(node.args[0])
    makers = (
        [call]
        if code.operation(node)
        else [m.call for m in code.project.objects.of(code.term(node.func)) if isinstance(m, Made)]
    )
    edits = [_without_flag(maker, code) for maker in makers]
    spoiled = code.project.overwrites.spoiled(given, call) if edits and all(edits) else []
    if not spoiled:
        return None
    aliases = code.project.aliases
    later = (term for origin in aliases.origins(given) for term in aliases.reach(origin).holders)
    is_read_again = isinstance(code.parent(node), ast.Expr) or any(
        t.scope is call.scope and t.order > call.order for t in later
    )
    fix = safe_if(not is_read_again, "drop `inplace=True`", *filter(None, edits))
    message = f"this overwrites {code.quote(node.args[0])}, which autograd has saved for backward"
    return Finding(node, message, fix, spoiled[0].ends)


def _without_flag(maker: Term, code: Code) -> Edit | None:
    home = code.of(maker)
    node = home.node(maker)
    flag = keyword(node, "inplace") if isinstance(node, ast.Call) else None
    if not isinstance(node, ast.Call) or not flag or not is_literal(flag.value, True):
        return None
    return elsewhere(home.document, edit_arguments(node, drop=[flag]))
