import ast
import re
from collections.abc import Iterator

from torch_migrate_codemods.rule_api import (
    Fix,
    Is,
    RuleContext,
    Symptom,
    Violation,
    bound_name,
    identifier,
    manual,
    recorded,
    remove_import,
    rename,
    rule,
    safe,
)
from torch_migrate_codemods.rules.guards import is_guarded
from torch_migrate_codemods.rules.library_calls import library_bases
from torch_migrate_codemods.rules.renamed_and_removed.fourier_transform import TRANSFORMS
from torch_migrate_codemods.rules.renamed_and_removed.renamed_name import MOVES
from torch_migrate_codemods.rules.renamed_and_removed.replaced_function import SUCCESSORS
from torch_migrate_codemods.rules.renamed_and_removed.zero_gradients import ZERO_GRADIENTS
from torch_migrate_codemods.rules.renames import is_unused

_OWN_FUNCTION = "use the public function in `torch.nn.functional`, or write it with tensor operations"
_LEAST_SQUARES = "use `torch.linalg.lstsq`, which takes the matrix first and returns no padding"
_CONVERT = "convert the file under torch 0.4, and save a `state_dict`"
_BY_POSITION = "named tensors are gone: refer to dimensions by position"
ADVICE = {
    "torch._six": "use the standard library",
    "torch._thnn": _OWN_FUNCTION,
    "torch.btrifact_with_info": "use `torch.linalg.lu_factor_ex`",
    "torch.btrisolve": "use `torch.linalg.lu_solve`, which takes the right-hand side last",
    "torch.btriunpack": "use `torch.lu_unpack`",
    "torch.gels": _LEAST_SQUARES,
    "torch.legacy": "port the model to `torch.nn`",
    "torch.lstsq": _LEAST_SQUARES,
    "torch.nn._functions": _OWN_FUNCTION,
    "torch.nn.backends.thnn.backend": _OWN_FUNCTION,
    "torch.pstrf": "use `torch.linalg.cholesky`, which does not pivot",
    "torch.utils.data.dataloader._DataLoaderIter": "use `iter(loader)`; a subclass needs a `collate_fn` or a sampler",
    "torch.utils.data.dataloader._worker_loop": "use a `collate_fn`, a sampler or a `worker_init_fn`",
    "torch.utils.data.dataloader.numpy_type_map": "use `torch.as_tensor`, or `default_collate`",
    "torch.utils.ffi": "use a built-in operation (`torch-migrate explain c-extension`), or port it to `cpp_extension`",
    "torch.utils.serialization.load_lua": _CONVERT,
    "torch.utils.serialization.read_lua_file": _CONVERT,
    "torch.utils.trainer": "write the training loop out",
    **{f"torch.{name}": "use `torch.fft`, which works on complex tensors" for name in ("ifft", "irfft", "rfft")},
    **{f"torch.{name}": "use its successor in `torch.linalg`, whose arguments differ" for name in SUCCESSORS},
    **{f"torch.{name}": _BY_POSITION for name in ("align_as", "align_to", "refine_names", "rename", "rename_")},
}
_CALLED = {ZERO_GRADIENTS, *(f"torch.{name}" for name in (*SUCCESSORS, *TRANSFORMS))}
"""Other rules deal with the calls of these."""
_IN_UNRECORDED_MODULES = (
    "torch.nn.backends.thnn.backend",
    "torch.utils.serialization.load_lua",
    "torch.utils.serialization.read_lua_file",
)
_OF_TENSORS_ONLY = ("btrifact_with_info", "btrisolve", "gels", "pstrf")
_BACKENDS = re.compile(r"torch\.(backends\.)?(\w?[a-z]pu|gcu|mlu|musa|neuron|sdaa|supa|tpu|xla)$")
"""The packages of other accelerators add these."""
_HAS_IT = re.compile(r"TYPE_CHECKING|available|getattr")


@rule("TM804", "removed-name", on=(ast.Import, ast.ImportFrom, ast.Attribute), symptoms=(Symptom.MISSING_NAME,))
def removed_name(node: ast.Import | ast.ImportFrom | ast.Attribute, ctx: RuleContext) -> Iterator[Violation]:
    """The torch to migrate to lacks a name, and has no equal that takes the same arguments.

    The names of every release from 1.0 on are recorded, so this holds whatever the age of the code. An import that
    nothing uses is dropped. A use under `try`, or under a test of the version, is left alone.

    Before:
        from torch.utils.serialization import load_lua
        print(x.shape)
    After:
        print(x.shape)
    Reported:
        from torch.utils.ffi import create_extension
        create_extension('ext', headers=[], sources=[])
    Reported:
        weights = y.lstsq(x)
    """
    if not ctx.uses_torch:
        return
    if isinstance(node, ast.Attribute):
        if gone := _attribute(node, ctx):
            yield Violation(node, _message(gone, ctx), manual(_advice(gone)))
        return
    module = "" if isinstance(node, ast.Import) else f"{'.' * node.level}{node.module}."
    for alias in node.names:
        name = module + alias.name
        gone = _lacking(name.removesuffix(".*"), ctx, is_module=not module or alias.name == "*")
        if not gone or name in MOVES.table or ctx.is_own_module("torch") or _is_expected(node, gone, ctx):
            continue
        if alias.name != "*" and is_unused(alias, ctx):
            yield Violation(node, _message(gone, ctx), safe("drop the unused import", remove_import(node, [alias])))
        elif not (name in _CALLED and _is_only_called(alias, ctx)):
            yield Violation(node, _message(gone, ctx), _import_fix(node, alias, gone, ctx))


def _import_fix(node: ast.Import | ast.ImportFrom, alias: ast.alias, gone: recorded.Missing, ctx: RuleContext) -> Fix:
    """`import torch._six` also binds `torch`, which is all that is needed once its uses are fixed."""
    is_for_torch = isinstance(node, ast.Import) and not alias.asname
    last = alias.name.rpartition(".")[2]
    if not is_for_torch or any(attribute.attr == last for attribute in ctx.document.nodes(ast.Attribute)):
        return manual(_advice(gone))
    has_torch = any(other.name == "torch" and not other.asname for other in ctx.document.nodes(ast.alias))
    return safe("drop the import", remove_import(node, [alias]) if has_torch else rename(alias, "torch"))


def _is_only_called(alias: ast.alias, ctx: RuleContext) -> bool:
    name, document = bound_name(alias), ctx.document
    return not ctx.is_exported(name) and all(document.call_of(n) for n in document.nodes(ast.Name) if n.id == name)


def _attribute(node: ast.Attribute, ctx: RuleContext) -> recorded.Missing | None:
    if not isinstance(node.ctx, ast.Load) or not _may_be_lacking(node, ctx):
        return None
    owner = ctx.qualified(node.value)
    name, call = f"{owner or 'torch'}.{node.attr}", ctx.document.call_of(node)
    if (
        name in MOVES.table
        or ctx.qualified(ctx.parent(node)) in MOVES.table
        or (call and (name in _CALLED or node.attr == "conv2d_forward"))
    ):
        return None
    if owner:
        gone = None if _lacking(owner, ctx) else _lacking(name, ctx)  # A missing owner has its own finding.
    else:
        classes = _classes_of(node, ctx) if call else []
        gone = next(filter(None, (recorded.missing(f"{cls}.{node.attr}", ctx.target) for cls in classes)), None)
    if gone is None or _is_expected(node, gone, ctx):
        return None
    is_patched = owner and any(ctx.qualified(store.owner) == owner for store in ctx.attribute_stores(node.attr))
    return None if is_patched else gone


def _may_be_lacking(node: ast.Attribute, ctx: RuleContext) -> bool:
    """A test of the syntax alone, since most files need no analysis."""
    if node.attr in recorded.lost_methods():
        return True
    root, rest = node.value, f".{node.attr}"
    while isinstance(root, ast.Attribute):
        rest, root = f".{root.attr}{rest}", root.value
    name = identifier(root)
    return bool(name) and _lacking(ctx.document.imported_names.get(name, name) + rest, ctx) is not None


def _classes_of(method: ast.Attribute, ctx: RuleContext) -> list[str]:
    """The classes of torch's in which a method is looked up."""
    if method.attr not in recorded.lost_methods() or ctx.classes_defining(method.attr):
        return []
    value = ctx.value(method.value)
    is_telling = method.attr in _OF_TENSORS_ONLY and value.may(Is.UNKNOWN)
    if is_telling or value.is_tensor or (value.is_like_tensor and not method.attr.startswith("rename")):
        return [recorded.TENSOR]
    own = ctx.classes_of(method.value) or [ctx.term(method.value).class_of_self]
    bases = [base for cls in own for base in library_bases(cls, ctx)]
    return sorted(bases + [each.maker for each in ctx.library_instances(method.value)])


def _lacking(name: str, ctx: RuleContext, *, is_module: bool = False) -> recorded.Missing | None:
    gone = recorded.missing(name, ctx.target, is_module=is_module) if name.startswith("torch.") else None
    if gone is None and name in _IN_UNRECORDED_MODULES:
        return recorded.Missing(name, None, None)
    return None if gone is None or _BACKENDS.match(gone.name) else gone


def _is_expected(node: ast.AST, gone: recorded.Missing, ctx: RuleContext) -> bool:
    """Whether the code allows for the name's absence, or never evaluates it."""
    document, word = ctx.document, gone.name.rpartition(".")[2]
    if is_guarded(node, ctx) or re.search(rf"""(?:has|get|set)attr\([^()]*['"]{word}['"]""", document.text):
        return True
    for outer in document.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and not gone.removed_in and _HAS_IT.search(ast.unparse(outer.test)):
            return True
        is_annotation = node in (getattr(outer, "annotation", None), getattr(outer, "returns", None))
        if is_annotation and "annotations" in document.imported_names:
            return True
        node = outer
    return False


def _message(gone: recorded.Missing, ctx: RuleContext) -> str:
    if gone.removed_in:
        return f"`{gone.name}` is gone since torch {gone.removed_in}"
    return f"`{gone.name}` needs torch {gone.added_in}" if gone.added_in else f"torch {ctx.target} has no `{gone.name}`"


def _advice(gone: recorded.Missing) -> str:
    name = gone.name.replace(recorded.TENSOR + ".", "torch.")
    known = (advice for prefix, advice in ADVICE.items() if f"{name}.".startswith(prefix + "."))
    if gone.added_in:
        return next(known, "do without it, or migrate to that release with `--to`")
    if name.startswith("torch.jit.") and gone.removed_in:
        return "run it eagerly, or use `torch.compile` or `torch.export`; or name an earlier torch with `--to`"
    homes = recorded.homes(name.rpartition(".")[2])
    moved = f"`{homes[0]}` has a name like it; otherwise, " if homes else ""
    return next(known, f"{moved}use a public function, or write out what it did")
