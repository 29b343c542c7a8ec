import json
from pathlib import Path

import nbformat
import pytest

from tests.cli.support import IMPORTS, create, git, notebook, report, saved
from tests.support import run

SETUP = IMPORTS + "model = torch.nn.Linear(2, 2)"
NEW_SETUP = "import torch\nmodel = torch.nn.Linear(2, 2)"


@pytest.fixture
def migrated(cli):
    """The new sources of some cells. Also checks that nothing else changes, and that a second run changes nothing."""

    def migrate(*sources):
        create({"a.ipynb": saved(notebook(*sources))})
        status, _, err = cli("--apply", ".")
        assert status < 2, err
        text = Path("a.ipynb").read_text("utf-8")
        nbformat.validate(json.loads(text))
        new = ["".join(cell["source"]) for cell in json.loads(text)["cells"]]
        assert text == saved(notebook(*new))
        assert cli("--diff", ".")[1] == b""
        return new

    return migrate


def test_names_are_followed_across_cells(migrated):
    cells = [
        "from torch.autograd import Variable as V\n\nimport torch",
        "md: V(x)",
        "loss = V(torch.ones(2)).sum()",
        "",
    ]
    new = ["import torch", "md: V(x)", "loss = torch.ones(2).sum()", "", "loss.item()\n"]
    assert migrated(*cells, "loss.data[0]\n") == new


@pytest.mark.parametrize(
    "magic",
    [
        "%matplotlib inline",
        "!echo it's (open",
        "!pip install a \\\n    b",
        "files = !ls *.py",
        "a, b = %sx ls",
        "torch.ones?",
        "??torch.ones",
        "for i in range(2):\n    !echo {i} $i",
        "%timeit -n 3 torch.ones(1)",
        "z = (5\n%2\n!= 3)\ns = '''\n%time a\n'''",
    ],
)
def test_magics_stay(migrated, magic):
    new = migrated(SETUP, f"a = Variable(torch.ones(1))\n{magic}\nb = Variable(a)", magic)
    assert new == [NEW_SETUP, f"a = torch.ones(1)\n{magic}\nb = a", magic]


@pytest.mark.parametrize("cell", ["%%bash\nx = Variable(y) )", "%%writefile a.py\nx = Variable(y)", "pip install six"])
def test_cells_that_are_not_python_stay(migrated, cell):
    assert migrated(SETUP, cell) == [NEW_SETUP, cell]


def test_timed_and_indented_cells_are_migrated(migrated):
    new = migrated(SETUP, "%%time\na = Variable(torch.ones(1))", "  b = Variable(a)\n  c = b")
    assert new[1:] == ["%%time\na = torch.ones(1)", "  b = a\n  c = b"]


@pytest.mark.parametrize("magic", ["%time y = Variable(torch.ones(1))", "t = %timeit -o Variable(torch.ones(1))"])
def test_import_stays_while_a_magic_uses_it(migrated, magic):
    assert migrated(SETUP, "x = Variable(torch.ones(1))", magic) == [SETUP, "x = torch.ones(1)", magic]


def test_each_cell_gets_its_own_block(migrated):
    new = migrated(
        SETUP,
        "x = Variable(torch.ones(1, 2), volatile=True)\na = model(x)",
        "# a remark",
        "b = model(a)\nc = model(b)",
        "d = model(c)",
    )
    assert new[2] == "# a remark"
    assert all(compile(cell, "cell", "exec") for cell in new)
    names = run("\n".join(new))
    assert [names[name].requires_grad for name in "abcd"] == [False] * 4


def test_last_expression_is_still_shown(migrated):
    new = migrated(SETUP, "result = Variable(torch.ones(1, 2), volatile=True)", "model(result)")
    assert new[2] == "with torch.no_grad():\n    result1 = model(result)\nresult1"


def test_python2_notebook(migrated):
    assert migrated(SETUP, "%pwd\nprint 'a', Variable(torch.ones(1))")[1] == "%pwd\nprint('a', torch.ones(1))"


def test_module_keeps_what_a_notebook_imports_from_it(cli):
    create({"pyproject.toml": "", "lib.py": IMPORTS, "a.ipynb": saved(notebook("from lib import *\nVariable(x)"))})
    cli("--apply", "lib.py")
    assert Path("lib.py").read_text() == IMPORTS


def _with_string_sources(content):
    return json.dumps({**content, "cells": [{**c, "source": "".join(c["source"])} for c in content["cells"]]}).encode()


@pytest.mark.parametrize(
    "save",
    [
        lambda content: json.dumps(content).encode(),
        lambda content: json.dumps(content, indent="\t").replace("/", "\\/").encode(),
        lambda content: saved(content).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda content: saved(content).replace("\\n", "\\r\\n").encode(),
        _with_string_sources,
    ],
    ids=["one line", "tabs and escapes", "windows file", "windows cells", "strings"],
)
def test_layout_of_the_file_stays(cli, save):
    data = save(notebook(SETUP, "a = 1 / 2\nx = Variable(torch.ones(1))  # é"))
    Path("a.ipynb").write_bytes(data)
    git("apply", input=cli("--diff", ".")[1])
    assert Path("a.ipynb").read_bytes() == save(notebook(NEW_SETUP, "a = 1 / 2\nx = torch.ones(1)  # é"))


def test_suffix_in_capitals(cli):
    create({"A.IPYNB": saved(notebook(SETUP))})
    assert cli(".")[0] == cli("A.IPYNB")[0] == 1


def test_findings_name_the_cell(cli):
    text = saved(notebook("md: title", SETUP, "%%time\n%pwd\nx = Variable(torch.ones(1))"))
    create({"a.ipynb": text})
    assert cli(".")[1].startswith(b"a.ipynb:cell 3:3:5: TM101 ")
    assert [(f["cell"], f["line"]) for f in report(cli, ".")["findings"]] == [(3, 3)]
    line = next(number for number, line in enumerate(text.split("\n"), 1) if "x = Variable" in line)
    assert f"file=a.ipynb,line={line},".encode() in cli("--format", "github", ".")[1]


@pytest.mark.parametrize("text", ["", saved(notebook()), saved(notebook("x <- 1 %*% {", kernelspec={"language": "R"}))])
def test_notebook_without_python_is_clean(cli, text):
    create({"a.ipynb": text})
    assert cli("--apply", ".")[0] == 0
    assert Path("a.ipynb").read_text("utf-8") == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"cells": [', "a.ipynb:2: cannot be read as a notebook: invalid JSON"),
        ("[]", "no list of `cells`"),
        ('{"worksheets": []}', "format 3"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 has no"),
        (saved(notebook(SETUP, "md: a", "x = 1\ndef f(:")), "a.ipynb:cell 3:2: cannot be parsed"),
    ],
    ids=["json", "list", "old", "source", "syntax"],
)
def test_bad_notebook_is_named(cli, text, message):
    create({"a.ipynb": text})
    status, _, err = cli("--apply", ".")
    assert (status, Path("a.ipynb").read_text("utf-8")) == (2, text)
    assert message in err
