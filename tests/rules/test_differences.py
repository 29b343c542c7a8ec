"""Each recorded change is fixed, reported, or listed in docs/differences.md."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support import CORPUS, findings, migrated, run

PRELUDE = (CORPUS / "facts/torch-versions-prelude.py").read_text()
ROWS = [json.loads(line) for line in (CORPUS / "facts/torch-versions.jsonl").read_text().splitlines()]
CHANGED = [row for row in ROWS if row["change"] in ("silent", "loud")]
PAGE = (Path(__file__).parents[2] / "docs/differences.md").read_text()
LAST_CELLS = re.findall(r"\| ([^|]*) \|$", PAGE.partition("## Where a rule needs")[0], re.MULTILINE)
LISTED = {name for cell in LAST_CELLS for name in re.findall(r"`(.*?)`", cell)}


def is_recorded(got, wanted):
    if isinstance(wanted, list):
        return isinstance(got, list | tuple) and len(got) == len(wanted) and all(map(is_recorded, got, wanted))
    if isinstance(got, torch.Tensor | np.ndarray):
        form = str(got.dtype).removeprefix("torch."), list(got.shape)
        return form == (wanted.get("dtype"), wanted.get("shape")) and are_close(got.flatten().tolist(), wanted["value"])
    return type(got).__name__ == wanted["kind"] and are_close([got], wanted["value"])


def are_close(got, wanted):
    pairs = zip(got, wanted, strict=True)
    return all(a == b or (isinstance(b, float) and math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-6)) for a, b in pairs)


def is_fixed(row):
    after = migrated(PRELUDE + row["code"] + "\n", version=row["baseline"])
    try:
        return is_recorded(run(after, strict=False)["r"], row["on"][row["baseline"]]["result"])
    except Exception:
        return False


def is_reported(row):
    """Whether the snippet causes a finding, left to the user, that the prelude alone does not."""
    alone, both = (findings(PRELUDE + code, version=row["baseline"]) for code in ("", row["code"] + "\n"))
    known = {(f.rule, f.line) for f in alone}
    return any(f.safety != "safe" and (f.rule, f.line) not in known for f in both)


@pytest.mark.parametrize("row", CHANGED, ids=lambda row: row["name"])
def test_a_change_is_listed_unless_it_is_fixed_or_reported(row):
    assert (row["name"] in LISTED) != (is_fixed(row) or is_reported(row))


def test_the_page_names_only_recorded_changes():
    assert LISTED - {row["name"] for row in CHANGED} == set()
