import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.torch_api import INIT_NAMES
from torch_migrate_codemods.findings import Finding, safe
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.rules.api.renames import renamed_function


@rule("TM302", "init-name", on=(ast.Name, ast.Attribute), named=INIT_NAMES)
def init_name(node: ast.Name | ast.Attribute, code: Code) -> Finding | None:
    """The functions of `nn.init` end in an underscore, since they write in place.

    Before:
        nn.init.xavier_uniform(model.weight)
    After:
        nn.init.xavier_uniform_(model.weight)
    Kept:
        noise = torch.normal(x, 1.0)
    """
    old = code.library_name(node, "torch.nn.init", INIT_NAMES)
    if old is None:
        return None
    edits = renamed_function(node, f"torch.nn.init.{old}_", code)
    return Finding(node, f"`nn.init.{old}` is deprecated", safe(f"use `{old}_`", *edits))
