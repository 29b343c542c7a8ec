import pytest

from tests.support import findings, migrated, run


@pytest.mark.parametrize(
    ("before", "output"),
    [
        ("print 'a', 1", "a 1\n"),
        ("print 'a',\nprint", "a \n"),
        ("import sys\nprint >>sys.stdout, `1`, 010, 2L", "1 8 2\n"),
        ("try:\n    raise ValueError, 'no'\nexcept ValueError, e:\n    print e", "no\n"),
        ("exec 'print(1 <> 2)'.replace('<>', '!=')\nprint(1 <> 1)", "True\nFalse\n"),
        ("print 7 / 2, 7 / 2.0", "3 3.5\n"),
        ("from __future__ import division\nprint 7 / 2", "3.5\n"),
    ],
)
def test_converted_program_prints_what_python_2_did(before, output):
    assert run(migrated(before + "\nimport torch"))["stdout"] == output


def test_division_of_unknown_numbers_leaves_a_note_that_is_reported():
    result = migrated("import torch\ndef half(n):\n    print n\n    return n / 2\n")
    assert [(finding.rule.code, finding.line) for finding in findings(result)] == [("TM003", 4)]


def test_file_is_not_half_converted():
    source = "import torch\nprint torch.autograd.Variable(torch.ones(1))\n"
    assert migrated(source, ignore=["TM001"]) == source


def test_python_2_without_torch_is_left_alone():
    assert migrated("print 'a'\n") == "print 'a'\n"


def test_async_is_renamed_only_where_it_is_a_name():
    kept = "async def wait(things):  # async=True\n    async with things:\n        return 'async=True'\n"
    source = "import torch\n" + kept + "x = torch.ones(1).cuda(async=True)\n"
    assert migrated(source) == "import torch\n" + kept + "x = torch.ones(1).cuda(non_blocking=True)\n"
