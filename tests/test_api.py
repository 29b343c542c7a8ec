import doctest
import sys
from pathlib import Path

import pytest

from tests.cli.support import NEW, OLD, notebook, saved
from torch_migrate.api import SourceError, check_source, migrate_source


def test_documented_example():
    page = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8").replace("```", "")
    outcome = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(page, {}, "api.md", None, 0))
    assert outcome.attempted
    assert not outcome.failed


def test_findings_before_and_after():
    limit = sys.getrecursionlimit()
    source = OLD + "x.require_grad = True\n"
    migration = migrate_source(source, filename="src/a.py")
    assert migration.findings == check_source(source, filename="src/a.py")
    assert [(f.path, f.line, f.rule, f.fix) for f in migration.remaining] == [("src/a.py", 4, "TM435", "unsafe")]
    assert (migration.fixed, migration.from_version) == ({"TM101": 1, "TM201": 1}, "0.3")
    assert migrate_source(source, unsafe_fixes=True).remaining == []
    assert migrate_source(source, select="TM2", ignore=["TM201"]).fixed.keys() <= {"TM202", "TM203"}
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize(
    "form", [lambda t: t.replace("\n", "\r\n"), lambda t: "\ufeff" + t, lambda t: "# coding: latin-1\n# é€\n" + t]
)
def test_form_of_the_text_stays(form):
    assert migrate_source(form(OLD)).source == form(NEW)


def test_notebook():
    assert migrate_source(saved(notebook(OLD)), filename="a.ipynb").source == saved(notebook(NEW))


def test_errors():
    with pytest.raises(SourceError, match=r"a\.py:2: cannot be parsed"):
        migrate_source("\ndef (", filename="a.py")
    with pytest.raises(ValueError, match="did you mean scalar-index"):
        check_source(OLD, select=["scalar-indx"])
    with pytest.raises(TypeError, match="must be a str, not bytes"):
        check_source(OLD.encode())
