"""Recognise code that allows for several releases."""

import ast
import re

from torch_migrate_codemods.rule_api import RuleContext

_VERSION_TEST = re.compile(
    r"version|hasattr|PY[23]|\d_or_(above|later|newer)|_(ge|geq|gt|lt|at_least)_\d", re.IGNORECASE
)


def is_guarded(node: ast.AST, ctx: RuleContext) -> bool:
    """Whether the code has an alternative ready for a release that lacks the name."""
    for outer in ctx.document.ancestors(node):
        if isinstance(outer, ast.Try) and any(map(_catches_missing_name, outer.handlers)):
            return True
        test = outer.test if isinstance(outer, ast.If | ast.IfExp) else None
        is_conditional = node is not test or isinstance(test, ast.BoolOp)  # A plain test runs on every release.
        if test and is_conditional and _VERSION_TEST.search(ctx.document.source(test)):
            return True
        node = outer
    return False


def _catches_missing_name(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return any(isinstance(part, ast.Import | ast.ImportFrom) for part in handler.body)
    return re.search(r"(Import|ModuleNotFound|Name|Attribute)Error", ast.unparse(handler.type)) is not None
