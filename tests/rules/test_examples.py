"""The examples in the rules' docstrings, which `explain` and the docs show."""

from pathlib import Path

import pytest

from tests.support import fixed, found, run_snippet
from torch_migrate.explain import reference
from torch_migrate_codemods.registry import Stage, all_rules


def examples(kind):
    return [
        pytest.param(rule, code, rule.examples[index + 1 : index + 2], id=rule.code)
        for rule in all_rules()
        for index, (heading, code) in enumerate(rule.examples)
        if heading == kind
    ]


def version_for(rule):
    return "2" if rule.stage is Stage.FAULTS else "0.3"


@pytest.mark.parametrize(("rule", "before", "following"), examples("Before"))
def test_before_becomes_after_and_runs(rule, before, following):
    assert rule.code in dict(found(before, version=version_for(rule)))
    after = fixed(before, version=version_for(rule), unsafe=True)
    assert [("After", after)] == following
    run_snippet(after)


@pytest.mark.parametrize(("rule", "code", "_"), examples("Kept"))
def test_look_alike_is_not_flagged(rule, code, _):
    assert rule.code not in dict(found(code, version=version_for(rule)))
    run_snippet(code, strict=False)


@pytest.mark.parametrize(("rule", "code", "_"), examples("Reported"))
def test_reported_example_is_left_by_hand(rule, code, _):
    assert (rule.code, "manual") in found(code, version=version_for(rule))


@pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: rule.code)
def test_rule_shows_what_it_finds_and_where_it_stops(rule):
    headings = {heading for heading, _ in rule.examples}
    assert headings & {"Before", "Reported"}
    assert headings & {"Kept", "Reported"}
    assert len(headings) > 1


def test_rule_reference_is_current():
    page = Path(__file__).parents[2] / "docs/rules.md"
    assert page.read_text() == reference(), "run: python -m torch_migrate.explain > docs/rules.md"
