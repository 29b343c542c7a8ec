import os
from pathlib import Path

import pytest

from torch_migrate.cli import main

OLD = "import torch\nfrom torch.autograd import Variable\nx = Variable(torch.ones(1))\n"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing/page.html", "there is no folder missing"),
        ("train.py/page.html", "there is no folder train.py"),
        (".", "it is a folder"),
        ("train.py", "its name must end in .html"),
        ("x" * 300 + ".html", "File name too long"),
    ],
)
def test_a_path_that_cannot_be_written_is_refused_and_no_file_changes(path, cause, capsys):
    Path("train.py").write_text(OLD)
    assert main(["--apply", "--report", path, "."]) == 2
    assert f"the report cannot be written to {path}: {cause}" in capsys.readouterr().err
    assert (os.listdir(), Path("train.py").read_text()) == (["train.py"], OLD)


def test_the_same_migration_gives_the_same_page_over_the_old_one_with_no_path_of_the_machine():
    Path("train.py").write_text(OLD)
    page, contents = Path("page.html"), []
    for mode in ("--check", "--diff", "--apply"):
        page.write_text("stale")
        main([mode, "--report", str(page), "."])
        contents.append(page.read_text())
    assert contents[0] == contents[1] == contents[2]
    assert "TM101" in contents[0]
    assert str(Path.cwd()) not in contents[0]


def test_a_change_that_its_file_cannot_take_is_listed_as_not_migrated():
    Path("train.py").write_bytes(b"# coding: cp932\n# \x87\x90\n" + OLD.encode())  # one of two codes for its character
    assert main(["--diff", "--report", "page.html", "."]) == 2
    page = Path("page.html").read_text()
    assert "save it as UTF-8" in page
    assert "TM101" not in page
