import json
from pathlib import Path

import pytest

from tests.cli.support import IMPORTS, NEW, OLD, configure, create, notebook, places, saved

FIRST = "def first(x):\n    return Variable(x)\n"
SECOND = "def second(y):\n    y = Variable(y, 'a')\n    return y\n".replace(", 'a'", "['a']")


@pytest.fixture
def recorded(cli):
    create({"a.py": IMPORTS + FIRST + SECOND, "b.py": OLD, "c.ipynb": saved(notebook(IMPORTS, "z = Variable(t)"))})
    configure('baseline = "known.json"')
    assert cli("--update-baseline", ".")[:2] == (0, b"")


def entries():
    return [(entry["path"], entry["rule"]) for entry in json.loads(Path("known.json").read_text())["findings"]]


def test_only_new_findings_fail(cli, recorded):
    assert cli(".")[:2] == (0, b"")
    assert len(places(cli, "--no-baseline", ".")) == 5
    create({"a.py": IMPORTS + FIRST.replace("first", "copy") + FIRST + SECOND})
    assert cli(".")[0] == 1
    assert places(cli, ".") == [("a.py", 4, "TM101")]


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": IMPORTS + "\n\n" + SECOND + "# moved\n" + FIRST.replace("first", "renamed")},
        {"a.py": IMPORTS + "class A:\n  def f(s, x):\n\n    return Variable( x )  # why\n" + SECOND.replace("'", '"')},
        {"a.py": IMPORTS + FIRST, "sub/new.py": IMPORTS + SECOND},
        {"c.ipynb": saved(notebook("md: new", IMPORTS, "t = 1", "\nz = Variable(t)"))},
    ],
    ids=["reordered", "reformatted", "to another file", "to another cell"],
)
def test_moved_code_is_not_new(cli, recorded, files):
    create(files)
    status, _, err = cli(".")
    assert status == 0
    assert "stale" not in err
    assert [cli(name)[0] for name in files] == [0] * len(files)


def test_renamed_file_is_not_new_but_a_copy_is(cli, recorded):
    Path("b.py").rename("d.py")
    assert cli(".")[0] == cli("d.py")[0] == 0
    create({"b.py": OLD})
    assert places(cli, ".") == places(cli, "d.py") == [("d.py", 3, "TM101"), ("d.py", 4, "TM201")]


def test_stale_entries_are_named_and_then_pruned(cli, recorded):
    before = Path("known.json").read_bytes()
    assert cli("--apply", "b.py")[0] == 0
    Path("c.ipynb").unlink()
    status, _, err = cli(".")
    assert (status, Path("b.py").read_text(), Path("known.json").read_bytes()) == (0, NEW, before)
    assert "known.json has 3 stale findings" in err
    assert "0 added, 3 pruned" in cli("--update-baseline", ".")[2]
    create({"b.py": OLD})
    assert cli(".")[0] == 1


def test_update_keeps_what_it_did_not_check(cli, recorded):
    before = entries()
    cli("--update-baseline", "b.py")
    cli("--update-baseline", "--select", "TM2", ".")
    create({"a.py": IMPORTS + FIRST + SECOND + "def ("})
    assert cli("--update-baseline", ".")[0] == 2
    assert entries() == before


def test_first_version_of_the_file_is_read_from_any_folder(cli, monkeypatch):
    text = """{
  "version": 1,
  "findings": [
    {"path": "src/a.py", "rule": "TM101", "scope": "first", "code": "return Variable(x)"}
  ]
}
"""
    create({"src/a.py": IMPORTS + FIRST, "known.json": text})
    monkeypatch.chdir("src")
    assert cli("--baseline", "../known.json", ".")[0] == 0
    cli("--baseline", "../known.json", "--update-baseline", ".")
    assert Path("../known.json").read_text() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD", "known.json: cannot be read as a baseline: Expecting value: line 1"),
        ('{"name": "package"}', "not written by --update-baseline"),
        ('{"version": 2}', "upgrade torch-migrate"),
        ('{"version": 1, "findings": [{"path": 1}]}', "finding 1 must have"),
    ],
)
def test_other_file_is_not_overwritten(cli, text, message):
    create({"a.py": OLD, "known.json": text})
    status, _, err = cli("--apply", "--baseline", "known.json", "--update-baseline", ".")
    assert (status, Path("known.json").read_text(), Path("a.py").read_text()) == (2, text, OLD)
    assert message in err


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--baseline", "b.json"], "create it with --update-baseline"), (["--update-baseline"], "needs --baseline FILE")],
)
def test_missing_baseline(cli, options, message):
    create({"a.py": OLD})
    status, _, err = cli(*options, ".")
    assert status == 2
    assert message in err
