"""The options of a run. Every command imports this module, so it stays light."""

import argparse
import math
import os
import shutil
import subprocess
from dataclasses import dataclass

from torch_migrate.errors import UsageError


@dataclass(frozen=True)
class RunOptions:
    python: str | None = None
    before_python: str | None = None
    device: str = "all"
    steps: int | None = None
    timeout: float | None = None

    @classmethod
    def from_arguments(cls, namespace: argparse.Namespace) -> "RunOptions":
        if namespace.steps is not None and namespace.steps < 1:
            raise UsageError(f"--steps must be at least 1, not {namespace.steps}")
        if namespace.timeout is not None and not 0 < namespace.timeout < math.inf:
            raise UsageError(f"--timeout must be a positive number of seconds, not {namespace.timeout}")
        return cls(
            python=find_python(namespace.python, "--python"),
            before_python=find_python(namespace.before_python, "--before-python"),
            device=namespace.device,
            steps=namespace.steps,
            timeout=namespace.timeout,
        )


def find_python(name: str | None, option: str) -> str | None:
    if name is None:
        return None
    found = shutil.which(os.path.expanduser(name))
    if found is None:
        raise UsageError(f"{option}: {name} is not an interpreter that can be run")
    check = [found, "-c", "import sys; sys.exit(sys.version_info < (3, 6))"]
    if subprocess.run(check, capture_output=True, check=False).returncode:
        raise UsageError(f"{option}: {name} is not Python 3.6 or later")
    return os.path.abspath(found)  # not resolved: a virtual environment's python is a link


def add_run_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("verification")
    group.add_argument("--python", metavar="PATH", help="the interpreter that runs the program")
    group.add_argument(
        "--before-python", metavar="PATH", help="an interpreter with the old torch, to run the original in"
    )
    group.add_argument(
        "--device", choices=("cpu", "cuda", "all"), default="all", help="where to run (default: all that are present)"
    )
    group.add_argument("--steps", type=int, metavar="N", help="end each run after N training steps")
    group.add_argument("--timeout", type=float, metavar="SECONDS", help="end a run that takes longer")
