"""Run the recorded snippets and print what each gives, as JSON. Started under `torch-migrate legacy`."""

import importlib.util
import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

FACTS = Path(sys.argv[1])


def number(value):
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def describe(value):
    if isinstance(value, (list, tuple)):
        return [describe(part) for part in value]
    if isinstance(value, np.ndarray):
        shape, flat = list(value.shape), value.ravel().tolist()
        return {"kind": "ndarray", "dtype": str(value.dtype), "shape": shape, "value": flat}
    if hasattr(value, "requires_grad"):
        return {
            "kind": "tensor",
            "dtype": str(value.dtype).replace("torch.", ""),
            "shape": list(value.shape),
            "requires_grad": value.requires_grad,
            "value": [number(x) for x in value.detach().numpy().ravel().tolist()],
        }
    return {"kind": type(value).__name__.replace("Float", "float").replace("Int", "int"), "value": [number(value)]}


def run(path, code):
    path.write_text((FACTS / "torch-versions-prelude.py").read_text() + code + "\n")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        return {"result": describe(module.r)}
    except Exception as error:
        return {"exception": f"{type(error).__name__}: {error}"}


torch.set_num_threads(1)
with tempfile.TemporaryDirectory() as folder:
    rows = map(json.loads, (FACTS / "torch-versions.jsonl").read_text().splitlines())
    print(json.dumps({row["name"]: run(Path(folder, f"snippet{n}.py"), row["code"]) for n, row in enumerate(rows)}))
