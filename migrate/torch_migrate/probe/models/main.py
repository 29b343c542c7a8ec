"""Do what the tool asks about one class, and tell it the outcome through the trace."""

import os
from typing import Any, Dict

from .. import settings
from ..trace import Trace
from . import limits
from .harness import Harness
from .loading import Loader
from .recipe import Recipe


def main(task: Dict[str, Any]) -> None:
    given = settings.load()
    trace = Trace(os.path.join(given.scratch or "", "trace"))
    if given.device == "cpu":  # CUDA reserves far more than it uses
        limits.limit_memory(task["megabytes"])
    skipped = limits.stay_offline()
    limits.use_default_arguments(task["path"])
    loader = Loader(task["root"], task["path"], task["name"], task["wanted"])
    recipe = Recipe(*task["recipe"])
    try:
        harness = Harness(loader, given.device)
        if "search" in task:
            trace.event("recipe", recipe=Recipe(recipe.constructor or task["name"] + "()", recipe.inputs or ["4x4"]))
        else:
            harness.run(recipe)
    finally:
        trace.event("loaded", files=sorted(loader.trees), failures=loader.failures, skipped_weights=bool(skipped))
