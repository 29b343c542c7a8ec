"""The command `diagnose`: run a program once, and name the causes of the autograd faults that show."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from torch_migrate.cli.known_errors import rules_for_error
from torch_migrate.cli.request import Request
from torch_migrate.cli.verify_options import add_run_options
from torch_migrate.engine.public_findings import failures_of
from torch_migrate.engine.types import Result
from torch_migrate.errors import Exit, UsageError
from torch_migrate.guided.diagnose import findings_of_run
from torch_migrate.guided.evidence import needs_run, paths_in
from torch_migrate.project import workspace
from torch_migrate.project.config import FORMATS
from torch_migrate.project.discovery import Finder
from torch_migrate.project.sources import FileError
from torch_migrate.report import run_summary
from torch_migrate.report.output import print_findings
from torch_migrate.text import tell
from torch_migrate.verify.devices import can_verify
from torch_migrate.verify.options import RunOptions
from torch_migrate.verify.running.diagnosis import Diagnosis, diagnose_program
from torch_migrate.verify.running.mirror import Program
from torch_migrate.verify.running.runs import Runner, default_python, scratch_folder

_USAGE = "torch-migrate diagnose [OPTION...] (SCRIPT | NOTEBOOK | -m MODULE) [ARG...]"
_DESCRIPTION = (
    "Run a program once, and name the cause of each autograd fault that shows. Its writes go to a temporary copy, "
    "but this executes the code: it is no sandbox. Options go before SCRIPT."
)
_EXITS = "exit codes: 0 nothing was seen; 1 findings; 2 an error; 3 it crashed or timed out, and no cause was found"


class _DiagnoseParser(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__("torch-migrate diagnose", _USAGE, _DESCRIPTION, _EXITS, allow_abbrev=False)
        self.add_argument("--format", choices=FORMATS, default="text", help="how to print the findings")
        self.add_argument("--python", metavar="PATH", help="the interpreter that runs the program")
        self.add_argument("--steps", type=int, metavar="N", help="end the run after N training steps")
        self.add_argument("--batches", type=int, metavar="N", help="end every data loader after N batches")
        self.add_argument("--fake-data", action="store_true", help="make up missing torchvision data sets and weights")
        self.add_argument("--timeout", type=float, metavar="SECONDS", help="end a run that takes longer")
        self.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
        self.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT [ARG...]")
        others = argparse.ArgumentParser()
        add_run_options(others)
        self.set_defaults(**vars(others.parse_args([])))

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def diagnose(argv: list[str]) -> Exit:
    parser = _DiagnoseParser()
    arguments = parser.parse_args(argv)
    if not (arguments.module or arguments.command):
        parser.error("name a script, a notebook, or a module with -m")
    arguments.python = arguments.python or default_python()
    options = RunOptions.from_arguments(arguments)
    if arguments.module:
        program = Program(shlex.join(["python", "-m", *arguments.module, *arguments.command]), Path.cwd(), Path.cwd())
    else:
        program = _script(*arguments.command)
    with can_verify(), scratch_folder() as scratch:
        found = diagnose_program(Runner(scratch, options.timeout), program, options)
        return _report(found, _findings(found), arguments.format, program)


def _script(name: str, *arguments: str) -> Program:
    if not os.path.isfile(name):
        raise UsageError(
            f"{name} is a folder; name the script to run" if os.path.isdir(name) else f"{name}: no such file"
        )
    path, here = Path(name).resolve(), Path.cwd()
    overlay = {}
    if path.suffix.lower() == ".ipynb":
        try:
            overlay[path] = workspace.read_source(path).text.encode()
        except FileError as error:
            raise UsageError(f"{name}: {error}") from None
        here = path.parent  # as in Jupyter
    relative = os.path.relpath(path, here)
    script = os.path.join(os.curdir, relative) if relative.startswith("-") else relative
    return Program(shlex.join(["python", script, *arguments]), here, path.parent, overlay)


def _findings(found: Diagnosis) -> list[Result]:
    paths = sorted(filter(Path.is_file, map(Path, paths_in(found.sightings))))
    spaces = workspace.load(paths, Finder(force_exclude=False)) if paths else []
    return findings_of_run([(space, Request(Finder()).settings(space)) for space in spaces], found.sightings)


def _report(found: Diagnosis, results: Sequence[Result], form: str, program: Program) -> Exit:
    findings = [finding for result in results for finding in result.findings]
    error = found.error_text
    is_explained = run_summary.explains(findings, found)
    known = [rule for rule in rules_for_error(error) if not needs_run(rule)] if error and not is_explained else []
    print_findings(results, form, {"run": run_summary.as_json(found, known)}, sys.stdout)
    tell(f"error: {failure}" for failure in failures_of(results))
    command = None if program.overlay else program.command
    tell(run_summary.lines(found, findings, known, command))
    if any(result.errors for result in results):
        return Exit.ERROR
    if findings:
        return Exit.FINDINGS
    return Exit.CLEAN if found.is_conclusive else Exit.INCONCLUSIVE
