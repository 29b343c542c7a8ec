import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.edits import replace
from torch_migrate_codemods.findings import Finding, safe
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.symptom import Symptom


@rule("TM223", "numpy-of-graph", on=ast.Call, symptoms=(Symptom.NUMPY_OF_GRAPH,), named=["numpy"])
def numpy_of_graph(node: ast.Call, code: Code) -> Finding | None:
    """`t.numpy()` raises when `t` has a graph.

    Before:
        values = model(x).cpu().numpy()
    After:
        values = model(x).detach().cpu().numpy()
    Kept:
        with torch.no_grad():
            values = model(x).numpy()
    """
    match node:
        case ast.Call(func=ast.Attribute(value=tensor, attr="numpy"), args=[], keywords=[]):
            pass
        case _:
            return None
    if not code.value(tensor).has_graph or not code.project.values.may_build_graph(code.term(node)):
        return None
    match tensor:
        case ast.Call(func=ast.Attribute(value=moved, attr="cpu")):
            tensor = moved
    fix = safe("detach it first", replace(tensor, "{}.detach()", tensor))
    return Finding(node, f"{code.quote(tensor)} has a graph, so `numpy()` raises", fix)
