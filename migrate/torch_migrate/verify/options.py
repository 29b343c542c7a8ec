"""The options of a run. Every command imports this module, so it stays light."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch_migrate.errors import UsageError
from torch_migrate.workspace import Workspace

if TYPE_CHECKING:
    from torch_migrate.claims import Verifier


@dataclass(frozen=True)
class RunOptions:
    python: str | None = None
    before_python: str | None = None
    device: str = "all"
    steps: int | None = None
    timeout: float | None = None

    @classmethod
    def from_arguments(cls, namespace: argparse.Namespace) -> RunOptions:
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


@dataclass(frozen=True)
class ModelOptions:
    models: Sequence[tuple[str, Sequence[str]]] = ()
    """Each `--model`, with its `--input`s."""
    save: bool = False
    megabytes: int = 4096
    quiet: bool = False

    @classmethod
    def from_arguments(cls, namespace: argparse.Namespace) -> ModelOptions | None:
        """None if no option asks for the models."""
        words = namespace.model_words
        if sum(is_model for is_model, _ in words) == 1:
            words = sorted(words, key=lambda word: not word[0])
        models: list[tuple[str, list[str]]] = []
        for is_model, text in words:
            if is_model:
                models.append((text, []))
            elif models:
                models[-1][1].append(text)
            else:
                raise UsageError(f"--input {text} must follow the --model that it is for")
        if not (namespace.verify_models or models or namespace.save_models):
            if namespace.model_memory is not None:
                raise UsageError("--model-memory only applies with --verify-models")
            return None
        if namespace.model_memory is not None and namespace.model_memory < 1:
            raise UsageError(f"--model-memory must be a positive number of megabytes, not {namespace.model_memory}")
        return cls(
            models, namespace.save_models, namespace.model_memory or cls.megabytes, vars(namespace).get("quiet", False)
        )


def choose_verifier(arguments: argparse.Namespace, spaces: Sequence[Workspace]) -> Verifier | None:
    """What the options of `add_verification_options` ask for."""
    options, models = RunOptions.from_arguments(arguments), ModelOptions.from_arguments(arguments)
    if arguments.verify is None and options.steps:
        raise UsageError("--steps only applies with --verify")
    if arguments.verify is None and models is None:
        if options != RunOptions():
            raise UsageError(
                "--python, --before-python, --device and --timeout only apply with --verify or --verify-models"
            )
        return None
    from torch_migrate.verify.commands import CommandVerifier

    if models is None:
        return CommandVerifier(arguments.verify, options)
    from torch_migrate.verify.models.both import Both
    from torch_migrate.verify.models.verifier import ModelVerifier

    by_class = ModelVerifier(spaces, options, models)
    return by_class if arguments.verify is None else Both(CommandVerifier(arguments.verify, options), by_class)


def find_python(name: str | None, option: str) -> str | None:
    if name is None:
        return None
    import shutil
    import subprocess

    found = shutil.which(os.path.expanduser(name))
    if found is None:
        raise UsageError(f"{option}: {name} is not an interpreter that can be run")
    check = [found, "-c", "import sys; sys.exit(sys.version_info < (3, 6))"]
    if subprocess.run(check, capture_output=True, check=False).returncode:
        raise UsageError(f"{option}: {name} is not Python 3.6 or later")
    return os.path.abspath(found)  # not resolved: a virtual environment's python is a link


def add_verification_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("verification")
    group.add_argument("--verify", metavar="CMD", help="run CMD before and after; with --apply, write only what passes")
    add_model_options(group)
    add_run_options(parser)


def add_model_options(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--verify-models", action="store_true", help="verify each nn.Module and Function by itself, with no script"
    )
    for name, metavar, text in (
        ("--model", "FILE:CALL", 'how to build a class, as in "net.py:Net(3, 8)"'),
        ("--input", "SHAPE", "an input of the preceding --model, as in 2x3x32x32 or 5x2:long:10"),
    ):
        group.add_argument(name, action=_ModelWord, dest="model_words", default=[], metavar=metavar, help=text)
    group.add_argument("--save-models", action="store_true", help="save how each class was run in pyproject.toml")
    group.add_argument(
        "--model-memory", type=int, metavar="MB", help="the memory that a class may take (default: 4096)"
    )


class _ModelWord(argparse.Action):
    """Keeps `--model` and `--input` in the order in which they were given."""

    def __call__(self, _: argparse.ArgumentParser, namespace: argparse.Namespace, text: object, *__: object) -> None:
        namespace.model_words = [*namespace.model_words, ("--model" in self.option_strings, text)]


def add_run_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("runs")
    group.add_argument("--python", metavar="PATH", help="the interpreter that runs the program")
    group.add_argument(
        "--before-python", metavar="PATH", help="an interpreter with the old torch, to run the original in"
    )
    group.add_argument(
        "--device", choices=("cpu", "cuda", "all"), default="all", help="where to run (default: all that are present)"
    )
    group.add_argument("--steps", type=int, metavar="N", help="end each run after N training steps")
    group.add_argument("--timeout", type=float, metavar="SECONDS", help="end a run that takes longer")
