import ast
from collections.abc import Iterator

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.order import step_of
from torch_migrate_codemods.analysis.rounds import Round, retains_graph
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.edits import Edit, elsewhere, insert_before, remove, replace
from torch_migrate_codemods.findings import Finding, Fix, manual, safe_if, unsafe
from torch_migrate_codemods.registry import Stage, rule
from torch_migrate_codemods.rules.state.shared import backward_term, without_retain_graph
from torch_migrate_codemods.symptom import Symptom


@rule(
    "TM414",
    "stale-forward",
    on=ast.Call,
    stage=Stage.FAULTS,
    symptoms=(Symptom.SECOND_BACKWARD, Symptom.IN_PLACE),
    named=["backward"],
)
def stale_forward(node: ast.Call, code: Code) -> Iterator[Finding]:
    """A forward pass is made once, outside the closure or loop that backpropagates through it again and again.

    If its model is being trained, the result is out of date after the first step, and the forward pass has to move
    inside. If it comes from another model, such as a teacher or an earlier stage, it is a constant and is detached.
    With `retain_graph=True` and weights that do not change, the code works and is left alone.

    Before:
        lbfgs = torch.optim.LBFGS(model.parameters(), max_iter=3)
        fitted = model(x)
        def closure():
            lbfgs.zero_grad()
            loss = criterion(fitted, y)
            loss.backward()
            return loss
        lbfgs.step(closure)
    After:
        lbfgs = torch.optim.LBFGS(model.parameters(), max_iter=3)
        def closure():
            lbfgs.zero_grad()
            fitted = model(x)
            loss = criterion(fitted, y)
            loss.backward()
            return loss
        lbfgs.step(closure)
    Kept:
        out = model(x)
        for row in range(4):
            out[row].sum().backward(retain_graph=True)
    """
    backward, rounds = backward_term(node, code), code.project.rounds
    for round_ in rounds.around(backward) if backward else ():
        for bind in rounds.stale_inputs(round_) if round_.is_certain else ():
            if fix := _fix(bind, round_, code):
                message = f"`{bind.label}` is computed once, and each backward() here goes through its graph again"
                yield Finding(node, message, fix, {"computed": bind})


def _fix(bind: Term, round_: Round, code: Code) -> Fix | None:
    project, backward, home = code.project, round_.backward, code.of(bind)
    stepped = [project.models.stepped_by(step) for step in project.rounds.steps(round_)]
    calls = (term for term in project.rounds.forwards(bind, backward) if term.op is Op.CALL)
    sources = [project.models.of(call.args[0]) for call in calls if not project.calls.operation(call)]
    is_trained = any(models & others for models in sources for others in stepped)
    is_apart = bool(stepped and sources) and all(stepped + sources) and not is_trained
    is_foreign = is_apart or project.rounds.is_consumed(bind)
    if retains_graph(backward) and not (is_trained or (is_foreign and _was_stepped(bind, sources, code))):
        return None
    released = without_retain_graph(backward, bind, code)
    if not is_foreign and (edits := _moved_inside(bind, round_, home)):
        return unsafe("compute it in each round", *edits, *released)
    value = home.node(bind.args[0])
    is_only_here = all(use.user is backward for use in project.gradients.fate(bind).backwards)
    if is_foreign and is_only_here and value and home.value(bind).is_tensor:
        edit = elsewhere(home.document, replace(value, "{}.detach()", value))
        return safe_if(not retains_graph(backward), "detach it: it is a constant here", edit, *released)
    return manual("compute it inside if its model is to be trained, else detach it")


def _was_stepped(bind: Term, sources: list[frozenset[Term]], code: Code) -> bool:
    """Whether the model changes after it computed the value, which spoils even a retained graph."""
    later = (call for call in bind.scope.calls if call.order > bind.order)
    return any(not code.project.models.stepped_by(call).isdisjoint(models) for call in later for models in sources)


def _moved_inside(bind: Term, round_: Round, code: Code) -> list[Edit]:
    statement, scope = code.statement(bind.statement), round_.point.scope
    reads = [term for term in round_.terms if term.op is Op.NAME and term.label == bind.label]
    if not isinstance(statement, ast.Assign) or not reads or scope.summary is not bind.scope.summary:
        return []
    names = {part.id for part in ast.walk(statement.value) if isinstance(part, ast.Name)}
    assigned = {term.label for term in round_.terms if term.op in (Op.BIND, Op.PARAM)}
    anchor = code.statement(step_of(reads[0], round_.loop)) if reads[0].statement is not round_.loop else None
    if anchor is None or statement.lineno != statement.end_lineno or not names.isdisjoint({bind.label, *assigned}):
        return []
    siblings = [term for term in bind.scope.terms if term.op is Op.BIND and term.statement is bind.statement]
    readers = (r for each in siblings for r in (*each.users, *code.project.calls.readers(each)))
    is_read_outside = any(not round_.holds(reader) for reader in readers)
    return [
        insert_before(anchor, "{}", code.document.source(statement)),
        *([] if is_read_outside else [remove(statement)]),
    ]
