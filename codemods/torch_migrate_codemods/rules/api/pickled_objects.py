import ast

from torch_migrate_codemods.analysis.code import Code
from torch_migrate_codemods.analysis.flow import Use, call_of, follow, key_of
from torch_migrate_codemods.analysis.terms import Op, Term
from torch_migrate_codemods.analysis.value import Is
from torch_migrate_codemods.edits import edit_arguments
from torch_migrate_codemods.findings import Finding, unsafe
from torch_migrate_codemods.registry import rule
from torch_migrate_codemods.rules.api.arguments import is_spread
from torch_migrate_codemods.syntax.document import identifier, keyword

_OBJECTS = Is.MODULE | Is.OPTIMIZER | Is.SETTINGS
_MODULE_USES = ("cpu", "cuda", "eval", "parameters", "to", "train")


@rule("TM812", "pickled-objects", on=ast.Call, named=["load"])
def pickled_objects(node: ast.Call, code: Code) -> Finding | None:
    """Since torch 2.6, `torch.load` refuses anything but tensors and plain containers.

    The rule applies where the project saves a whole module, an optimizer or its parsed arguments, and the loaded
    value is used as that. Loading those can run code from the file, so the fix is never a safe one.

    Before:
        import io
        torch.save(model, file := io.BytesIO())
        again = torch.load(io.BytesIO(file.getvalue())).eval()
    After:
        import io
        torch.save(model, file := io.BytesIO())
        again = torch.load(io.BytesIO(file.getvalue()), weights_only=False).eval()
    Kept:
        import io
        torch.save(model.state_dict(), file := io.BytesIO())
        again = torch.load(io.BytesIO(file.getvalue()))
    """
    if identifier(node.func) != "load" or not code.uses_torch or code.qualified(node.func) != "torch.load":
        return None
    if keyword(node, "weights_only") or is_spread(node):
        return None
    project = code.project
    uses = [use for use in follow(project.calls, [code.term(node)]).uses if not use.nesting]
    saves = (call_of(term) for term in project.files.named("save") if project.names.qualified(term) == "torch.save")
    save = next((s for s in saves if s and s.positional and _fits(s.positional[0], uses, code)), None)
    if save is None:
        return None
    advice = "pass `weights_only=False` if you trust the file, which can then run code; or save a `state_dict`"
    fix = unsafe(advice, edit_arguments(node, add={"weights_only": "False"}))
    return Finding(node, "`torch.load` now refuses whole objects", fix, {"one is saved": save})


def _fits(saved: Term, uses: list[Use], code: Code) -> bool:
    """Whether `saved` holds an object, and the loaded value is used as if it were `saved`."""
    calls = code.project.calls
    if code.value(saved).may(Is.MODULE):
        direct = (use for use in uses if use.user.op in (Op.ATTR, Op.CALL))
        return any(use.user.args[0] is use.operand or use.user.method in _MODULE_USES for use in direct)
    keys = {key_of(use.user) for use in uses if use.user.op in (Op.INDEX, Op.ITEM)}
    is_read = any(key in box.label for box in calls.boxes(saved) if box.op is Op.BOX for key in keys - {None})
    return is_read and any(code.value(part).may(_OBJECTS) for part in calls.contents(saved, None))
