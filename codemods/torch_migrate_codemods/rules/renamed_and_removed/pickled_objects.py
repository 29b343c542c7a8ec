import ast

from torch_migrate_codemods.rule_api import (
    Ended,
    Is,
    RuleContext,
    Term,
    Use,
    Violation,
    edit_arguments,
    identifier,
    is_spread,
    keyword,
    rule,
    unsafe,
)

_OBJECTS = Is.ARRAY | Is.MODULE | Is.OPTIMIZER | Is.SETTINGS
_MAKERS = (
    "argparse.",
    "collections.defaultdict",
    "datetime.",
    "easydict.",
    "numpy.",
    "omegaconf.",
    "pathlib.",
    "types.",
)
_MODULE_USES = ("cpu", "cuda", "eval", "parameters", "to", "train")


@rule("TM812", "pickled-objects", on=ast.Call, named=["load"])
def pickled_objects(node: ast.Call, ctx: RuleContext) -> Violation | None:
    """Since torch 2.6, `torch.load` refuses anything but tensors and plain containers.

    The rule applies where the project saves a whole module, an optimizer, its parsed arguments or a NumPy value, and
    the loaded value is used as that. Loading those can run code from the file, so the fix is never a safe one.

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
    if identifier(node.func) != "load" or not ctx.uses_torch or ctx.qualified(node.func) != "torch.load":
        return None
    if ctx.target < Ended.LOAD_ANY_PICKLE or is_spread(node):
        return None
    if keyword(node, "weights_only") or keyword(node, "pickle_module"):  # Given the latter, it loads anything.
        return None
    uses = [use for use in ctx.follow(node).uses if not use.nesting]
    saves = (term.call for term in ctx.terms_named("save") if ctx.qualified(term) == "torch.save")
    save = next((s for s in saves if s and s.positional and _fits(s.positional[0], uses, ctx)), None)
    if save is None:
        return None
    advice = "pass `weights_only=False` if you trust the file, which can then run code; or save a `state_dict`"
    fix = unsafe(advice, edit_arguments(node, add={"weights_only": "False"}))
    return Violation(node, "`torch.load` now refuses whole objects", fix, {"one is saved": save})


def _fits(saved: Term, uses: list[Use], ctx: RuleContext) -> bool:
    """Whether `saved` holds an object, and the loaded value is used as if it were `saved`."""
    if ctx.value(saved).may(Is.MODULE):
        return any(
            use.is_callee or (use.is_owner and use.user.is_attribute) or use.user.method in _MODULE_USES for use in uses
        )
    keys = {use.user.key for use in uses if (use.user.is_subscript or use.user.is_item)}
    is_read = any(key in made.keys for made in ctx.containers(saved) if made.is_container for key in keys - {None})
    return is_read and any(_is_object(part, ctx) for part in ctx.contents(saved))


def _is_object(part: Term, ctx: RuleContext) -> bool:
    makers = (name for term in ctx.trace_back(part, lambda _: []) for name in ctx.libraries(term))
    return (
        ctx.value(part).may(_OBJECTS) or bool(ctx.classes_of(part)) or any(name.startswith(_MAKERS) for name in makers)
    )
