"""Renamed functions, old argument orders and re-wrapping: the same values as before, with no warning."""

import pytest
import torch

from tests.support import findings, fixed, migrated, run_snippet


@pytest.mark.parametrize(
    "program",
    [
        "z = torch.add(x, 0.5, y)",
        "z = x.sub(2, y)",
        "z = torch.addcdiv(x, -2, x, y)",
        "z = torch.addmm(2, x, 3, y, torch.eye(3))",
        "z = x.clone().addmm_(0.5, y, torch.eye(3))",
        "z = nn.MSELoss(False)(x, y)",
        "z = F.l1_loss(x, y, size_average=True)",
        "z = F.cross_entropy(x, y.argmax(1), None, False)",
        "mean = len(x) > 9\nz = F.mse_loss(x, y, size_average=mean)",
        "keep = len(x) > 9\nz = F.mse_loss(x, y, reduce=keep, size_average=False)",
        "from torch.nn.init import eye, constant as fill\nz = eye(x) + fill(y, 2)",
        "from torch.nn.init import *\nz = xavier_normal(x)",
        "z = list(map(nn.init.orthogonal, [x]))[0]",
        "z = torch.tensor(model(x), dtype=torch.int32)",
        "z = torch.tensor(x)\nx += 1",
        "z = x.double().new_tensor(model(y))",
        "z = torch.tensor(x * 2, requires_grad=True)",
        "z = torch.tensor(float(model(x).sum()))",
    ],
)
def test_same_result_without_the_warning(program):
    result = fixed(program)
    before, after = run_snippet(program, strict=False)["z"], run_snippet(result)["z"]
    assert result != program
    torch.testing.assert_close(after, before)
    assert after.requires_grad == before.requires_grad


def test_capital_tensor_keeps_the_graph_as_it_did():
    program = "z = torch.Tensor(model(x))\n"
    assert fixed(program) == "z = model(x)\n"
    assert run_snippet(program)["z"].requires_grad


def test_async_follows_the_callee():
    result = migrated("""
        import torch
        import tasks
        def move(t, async=False):
            return t.cuda(async=async)
        move(torch.ones(1), async=True)
        tasks.send(async=1)
        """)
    assert result.splitlines()[2:] == [
        "def move(t, non_blocking=False):",
        "    return t.cuda(non_blocking=non_blocking)",
        "move(torch.ones(1), non_blocking=True)",
        "tasks.send(**{'async': 1})",
    ]


def test_look_alikes():
    source = """
        import re
        import numpy as np
        import torch
        class Loss:
            def backward(self, retain_variables=True):
                return retain_variables
        def use(meter, pattern):
            meter.add(1, 2)
            return pattern.sub('a', 'b'), re.sub('a', 'b', 'c'), np.add(1, 2, None)
        Loss().backward(retain_variables=False)
        torch.tensor(np.ones(3)), torch.Tensor(3), np.random.uniform(), float(torch.ones(1))
        """
    assert findings(source) == []
