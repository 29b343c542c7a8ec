import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.value import Is, Value
from torch_migrate_codemods.edits import replace_operator
from torch_migrate_codemods.findings import Finding, safe, unsafe
from torch_migrate_codemods.registry import Stage, rule


@rule("TM003", "python2-division", on=(ast.BinOp, ast.AugAssign), stage=Stage.PREPARE)
def python2_division(node: ast.BinOp | ast.AugAssign, code: Code) -> Finding | None:
    """In Python 2, `/` between integers rounded down.

    Once its syntax is converted the file runs, and would divide exactly without a word. The rule applies to files
    with Python 2 syntax and no `from __future__ import division`.

    Before:
        print 'batches:'
        batches = len(x) / 3
    After:
        print('batches:')
        batches = len(x) // 3
    Kept:
        share = len(x) / 3
    """
    if not isinstance(node.op, ast.Div) or not code.document.python2_lines or not code.uses_torch:
        return None
    if any(alias.name == "division" for alias in code.document.nodes(ast.alias)):
        return None
    operands = [code.value(term) for term in code.term(node).args]
    if not all(map(_may_be_int, operands)) or all(value.may(Is.FLOAT) for value in operands):
        return None
    edit = replace_operator(node, "/", "//")
    if all(value.only(Is.NUMBER) and not value.may(Is.FLOAT) for value in operands):
        return Finding(node, "Python 2 rounded this division of integers down", safe("use `//`", edit))
    message = "Python 2 rounded this down if both sides were integers"
    return Finding(node, message, unsafe("use `//` if they are", edit), fades=True)


def _may_be_int(value: Value) -> bool:
    return value.may(Is.NUMBER | Is.UNKNOWN) and value.may(Is.INTEGER) and not value.may(Is.TENSOR | Is.FROM_TENSOR)
