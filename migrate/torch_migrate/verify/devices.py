"""Verify a change on each device."""

import os

from torch_migrate.errors import UsageError
from torch_migrate.verify.edits import Edit
from torch_migrate.verify.judge import Judge
from torch_migrate.verify.options import RunOptions
from torch_migrate.verify.report import Outcome, Report, Verdict
from torch_migrate.verify.runs import Runner, has_gpu, interpreter_of, scratch_folder
from torch_migrate.verify.trial import Change, Trial


def verify_change(change: Change, options: RunOptions) -> Report:
    if os.name != "posix":
        raise UsageError("verification needs Linux or macOS; on Windows, use WSL")
    try:
        return _Verification(change, options).report()
    except OSError as error:
        raise UsageError(f"verification cannot go on: {error}; TMPDIR chooses where it works") from error


class _Verification:
    def __init__(self, change: Change, options: RunOptions) -> None:
        self.change, self.options = change, options
        self.executed: set[Edit] = set()
        self.python: str | None = options.python or interpreter_of(change.after.command)
        """The interpreter to ask for a GPU. None once it is known to have a torch without CUDA."""

    def report(self) -> Report:
        outcomes = [] if self.options.device == "cuda" else [self._judge("cpu")]
        if self.options.device != "cpu":
            present = self.python is not None and has_gpu(self.python)
            outcomes.append(self._judge("cuda") if present else self._without_gpu("no GPU is available"))
        return Report(outcomes, self.change.edits, [edit for edit in self.change.edits if edit not in self.executed])

    def _judge(self, device: str) -> Outcome:
        with scratch_folder() as scratch:
            trial = Trial(self.change, self.options, device, Runner(scratch, self.options.timeout))
            judge = Judge(trial)
            outcome = judge.decide()
            self.executed |= trial.executed
            last = judge.after or judge.before
            if torch := last.trace.first("torch"):
                self.python = torch["python"] if torch["cuda"] else None
            if device == "cuda" and judge.before.finished and last.finished:
                runs = {"original": judge.before, "result": last}
                idle = [name for name, run in runs.items() if not run.trace.used_cuda()]
                if idle and outcome.verdict is not Verdict.MISMATCH:
                    return self._without_gpu(f"the {'program' if len(idle) == 2 else idle[0]} never used the GPU")
            return outcome

    def _without_gpu(self, reason: str) -> Outcome:
        return Outcome("cuda", Verdict.INCONCLUSIVE, reason, required=self.options.device == "cuda")
