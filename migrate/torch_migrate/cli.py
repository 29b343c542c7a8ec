"""The command line."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from torch_migrate.errors import Exit, UsageError
from torch_migrate.explain import explain
from torch_migrate.fixing import Settings
from torch_migrate.report.plain import printable
from torch_migrate.run import Mode, Request, run
from torch_migrate.verify.options import RunOptions, add_run_options
from torch_migrate_codemods.registry import selected
from torch_migrate_codemods.version import Version

_USAGE = """torch-migrate [--check | --diff | --apply] [OPTION...] PATH...
       torch-migrate verify BEFORE AFTER [--run CMD]
       torch-migrate legacy SCRIPT [ARG...]
       torch-migrate explain [RULE | ERROR MESSAGE]"""
_EXITS = "exit codes: 0 nothing left to do; 1 findings, changes or a mismatch; 2 an error; 3 verification inconclusive"
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
    except UsageError as error:
        print(f"torch-migrate: error: {printable(str(error))}", file=sys.stderr)
        return Exit.ERROR
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FINDINGS
    except KeyboardInterrupt:
        return _INTERRUPTED
    return int(status)


def _dispatch(arguments: list[str]) -> int:
    command, rest = arguments[0] if arguments else "", arguments[1:]
    if command in ("verify", "legacy"):
        from torch_migrate.verify import commands

        return commands.verify(rest) if command == "verify" else commands.legacy(rest)
    if command == "explain":
        parser = argparse.ArgumentParser("torch-migrate explain", description="Describe the rules.")
        parser.add_argument("query", nargs="*", help="a rule's code, prefix or name, or the text of a torch error")
        print(*explain(" ".join(parser.parse_args(rest).query)), sep="\n")
        return Exit.CLEAN
    # Summaries are many small objects that live to the end; collecting less often saves a third of the time.
    gc.set_threshold(200_000, 50, 100)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 4000))
    return run(_request(_parser().parse_intermixed_args(arguments)))


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("torch-migrate", version("torch-migrate"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    description = "Migrate old PyTorch code to today's torch, and confirm that the gradients are the same."
    parser = argparse.ArgumentParser("torch-migrate", _USAGE, description, _EXITS, allow_abbrev=False)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a Python file, or a folder of them")
    modes = parser.add_mutually_exclusive_group()
    for mode, help_text in (
        (Mode.CHECK, "list the findings and write nothing (default)"),
        (Mode.DIFF, "show the change: coloured on a terminal, a patch when piped"),
        (Mode.APPLY, "write the change"),
    ):
        modes.add_argument(f"--{mode.name.lower()}", dest="mode", action="store_const", const=mode, help=help_text)
    parser.add_argument("--unsafe-fixes", action="store_true", help="also use the unsafe fixes")
    parser.add_argument("--from", dest="source", metavar="VERSION", help="the torch that the code was written for")
    parser.add_argument(
        "--verify", metavar="CMD", help="run CMD before and after; with --apply, write only if it passes"
    )
    for name, verb in (("--select", "use only"), ("--ignore", "leave out")):
        parser.add_argument(
            name, action="append", default=[], metavar="RULES", help=f"{verb} these codes, prefixes or names"
        )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="how to print the results")
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="print the version and exit")
    add_run_options(parser)
    return parser


def _request(options: argparse.Namespace) -> Request:
    select, ignore = (
        [word.strip() for item in items for word in item.split(",")] for items in (options.select, options.ignore)
    )
    try:
        version = None if options.source is None else Version.parse(options.source)
        settings = Settings(selected(select, ignore), version, options.unsafe_fixes)
    except ValueError as error:
        raise UsageError(str(error)) from None
    run_options = RunOptions.from_arguments(options)
    if options.verify is None and run_options != RunOptions():
        raise UsageError("--python, --before-python, --device, --steps and --timeout only apply with --verify")
    return Request(
        options.paths, options.mode or Mode.CHECK, settings, options.format == "json", options.verify, run_options
    )
