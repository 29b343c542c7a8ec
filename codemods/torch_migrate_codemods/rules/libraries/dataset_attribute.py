import ast

from torch_migrate_codemods.rule_api import (
    RuleContext,
    Scope,
    Symptom,
    Term,
    Violation,
    rename,
    rule,
    safe_if,
    words,
)
from torch_migrate_codemods.rules.guards import is_guarded
from torch_migrate_codemods.rules.libraries.datasets import is_dataset, names_dataset
from torch_migrate_codemods.rules.libraries.projects import project_imports

RENAMED = {"test_data": "data", "test_labels": "targets", "train_data": "data", "train_labels": "targets"}
_MNIST, _CIFAR = words("EMNIST FashionMNIST KMNIST MNIST"), words("CIFAR10 CIFAR100")


@rule("TM857", "dataset-attribute", on=ast.Attribute, symptoms=(Symptom.MISSING_NAME,), named=RENAMED)
def dataset_attribute(node: ast.Attribute, ctx: RuleContext) -> Violation | None:
    """The `train_data` and `test_labels` of MNIST and CIFAR are `data` and `targets` now.

    CIFAR has lost the old names, and MNIST's cannot be assigned. A subclass that loads its own data keeps its names.
    The fix is unsafe where the object cannot be traced, but no class of the project has the attribute.

    Before:
        from torchvision import datasets
        def first_labels(root):
            return datasets.CIFAR10(root).train_labels[:10]
    After:
        from torchvision import datasets
        def first_labels(root):
            return datasets.CIFAR10(root).targets[:10]
    Kept:
        class Corpus:
            train_labels = [0, 1]
        labels = Corpus().train_labels
    """
    if node.attr not in RENAMED or not project_imports("torchvision", ctx) or is_guarded(node, ctx):
        return None
    origins = list(ctx.trace_back(node.value, _loaded_dataset))
    classes = {cls for origin in origins for cls in ctx.classes_of(origin)}
    is_traced = any(origin.is_call and is_dataset(origin, _MNIST | _CIFAR, ctx) for origin in origins)
    if _is_projects_own(node.attr, classes, ctx):
        return None
    if classes:
        if not all(_relies_on_torchvision(cls, ctx) for cls in classes):
            return None
    elif not is_traced and not _may_be_dataset(node, origins, ctx):
        return None
    new = RENAMED[node.attr]
    calls = (origin for origin in origins if origin.is_call and not ctx.sources(origin))
    has_others = any(not name.startswith("torchvision.") for call in calls for name in ctx.libraries(call))
    fix = safe_if((is_traced or bool(classes)) and not has_others, f"use `{new}`", rename(node, new))
    return Violation(node, f"torchvision's datasets have renamed `{node.attr}`", fix)


def _loaded_dataset(term: Term) -> list[Term]:
    """For `loader.dataset`, what the loader was made with."""
    loader = term.owner.source if term.is_attribute and term.name == "dataset" else None
    if loader is None or not loader.is_call:
        return []
    return [given] if (given := loader.keyword("dataset")) else loader.positional[:1]


def _is_projects_own(name: str, classes: set[Scope], ctx: RuleContext) -> bool:
    """Whether a subclass defines the name, or it is set beside one that it would become the same as."""
    if any(isinstance(base, Scope) and name in base.bindings for cls in classes for base in ctx.lineage(cls)):
        return True
    same = {old for old, new in RENAMED.items() if new == RENAMED[name]}
    for store in (store for old in same for store in ctx.attribute_stores(old)):
        if not _is_cifar(store.owner, ctx):
            continue
        for other in store.scope.terms:
            is_new = other.is_attribute and other.name == RENAMED[name]
            is_twin = other.is_attribute_store and other.name in same - {store.name} and ctx.precedes(store, other)
            if (is_new or is_twin) and ctx.access_path(other.owner) == ctx.access_path(store.owner):
                return True
    return False


def _is_cifar(dataset: Term, ctx: RuleContext) -> bool:
    """Whether it can be a CIFAR. The old names can be set on no MNIST."""
    bases = (base for cls in ctx.classes_of(dataset) for base in ctx.lineage(cls))
    calls = (origin for origin in ctx.trace_back(dataset, _loaded_dataset) if origin.is_call)
    return any(names_dataset(base, _CIFAR) for base in bases) or any(is_dataset(call, _CIFAR, ctx) for call in calls)


def _relies_on_torchvision(cls: Scope, ctx: RuleContext) -> bool:
    """Whether a class gets its images from MNIST or CIFAR, or inherits MNIST's read-only properties."""
    lineage = ctx.lineage(cls)
    if any(names_dataset(base, _MNIST) for base in lineage):
        return True
    own = [base for base in lineage if isinstance(base, Scope)]
    constructors = [
        scope for base in own for scope in base.file.scopes if scope.owner is base and scope.name == "__init__"
    ]
    calls_base = all(any(call.method == "__init__" for call in constructor.calls) for constructor in constructors)
    return calls_base and any(names_dataset(base, _CIFAR) for base in lineage)


def _may_be_dataset(node: ast.Attribute, origins: list[Term], ctx: RuleContext) -> bool:
    """Whether an object of unknown origin is called a dataset, in a project that has CIFAR and no such attribute."""
    if ctx.classes_defining(node.attr) or any(ctx.objects(origin) for origin in origins):
        return False
    return "set" in ast.unparse(node.value).lower() and any(map(ctx.files_mentioning, _CIFAR))
