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
    ("use", "gradient"),
    [
        ("scale = Scale(2)\nscale.factor = 5\nscale(a, b).backward()", 5),
        ("class Twice(Scale):\n    pass\nTwice(1)(a, b).backward()", 2),
        ("Scale(*[2])(a, b).backward()", 3),
        ("{'scale': Scale}['scale'](3)(a, b).backward()", 4),
        ("Scale(2).forward(a, b).backward()", 1),
    ],
)
def test_a_use_that_cannot_be_converted_keeps_the_instances(use, gradient):
    after = migrated(f"import torch\n{SCALE}{use}\n")
    assert after.endswith(use + "\n")
    assert run(after)["a"].grad.item() == gradient


FAMILY = """
    import torch
    from torch.autograd import Function
    from torch.autograd.function import InplaceFunction

    class Base(Function):
        def __init__(self):
            super(Base, self).__init__()
            self.calls = 0

        def backward(self, grad):
            (a,) = self.saved_tensors
            return self.slope(a) * grad if self.needs_input_grad[0] else None

    class Ramp(Base):
        def forward(self, a):
            self.calls += 1
            self.save_for_backward(a)
            return a * a * self.calls

        def slope(self, a):
            return 2 * a * self.calls

    class Double(InplaceFunction):
        def forward(self, a):
            if self.inplace:
                self.mark_dirty(a)
            return a.mul_(2) if self.inplace else a * 2

        def backward(self, grad):
            return grad * 2

    a, ramp = torch.tensor([3.0], requires_grad=True), Ramp()
    for _ in range(2):
        Double(True)(ramp(a)).backward()
"""


def test_base_classes_helpers_and_state_between_calls():
    after = migrated(FAMILY)
    assert after.count("class InstanceFunction") == 1
    assert run(after)["a"].grad.item() == 2 * 6 + 2 * 12


def test_a_family_with_both_styles_is_reported():
    before = f"import torch\n{SCALE}class New(Scale):\n    @staticmethod\n    def forward(ctx, a):\n        return a\n"
    assert [(f.rule.code, f.safety.value) for f in findings(before)] == [("TM811", "manual")]


def test_a_class_that_is_applied_is_new_style():
    assert (
        found("class Copy(torch.autograd.Function):\n    def forward(ctx, a):\n        return a + 0\nCopy.apply(x)\n")
        == []
    )


def test_methods_that_already_call_their_instance_ctx_go_on_doing_so():
    source = SCALE.replace("        super(Scale, self).__init__()\n", "").replace("self", "ctx")
    after = migrated(f"import torch\n{source}Scale(2)(a, b).backward()\n")
    assert "self" not in after
    assert run(after)["a"].grad.item() == 3
