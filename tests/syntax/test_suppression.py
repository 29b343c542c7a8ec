import pytest

from tests.support import findings, migrated

PROGRAM = """\
'''A docstring.'''
{top}
import torch
from torch.autograd import Variable
{above}
a = (1,{inside}
     Variable(torch.ones(1)))  {beside}
b = Variable(torch.ones(1))
"""
BOTH, SECOND, NEITHER = [7, 8], [8], []


@pytest.mark.parametrize(
    ("place", "comment", "lines"),
    [
        ("beside", "# noqa: TM101", SECOND),
        ("beside", "# NOQA:E501,tm101 as it must", SECOND),
        ("beside", "# noqa: variable-call", SECOND),
        ("beside", "# type: ignore  # torch-migrate: ignore[TM201, TM1]", SECOND),
        ("beside", "# torch-migrate: ignore", SECOND),
        ("beside", "# noqa", BOTH),
        ("beside", "# noqa: E501 all of it", BOTH),
        ("beside", "# torch-migrate: ignore[TM201]", BOTH),
        ("beside", "# torch-migrate: ignore[TM201", BOTH),
        ("beside", "# torch-migrate: ignore[]", BOTH),
        ("inside", " '# torch-migrate: ignore-file',", BOTH),
        ("above", "# torch-migrate: ignore[TM101]", SECOND),
        ("above", "# torch-migrate: ignore-file[TM101]", NEITHER),
        ("above", "# torch-migrate: ignore-file", NEITHER),
        ("above", "# torch-migrate: noqa", NEITHER),
        ("above", "# torch-migrate: noqa: TM201", BOTH),
        ("above", "# ruff: noqa: TM101", NEITHER),
        ("above", "# flake8: noqa", BOTH),
        ("top", "# torch-migrate: ignore[TM101]", NEITHER),
        ("top", "# noqa: TM101", NEITHER),
    ],
)
def test_reach_of_a_comment(place, comment, lines):
    text = PROGRAM.format(**dict.fromkeys(["top", "above", "inside", "beside"], "") | {place: comment})
    assert [finding.line for finding in findings(text)] == lines


def test_comment_stays_with_a_statement_that_is_wrapped():
    statement = "# torch-migrate: ignore[TM101]\n{}w.{}add_(Variable(torch.ones(1)))\n"
    start = "import torch\nfrom torch.autograd import Variable\nw = torch.nn.Parameter(torch.ones(1))\n"
    assert migrated(start + statement.format("", "data.")).endswith(statement.format("    ", ""))
