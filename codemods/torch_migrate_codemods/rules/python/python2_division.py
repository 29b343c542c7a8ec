import ast
import re

from torch_migrate_codemods.rule_api import (
    Is,
    RuleContext,
    Stage,
    Symptom,
    Term,
    Use,
    Value,
    Violation,
    identifier,
    likely,
    replace_operator,
    rule,
    safe,
    words,
)
from torch_migrate_codemods.rules.python.dialect import (
    is_imported_by_python2,
    is_python2,
    may_be_python2,
    ran_on_python2,
)

_FLOAT_OPTIONS = ("dropout", "eps", "max_norm", "momentum", "norm_type")
_FOR_FLOATS = words("ceil floor int is_integer isinstance round type")
_SIZED_LAYER = re.compile(r"torch\.nn\.(\w+?)(?:Transpose)?(?:[123]d|Bag|Cell)?")
_LEADING_INTEGERS = {
    **dict.fromkeys(words("BatchNorm InstanceNorm ReflectionPad ZeroPad"), 1),
    **dict.fromkeys(words("Embedding Linear"), 2),
    **dict.fromkeys(words("AvgPool GRU LSTM MaxPool RNN"), 3),
    "Conv": 7,
}
"""How many of a layer's first arguments are sizes."""


@rule("TM003", "python2-division", on=(ast.BinOp, ast.AugAssign), stage=Stage.PREPARE, symptoms=(Symptom.PYTHON2,))
def python2_division(node: ast.BinOp | ast.AugAssign, ctx: RuleContext) -> Violation | None:
    """In Python 2, `/` between integers rounded down.

    Once its syntax is converted the file runs, and would divide exactly without a word. The rule applies to files
    with Python 2 syntax or builtins and no `from __future__ import division`. In any file for torch 0.3, it also
    applies to a quotient that becomes a size, an index or the bound of a range, where a float now raises.

    Before:
        print 'batches:'
        batches = len(x) / 3
    After:
        print('batches:')
        batches = len(x) // 3
    Kept:
        share = len(x) / 3
    """
    if not isinstance(node.op, ast.Div) or not may_be_python2(ctx):
        return None
    if any(alias.name == "division" for alias in ctx.document.nodes(ast.alias)):
        return None
    quotient = ctx.term(node)
    uses = _uses(quotient, ctx)
    is_size = any(_takes_integer(use, ctx) for use in uses)
    if not (is_python2(ctx) or is_imported_by_python2(ctx) or is_size):
        return None
    operands = [ctx.value(term) for term in quotient.operands]
    if not all(_may_be_int(value, ctx) for value in operands):
        return None
    edit = replace_operator(node, "/", "//")
    are_integers = all(value.only(Is.NUMBER | Is.TENSOR) and not value.may(Is.FLOAT) for value in operands)
    if (is_size and not _allows_for_floats(quotient, uses, ctx)) or (are_integers and ran_on_python2(quotient, ctx)):
        return Violation(node, "Python 2 rounded this division of integers down", safe("use `//`", edit))
    if isinstance(user := ctx.parent(node), ast.Call) and identifier(user.func) == "int":
        return None
    if is_size or (is_python2(ctx) and not all(value.may(Is.FLOAT) for value in operands)):
        message = "Python 2 rounded this down if both sides were integers"
        return Violation(node, message, likely("use `//` if they are", edit), fades=True)
    if are_integers and is_imported_by_python2(ctx):
        message = "a Python 2 file imports this one, and Python 2 rounded this down"
        return Violation(node, message, likely("use `//`", edit), fades=True)
    return None


def _may_be_int(value: Value, ctx: RuleContext) -> bool:
    if value.may(Is.TENSOR | Is.FROM_TENSOR):
        # The sum of a plain tensor was a Python number.
        is_plain = value.rank == 0 and not value.may(Is.FROM_VARIABLE | Is.FLOAT)
        return is_plain and ctx.version.has_variables
    return value.may(Is.NUMBER | Is.UNKNOWN) and value.may(Is.INTEGER)


def _uses(quotient: Term, ctx: RuleContext) -> list[Use]:
    def through_arithmetic(use: Use) -> list[Term]:
        is_exact = use.user.is_binary and use.user.operator in (ast.Add, ast.Sub, ast.Mult)
        return [use.user] if is_exact and not use.nesting else []

    return ctx.follow(quotient, through_arithmetic).uses


def _allows_for_floats(quotient: Term, uses: list[Use], ctx: RuleContext) -> bool:
    """Whether some path divides a float, or tests or rounds the quotient."""
    sources = (ctx.value(term) for operand in quotient.operands for term in ctx.trace_back(operand, lambda _: []))
    if any(value.only(Is.NUMBER) and not value.may(Is.INTEGER | Is.MASK) for value in sources):
        return True
    return any(use.user.is_call and not use.nesting and use.user.callee.name in _FOR_FLOATS for use in uses)


def _takes_integer(use: Use, ctx: RuleContext) -> bool:
    user = use.user
    if not user.is_call:
        is_index = user.is_subscript and use.is_index and ctx.value(user.owner).is_like_tensor
        return not use.nesting and (user.is_slice or is_index)
    if use.is_receiver or use.nesting or use.operand in map(user.keyword, _FLOAT_OPTIONS):
        return False
    if operation := ctx.operation(user):
        is_size = operation.is_size(use.operand)
        return is_size and (not operation.may_take_data or ctx.value(use.operand).only(Is.NUMBER))
    return any(_is_integer_argument(use.operand, user, name) for name in ctx.libraries(user))


def _is_integer_argument(argument: Term, call: Term, function: str) -> bool:
    if function in ("builtins.range", "builtins.xrange"):
        return True
    count = _LEADING_INTEGERS.get(layer[1], 0) if (layer := _SIZED_LAYER.fullmatch(function)) else 0
    return count > 0 and argument not in call.positional[count:]
