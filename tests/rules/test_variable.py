import pytest
import torch

from tests.support import clean, findings, fixed, found, migrated, run_snippet


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("z = Variable(x + y) * 2", "z = (x + y) * 2"),
        ("z = -Variable(x if y is None else y).sum()", "z = -(x if y is None else y).sum()"),
        ("z = torch.autograd.Variable(x, requires_grad=False)", "z = x"),
        ("z = torch.autograd.variable.Variable(data=x)", "z = x"),
        ("V = Variable\nz = V(x)", "z = x"),
        ("z = [Variable(t.float()) for t in (x, y)]", "z = [t.float() for t in (x, y)]"),
        ("z = [Variable(t) for t in (x, y)]", "z = list((x, y))"),
        ("z = Variable(model(x).data)", "z = model(x).detach()"),
        ("z = Variable(model(x).data, requires_grad=True)", "z = model(x).detach().requires_grad_()"),
        ("z = Variable(x * 2, True)", "z = (x * 2).requires_grad_()"),
        ("z = x + Variable(x, requires_grad=model.training)", "z = x + x.detach().requires_grad_(model.training)"),
        ("t = x.clone()\nz = Variable(t, requires_grad=True)", "t = x.clone()\nz = t.requires_grad_()"),
        ("z = Variable(x)\nz[0] = model(x[1].clone())", "z = x.detach()\nz[0] = model(x[1].clone())"),
        ("z = Variable(x)\nz.requires_grad = True\nx.numpy()", "z = x.detach()\nz.requires_grad = True\nx.numpy()"),
        ("if not isinstance(x, Variable):\n    x = Variable(x)\nz = x", "z = x"),
        ("z = x if isinstance(x, Variable) else Variable(x)", "z = x"),
        ("z = isinstance(x, (Variable, torch.Tensor, list))", "z = isinstance(x, (torch.Tensor, list))"),
        ("z = type(x) is not Variable", "z = not isinstance(x, torch.Tensor)"),
        ("def f(t: 'Variable'):\n    pass", "def f(t: torch.Tensor):\n    pass"),
        (
            "def f(t, wrap=Variable):\n    return wrap(t)\nf(x)",
            "def f(t, wrap=torch.Tensor.detach):\n    return wrap(t)\nf(x)",
        ),
    ],
)
def test_old_code(before, after):
    assert fixed(before + "\n", version="0.3") == after + "\n"
    run_snippet(after)


def test_unknown_tensor_is_detached_unless_the_code_is_old():
    helper = "def prepare(t):\n    return Variable(t)\n"
    assert "return t\n" in fixed(helper, version="0.3")
    assert "return t.detach()\n" in fixed(helper, version="1.0")


def test_guard_for_plain_tensors_does_not_start_to_cut_graphs():
    result = fixed(
        """
        def wrap(t):
            if torch.is_tensor(t):
                t = Variable(t)
            return t
        (wrap(model(x)) * wrap(y)).sum().backward()
        """,
        version="0.3",
    )
    assert run_snippet(result)["model"].weight.grad.any()


def test_unwrapping_recursion_ends():
    result = fixed(
        """
        def total(t):
            if isinstance(t, Variable):
                return total(t.data)
            return t.numpy().sum()
        z = total(model(x))
        """,
        version="0.3",
    )
    names = run_snippet(result)
    assert names["z"] == pytest.approx(names["model"](names["x"]).sum().item())


def test_branches_that_differed_are_not_merged_in_silence():
    snippet = "def f(t):\n    if isinstance(t, Variable):\n        return t\n    return Variable(t.double())\n"
    assert ("TM102", "unsafe") in found(snippet, version="0.3")


def test_each_wrap_gets_a_gradient_of_its_own():
    loop = "for _ in range(3):\n    v = Variable(x, requires_grad=True)\n    (v * 2).sum().backward()\n"
    names = run_snippet(fixed(loop, version="0.3"))
    assert torch.equal(names["v"].grad, torch.full((4, 3), 2.0))
    assert not names["x"].requires_grad


def test_import_that_other_files_use_stays_until_they_are_migrated():
    files = {
        "common.py": "import torch\nfrom torch.autograd import Variable\n",
        "main.py": "from common import *\nz = Variable(torch.ones(1))\n",
    }
    assert migrated(files, ["common.py"]) == files
    assert migrated(files) == {"common.py": "import torch\n", "main.py": "from common import *\nz = torch.ones(1)\n"}


def test_other_variables_are_left_alone():
    source = clean("""
        import torch
        import tensorflow as tf
        from chainer import Variable
        a, b = tf.Variable(1.0), Variable(2.0, volatile=True)
        """)
    assert findings(source) == []


@pytest.mark.parametrize("comment", ["", "  # short", "  # short as usual"])
def test_a_name_that_an_assignment_gives_it_is_followed(comment):
    assert fixed(f"V = Variable{comment}\nz = V(x)\n", version="0.3").endswith("z = x\n")
