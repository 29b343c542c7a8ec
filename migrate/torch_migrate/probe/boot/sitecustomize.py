"""Start the probe. Python imports this module at start-up when its folder is on PYTHONPATH."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def load(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec and spec.loader:
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
load(importlib.machinery.PathFinder.find_spec("sitecustomize"))  # the environment's own, which this one hides
load(importlib.util.spec_from_file_location("torch_migrate_probe", os.path.join(os.path.dirname(HERE), "__init__.py")))
importlib.import_module("torch_migrate_probe.start").start()
