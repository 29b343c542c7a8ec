"""The hooks, installed and run by pre-commit itself. It fetches the dependencies from the package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.cli.support import NEW, OLD, configure, create, git, notebook, saved

PROJECT = Path(__file__).parents[2]


def test_hooks(tmp_path, monkeypatch):
    tool, user = tmp_path / "tool", tmp_path / "user"
    for name in ("migrate", "codemods"):
        shutil.copytree(PROJECT / name, tool / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "hatch_build.py", ".pre-commit-hooks.yaml"):
        shutil.copy(PROJECT / name, tool)
    for command in (["init"], ["add", "."], ["commit", "-m", "Release"], ["tag", "v1"]):
        git(*command, cwd=tool)

    user.mkdir()
    monkeypatch.chdir(user)
    hooks = f"repos: [{{repo: '{tool}', rev: v1, hooks: [{{id: torch-migrate}}, {{id: torch-migrate-apply}}]}}]"
    create({"a.py": OLD, "b.ipynb": saved(notebook(OLD)), "vendor/c.py": OLD, ".pre-commit-config.yaml": hooks})
    configure('exclude = ["vendor"]')
    git("init")
    git("add", ".")

    def run(hook):
        command = [sys.executable, "-m", "pre_commit", "run", hook, "--all-files"]
        # With no compiler, the install must still succeed.
        environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "cache"), "CC": str(tmp_path / "missing")}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    checked = run("torch-migrate")
    assert "a.py:3:5: TM101" in checked.stdout
    assert "b.ipynb:cell 1:3:5: TM101" in checked.stdout
    assert (checked.returncode, Path("a.py").read_text()) == (1, OLD)
    assert "files were modified" in run("torch-migrate-apply").stdout
    assert (Path("a.py").read_text(), Path("vendor/c.py").read_text()) == (NEW, OLD)
    assert run("torch-migrate").returncode == 0
