"""Run a program with autograd watched, and read what showed."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch_migrate.probe.settings import ProbeSettings
from torch_migrate.verify.options import RunOptions
from torch_migrate.verify.running.mirror import Program
from torch_migrate.verify.running.runs import Run, Runner
from torch_migrate_codemods.analysis.values.sightings import CodePoint, Sighting


@dataclass(frozen=True)
class Diagnosis:
    """What one run showed. The paths in its sightings are absolute."""

    run: Run
    sightings: list[Sighting]
    backwards: int
    steps: int
    failure: str | None
    """Why the watching did not take place, or ended early."""

    @property
    def error_text(self) -> str | None:
        """The error that ended the run or, where a test runner caught it, the end of the output."""
        return self.run.output if self.run.error and not self.run.trace.first("crash") else self.run.error

    @property
    def is_watched(self) -> bool:
        return self.failure is None and self.run.trace.first("diagnosis") is not None

    @property
    def is_conclusive(self) -> bool:
        """Whether autograd was watched until the program ended well, so that no finding means no fault."""
        return self.run.finished and self.is_watched


def diagnose_program(runner: Runner, program: Program, options: RunOptions) -> Diagnosis:
    device = "auto" if options.device == "all" else options.device
    settings = ProbeSettings(
        device=device,
        steps=options.steps,
        diagnose=True,
        record=False,
        clock=time.time(),
        batches=options.batches,
        fake_data=options.fake_data,
    )
    found = _read(runner.run(program, options.python, settings))
    if found.run.error and not (found.sightings or found.backwards) and found.run.trace.first("asked for a GPU"):
        with_gpu = _read(runner.run(program, options.python, settings._replace(feign_gpu=True)))
        return with_gpu if with_gpu.run.error != found.run.error else found
    return found


def _read(run: Run) -> Diagnosis:
    latest = {event["process"]: event for event in run.trace.events("diagnosis")}.values()
    seen = {
        (each.kind, each.at, each.facts.get("attribute")): each
        for event in latest
        for each in _sightings(event["sightings"], run)
    }
    failed = run.trace.first("diagnosis failed")
    backwards, steps = (max((event[count] for event in latest), default=0) for count in ("backwards", "steps"))
    return Diagnosis(run, list(seen.values()), backwards, steps, failed["error"] if failed else None)


def _sightings(reports: list[dict[str, Any]], run: Run) -> Iterator[Sighting]:
    for report in reports:
        places = {
            end: tuple(CodePoint(path, line, span and tuple(span)) for path, line, span in frames)
            for end, frames in report["places"].items()
        }
        is_expected = report["facts"].get("raised") == 1 and run.finished  # as in a test of the error
        if "at" in places and not is_expected:
            yield Sighting(report["kind"], places, report["facts"])
