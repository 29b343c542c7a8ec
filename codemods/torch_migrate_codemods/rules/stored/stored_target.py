from collections.abc import Iterator

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.order import precedes
from torch_migrate_codemods.analysis.rounds import Round, retains_graph
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.findings import Finding, safe_if
from torch_migrate_codemods.registry import Stage, rule
from torch_migrate_codemods.rules.state.shared import without_retain_graph
from torch_migrate_codemods.rules.stored.shared import STORES, Store, detached, stored_values
from torch_migrate_codemods.symptom import Symptom


@rule("TM421", "stored-target", on=STORES, stage=Stage.FAULTS, symptoms=(Symptom.SECOND_BACKWARD, Symptom.IN_PLACE))
def stored_target(node: Store, code: Code) -> Iterator[Finding]:
    """An output is stored with its graph after its backward, and a later backward reaches it.

    The next stage or a replay reads it as a target, and its backward walks into the earlier network, whose graph
    is freed and whose weights have moved on. A new model instance does not help, and `retain_graph=True` only
    changes the error; one that served nothing else goes with the fix.

    Before:
        goals = [y]
        for _ in range(3):
            out = model(x)
            criterion(out, goals[-1]).backward(retain_graph=True)
            optimizer.step()
            goals.append(out)
    After:
        goals = [y]
        for _ in range(3):
            out = model(x)
            criterion(out, goals[-1]).backward()
            optimizer.step()
            goals.append(out.detach())
    Kept:
        outputs = []
        for row in x:
            outputs.append(model(row))
        torch.stack(outputs).sum().backward()
    """
    for value in stored_values(node, code, accumulating=False):
        term = code.term(value)
        for use in code.project.gradients.fate(term).backwards:
            if point := _spent_at(term, use.user, code):
                backward = use.user
                edits = [detached(value), *without_retain_graph(backward, term, code)]
                message = f"{code.quote(value)} is stored with its graph and reaches a later backward()"
                fix = safe_if(not retains_graph(backward), "store it detached", *edits)
                yield Finding(node, message, fix, {"first backpropagated": point, "again by the backward()": backward})
                break


def _spent_at(stored: Term, backward: Term, code: Code) -> Term | None:
    """The call before the store, in the same loop, that has already backpropagated through its graph."""
    project = code.project
    history = project.gradients.history([stored])
    for loop in stored.statement.loops():
        for call in stored.scope.calls:
            if call.within(loop) and precedes(call, stored) and backward in project.gradients.backwards_during(call):
                round_ = Round(backward, call, loop, is_certain=True)
                feeds = project.gradients.history(call.args)
                is_shared = call in history or any(
                    t.op is Op.CALL and t.within(loop) and project.gradients.holds_graph(t) for t in history & feeds
                )
                is_working = retains_graph(backward) and not project.rounds.steps(round_)
                if is_shared and not is_working and project.rounds.is_spent(stored, round_):
                    return call
    return None
