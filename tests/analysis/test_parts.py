"""A project is analysed in parts, which must hold all that belongs together and give what one analysis would."""

import pytest

from tests.support import CORPUS, settings, workspace
from torch_migrate import fixing, workers
from torch_migrate_codemods.analysis.sections import Division


def parts_of(files, **options):
    return [sorted(section.view) for section in Division(files, **options).sections(files)]


@pytest.mark.parametrize(
    "files",
    [
        {"a/x.py": "", "a/y.py": ""},
        {"a/__init__.py": "", "a/b/x.py": ""},
        {"run.py": "import os, models.net as net", "models/net.py": ""},
        {"run.py": "from models import (net,\n  loss)", "models/net.py": ""},
        {"a/x.py": "from ..b.y import f", "b/y.py": ""},
        {"a/x.py": "import sys; sys.path.append('../b'); import y", "b/y.py": ""},
        {"run.py": "import importlib\nimportlib.import_module(name)", "deep/er/net.py": ""},
        {"a/x.py": "import utils", "a/utils.py": "", "utils.py": ""},
    ],
)
def test_what_can_import_each_other_is_one_part(files):
    assert parts_of(files) == [sorted(files)]


def test_projects_with_the_same_names_stay_apart():
    files = {f"{project}/{name}.py": "import torch, utils" for project in "ab" for name in ("train", "utils")}
    assert parts_of({"setup.py": "", **files}) == [
        ["setup.py"],
        ["a/train.py", "a/utils.py"],
        ["b/train.py", "b/utils.py"],
    ]


def test_processes_give_what_one_gives(monkeypatch):
    cases = sorted((CORPUS / "cases" / "legacy").iterdir())[:6]
    files = {f"{case.name}/train.py": (case / "before.py").read_text("utf-8") for case in cases}
    space = workspace({**files, "broken/train.py": "import torch\ndef f(:\n"})

    def outcome(work):
        result = work(space, settings(version="0.3"))
        return result.findings, result.texts, result.fixed, [(error.path, error.cause) for error in result.errors]

    alone = [outcome(work) for work in (fixing.inspect, fixing.migrate)]
    monkeypatch.setattr(workers, "count_for", lambda sizes: 2)
    assert [outcome(work) for work in (fixing.inspect, fixing.migrate)] == alone
    assert len(alone[1][1]) == len(cases)


def test_processes_are_started_only_for_much_work_that_fits_in_memory(monkeypatch):
    monkeypatch.setattr(workers.os, "sched_getaffinity", lambda _: range(16), raising=False)
    sizes = ([1_000] * 20, [10**6, 1_000], [10**5] * 100, [10**6] * 100)
    assert list(map(workers.count_for, sizes)) == [1, 1, 16, 5]


def test_installed_packages_stay_apart():
    files = {"a/__init__.py": "import b", "a/sub/x.py": "", "b/__init__.py": "", "six.py": "__import__(name)"}
    assert parts_of(files, are_installed=True) == [["a/__init__.py", "a/sub/x.py"], ["b/__init__.py"], ["six.py"]]
