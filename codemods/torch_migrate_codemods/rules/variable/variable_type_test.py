import ast
import copy

from torch_migrate_codemods.rule_api import (
    TENSOR_LIKE,
    Edit,
    Joined,
    Lib,
    Part,
    RuleContext,
    Symptom,
    Template,
    Violation,
    identifier,
    likely,
    replace,
    rule,
    safe,
    same_code,
    unsafe,
)
from torch_migrate_codemods.rules.variable.type_tests import TypeTest, arms, type_test

TENSOR = Lib("torch.Tensor")


@rule("TM102", "variable-type-test", on=(ast.Call, ast.Compare), named=["isinstance"])
def variable_type_test(node: ast.Call | ast.Compare, ctx: RuleContext) -> Violation | None:
    """Every tensor passes `isinstance(x, Variable)` now, and none passes `type(x) == Variable`.

    A function that unwraps a Variable and calls itself would never end, so there the test asks for
    `requires_grad` as well. Where old code treats plain tensors and Variables differently, nothing in today's
    torch tells them apart, and the fix is unsafe. So it is for `type(x) == Variable` in later code, which has never
    taken that branch.

    Before:
        def cut(state):
            if type(state) == Variable:
                return state.detach()
            return tuple(cut(part) for part in state)
    After:
        def cut(state):
            if isinstance(state, torch.Tensor):
                return state.detach()
            return tuple(cut(part) for part in state)
    Kept:
        is_number = isinstance(x, (int, float))
    """
    test = type_test(node, ctx)
    if test is None:
        return None
    for_variable, for_others = arms(node, ctx, is_negated=test.is_negated)
    if _calls_itself_unwrapped(for_variable, test, ctx):
        pattern = "isinstance({}, {}) and {}.requires_grad"
        edit = replace(node, f"not ({pattern})" if test.is_negated else pattern, test.subject, TENSOR, test.subject)
        message = "`.data` is a Variable too now, so this recursion never ends"
        return Violation(node, message, safe("test for a tensor that requires grad", edit))
    edit = _as_tensor_test(node, test, ctx)
    if ctx.version.has_variables and _tells_tensors_apart(for_variable, for_others, test):
        message = "plain tensors had their own branch here, and now take the one for Variables"
        return Violation(node, message, likely("test for `torch.Tensor`, and merge the two branches", edit))
    if isinstance(node, ast.Compare):
        message = "no object has the type `Variable` any more"
        # Later code has always taken the other arm, and works unless that takes the tensor apart without end.
        is_needed = ctx.version.has_variables or bool(_own_calls(for_others, test, ctx))
        fix = (safe if is_needed else unsafe)("use `isinstance` with `torch.Tensor`", edit)
        return Violation(node, message, fix, symptoms=(Symptom.ZERO_DIM,))
    return Violation(
        node, "`Variable` is deprecated: every tensor passes this test", safe("test for `torch.Tensor`", edit)
    )


def _as_tensor_test(node: ast.expr, test: TypeTest, ctx: RuleContext) -> Edit:
    kinds: Part = TENSOR
    if isinstance(test.kinds, ast.Tuple | ast.List):
        others: list[Part] = [
            k for k in test.kinds.elts if k is not test.variable and not ctx.refers_to(k, TENSOR.name)
        ]
        kinds = Template("({})", Joined([TENSOR, *others])) if others else TENSOR
    return replace(node, "not isinstance({}, {})" if test.is_negated else "isinstance({}, {})", test.subject, kinds)


def _own_calls(arm: list[ast.AST], test: TypeTest, ctx: RuleContext) -> list[ast.Call]:
    """The calls by which the function of a test calls itself in an arm."""
    function = ctx.term(test.subject).scope
    calls = (node for part in arm for node in ast.walk(part) if isinstance(node, ast.Call))
    return [call for call in calls if function in ctx.targets(call)]


def _calls_itself_unwrapped(arm: list[ast.AST], test: TypeTest, ctx: RuleContext) -> bool:
    return any(
        isinstance(arg, ast.Attribute) and arg.attr == "data" and same_code(arg.value, test.subject)
        for call in _own_calls(arm, test, ctx)
        for arg in call.args
    )


def _tells_tensors_apart(for_variable: list[ast.AST], for_others: list[ast.AST], test: TypeTest) -> bool:
    """Whether a plain tensor got other treatment than a Variable, beyond being wrapped or unwrapped."""
    plain = _tensor_branch(for_others, test.subject)
    return plain is not None and _unwrapped(plain, test.subject) != _unwrapped(for_variable, test.subject)


def _tensor_branch(arm: list[ast.AST], subject: ast.expr) -> list[ast.AST] | None:
    """The part of the other arm that handles plain tensors, if one does."""
    for node in arm:
        if isinstance(node, ast.If | ast.IfExp):
            test = ast.unparse(node.test)
            if ast.unparse(subject) in test and ("is_tensor" in test or "Tensor" in test):
                return [*node.body] if isinstance(node, ast.If) else [node.body]
            if isinstance(node, ast.If) and (found := _tensor_branch([*node.orelse], subject)):
                return found
    for node in (node for part in arm for node in ast.walk(part)):
        if isinstance(node, ast.Attribute) and node.attr in TENSOR_LIKE and same_code(node.value, subject):
            return arm
        if isinstance(node, ast.Call) and identifier(node.func) == "Variable" and node.args:
            wrapped = node.args[0]
            if same_code(
                wrapped.func.value
                if isinstance(wrapped, ast.Call) and isinstance(wrapped.func, ast.Attribute)
                else wrapped,
                subject,
            ):
                return arm
    return None


def _unwrapped(arm: list[ast.AST], subject: ast.expr) -> list[str]:
    """The code with `Variable(...)` and `.data` taken out, less what then does nothing."""

    class Unwrap(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            is_leaf = any(k.arg == "requires_grad" and ast.unparse(k.value) != "False" for k in node.keywords)
            self.generic_visit(node)
            return node.args[0] if identifier(node.func) == "Variable" and node.args and not is_leaf else node

        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            self.generic_visit(node)
            return node.value if node.attr == "data" else node

    name = ast.unparse(subject)
    lines = (ast.unparse(Unwrap().visit(copy.deepcopy(node))) for node in arm)
    return [line for line in lines if line not in ("pass", f"{name} = {name}")]
