"""The analysis as a rule sees it: named questions about one file, answered from the whole project.

Each module adds the questions on one subject. All of them take a syntax node of the file wherever they take a term.
"""

import ast
from collections.abc import Callable
from functools import wraps
from typing import TypeVar, cast

from torch_migrate_codemods.context.autograd import AutogradQuestions
from torch_migrate_codemods.context.run import RunQuestions

N = TypeVar("N", bound=ast.AST)
V = TypeVar("V")


class RuleContext(AutogradQuestions, RunQuestions):
    """What a rule is given beside its node."""


def shared(helper: Callable[[N, RuleContext], V]) -> Callable[[N, RuleContext], V]:
    """Run a helper that several rules call only once for each node, while a file is being checked."""

    @wraps(helper)
    def ask(node: N, ctx: RuleContext) -> V:
        answers, key = ctx.shared_answers, (helper, node, ctx.version)
        if key not in answers:
            answers[key] = helper(node, ctx)
        return cast(V, answers[key])

    return ask


def project_wide(helper: Callable[[RuleContext], V]) -> Callable[[RuleContext], V]:
    """Run a helper whose answer is the same for all files only once, until one of them is edited."""

    @wraps(helper)
    def ask(ctx: RuleContext) -> V:
        if helper not in ctx.project_answers:
            ctx.project_answers[helper] = helper(ctx)
        return cast(V, ctx.project_answers[helper])

    return ask
