"""Give a library function its new name, however the file imported it."""

import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.edits import Edit, Lib, rename, replace


def renamed_function(node: ast.Name | ast.Attribute, dotted: str, code: Code) -> list[Edit]:
    """`dotted` is the new name, in the same module as the old one."""
    module, _, new = dotted.rpartition(".")
    if isinstance(node, ast.Attribute):
        is_in_module = code.qualified(node.value).startswith(module)
        return [rename(node, new) if is_in_module else replace(node, "{}", Lib(dotted))]
    document = code.document
    imports = [s for s in document.nodes(ast.ImportFrom) if (s.module or "").startswith(module)]
    aliases = [alias for s in imports for alias in s.names if (alias.asname or alias.name) == node.id]
    if not aliases or code.project.is_exported(document.path, node.id):
        is_starred = any(alias.name == "*" for s in imports for alias in s.names)
        return [rename(node, new) if is_starred else replace(node, "{}", Lib(dotted))]
    old = code.qualified(node)
    uses = [use for use in document.nodes(ast.Name) if use.id == node.id and code.qualified(use) == old]
    return [rename(alias, new) for alias in aliases] + [rename(use, new) for use in uses if not aliases[0].asname]
