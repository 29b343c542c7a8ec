"""Old-style autograd Functions."""

import pytest

from tests.support import findings, fixed, found, migrated, run, run_snippet

SCALE = '''
class Scale(torch.autograd.Function):
    """Multiplies the gradients."""

    def __init__(self, by, shift=1):
        super(Scale, self).__init__()
        # Kept for backward.
        self.factor = by + shift

    def forward(self, a, b):
        """Adds."""
        return a + b

    def backward(self, grad):
        grads = grad * self.factor, grad
        return grads

a, b = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
'''


@pytest.mark.parametrize(
    ("use", "gradient"),
    [
        ("Scale(2)(a, b).backward()", 3),
        ("Scale(shift=0, by=2)(a, (b)).backward()", 2),
        ("Scale(2)(Scale(4)(a, b), b).backward()", 15),
        ("scale = Scale(2)\nscale(Scale(4)(a, b), b).backward()", 15),
    ],
)
def test_the_gradient_is_kept(use, gradient):
    after = migrated(f"import torch\n{SCALE}{use}\n")
    assert run(after)["a"].grad.item() == gradient
    assert "# Kept for backward." in after


def test_optional_inputs_stay_optional():
    after = fixed("""
        class Shift(torch.autograd.Function):
            def __init__(self, factor):
                self.factor = factor
            def forward(self, a, b=None):
                return a.clone()
            def backward(self, grad):
                return grad * self.factor, None
        x.requires_grad_()
        Shift(2)(x).sum().backward()
    """)
    assert run_snippet(after)["x"].grad.unique().tolist() == [2]


def test_call_sites_in_other_files_change_with_the_class():
    files = {
        "ops.py": "import torch\n" + SCALE,
        "one.py": "from ops import Scale as S, a, b\nc = S(2)(a, b)\n",
        "two.py": "import ops\nc = ops.Scale(3, 0)(ops.a, ops.b)\n",
    }
    after = migrated(files)
    assert after["one.py"].endswith("c = S.apply(a, b, 2, 1)\n")
    assert after["two.py"].endswith("c = ops.Scale.apply(ops.a, ops.b, 3, 0)\n")
    assert migrated(files, ["ops.py"]) == migrated(files, ["one.py"], select=["TM811"])


@pytest.mark.parametrize(
    "use",
    [
        "scale = Scale(2)\nscale.factor = 5",
        "class Twice(Scale):\n    pass",
        "Scale(*[2])(a, b)",
        "Scale(2).forward(a, b)",
    ],
)
def test_a_use_that_cannot_be_converted_holds_the_class_back(use):
    before = f"import torch\n{SCALE}{use}\n"
    assert [(f.rule.code, f.safety.value) for f in findings(before)] == [("TM811", "manual")]
    assert migrated(before) == before


def test_state_between_calls_is_reported():
    snippet = """
        class Ramp(torch.autograd.Function):
            def __init__(self):
                self.calls = 0
            def forward(self, a):
                self.calls += 1
                return a * self.calls
        ramp = Ramp()
        ramp(x)
    """
    assert found(snippet) == [("TM811", "manual")]


def test_a_class_that_is_applied_is_new_style():
    assert (
        found("class Copy(torch.autograd.Function):\n    def forward(ctx, a):\n        return a + 0\nCopy.apply(x)\n")
        == []
    )
