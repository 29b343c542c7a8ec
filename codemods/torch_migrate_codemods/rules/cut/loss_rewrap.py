import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.flow import Use
from torch_migrate_codemods.analysis.terms import Op
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import replace
from torch_migrate_codemods.findings import Finding, manual, unsafe
from torch_migrate_codemods.registry import Stage, rule
from torch_migrate_codemods.symptom import Symptom
from torch_migrate_codemods.syntax.document import identifier, is_literal, keyword

_WRAPPERS = ("Variable", "tensor", "Tensor", "FloatTensor", "float")
_COPIES = ("detach", "clone", "item")


@rule("TM432", "loss-rewrap", on=ast.Call, stage=Stage.FAULTS, symptoms=(Symptom.LOST_GRADIENT,))
def loss_rewrap(node: ast.Call, code: Code) -> Finding | None:
    """A loss is wrapped in a new leaf with `requires_grad=True`, so `backward()` stops there and nothing learns.

    It is the usual answer to "does not require grad", and it only hides the error. A new leaf whose gradient is
    read, as in a gradient penalty or an adversarial example, is left alone.

    Before:
        loss = criterion(model(x), y)
        loss = torch.tensor(loss.item(), requires_grad=True)
        loss.backward()
    After:
        loss = criterion(model(x), y)
        loss.backward()
    Kept:
        features = model(x).detach().requires_grad_()
        features.pow(2).sum().backward()
        slope = features.grad
    """
    flag = keyword(node, "requires_grad")
    if identifier(node.func) == "requires_grad_" and isinstance(node.func, ast.Attribute):
        wrapped = node.func.value if all(is_literal(arg, True) for arg in node.args) else None
        source = wrapped and _unwrapped(wrapped)
        source = source if source is not wrapped and wrapped and not code.value(wrapped).has_graph else None
    else:
        is_leaf = flag and is_literal(flag.value, True) and identifier(node.func) in _WRAPPERS
        source = _unwrapped(node) if is_leaf and code.value(node).is_tensor else None
    if source is None or not code.value(source).may(Is.NODE) or code.value(source).may(Is.BOX):
        return None
    project, leaf = code.project, code.term(node)
    fate = project.gradients.fate(leaf)
    uses = project.aliases.reach(leaf).uses
    if not fate.backwards or any(_reads_gradient(use, code) for use in uses) or project.aliases.reach(leaf).escapes:
        return None
    if project.gradients.fate_of_source(code.term(source)).backwards:
        return None
    message = f"this new leaf cuts {code.quote(source)} off from backward(), so its model gets no gradient"
    if code.value(source).is_single or any(use.user is fate.backwards[0].user for use in uses):
        fix = unsafe("use the tensor itself", replace(node, "{}", source))
    else:
        fix = manual("use the tensor itself to train its model, or `.detach()` alone to keep it frozen")
    return Finding(node, message, fix, {"backward()": fate.backwards[0].user})


def _unwrapped(node: ast.expr) -> ast.expr:
    match node:
        case ast.Attribute(value=inner, attr="data"):
            return _unwrapped(inner)
        case ast.Call(func=ast.Attribute(value=inner, attr=name), args=[]) if name in _COPIES:
            return _unwrapped(inner)
        case ast.Call(func=function, args=[inner]) if identifier(function) in _WRAPPERS:
            return _unwrapped(inner)
    return node


def _reads_gradient(use: Use, code: Code) -> bool:
    """Whether the leaf's own gradient is wanted: read, hooked, asked of `autograd.grad`, or optimised."""
    user = use.user
    libraries = code.project.calls.libraries(user) if user.op is Op.CALL else []
    is_input = any(name.startswith(("torch.autograd.", "torch.optim.")) for name in libraries)
    return (
        is_input or user.label == "grad" or user.method == "register_hook" or code.project.gradients.is_handed_out(use)
    )
