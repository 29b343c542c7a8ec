import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.flow import call_of
from torch_migrate_codemods.analysis.terms import Term
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import edit_arguments
from torch_migrate_codemods.findings import Finding, unsafe
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.rules.api.arguments import is_spread
from torch_migrate_codemods.syntax.document import identifier, keyword


@rule("TM812", "pickled-objects", on=ast.Call)
def pickled_objects(node: ast.Call, code: Code) -> Finding | None:
    """Since torch 2.6, `torch.load` refuses anything but tensors and plain containers.

    The rule applies where the project saves a whole module, an optimizer or its parsed arguments. Loading those
    can run code from the file, so the fix is never a safe one.

    Before:
        import io
        torch.save(model, file := io.BytesIO())
        again = torch.load(io.BytesIO(file.getvalue()))
    After:
        import io
        torch.save(model, file := io.BytesIO())
        again = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    Kept:
        import io
        torch.save(model.state_dict(), file := io.BytesIO())
        again = torch.load(io.BytesIO(file.getvalue()))
    """
    if identifier(node.func) != "load" or code.version >= (2, 6) or code.qualified(node.func) != "torch.load":
        return None
    is_state_dict = isinstance(user := code.parent(node), ast.Call) and identifier(user.func) == "load_state_dict"
    if is_state_dict or keyword(node, "weights_only") or is_spread(node):
        return None
    project = code.project
    saves = (call_of(term) for term in project.files.named("save") if project.names.qualified(term) == "torch.save")
    save = next((call for call in saves if call and call.positional and _holds_object(call.positional[0], code)), None)
    if save is None:
        return None
    advice = "pass `weights_only=False` if you trust the file, which can then run code; or save a `state_dict`"
    fix = unsafe(advice, edit_arguments(node, add={"weights_only": "False"}))
    return Finding(node, "`torch.load` now refuses whole objects", fix, {"one is saved": save}, fades=True)


def _holds_object(saved: Term, code: Code) -> bool:
    parts = (saved, *code.project.calls.contents(saved, None))
    return any(code.value(part).may(Is.MODULE | Is.OPTIMIZER | Is.SETTINGS) for part in parts)
