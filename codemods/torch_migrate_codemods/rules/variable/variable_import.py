import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.torch_api import VARIABLE, canonical
from torch_migrate_codemods.edits import remove, remove_import
from torch_migrate_codemods.edits.tidy import mentioned_names
from torch_migrate_codemods.findings import Finding, safe
from torch_migrate_codemods.registry import rule


@rule("TM104", "variable-import", on=(ast.ImportFrom, ast.Assign))
def variable_import(node: ast.ImportFrom | ast.Assign, code: Code) -> Finding | None:
    """An import or alias of `Variable` that nothing uses, in this file or through it.

    Before:
        from torch.autograd import Function, Variable as V
        base = Function
    After:
        from torch.autograd import Function
        base = Function
    Kept:
        from torch.autograd import Function
    """
    if isinstance(node, ast.ImportFrom):
        aliases = [a for a in node.names if a.name == "Variable" and _is_torchs(node, a, code)]
        if not aliases:
            return None
        name, edit = aliases[0].asname or "Variable", remove_import(node, aliases[:1])
    elif isinstance(node.targets[0], ast.Name) and len(node.targets) == 1 and code.refers_to(node.value, VARIABLE):
        name, edit = node.targets[0].id, remove(node)
        if isinstance(code.parent(node), ast.ClassDef):
            return None
    else:
        return None
    if name in mentioned_names(code.document) or code.project.is_exported(code.document.path, name):
        return None
    return Finding(node, f"`{name}` is deprecated and not used", safe("remove it", edit))


def _is_torchs(node: ast.ImportFrom, alias: ast.alias, code: Code) -> bool:
    return (
        canonical(f"{node.module}.Variable") == VARIABLE or code.project.names.qualified(code.term(alias)) == VARIABLE
    )
