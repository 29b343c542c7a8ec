"""Check gradients that the original never had against a finite difference of the result's own loss."""

import math

from torch_migrate.probe.settings import Slope
from torch_migrate.verify.edits import by_file
from torch_migrate.verify.report import Verdict
from torch_migrate.verify.trial import Trial

_SHARE = 0.01
"""How far a finite difference may be from the gradient, beside its own measured uncertainty."""
_USELESS = 0.25
"""With an uncertainty above this share, it says nothing."""


def check_slope(trial: Trial, backward: int) -> tuple[Verdict, str]:
    """Judge the result's backward of this rank, counted from 0."""
    suspects = [place for diff in trial.change.diffs for place in diff.suspects(trial.change.predicted)]
    slope = Slope(backward, 0, str(trial.runner.scratch / "tape"), by_file(suspects))
    events = []
    for sign in (0, 1, -1):
        run = trial.run_result(slope._replace(sign=sign))
        event = run.trace.first("slope")
        if event is None:
            return Verdict.INCONCLUSIVE, f"finite differences could not be taken ({run.error or 'no such backward'})"
        events.append(event)
    base, up, down = events
    if not base["leaves"]:
        return Verdict.MISMATCH, "the result's loss depends on nothing that has a gradient"
    predicted, measured = base["change"], (up["loss"] - down["loss"]) / 2
    curvature = abs(up["loss"] + down["loss"] - 2 * base["loss"])
    uncertainty = 4 * base["epsilon"] * abs(base["loss"]) + curvature / 2
    figures = f"the gradients predict that the loss changes by {predicted:.4g}, and it changes by {measured:.4g}"
    size = max(abs(predicted), abs(measured))
    if not math.isfinite(predicted + measured) or not uncertainty < _USELESS * size:
        return Verdict.INCONCLUSIVE, f"finite differences are too rough here to judge: {figures}"
    if abs(predicted - measured) <= _SHARE * size + uncertainty:
        return Verdict.REPAIRED, f"the result's gradients agree with finite differences: {figures}"
    if base["doubt"]:
        return Verdict.INCONCLUSIVE, f"finite differences disagree, but {base['doubt']}: {figures}"
    return Verdict.MISMATCH, f"the result's gradients disagree with finite differences: {figures}"
