"""Sample projects, and readings of the command's output."""

import json
import subprocess
import sys
from pathlib import Path

IMPORTS = "import torch\nfrom torch.autograd import Variable\n"
OLD = IMPORTS + "x = Variable(torch.ones(1))\nprint(x.sum().data[0])\n"
NEW = "import torch\nx = torch.ones(1)\nprint(x.sum().item())\n"
COMMAND = [sys.executable, "-m", "torch_migrate"]


def create(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")


def configure(settings, folder="."):
    create({f"{folder}/pyproject.toml": f"[tool.torch-migrate]\n{settings}\n"})


def report(cli, *arguments):
    _, out, err = cli("--format", "json", *arguments)
    assert out, err
    return json.loads(out)


def paths(cli, *arguments):
    """The files that have findings."""
    return sorted({finding["path"] for finding in report(cli, *arguments)["findings"]})


def places(cli, *arguments):
    return [(finding["path"], finding["line"], finding["rule"]) for finding in report(cli, *arguments)["findings"]]


def git(*arguments, **options):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "core.excludesFile="]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, **options).stdout


def notebook(*sources, **metadata):
    """As Jupyter would hold it. A source that begins with `md:` is a Markdown cell."""
    output = {"name": "stdout", "output_type": "stream", "text": ["Variable(x) é\n"]}
    code = {"cell_type": "code", "execution_count": 7, "metadata": {"tags": ["a"]}, "outputs": [output]}
    cells = [
        {**({"cell_type": "markdown", "metadata": {}} if s.startswith("md:") else code), "source": s.splitlines(True)}
        for s in sources
    ]
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 2}


def saved(content):
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"
