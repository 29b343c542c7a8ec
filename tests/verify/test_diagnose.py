"""`torch-migrate diagnose`. corpus/diagnose/sweep.py runs all of the programs that are sampled here."""

import json
from pathlib import Path

import pytest

from corpus.diagnose.sweep import PRELUDE, samples
from tests import support
from tests.verify.support import write
from torch_migrate.cli import main
from torch_migrate.guided.evidence import needs_run
from torch_migrate_codemods.registry import all_rules

SAMPLED = [*samples("faults.txt")[::4], *samples("correct.txt")[::5]]
EXAMPLES = [(rule, *example) for rule in filter(needs_run, all_rules()) for example in rule.examples]
FAULTY = PRELUDE + "h = nn.Linear(4, 4)(x).tanh()\nh += 1\nh.sum().backward()\n"


@pytest.fixture
def diagnose(capsys):
    def diagnose(source, *arguments):
        write(source if isinstance(source, dict) else {"train.py": source})
        return main(["diagnose", *(arguments or ["--format", "json", "train.py"])]), *capsys.readouterr()

    return diagnose


@pytest.mark.parametrize("sample", SAMPLED, ids=lambda sample: sample.name)
def test_a_cause_is_named_and_what_is_deliberate_is_not(sample, diagnose, warm):
    status, out, err = diagnose(sample.source)
    assert sample.is_right(status, out), out + err


@pytest.mark.parametrize(("rule", "heading", "code"), [each for each in EXAMPLES if each[1] in ("Reported", "Kept")])
def test_the_examples_of_the_rules(rule, heading, code, diagnose, warm):
    status, out, _ = diagnose(support.PRELUDE + code)
    found = [(finding["rule"], finding["fix"]) for finding in json.loads(out)["findings"]]
    assert (status, found) == ((1, [(rule.code, "manual")]) if heading == "Reported" else (0, []))


def test_text_names_both_ends_and_the_way_to_the_fix(diagnose, warm):
    status, out, err = diagnose(FAULTY, "train.py")
    assert (status, out.splitlines()) == (
        1,
        [
            "train.py:3:1: TM461 this overwrites `h`, which `tanh` saved for backward",
            "    3 | h += 1",
            "      = saved at line 2, backward() at line 4",
            "      = fix (safe): write to a new tensor",
        ],
    )
    assert "--apply --verify 'python train.py'" in err
    assert "Traceback" not in err


def test_a_module_is_run_and_a_cause_in_a_library_is_shown_at_the_users_line(diagnose):
    files = {
        "site-packages/shifting.py": "def shift(t):\n    t += 1\n",
        "package/__init__.py": "",
        "package/train.py": "import sys; sys.path.append(sys.argv[2]); import shifting\n"
        + FAULTY.replace("h += 1", "open('log', 'w').close(); shifting.shift(h)"),
    }
    status, out, _ = diagnose(files, "--format", "sarif", "-m", "package.train", "--path", "site-packages")
    [result] = json.loads(out)["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (status, place["artifactLocation"]["uri"], place["region"]["startLine"]) == (1, "package/train.py", 4)
    assert not Path("log").exists()


def test_a_notebook_is_reported_by_cell(diagnose, warm):
    cells = ["%matplotlib inline\n" + PRELUDE, "h = nn.Linear(4, 4)(x).tanh()", "!ls\nh += 1\nh.sum().backward()"]
    text = json.dumps({"nbformat": 4, "cells": [{"cell_type": "code", "source": cell} for cell in cells]}, indent=1)
    status, out, _ = diagnose({"train.ipynb": text}, "train.ipynb")
    assert status == 1
    assert out.startswith("train.ipynb:cell 3:2:1: TM461")
    assert "saved at line 1 of cell 2" in out


def test_another_crash_gets_its_traceback_and_the_rules_that_know_it(diagnose, warm):
    status, out, err = diagnose(PRELUDE + "x.t().view(-1)\n")
    assert (status, json.loads(out)["findings"], json.loads(out)["run"]["rules_for_error"]) == (3, [], ["TM509"])
    assert "x.t().view(-1)" in err


def test_steps_end_an_endless_run_with_its_findings(diagnose, warm):
    body = "net, total = nn.Linear(4, 4), 0\nwhile True:\n    loss = net(x).sum()\n    loss.backward()\n"
    body += "    total += loss\n"
    status, out, err = diagnose(PRELUDE + body, "--steps", "6", "train.py")
    assert (status, out.partition(" `")[0]) == (1, "train.py:6:5: TM468")
    assert "was ended after 6 backward calls" in err


def test_a_suppression_of_the_rule_for_the_source_holds_for_the_run(diagnose, warm):
    body = "total = 0\nfor row in x:\n    total += nn.Linear(4, 1)(row)  # torch-migrate: ignore[{}]\n"
    assert [diagnose(PRELUDE + body.format(code))[0] for code in ("TM422", "TM101")] == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steps", "2"], "name a script"),
        (["missing.py"], "missing.py: no such file"),
        (["."], "is a folder"),
        (["broken.ipynb"], "broken.ipynb: cannot be read as a notebook"),
        (["--steps", "0", "broken.ipynb"], "--steps must be at least 1"),
    ],
)
def test_bad_input_is_named(arguments, message, diagnose):
    status, _, err = diagnose({"broken.ipynb": "{"}, *arguments)
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("ending", "status", "last_line"), [("", 0, "No findings."), ("1 / 0\n", 3, "Inconclusive: nothing was found")]
)
def test_only_a_run_that_ends_well_has_no_findings(ending, status, last_line, diagnose, warm):
    outcome, _, err = diagnose(PRELUDE + "nn.Linear(4, 1)(x).sum().backward()\n" + ending, "train.py")
    assert outcome == status
    assert err.splitlines()[-1].startswith(last_line)
