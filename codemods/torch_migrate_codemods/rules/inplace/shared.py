"""Recognise an in-place write, and word the finding for one that spoils a saved tensor."""

import ast
from typing import NamedTuple

from torch_migrate_codemods.analysis import torch_api
from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.overwrites import Spoiled
from torch_migrate_codemods.analysis.terms import Term
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.findings import Finding, Fix, manual
from torch_migrate_codemods.syntax.document import identifier


class InPlace(NamedTuple):
    statement: ast.stmt
    tensor: ast.expr
    """What is written to, without the index."""
    target: Term
    """The tensor as it is before the write."""
    term: Term
    is_indexed: bool


Node = ast.Subscript | ast.AugAssign | ast.Call
NODES = (ast.Subscript, ast.AugAssign, ast.Call)


def in_place(node: Node, code: Code) -> InPlace | None:
    """`t[i] = v`, `t += v`, `t[i] += v`, or `t.op_(v)` as a statement, on a tensor."""
    written: ast.expr
    match node:
        case ast.Subscript(ctx=ast.Store()) if not isinstance(code.parent(node), ast.AugAssign):
            written = node
        case ast.AugAssign(target=target):
            written = target
        case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in torch_api.WRITES:
            written = owner
            if not isinstance(code.parent(node), ast.Expr):
                return None
        case _:
            return None
    if not code.uses_torch or any(identifier(part) in ("data", "detach", "grad") for part in ast.walk(written)):
        return None
    tensor = written
    while isinstance(tensor, ast.Subscript) and not code.value(tensor.value).may(Is.BOX | Is.SEQUENCE):
        tensor = tensor.value
    is_indexed, term = tensor is not written, code.term(node)
    target_term = term.args[0] if isinstance(node, ast.AugAssign) and not is_indexed else code.term(tensor)
    if not code.value(target_term).may(Is.TENSOR):
        return None
    return InPlace(code.document.statement(node), tensor, target_term, term, is_indexed)


def spoiled_by(write: InPlace, code: Code) -> list[Spoiled]:
    if not code.project.values.may_build_graph(write.term) and not code.is_grad_off(write.tensor):
        return []
    return code.project.overwrites.spoiled(write.target, write.term)


def finding(write: InPlace, spoiled: list[Spoiled], fix: Fix, code: Code) -> Finding:
    related = spoiled[0].ends
    message = f"this overwrites {code.quote(write.tensor)}, which autograd has saved for backward"
    if code.version.has_variables and not code.value(write.target).has_graph:
        choices = "old torch used the new values in backward: pass `.data` to keep that, or a clone to use the old ones"
        return Finding(write.statement, message, manual(choices), related, fades=True)
    return Finding(write.statement, message, fix, related)
