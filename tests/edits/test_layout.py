"""Fixes keep precedence, comments, indentation, quotes and import aliases."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import clean, fixed, migrated

OPERANDS = ["x", "x + y", "-x", "x ** 2", "x * y", "x if y else y", "x or y", "x < y", "not x", "(x + y)"]
CONTEXTS = ["{}", "{} * 2", "2 - {}", "{} ** 2", "2 ** {}", "-{}", "{}.sum()", "{}[0]", "f(*{})", "[-t for t in {}]"]
CONTEXTS += ["{} if y else w", "not {}", "{} < y", "f(k={})", "y and {}", "f'{{{}}}'", "x[{}]"]


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(OPERANDS), st.sampled_from(CONTEXTS), st.sampled_from(CONTEXTS[:-2]))
def test_unwrapping_keeps_the_tree(operand, outer, inner):
    def statement(expression):
        return f"z = {outer.format('(' + inner.format(expression) + ')')}\n"

    result = fixed(statement(f"Variable({operand})"), version="0.3", select=["TM101"])
    assert ast.dump(ast.parse(result)) == ast.dump(ast.parse(statement(f"({operand})")))


CASES = {
    "comments inside a call": (
        "z = Variable(  # the input\n    x,  # as it is\n)\n",
        "# the input\n# as it is\nz = x\n",
    ),
    "comment on a removed line": ("x = Variable(x)  # wrap it\n", "# wrap it\n"),
    "a chain over lines": ("z = Variable(x.t()\n             .sum())\n", "z = (x.t()\n    .sum())\n"),
    "aligned arguments": (
        "z = Variable(torch.add(x,\n                       y))\n",
        "z = torch.add(x,\n              y)\n",
    ),
    "alignment to the right of an edit": (
        "z = Variable(x) + torch.add(x,\n                            y)\n",
        "z = x + torch.add(x,\n                  y)\n",
    ),
    "an argument on each line": (
        "z = F.l1_loss(\n    x,\n    y,\n    size_average=False,\n)\n",
        "z = F.l1_loss(\n    x,\n    y,\n    reduction='sum',\n)\n",
    ),
    "the file's quotes": ('z = "a", "b", nn.L1Loss(reduce=False)\n', 'z = "a", "b", nn.L1Loss(reduction="none")\n'),
    "the last statement of a block": ("for x in y:\n    x = Variable(x)\n", "for x in y:\n    pass\n"),
    "an emptied else": ("if y is None:\n    x = y\nelse:\n    x = Variable(x)\n", "if y is None:\n    x = y\n"),
    "an emptied if": ("if y is None:\n    x = Variable(x)\nelse:\n    x = y\n", "if not y is None:\n    x = y\n"),
    "a branch that loses several statements": (
        "if y is None:\n    x = y\nelse:\n    x = Variable(x)\n    y = Variable(y)\n",
        "if y is None:\n    x = y\n",
    ),
    "the author's own pass": (
        "if y is None:\n    pass\nif x is None:\n    x = Variable(x)\n    y = Variable(y)\nz = 1\n",
        "if y is None:\n    pass\nz = 1\n",
    ),
    "the author's own no-op": ("y = y\nz = Variable(x)\n", "y = y\nz = x\n"),
    "semicolons": ("a = 1; x = Variable(x); b = 2\n", "a = 1; b = 2\n"),
    "tabs": (
        "if y is None:\n\tmodel.bias.data.add_(1)\n",
        "if y is None:\n\twith torch.no_grad():\n\t\tmodel.bias.add_(1)\n",
    ),
    "a block on its header's line": (
        "if y is None: model.bias.data.add_(1)\n",
        "if y is None:\n    with torch.no_grad():\n        model.bias.add_(1)\n",
    ),
    "a string over lines": (
        "for t in y:\n    z = model(Variable(t, volatile=True))\n    print('''a\n b''')\n",
        "with torch.no_grad():\n    for t in y:\n        z = model(t)\n        print('''a\n b''')\n",
    ),
    "text beyond ASCII": ("é = 'ü'; δ = Variable(x)\n", "é = 'ü'; δ = x\n"),
    "no last newline": ("z = Variable(x)", "z = x"),
}


@pytest.mark.parametrize(("before", "after"), CASES.values(), ids=CASES)
def test_layout(before, after):
    assert fixed(before, version="0.3") == after


@pytest.mark.parametrize(
    ("imports", "spelling"),
    [
        ("import torch as T", "T.nn.init.zeros_"),
        ("from torch import nn", "nn.init.zeros_"),
        ("import torch.nn.init as I", "I.zeros_"),
        ("import torch\nfrom torch.nn import init\ninit = 3", "torch.nn.init.zeros_"),
    ],
)
def test_new_code_uses_the_files_imports(imports, spelling):
    result = migrated(f"{imports}\ndef reset(layer):\n    layer.bias.data.zero_()\n")
    assert result == f"{imports}\ndef reset(layer):\n    {spelling}(layer.bias)\n"


def test_imports_are_added_and_removed():
    result = migrated('''
        """Doc."""
        import os
        from torch import autograd, optim
        def f(t):
            return isinstance(t, autograd.Variable)
        ''')
    assert result == clean('''
        """Doc."""
        import os
        import torch
        from torch import optim
        def f(t):
            return isinstance(t, torch.Tensor)
        ''')


@pytest.mark.parametrize("gap", [", ", ",", ",  "])
def test_a_list_keeps_its_own_spacing(gap):
    source = "import torch\nfrom torch.autograd import Function, Variable, grad\nx = Variable(torch.ones(2))\n"
    source += "torch.nn.functional.mse_loss(x, x, size_average=True, reduce=True)\n"
    expected = "import torch\nfrom torch.autograd import Function, grad\nx = torch.ones(2)\n"
    expected += "torch.nn.functional.mse_loss(x, x)\n"
    assert migrated(source.replace(", ", gap), version="0.3") == expected.replace(", ", gap)
