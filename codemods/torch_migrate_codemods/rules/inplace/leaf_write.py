from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.order import precedes
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.analysis.torch_api import Effect
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import NO_GRAD, wrap
from torch_migrate_codemods.findings import Finding, manual, safe
from torch_migrate_codemods.registry import Stage, rule
from torch_migrate_codemods.rules.inplace.shared import STATEMENTS, Statement, in_place, target_of
from torch_migrate_codemods.symptom import Symptom


@rule("TM403", "leaf-write", on=STATEMENTS, stage=Stage.FAULTS, symptoms=(Symptom.LEAF_WRITE,))
def leaf_write(node: Statement, code: Code) -> Finding | None:
    """A parameter, or a view of one, is written in place while grad is on.

    Autograd cannot record a write to a leaf, since its gradient would refer to values that no longer exist. An
    initialisation or an update belongs under `no_grad`. A write of computed values that are to be trained needs a
    clone of the leaf, which only the author can place.

    Before:
        model.weight[0] = 0.25
    After:
        with torch.no_grad():
            model.weight[0] = 0.25
    Kept:
        w = torch.zeros(3)
        w[0] = 1.0
        w.requires_grad = True
    """
    write = in_place(node, code)
    if write is None:
        return None
    target = target_of(write, code)
    value, origins = code.value(target), code.project.aliases.origins(target)
    if not value.may(Is.LEAF) or not code.project.values.may_build_graph(write.term) or not _is_view(target, code):
        return None
    if not origins or not all(_is_leaf(origin, write.term, code) for origin in origins):
        return None
    message = f"{code.quote(write.tensor)} is a leaf that requires grad, or a view of one, so this write raises"
    related = {"made": origins[0]}
    written = write.term.args[1:] if write.term.op is Op.CALL else write.term.args[-1:]
    if (
        any(map(code.project.gradients.saves_something, code.project.gradients.history(written)))
        or write.term.scope.name == "forward"
    ):
        return Finding(
            node, message, manual("write to a clone to train through it, or under `no_grad` to set it"), related
        )
    return Finding(node, message, safe("write under `torch.no_grad()`", wrap(node, node, NO_GRAD)), related)


def _is_view(term: Term, code: Code) -> bool:
    """Whether no step from the tensor to `term` can have made a copy, as a cast or a list index does."""
    pending = [term]
    for current in pending:
        operation = code.project.calls.operation(current)
        if operation and (operation.effect is Effect.CONVERT or operation.name in ("reshape", "flatten")):
            return False
        if current.op is Op.INDEX and any(
            code.value(i).may(Is.TENSOR | Is.ARRAY | Is.UNKNOWN) for i in current.args[1:]
        ):
            return False
        base = code.project.aliases.base(current)
        sources = [base] if base else [d.args[-1] for d in code.project.aliases.definitions(current) if d.op is Op.BIND]
        pending += (source for source in sources if source not in pending)
    return True


def _is_leaf(origin: Term, write: Term, code: Code) -> bool:
    value = code.value(origin)
    value = value.part(None).part(1) | value.part(None) if value.may(Is.SEQUENCE) else value
    reach = code.project.aliases.reach(origin)
    switches = [use.user for use in reach.uses if "requires_grad" in (use.user.label, (use.user.method or "")[:-1])]
    if any(switch.args[-1].is_constant(False) for switch in switches):
        return False
    is_switched_on = any(precedes(switch, write) for switch in switches if switch.op is not Op.ATTR)
    return (value.may(Is.LEAF) or is_switched_on) and not value.may(Is.NODE | Is.UNTRACED)
