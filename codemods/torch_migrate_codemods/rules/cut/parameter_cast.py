import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.analysis.torch_api import PARAMETER
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import Edit, Joined, Template, replace
from torch_migrate_codemods.findings import Finding, unsafe
from torch_migrate_codemods.registry import Stage, rule
from torch_migrate_codemods.symptom import Symptom
from torch_migrate_codemods.syntax.document import identifier, is_literal, keyword

_CASTS = ("to", "cuda", "double", "half", "bfloat16", "type", "type_as")


@rule(
    "TM434",
    "parameter-cast",
    on=ast.Call,
    stage=Stage.FAULTS,
    symptoms=(Symptom.LOST_GRADIENT, Symptom.NOT_A_LEAF),
    named=_CASTS,
)
def parameter_cast(node: ast.Call, code: Code) -> Finding | None:
    """`nn.Parameter(...).to(...)` is a computed tensor, not a parameter: it is neither registered nor trained.

    The cast makes a copy only when the device or dtype changes, so the code can train on a CPU and fail to on a
    GPU. The same goes for a tensor made with `requires_grad=True` and then moved, whose `.grad` stays None.

    Before:
        model.gate = nn.Parameter(torch.ones(3)).to(torch.float64)
    After:
        model.gate = nn.Parameter(torch.ones(3).to(torch.float64))
    Kept:
        wide = nn.Linear(3, 3).to(torch.float64)
    """
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Call() as leaf, attr=name)) if name in _CASTS:
            cast = Template(f".{name}({{}})", Joined([*node.args, *node.keywords]))
        case _:
            return None
    edit = _cast_first(node, leaf, cast, code)
    if edit is None:
        return None
    reach = code.project.aliases.reach(code.term(node))
    wants_leaf = [use.user for use in reach.uses if use.user.label == "grad" or _is_optimizer(use.user, code)]
    stores = [term for term in reach.terms if term.op is Op.SET_ATTR and code.refers_to(leaf.func, PARAMETER)]
    if not (ends := stores + wants_leaf):
        return None
    message = f"`.{name}()` can return a copy, which is no leaf and is not trained"
    return Finding(node, message, unsafe("cast first, then make the leaf", edit), {"taken for a leaf": ends[0]})


def _is_optimizer(term: Term, code: Code) -> bool:
    return term.op is Op.CALL and code.value(term).may(Is.OPTIMIZER)


def _cast_first(node: ast.Call, leaf: ast.Call, cast: Template, code: Code) -> Edit | None:
    def with_cast(tensor: ast.expr | Template) -> Template:
        return Template("{}" + cast.pattern, tensor, *cast.parts)

    flag = keyword(leaf, "requires_grad")
    if code.refers_to(leaf.func, PARAMETER) and leaf.args and not (flag and is_literal(flag.value, False)):
        return replace(node, "{}({})", leaf.func, Joined([with_cast(leaf.args[0]), *leaf.args[1:], *leaf.keywords]))
    if isinstance(leaf.func, ast.Attribute) and identifier(leaf.func) == "requires_grad_" and code.operation(leaf):
        is_on = all(is_literal(arg, True) for arg in leaf.args)
        return replace(node, "{}.requires_grad_()", with_cast(leaf.func.value)) if is_on else None
    if flag and is_literal(flag.value, True) and code.operation(leaf):
        plain = Template("{}({})", leaf.func, Joined([*leaf.args, *(k for k in leaf.keywords if k is not flag)]))
        return replace(node, "{}.requires_grad_()", with_cast(plain))
    return None
