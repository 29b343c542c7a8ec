import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.flow import follow
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.analysis.torch_api import VARIABLE
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.findings import Finding, manual
from torch_migrate_codemods.registry import Stage, rule
from torch_migrate_codemods.symptom import Symptom
from torch_migrate_codemods.syntax.document import identifier, keyword


@rule(
    "TM433",
    "untrained-layer",
    on=(ast.Attribute, ast.Call),
    stage=Stage.MEANING,
    symptoms=(Symptom.LOST_GRADIENT,),
    named=["data", "numpy", "tensor", "Variable"],
)
def untrained_layer(node: ast.Attribute | ast.Call, code: Code) -> Finding | None:
    """An activation is unwrapped and wrapped again, so a layer that is in the optimizer never gets a gradient.

    `.data`, `Variable(h)`, `torch.tensor(h)` and a trip through NumPy all end the graph. The model still runs and
    the later layers still learn. Since the layer may be frozen on purpose, the cut is kept; a plain `.detach()`
    says so, and is not reported.

    Reported:
        head = nn.Linear(3, 3)
        hidden = torch.tanh(model(x))
        criterion(head(Variable(hidden.data * 0.5)), y).backward()
        optimizer.step()
    Kept:
        target = Variable(model(y).data)
        criterion(model(x), target).backward()
        optimizer.step()
    """
    source = _cut_value(node, code)
    if source is None or not code.project.models.stepped or not code.value(source).may(Is.NODE):
        return None
    gradients = code.project.gradients
    history = sorted(gradients.history([code.term(source)]), key=lambda term: term.order)
    layers = [term for term in history if term.op is Op.CALL and _is_trained_layer(term.args[0], code)]
    backwards = gradients.fate_if_uncut(code.term(node)).backwards if layers else []
    if not backwards or not gradients.fate_of_source(code.term(source)).is_unused:
        return None
    layer = next((call for call in layers if _is_starved(call, code)), None)
    if layer is None:
        return None
    message = f"the graph ends here, so the layer that computes {code.quote(source)} never gets a gradient"
    fix = manual("use the tensor itself to train that layer, or `.detach()` to freeze it")
    return Finding(node, message, fix, {"the layer runs": layer, "backward()": backwards[0].user}, fades=True)


def _cut_value(node: ast.Attribute | ast.Call, code: Code) -> ast.expr | None:
    match node:
        case ast.Attribute(value=value, attr="data", ctx=ast.Load()) if code.uses_torch:
            return value
        case ast.Call(func=ast.Attribute(attr="numpy", value=moved)) if code.uses_torch:
            while (
                isinstance(moved, ast.Call)
                and isinstance(moved.func, ast.Attribute)
                and moved.func.attr in ("cpu", "detach")
            ):
                moved = moved.func.value
            return moved
        case ast.Call(func=function, args=[value]) if not keyword(node, "requires_grad"):
            is_copy = identifier(function) == "tensor" and code.operation(node)
            return value if is_copy or code.refers_to(function, VARIABLE) else None
    return None


def _is_trained_layer(module: Term, code: Code) -> bool:
    """Whether it is a module that an optimizer holds."""
    project = code.project
    if not code.value(module).only(Is.MODULE) or not (models := project.models.of(module)):
        return False
    classes = project.objects.classes_of(module.args[0]) if module.op is Op.ATTR else set()
    is_owner_stepped = any(classes & project.objects.classes_of(model) for model in project.models.stepped)
    return is_owner_stepped or not project.models.stepped.isdisjoint(models)


def _is_starved(call: Term, code: Code) -> bool:
    """Whether no call of the module that this one runs reaches a backward."""
    project = code.project
    uses = follow(project.calls, sorted(project.models.of(call.args[0]), key=lambda term: term.order)).uses
    runs = [use.user for use in uses if use.user.op is Op.CALL and use.user.args[0] is use.operand]
    is_reached_into = any(
        use.user.op is Op.ATTR or (use.is_receiver and project.calls.targets(use.user)) for use in uses
    )
    return call in runs and not is_reached_into and all(project.gradients.fate(run).is_unused for run in runs)
