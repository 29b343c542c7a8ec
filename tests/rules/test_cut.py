"""Cut graphs: the fix keeps the values and the shape, and gives the model its gradient."""

import pytest
import torch

from tests.support import PRELUDE, findings, fixed, found, run_snippet


@pytest.mark.parametrize(
    "joining",
    [
        "torch.tensor([model(row).sum() for row in x])",
        "torch.FloatTensor([model(row)[:1] for row in x])",
        "torch.Tensor([model(row[None])[:, :1] for row in x])",
        "torch.tensor([[model(row)[i] for i in range(3)] for row in x])",
        "torch.tensor([[out[0, 0].cos(), -out[0, 1]], [0.0, 1]])",
        "torch.tensor((out.min(), out.max()), dtype=torch.float64)",
        "x.new_tensor([out.mean(), out.std()])",
        "torch.tensor(grid)",
        "torch.as_tensor(scores())",
    ],
)
def test_joined_values_keep_their_shape_and_gain_a_graph(joining):
    program = f"""
        def scores():
            return [criterion(model(x), goal) for goal in (x, y)]
        out, grid = model(x), []
        for row in x:
            grid.append([model(row).sum(), model(row).max()])
        extra = torch.ones(1, requires_grad=True)
        joined = {joining}
        (joined.sum() + extra.sum()).backward()
        """
    before, after = run_snippet(program, strict=False), run_snippet(fixed(program, unsafe=True))
    torch.testing.assert_close(after["joined"], before["joined"])
    assert before["model"].weight.grad is None
    assert after["model"].weight.grad.any()
    assert ("TM431", "unsafe") in found(program)


@pytest.mark.parametrize(
    "wrapped",
    [
        "Variable(loss, requires_grad=True)",
        "Variable(loss.data, requires_grad=True)",
        "torch.tensor(loss, requires_grad=True)",
        "loss.clone().detach().requires_grad_(True)",
        "torch.tensor(loss.item())\nfinal.requires_grad = True",
    ],
)
def test_rewrapped_loss(wrapped):
    program = f"loss = criterion(model(x), y)\nfinal = {wrapped}\nfinal.backward()\n"
    assert ("TM432", "unsafe") in found(program)
    assert run_snippet(fixed(program))["model"].weight.grad is None
    assert run_snippet(fixed(program, unsafe=True))["model"].weight.grad.any()


@pytest.mark.parametrize(
    "made",
    [
        "nn.Parameter(torch.ones(3)).double()",
        "torch.ones(3, requires_grad=True).to(torch.float64)",
        "Variable(torch.ones(3), requires_grad=True).double()",
    ],
)
def test_cast_leaf_collects_its_gradient(made):
    program = f"w = {made}\n(w * 2).sum().backward()\nslope = w.grad\n"
    assert run_snippet(program, strict=False)["slope"] is None
    assert run_snippet(fixed(program, unsafe=True))["slope"].tolist() == [2, 2, 2]


def test_misspelt_flag_freezes_only_when_asked():
    program = "for p in model.parameters():\n    p.required_grad = False\nw = torch.ones(1, require_grad=True)\n"
    assert run_snippet(fixed(program))["model"].weight.requires_grad
    assert not run_snippet(fixed(program, unsafe=True))["model"].weight.requires_grad


def test_values_that_are_also_trained_are_reported_and_kept():
    program = """
        values = [model(row).sum() for row in x]
        baseline = torch.tensor(values)
        (torch.stack(values) * baseline).sum().backward()
        """
    assert found(program) == [("TM431", "manual")]
    assert "torch.tensor(values)" in fixed(program, unsafe=True)


def test_layer_cut_off_through_numpy_leaves_a_note():
    program = """
        head = nn.Linear(3, 3)
        hidden = torch.from_numpy(model(x).data.numpy() * 2)
        criterion(head(hidden), y).backward()
        optimizer.step()
        """
    assert "TODO(torch-migrate): TM433" in fixed(program, unsafe=True)
    assert "TM433" in {finding.rule.code for finding in findings(PRELUDE + fixed(program))}


@pytest.mark.parametrize(
    "correct",
    [
        "mean = torch.tensor([criterion(model(x), goal) for goal in (x, y)]).mean().item()",
        "code = model(x).detach().requires_grad_()\ntorch.autograd.grad(code.pow(2).sum(), code)",
        "code = model(x).detach().requires_grad_()\ntorch.optim.SGD([code], lr=1)\ncode.sum().backward()",
        "criterion(nn.Linear(3, 3)(model(x).detach()), y).backward()\noptimizer.step()",
        "w = torch.ones(3, requires_grad=True)\nw.double().sum().backward()\nslope = w.grad",
    ],
)
def test_deliberate_cut_is_not_flagged(correct):
    run_snippet(correct, strict=False)
    assert found(correct) == []
