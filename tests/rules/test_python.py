"""Python 2, and the names that the standard library, NumPy and torchvision have removed."""

import importlib.util
import re

import pytest

from tests.support import findings, fixed, found, migrated, run, run_snippet
from torch_migrate_codemods.rules.python.moved_module import RENAMED
from torch_migrate_codemods.rules.python.moved_name import MOVES


def old(snippet):
    return fixed(snippet, version="0.3")


def test_a_division_is_not_lost_to_a_fix_around_it():
    after = old("print 'start'\nz = F.dropout(x[: len(x) / 3])\nshare = F.dropout(x * (len(x) / 3))\n")
    assert after.count("//") == 2
    assert run_snippet(after)["share"].equal(run_snippet("")["x"])


def test_a_builtin_is_evidence_of_python_2():
    assert run_snippet(old("for i in xrange(4):\n    half = i / 2\n"))["half"] == 1


def test_a_count_of_a_plain_tensor_was_an_integer():
    assert run_snippet(old("print 'start'\npercent = 100 * (x == x).sum() / 7\n"))["percent"] == 171


def test_a_quotient_that_is_a_size_needs_no_other_evidence():
    after = old("def layer(width):\n    return nn.Linear(width, width / 2)\nout = layer(5).out_features\n")
    assert run_snippet(after)["out"] == 2


@pytest.mark.parametrize("start", ["", "print 'start'\n"])
@pytest.mark.parametrize(
    "snippet",
    [
        "def f(image):\n    return torch.FloatTensor(image / 255)\n",
        "def f(scores, total):\n    return x.new(scores / total)\n",
        "import numpy as np\nv = np.random.randn(3)\nv /= np.linalg.norm(v)\nz = torch.Tensor(1 + v * 2)\n",
        "def f(width, steps):\n    return nn.BatchNorm2d(width, 1e-5, width / steps)\n",
        "def f(p, q):\n    return nn.LSTM(3, 3, 2, True, False, p / q)\n",
        "def f(n):\n    return 10 ** -len(n) / 2\n",
        "def f(table, total):\n    return nn.Embedding.from_pretrained(table / total)\n",
    ],
)
def test_a_quotient_that_may_be_data_or_a_rate_is_not_rounded(start, snippet):
    assert not re.search(r"(?m)^[^#\n]*//", old(start + snippet))


@pytest.mark.parametrize(
    "made", ["torch.Tensor(len(x) / 3)", "x.new(1, len(x) / 3)[0]", "nn.ConvTranspose2d(1, len(x) / 3, 1).bias"]
)
def test_a_quotient_that_can_only_be_a_size_is_rounded(made):
    assert run_snippet(old(f"made = {made}\n"))["made"].shape == (1,)


@pytest.mark.parametrize(
    "snippet",
    [
        "share = len(x) / 3\n",
        "from six.moves import xrange\nshare = len(xrange(4)) / 3\n",
        "try:\n    text = unicode\nexcept NameError:\n    text = str\n",
        "def f(long):\n    return long\n",
        "import pandas\npairs = pandas.Series([1]).next()\n",
        "import six\npairs = six.iteritems({})\n",
        "import numpy as np\nif hasattr(np, 'float'):\n    kind = np.float\n",
    ],
)
def test_code_that_runs_on_python_3_is_left(snippet):
    assert found(snippet, version="0.3") == []


def test_a_module_that_python_2_imports_is_reported():
    files = {"main.py": "import torch, sizes\nprint 'start'\n", "sizes.py": "def half(x):\n    return len(x) / 2\n"}
    assert "TODO(torch-migrate): TM003" in migrated(files)["sizes.py"]


def test_lists_stay_lists():
    after = old("""
        import random
        print 'start'
        squares = map(lambda n: n * n, [1, 2])
        twice = sum(squares) + sum(squares)
        order = range(3)
        random.shuffle(order)
        first = {'a': 1}.keys()[0]
        for pair in zip(x, y):
            absent = not {'a': 1}.has_key('b')
        product = reduce(lambda a, b: a * b, xrange(1, 4))
    """)
    names = run_snippet("import functools\n" + after)
    assert (names["twice"], sorted(names["order"]), names["first"], names["product"]) == (10, [0, 1, 2], "a", 6)
    assert "in zip(x, y)" in after
    assert "absent = 'b' not in {'a': 1}" in after


def test_a_renamed_module_keeps_its_name_where_the_new_one_is_taken():
    assert old("import Queue\nqueue = Queue.Queue()\n") == "import queue as Queue\nqueue = Queue.Queue()\n"


def test_imported_names_move_with_their_import():
    after = migrated(
        "import torch\nfrom itertools import izip\nfrom collections import Mapping\nr = izip([], []), Mapping\n"
    )
    assert "izip" not in after
    assert run(after)["r"][1].__module__ == "collections.abc"


def test_an_import_that_other_files_use_moves_too():
    files = {
        "common.py": "import torch\nfrom collections import Counter, Iterable\n",
        "main.py": "from common import *\nr = Iterable\n",
    }
    moved = "import torch\nfrom collections import Counter\nfrom collections.abc import Iterable\n"
    assert migrated(files) == files | {"common.py": moved}


def test_torchvision():
    after = migrated("import torch\nfrom torchvision.transforms import Scale\nresize = Scale(4)\n")
    assert after == "import torch\nfrom torchvision.transforms import Resize\nresize = Resize(4)\n"


def test_relative_imports_are_fixed_in_modules_and_not_in_scripts():
    files = {
        "main.py": "import torch\nfrom net.model import x\n",
        "net/__init__.py": "",
        "net/model.py": "import layers as parts\nx = parts.width\n",
        "net/train.py": "import layers\n",
        "net/layers.py": "width = 3\n",
    }
    assert migrated(files, version="0.3") == files | {
        "net/model.py": "from . import layers as parts\nx = parts.width\n"
    }
    assert findings(files, version="2") == []


@pytest.mark.parametrize("new", sorted({new for new in MOVES.table.values() if "torchvision" not in new}))
def test_the_new_names_exist(new):
    module, _, name = new.rpartition(".")
    assert hasattr(importlib.import_module(module or "builtins"), name)


def test_the_new_modules_exist():
    assert all(importlib.util.find_spec(new) and not importlib.util.find_spec(old) for old, new in RENAMED.items())


def test_code_that_has_nothing_to_do_with_torch_is_left_alone():
    tool = "import sys\nlargest = sys.maxint  # not for torch\n"
    files = {"tools/count.py": tool, "net/count.py": tool, "net/train.py": "import torch\n"}
    assert [finding.path for finding in findings(files)] == ["net/count.py"]


@pytest.mark.parametrize("value", ["'é'", "'é'.encode()"])
@pytest.mark.parametrize("options", ["'utf-8'", "'utf-8', 'ignore'", "errors='replace'", "encoding='utf8'"])
def test_decoding_takes_text_and_bytes(value, options):
    assert run_snippet(old(f"s = {value}\nr = unicode(s, {options}).upper()\n"))["r"] == "É"


def test_decoding_evaluates_its_argument_once():
    assert found("r = unicode(input(), 'utf-8')\n") == [("TM004", "manual")]
    assert old("r = unicode(b'a', 'utf-8') + unicode(1)\n") == "r = str(b'a', 'utf-8') + str(1)\n"


def test_a_loop_can_still_delete_the_keys_that_it_visits():
    after = old("""
        print 'start'
        table = {'a': 1, 'b': 2}
        for key, value in table.items():
            table[key] = value + 1
        for key in table.keys():
            table['net_' + key] = table.pop(key)
    """)
    assert run_snippet(after)["table"] == {"net_a": 2, "net_b": 3}
    assert "in table.items()" in after


def test_a_module_is_not_made_relative_because_another_folder_imports_its_namesake():
    files = {
        "train/main.py": "import torch\nfrom model import width\n",
        "train/model.py": "width = 3\n",
        "serve/__init__.py": "",
        "serve/main.py": "import torch\nfrom model import width\n",
        "serve/model.py": "from layers import width\n",
        "serve/layers.py": "width = 3\n",
    }
    assert migrated(files, version="0.3") == files


def test_a_module_that_its_package_imports_through_a_neighbour_is_made_relative():
    files = {
        "main.py": "import torch\nfrom net import model\n",
        "net/__init__.py": "",
        "net/model.py": "from blocks import width\n",
        "net/blocks.py": "from layers import width\n",
        "net/layers.py": "width = 3\n",
    }
    assert [finding.path for finding in findings(files, version="0.3")] == ["net/model.py", "net/blocks.py"]


def test_a_module_that_is_also_a_script_is_made_relative_only_on_request():
    files = {
        "main.py": "import torch\nimport net.model\n",
        "net/__init__.py": "",
        "net/model.py": "from layers import width\nif __name__ == '__main__':\n    print(width)\n",
        "net/layers.py": "width = 3\n",
    }
    assert "TM007" in migrated(files, version="0.3")["net/model.py"]
    assert migrated(files, version="0.3", unsafe=True)["net/model.py"] == files["net/model.py"].replace(
        "from ", "from ."
    )
