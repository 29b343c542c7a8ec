"""The patch has the form that difflib gives it, also where a long file is compared in parts."""

import difflib

import pytest

from torch_migrate.report.diff import patch

LONG = [f"x{number} = {number}\n" for number in range(1200)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([], ["a\n"]),
        (["a\n"], []),
        (["a\n"], ["b\n"]),
        (["a\n"], ["a\n"]),
        (LONG[:20], ["é\n", *LONG[:9], *LONG[10:20], "z\n"]),
        (LONG, [line if number % 3 else "new " + line for number, line in enumerate(LONG)]),
        (LONG, [*LONG[:200], *(" " + line for line in LONG[200:1000]), *LONG[1000:]]),
        (LONG, LONG[700:]),
    ],
)
def test_a_patch_is_a_unified_diff(old, new):
    expected = "".join(difflib.unified_diff(old, new, "a/a.py", "b/a.py"))
    assert patch("a.py", "".join(old).encode(), "".join(new).encode()).decode() == expected
