"""The fix loop makes the fixes that its policy decides on, and no others."""

import ast
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import MAIN, migrated, settings, workspace
from torch_migrate.engine.fix_loop import Decision
from torch_migrate.engine.observations import Observations
from torch_migrate.engine.policy import StaticPolicy
from torch_migrate.engine.scheduler import migrate
from torch_migrate.engine.types import FixKey
from torch_migrate.guided.evidence import SightingLog
from torch_migrate.guided.policy import GuidedPolicy
from torch_migrate_codemods.registry import Rule, Stage

# The first fix removes a line, so the second finding is met at another line than it has in the original.
SOURCE = """\
import torch
a = torch.ones(2)
a = torch.autograd.Variable(a)
c = a.sum().data[0]
"""
SCALAR_INDEX = FixKey(Path("/project", MAIN), 4, "TM201")


class Deciding(StaticPolicy):
    def __init__(self, decisions):
        super().__init__(unsafe=False)
        self.decisions = decisions

    def decide(self, finding, key):
        return self.decisions.get(key) or super().decide(finding, key)


@pytest.mark.parametrize(
    ("decision", "is_fixed", "is_noted"),
    [(Decision.FIX, True, False), (Decision.SKIP, False, False), (Decision.HOLD_BACK, False, True)],
)
def test_a_decision_applies_to_the_fix_at_a_line_of_the_original(decision, is_fixed, is_noted):
    result = migrate(
        workspace(SOURCE), settings(version="0.3", select=["TM101", "TM201"]), Deciding({SCALAR_INDEX: decision})
    )
    text = result.texts[MAIN]
    assert "Variable" not in text
    assert (".item()" in text, "held back" in text) == (is_fixed, is_noted)
    assert [finding.rule.code for finding in result.findings] == ([] if is_fixed else ["TM201"])
    if decision is Decision.SKIP:
        assert list(result.skipped) == [SCALAR_INDEX]


@pytest.mark.parametrize(("prerequisite", "is_changed"), [("TM001", True), ("TM002", False)])
def test_python_2_is_edited_only_with_the_rule_that_converts_it(prerequisite, is_changed):
    source = SOURCE + "print c\n"
    assert (migrated(source, version="0.3", select=[prerequisite, "TM101"]) != source) == is_changed


def test_guided_attempts_share_their_files_and_give_what_fresh_ones_give():
    space = workspace({MAIN: SOURCE + "import other\n", "other.py": "import torch\nb = torch.ones(2)\n"})

    def attempt(policy, overrides):
        policy.overrides = overrides
        result = migrate(space, settings(version="0.3"), policy)
        return result.texts, result.findings, result.applied

    def new_policy():
        return GuidedPolicy(space, Observations(), SightingLog(), unsafe=False)

    kept = new_policy()
    lowered = kept.files(space.texts()).lowered("other.py")
    attempts = [attempt(kept, overrides) for overrides in ([], [SCALAR_INDEX], [])]
    assert attempts == [attempt(new_policy(), overrides) for overrides in ([], [SCALAR_INDEX], [])]
    assert attempts[0] != attempts[1]
    assert kept.files(space.texts()).lowered("other.py") is lowered


@pytest.mark.parametrize(("source", "runs"), [("import torch\n", 1), (SOURCE, 2)])
def test_a_rule_runs_again_only_after_an_edit(source, runs):
    seen = []
    watching = Rule("TM999", "watching", (ast.Module,), Stage.PREPARE, (), lambda node, ctx: seen.append(node))
    usual = settings(version="0.3", select=["TM101"])
    migrate(workspace(source), replace(usual, rules=[*usual.rules, watching]))
    assert len(seen) == runs
