"""Sort the uses of a tensor's `.data` among the rules."""

import ast
import re
from enum import Enum, auto
from typing import NamedTuple

from torch_migrate_codemods.rule_api import (
    RESIZES,
    WRITES,
    Effect,
    Ended,
    Is,
    RuleContext,
    Term,
    Violation,
    identifier,
    manual,
    names_with,
    shared,
)
from torch_migrate_codemods.rules.data.owners import is_on_tensor

_VIEWS = names_with(Effect.VIEW, forms="m")
_SPARSE = re.compile(r"\bsparse *= *True")


class Role(Enum):
    READ = auto()
    WRITE = auto()
    RESIZE = auto()
    ASSIGN = auto()


class Data(NamedTuple):
    """One `tensor.data`."""

    node: ast.Attribute
    is_proven: bool
    """False if `tensor` is only likely to be one."""
    role: Role
    user: ast.AST
    """The in-place call or the assignment that a write is made by."""

    @property
    def tensor(self) -> ast.expr:
        return self.node.value


@shared
def data_use(node: ast.AST, ctx: RuleContext) -> Data | None:
    if not isinstance(node, ast.Attribute) or node.attr != "data" or isinstance(node.ctx, ast.Del):
        return None
    is_proven = is_on_tensor(node, ctx)
    return None if is_proven is None else Data(node, is_proven, *_role(node, ctx))


def _role(node: ast.Attribute, ctx: RuleContext) -> tuple[Role, ast.AST]:
    view: ast.expr = node
    while True:
        parent = ctx.parent(view)
        if isinstance(getattr(view, "ctx", None), ast.Store):
            is_rebinding = view is node and not isinstance(parent, ast.AugAssign)
            return Role.ASSIGN if is_rebinding else Role.WRITE, ctx.document.statement(view)
        name, call = ctx.document.method_call(view) or ("", None)
        if call and name in WRITES:
            return Role.WRITE, call
        if call and name in RESIZES and view is node:
            return Role.RESIZE, call
        if isinstance(parent, ast.Call) and parent.args[:1] == [view] and ctx.is_initialiser(parent):
            return Role.WRITE, parent
        if call and name in _VIEWS:
            view = call
        elif isinstance(parent, ast.Subscript) and parent.value is view:
            view = parent
        else:
            return Role.READ, view


def is_write_special(data: Data, ctx: RuleContext) -> bool:
    """Whether a write may act otherwise on the tensor than on its `.data`.

    A tensor from `inference_mode` refuses it, and a sparse gradient does not share its values with its `.data`.
    """
    if identifier(data.tensor) == "grad":
        return ctx.version >= Ended.SHARED_DATA and any(map(_SPARSE.search, ctx.texts_with("sparse")))
    paths = ctx.files_mentioning("inference_mode")
    if not paths or ctx.is_grad_off(data.node):
        return False
    made = ctx.trace_back(data.tensor, lambda term: list(filter(None, [ctx.view_base(term)])))
    return any(term.is_call and term.path in paths and ctx.is_grad_off(term) for term in made)


def is_array(operand: ast.expr, ctx: RuleContext) -> bool:
    """Whether it may be a NumPy array, and is none of NumPy's results that can as well be a number."""
    value = ctx.value(operand)
    return value.may(Is.ARRAY) and not value.may(Is.NUMBER)


def bypass(data: Data, other_end: Term, ctx: RuleContext) -> Violation:
    """The finding for a `.data` that has to stay."""
    message = f"{ctx.quote(data.node)} hides a write from autograd, and a pending backward may read the tensor"
    choices = "`no_grad` or `detach()` would make that backward raise: keep it if it is deliberate, or write to a copy"
    return Violation(data.node, message, manual(choices), {"may be saved for backward": other_end})


def write_term(data: Data, ctx: RuleContext) -> Term:
    """The term that stands for the moment of a write."""
    if isinstance(data.user, ast.Call | ast.AugAssign):
        return ctx.term(data.user)
    target = next(
        a for a in (data.node, *ctx.document.ancestors(data.node)) if isinstance(getattr(a, "ctx", None), ast.Store)
    )
    return ctx.term(target)
