import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.findings import Finding, safe
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.rules.volatile.shared import parameter_removal


@rule("TM114", "volatile-parameter", on=ast.arg, named=["volatile"])
def volatile_parameter(node: ast.arg, code: Code) -> Finding | None:
    """A helper's `volatile` parameter that nothing reads any more goes, and so do the arguments for it.

    Before:
        def to_input(t, volatile=False):
            return t.float()
        z = to_input(x, volatile=True)
    After:
        def to_input(t):
            return t.float()
        z = to_input(x)
    Kept:
        def margin(volatile=False):
            return 2 if volatile else 1
    """
    if node.arg != "volatile" or not code.uses_torch or code.term(node).users:
        return None
    edits = parameter_removal(code.term(node), code)
    return Finding(node, "the `volatile` parameter does nothing", safe("remove it", *edits)) if edits else None
