"""Choose the reference, make the runs that the case calls for, and give the verdict on one device."""

import itertools

from torch_migrate.verify import tensors
from torch_migrate.verify.compare import Comparison, Difference, graph_growth, unstable_numbers
from torch_migrate.verify.faults import EXCUSES, Fault, predicted_crash, predicted_loss
from torch_migrate.verify.report import Outcome, Verdict, count, show
from torch_migrate.verify.runs import Run
from torch_migrate.verify.slopes import check_slope
from torch_migrate.verify.traces import Event, Trace
from torch_migrate.verify.trial import Trial

_OUTPUT_LINES = 25


class Judge:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.notes: list[str] = []
        self.excused: list[Fault] = []
        self.comparison: Comparison | None = None
        self.used_slopes = False
        self.before, self.crash = self._run_reference()
        self.after: Run | None = None

    def _run_reference(self) -> tuple[Run, Fault | None]:
        """Run the original, and again as long as there is a way to get it further."""
        trial = self.trial
        while True:
            run = trial.run_original()
            fault = predicted_crash(run, trial.change.original.predictions)
            if (
                fault
                and fault.can_be_excused
                and fault.symptom not in trial.excused
                and not trial.options.before_python
            ):
                trial.excused.append(fault.symptom)
                self.excused.append(fault)
            elif run.error and not fault and not trial.feign_gpu and run.trace.first("asked for a GPU"):
                trial.feign_gpu = True
                self.notes.append("the original failed without a GPU, so both runs were told that there is one")
            else:
                return run, fault

    def decide(self) -> Outcome:
        before = self.before
        if before.error and not self.crash:
            reason = f"the original fails, for a reason that no finding explains: {_first_line(before.error)}"
            return self._outcome(Verdict.INCONCLUSIVE, reason, failed=before)
        if before.status is None:
            return self._outcome(Verdict.INCONCLUSIVE, f"the original {self._too_slow()}", failed=before)
        after = self.after = self.trial.run_result()
        if after.error:
            return self._outcome(Verdict.MISMATCH, f"the result fails: {_first_line(after.error)}", failed=after)
        if after.status is None:
            return self._outcome(Verdict.INCONCLUSIVE, f"the result {self._too_slow()}", failed=after)
        self.comparison = Comparison(before.trace, after.trace, partial=not before.finished)
        if self.comparison.difference:
            return self._explain(self.comparison, self.comparison.difference)
        return self._conclude(self.comparison)

    def _too_slow(self) -> str:
        return f"did not end within {self.trial.options.timeout:g} s; shorten it with --steps, or raise --timeout"

    def _explain(self, comparison: Comparison, difference: Difference) -> Outcome:
        """The runs differ: see whether that is the migration's doing, and if so whether it is a repair."""
        before, after = comparison.before, comparison.after
        again = self.trial.run_original().trace
        control = Comparison(before, again, unstable=(unstable := unstable_numbers(before, again)))
        if control.difference and control.difference.position <= difference.position:
            reason = "the original differs from itself when run twice, so the migration cannot be judged"
            return self._outcome(Verdict.INCONCLUSIVE, reason, control.difference)
        if unstable and difference.kind == "print":
            self.notes.append(f"not compared: {count(len(unstable), 'printed number')} that the original varies itself")
            comparison = self.comparison = Comparison(before, after, comparison.partial, unstable=unstable)
            if not comparison.difference:
                return self._conclude(comparison)
            difference = comparison.difference
        lost = predicted_loss(self.before, self.trial.change.original.predictions)
        if lost and (difference.kind == "backward" or (difference.kind == "step" and difference.error is None)):
            earlier = sum(event.position < difference.position for event in before.events("loss"))
            return self._check_repair(comparison, f"loses gradients as {lost} predicts", max(earlier - 1, 0))
        if difference.error and comparison.first_rounding < difference.position and self._amplifies(difference):
            reason = (
                f"the runs drift apart at step {difference.step}, but so does the original from itself once its "
                "rounding changes; compare fewer steps with --steps"
            )
            return self._outcome(Verdict.INCONCLUSIVE, reason, difference)
        return self._outcome(Verdict.MISMATCH, "the result computes something else", difference)

    def _amplifies(self, difference: Difference) -> bool:
        if difference.step == 1:
            return False
        drift = Comparison(self.before.trace, self.trial.run_original(jitter=True).trace, strictness=10).difference
        return drift is not None and drift.step <= difference.step

    def _conclude(self, comparison: Comparison) -> Outcome:
        """The runs agree as far as the original went."""
        before, after = comparison.before, comparison.after
        if nan := comparison.nans.get("backward") or comparison.nans.get("step"):
            reason = "both runs compute NaN, which proves nothing; memory that is read before it is written shows so"
            return self._outcome(Verdict.INCONCLUSIVE, reason, nan)
        edited = {(edit.path, 0) for edit in self.trial.change.edits}
        if edited and not edited & (before.reached() | after.reached()):
            return self._outcome(Verdict.INCONCLUSIVE, "the command loads none of the files that changed")
        if self.crash:
            done = sum(not event["nested"] for event in before.events("backward"))
            return self._check_repair(comparison, f"crashes as {self.crash} predicts", done)
        if growth := graph_growth(before, after):
            return self._outcome(Verdict.MISMATCH, "the result keeps graphs alive that the original does not", growth)
        if not comparison.counts or not before.first("torch"):
            return self._outcome(Verdict.INCONCLUSIVE, "nothing was compared: the program computed nothing with torch")
        if self.excused:
            faults = " and ".join(map(str, self.excused))
            return self._outcome(
                Verdict.REPAIRED, f"the original crashes as {faults} predicts, and the result agrees with its reference"
            )
        return self._outcome(Verdict.MATCH, "everything compared agrees")

    def _check_repair(self, comparison: Comparison, fault: str, backward: int) -> Outcome:
        """From the backward of this rank on, the original's gradients are no reference."""
        old, new = _loss(comparison.before, backward), _loss(comparison.after, backward)
        if old and not new:
            return self._outcome(Verdict.MISMATCH, f"the original {fault}, and the result drops that backward")
        if old and new and not _is_stale(comparison.before, backward):
            if difference := comparison.compare_event(old, new):
                return self._outcome(Verdict.MISMATCH, "the repair changes the loss", difference)
        if new is None:
            if not comparison.counts:
                return self._outcome(Verdict.INCONCLUSIVE, f"nothing was compared: the original {fault}")
            self.notes.append("what the result computes after the original's crash has no reference")
            return self._outcome(Verdict.REPAIRED, f"the original {fault}, and the two agree up to there")
        if nan := first_nan(comparison.after):
            return self._outcome(Verdict.INCONCLUSIVE, f"the original {fault}, and the result computes NaN", nan)
        self.used_slopes = True
        verdict, finding = check_slope(self.trial, backward)
        where = f" ({show(new.place)})" if new.place else ""
        self.notes.append(f"the backward of step {new['step']}{where} was checked; later steps have no reference")
        return self._outcome(verdict, f"the original {fault}, the two agree up to there, and {finding}")

    def _outcome(
        self, verdict: Verdict, reason: str, difference: Difference | None = None, failed: Run | None = None
    ) -> Outcome:
        return Outcome(
            self.trial.device,
            verdict,
            reason,
            self._reference(),
            self.comparison.counts if self.comparison else {},
            difference,
            self.notes + (_limits(self.comparison) if self.comparison else []),
            "\n".join(failed.output.rstrip().splitlines()[-_OUTPUT_LINES:]) if failed else None,
        )

    def _reference(self) -> str:
        trial, original = self.trial, self.trial.change.original
        torch = self.before.trace.first("torch")
        text = "the original" + (f" on torch {torch['version']}" if torch else "")
        if trial.options.before_python:
            text += f" under {trial.options.before_python}"
        if trial.is_emulated:
            text += f", under the semantics of torch {original.version} ({original.reason})"
        for language in sorted({event["language"] for event in self.before.trace.events("translated")}):
            text += f", with its {language} translated"
        text += "".join(f", with {EXCUSES[fault.symptom]}" for fault in self.excused)
        return text + (", up to its fault; then finite differences" if self.used_slopes else "")


def _limits(comparison: Comparison) -> list[str]:
    """What a reader of the verdict should know was left out."""
    before, after = comparison.before, comparison.after
    notes = [nan.message for kind, nan in comparison.nans.items() if kind not in ("backward", "step")]
    if not before.first("loss"):
        notes.append("the original made no backward, so no gradient was compared with it")
    if not comparison.forwards_align:
        notes.append("module outputs were not compared, since the two runs call different modules")
    if unreadable := after.first("unreadable") or before.first("unreadable"):
        notes.append(f"tensors that hold no data were not compared, such as {unreadable['name']}")
    if stopped := after.first("stopped"):
        notes.append(f"--steps ended the runs after step {stopped['step']}")
    if len({event["version"] for trace in (before, after) for event in trace.events("torch")}) > 1:
        notes.append("two releases of torch may draw different random numbers from one seed")
    return notes


def _loss(trace: Trace, backward: int) -> Event | None:
    return next(itertools.islice(trace.events("loss"), backward, None), None)


def _is_stale(trace: Trace, backward: int) -> bool:
    """Whether a loss is the previous one over again: the fault is then that it was not computed anew."""
    last_two = [_loss(trace, rank) for rank in (backward - 1, backward)] if backward else []
    values = [[tensors.summary(event, entry) for entry in event["tensors"]] for event in last_two if event]
    return len(values) == 2 and values[0] == values[1]


def first_nan(trace: Trace) -> Difference | None:
    for event in trace.events("backward"):
        for entry in event["tensors"]:
            if tensors.has_nan(event, entry):
                message = f"the gradient of {entry['name']} holds NaN"
                return Difference("backward", event["step"], message, event.place, entry["name"])
    return None


def _first_line(text: str) -> str:
    return text.partition("\n")[0][:300]
