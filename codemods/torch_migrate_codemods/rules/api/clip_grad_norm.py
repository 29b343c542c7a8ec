import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.edits import append
from torch_migrate_codemods.findings import Finding, safe
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.rules.api.renames import renamed_function

_NAMES = frozenset({"clip_grad_norm"})


@rule("TM303", "clip-grad-norm", on=(ast.Name, ast.Attribute), named=_NAMES)
def clip_grad_norm(node: ast.Name | ast.Attribute, code: Code) -> Finding | None:
    """`clip_grad_norm` is called `clip_grad_norm_`. The norm that it returns was a Python number before torch 1.5.

    Before:
        model(x).sum().backward()
        norm = nn.utils.clip_grad_norm(model.parameters(), 0.25)
    After:
        model(x).sum().backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.25).item()
    Kept:
        def clip_grad_norm(limit):
            return limit
        norm = clip_grad_norm(1)
    """
    if code.library_name(node, "torch.nn.utils", _NAMES) is None:
        return None
    edits = renamed_function(node, "torch.nn.utils.clip_grad_norm_", code)
    call = code.document.call_of(node)
    if call and code.version < (1, 5) and not isinstance(code.parent(call), ast.Expr | ast.Attribute):
        edits.append(append(call, ".item()"))
    return Finding(node, "`clip_grad_norm` is deprecated", safe("use `clip_grad_norm_`", *edits))
