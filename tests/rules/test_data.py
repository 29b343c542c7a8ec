import pytest
import torch

from tests.support import clean, findings, fixed, found, run_snippet


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("z = model(x).sum().data.cpu().numpy()[0]", "z = model(x).sum().item()"),
        ("z = model(x).data[0]", "z = model(x).detach()[0]"),
        ("z = model(x).data[0][1]", "z = model(x)[0][1].item()"),
        ("z = model(x).data.cpu().numpy()[0]", "z = model(x).detach().cpu().numpy()[0]"),
        ("z = model.weight.data.size(0)", "z = model.weight.size(0)"),
        ("z = model.weight.data.new(2).zero_()", "z = model.weight.new_zeros(2)"),
        ("z = x.type_as(model.weight.data)", "z = x.type_as(model.weight)"),
        ("z = (x + y).data.numpy()", "z = (x + y).numpy()"),
        ("z = 0\nz += model(x).sum().data\nz = z[0]", "z = 0\nz += model(x).sum().detach()\nz = z.item()"),
        ("model.weight.data.normal_(0, std=0.1)", "nn.init.normal_(model.weight, 0, std=0.1)"),
        ("nn.init.eye(model.weight.data)", "nn.init.eye_(model.weight)"),
        (
            "torch.neg(model.bias.data, out=model.bias.data)",
            "torch.neg(model.bias.detach(), out=model.bias.detach())",
        ),
        ("x.data.fill_(1)", "x.fill_(1)"),
        ("z = model.bias.data.zero_()", "z = model.bias.detach().zero_()"),
        ("model.bias.data[1:] = 0", "with torch.no_grad():\n    model.bias[1:] = 0"),
        ("model.bias.data *= 2", "with torch.no_grad():\n    model.bias.mul_(2)"),
        (
            "model.bias.data[0].fill_(1)\n# and the rest\nmodel.weight.data.mul_(2).add_(1)",
            "with torch.no_grad():\n    model.bias[0].fill_(1)\n    # and the rest\n    model.weight.mul_(2).add_(1)",
        ),
        ("z = torch.zeros(2)\nz.data = z.data.double()", "z = torch.zeros(2)\nz = z.double()"),
    ],
)
def test_old_code(before, after):
    assert fixed(before + "\n", version="0.3") == after + "\n"
    run_snippet(after)


def test_unknown_rank_goes_by_the_use_of_the_result():
    def helper(body):
        return f"def f(t):\n    t = t.float()\n    return {body}\n"

    assert found(helper("t.data[0]"), version="0.3") == [("TM201", "unsafe")]
    assert "t.detach()[0].numpy()" in fixed(helper("t.data[0].numpy()"), version="0.3")
    f = run_snippet(fixed(helper("'%.1f' % t.data[0]"), version="0.3"))["f"]
    assert [f(torch.tensor(2.0)), f(torch.tensor([3.0, 4.0]))] == ["2.0", "3.0"]


BYPASSES = {
    "restored before backward": """
        saved = model.weight.data.clone()
        loss = model(model(x)).sum()
        model.weight.data.copy_(saved * 2)
        loss.backward()
        """,
    "through a helper": """
        def squash(net):
            for p in net.parameters():
                p.data.clamp_(-0.1, 0.1)
        loss = model(model(x)).sum()
        squash(model)
        loss.backward()
        """,
    "through an alias": """
        raw = model.weight.data
        loss = model(model(x)).sum()
        raw.mul_(2)
        loss.backward()
        """,
    "between the steps of one graph": """
        h = x
        for _ in range(3):
            model.weight.data.mul_(0.9)
            h = model(h)
        h.sum().backward()
        """,
    "in a forward that runs twice": """
        class Noisy(nn.Module):
            def forward(self, t):
                model.weight.data.add_(0.1)
                return model(t)
        Noisy()(Noisy()(x)).sum().backward()
        """,
    "straight through": "p = torch.sigmoid(model(x))\np.data.round_()\np.sum().backward()",
    "on a graph node": "s = model(x)\ns.data.masked_fill_(y > 0, 0)\ns.pow(2).add(s).sum().backward()",
    "a refilled target": "a = criterion(model(x), y)\ny.data.fill_(0)\n(a + criterion(model(x), y)).backward()",
    "a read that is overwritten": "out = model(x) * y.data\ny.fill_(5)\nout.sum().backward()",
    "swap and restore": """
        kept = model.weight.data
        model.weight.data = torch.ones(3, 3)
        model.weight.data = kept
        model(model(x)).sum().backward()
        """,
    "split over methods": """
        class Task:
            def run(self):
                self.loss = model(model(x)).sum()
            def learn(self):
                self.loss.backward()
            def step(self):
                self.run()
                model.weight.data.mul_(2)
                self.learn()
        Task().step()
        """,
}


@pytest.mark.parametrize("program", BYPASSES.values(), ids=BYPASSES)
def test_write_that_bypasses_autograd_keeps_its_gradients(program):
    before, after = run_snippet(program)["model"], run_snippet(fixed(program, unsafe=True))["model"]
    torch.testing.assert_close((after.weight, after.weight.grad), (before.weight, before.weight.grad))


def test_clipping_one_model_while_another_has_a_graph():
    result = fixed("""
        maker = nn.Linear(3, 3)
        fake = maker(x)
        for p in model.parameters():
            p.data.clamp_(-0.1, 0.1)
        model(fake).sum().backward()
        """)
    assert ".data" not in result
    run_snippet(result)


def test_update_of_a_global_does_not_make_it_local():
    result = fixed("w = torch.ones(2, requires_grad=True)\ndef shrink():\n    w.data -= 0.5\nshrink()\n")
    assert run_snippet(result)["w"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("text", "is_number"),
    [
        ("'%s %.2f%%' % (1, t.data[0])", True),
        ("'%s %.2f' % (t.data[0], 1)", False),
        ("'{} {:.2f}'.format(1, t.data[0])", True),
        ("'{1} {0:d}'.format(1, t.data[0])", False),
        ("'{n:.1%}'.format(n=t.data[0])", True),
    ],
)
def test_only_its_own_format_field_shows_a_number(text, is_number):
    snippet = f"def f(t):\n    t = t.float()\n    print({text})\n"
    assert (("TM201", "safe") in found(snippet, version="0.3")) == is_number


def test_note_goes_with_the_later_fix():
    noted = fixed("def f(t, i):\n    return t.float().data[i]\n", version="0.3")
    assert "TODO(torch-migrate): TM201" in noted
    assert fixed(noted, version="0.3", unsafe=True) == "def f(t, i):\n    return t.float()[i].item()\n"


def test_attribute_that_unknown_code_may_set_keeps_its_cut():
    result = fixed("""
        class Memory:
            def __init__(self):
                self.h = torch.zeros(3)
            def recall(self):
                return self.h.data
        def remember(memory):
            memory.h = model(x)
        """)
    assert "return self.h.detach()" in result


def test_resize_whose_result_is_used_is_unsafe_on_a_tensor_that_may_have_a_graph():
    snippet = "def fresh(h: torch.Tensor):\n    return h.data.resize_(2).zero_()\n"
    assert found(snippet, version="0.3") == [("TM213", "unsafe")]


def test_resize_in_modern_code_is_unsafe():
    assert found("x.data.resize_(2)", version="2") == [("TM213", "unsafe")]


@pytest.mark.parametrize("version", ["0.3", "2"])
def test_data_of_other_things_is_left_alone(version):
    source = clean("""
        import argparse
        import scipy.sparse
        import torch
        from torchvision import datasets
        class Batch:
            def __init__(self, rows):
                self.data = torch.ones(rows)
            def first(self):
                return self.data.numpy()
        def text(node):
            return node.firstChild.data
        def unpack(sequence):
            return sequence.data.size(0), sequence.batch_sizes
        def images(loader, train_set):
            mnist = loader.dataset
            return loader.dataset.data.float().numpy(), mnist.data.float(), train_set.data.cuda()
        args = argparse.ArgumentParser().parse_args()
        print(args.data[0], torch.utils.data, scipy.sparse.eye(2).data[0], Batch(2).data.size())
        print(datasets.MNIST('.').data.float())
        """)
    assert findings(source, version=version) == []


def test_assignment_is_safe_only_where_every_use_of_the_storage_is_seen():
    def step(setup):
        return f"w = torch.ones(3, requires_grad=True)\n{setup}\nw.sum().backward()\nw.data = w.data - 0.5 * w.grad\n"

    assert run_snippet(result := fixed(step("")))["w"].tolist() == [0.5] * 3
    assert "w.copy_(w - 0.5 * w.grad)" in result
    assert ("TM212", "unsafe") in found(step("import tracker\ntracker.watch(w)"))
    assert ("TM212", "manual") in found(step("head = w[:1]"))


def test_write_whose_value_needs_grad_goes_through_detach():
    snippet = "model.bias.data -= torch.autograd.grad(model(x).sum(), model.bias)[0]\n"
    assert fixed(snippet).startswith("model.bias.detach().sub_(")
    torch.testing.assert_close(run_snippet(fixed(snippet))["model"].bias, run_snippet(snippet)["model"].bias)


@pytest.mark.parametrize(
    "definition",
    [
        "class Boxes(NamedTuple):\n    data: torch.Tensor",
        "class Boxes(nn.Module):\n    @property\n    def data(self):\n        return self._data",
    ],
)
def test_unknown_owner_may_be_of_the_projects_own_class(definition):
    use = "import lib\ndef area(t):\n    return lib.convert(t.float()).data.abs()\n"
    assert found(use, version="2") == [("TM202", "safe")]
    assert found(f"from typing import NamedTuple\n{definition}\n{use}", version="2") == [("TM202", "unsafe")]


def test_write_of_an_array_that_rebinds_is_left():
    snippet = "import numpy as np\nfor p in [model.bias]:\n    p.data -= x[0].numpy()\n"
    assert found(snippet) == [("TM211", "manual")]
