"""Graphs that are carried, stale or stored: each faulty program crashes, and once fixed trains as its reference."""

import pytest
import torch

from tests.support import PRELUDE, clean, findings, fixed, found, migrated, run, run_snippet

LBFGS = "solver = torch.optim.LBFGS(model.parameters(), lr=0.2, max_iter=3)\n"

# CUT marks where the reference detaches; the faulty program lacks it.
FAULTY = {
    "one-element list": LBFGS
    + clean("""
        held = [torch.zeros(4, 3)]
        def closure():
            solver.zero_grad()
            held[0] = torch.tanh(model(x + held[0]CUT))
            loss = criterion(held[0], y)
            loss.backward()
            return loss
        solver.step(closure)
        """),
    "global": LBFGS
    + clean("""
        memory = torch.zeros(4, 3)
        def closure():
            global memory
            solver.zero_grad()
            memory = torch.tanh(model(x + memoryCUT))
            loss = criterion(memory, y)
            loss.backward()
            return loss
        solver.step(closure)
        """),
    "closure of a plain optimizer": """
        def fit():
            carry = torch.zeros(4, 3)
            def closure():
                nonlocal carry
                carry = torch.tanh(model(x + carryCUT))
                criterion(carry, y).backward()
            for _ in range(3):
                optimizer.step(closure)
        fit()
        """,
    "attribute of the model": """
        class Echo(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.last = model, torch.zeros(4, 3)
            def forward(self, given):
                self.last = torch.tanh(self.layer(given + self.lastCUT))
                return self.last
        echo, count = Echo(), 0
        while count < 3:
            criterion(echo(x), y).backward()
            optimizer.step()
            count += 1
        """,
    "passed through a step function": """
        def step(state):
            state = torch.tanh(model(x + state))
            criterion(state, y).backward()
            optimizer.step()
            return state
        state = torch.zeros(4, 3)
        for _ in range(3):
            state = step(stateCUT)
        """,
    "first set inside the loop": """
        for step in range(3):
            if step == 0:
                state = torch.zeros(4, 3)
            state = torch.tanh(model(x + stateCUT))
            criterion(state, y).backward()
        """,
    "hidden by retain_graph": """
        state = torch.zeros(4, 3)
        for _ in range(3):
            state = torch.tanh(model(x + stateCUT))
            criterion(state, y).backward(retain_graph=True)
            optimizer.step()
        """,
    "buffer made once": """
        class Tape(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.tape = model, torch.zeros(4, 3)
            def forward(self, rows):
                self.tape = self.tapeCUT
                for i in range(4):
                    self.tape[i] = torch.tanh(self.layer(rows[i]))
                return self.tape.sum()
        tape = Tape()
        for _ in range(3):
            tape(x).backward()
        """.replace("                self.tape = self.tapeCUT\n", "CUTLINE"),
    "a teacher's output": """
        teacher = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
        goal = teacher(x)CUT
        for _ in range(3):
            criterion(model(x), goal).backward()
            optimizer.step()
        """,
    "last output as the next target": """
        class Stages:
            def __init__(self):
                self.goal = y
            def advance(self):
                out = torch.tanh(model(x))
                criterion(out, self.goal).backward()
                optimizer.step()
                self.goal = outCUT
        stages = Stages()
        for _ in range(3):
            stages.advance()
        """,
    "one fit feeds the next": """
        def fit(net, goal):
            for _ in range(2):
                out = torch.tanh(net(x))
                criterion(out, goal).backward()
            return out
        first = fit(nn.Linear(3, 3), y)CUT
        fit(model, first)
        """,
    "a target stored ahead of its backward": """
        goals = [y]
        for _ in range(3):
            goal = goals[-1]
            guess = torch.tanh(model(x))
            goals.append(guessCUT)
            criterion(guess, goal).backward()
        """,
    "a table of targets": """
        table = {0: y}
        for stage in range(1, 4):
            guess = torch.tanh(model(x))
            criterion(guess, table[stage - 1]).backward()
            optimizer.step()
            table[stage] = guessCUT
        """,
}


@pytest.mark.parametrize("program", FAULTY.values(), ids=FAULTY)
def test_fault_is_repaired(program):
    faulty = program.replace("CUTLINE", "").replace("CUT", "")
    reference = program.replace("CUTLINE", "                self.tape = self.tape.detach()\n").replace(
        "CUT", ".detach()"
    )
    with pytest.raises(RuntimeError, match=r"a second time|inplace operation"):
        run_snippet(faulty)
    result = fixed(faulty, unsafe=True)
    got, expected = run_snippet(result, strict=False)["model"], run_snippet(reference, strict=False)["model"]
    torch.testing.assert_close((got.weight, got.weight.grad), (expected.weight, expected.weight.grad))
    assert "retain_graph" not in result
    assert ("LBFGS evaluations" in result) == ("LBFGS" in faulty)


@pytest.mark.parametrize("start", ["None", "(torch.zeros(1, 2), torch.zeros(1, 2))"])
def test_lstm_state_is_cut_between_batches(start):
    program = f"""
        rnn, state = nn.LSTM(3, 2), {start}
        for batch in (x, y, x):
            out, state = rnn(batch, state)
            out.sum().backward()
            CUT
        """
    reference = run_snippet(program.replace("CUT", "state = (state[0].detach(), state[1].detach())"))
    got = run_snippet(fixed(program.replace("CUT", "pass")))
    torch.testing.assert_close(got["rnn"].weight_hh_l0.grad, reference["rnn"].weight_hh_l0.grad)


def test_state_in_another_module_is_cut_in_the_training_loop():
    cell = """
        import torch
        class Cell(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.mix, self.h = torch.nn.Linear(3, 3), torch.zeros(3)
            def forward(self, row):
                self.h = torch.tanh(self.mix(row + self.h))
                return self.h
        """
    main = "from cell import Cell\nnet = Cell()\nfor b in (x, y):\n    sum(net(r).sum() for r in b).backward()\n"
    result = migrated({"cell.py": cell, "main.py": PRELUDE + main})
    assert result["cell.py"] == clean(cell)
    assert "    net.h = net.h.detach()\n" in result["main.py"]
    run(result["main.py"].replace("from cell import Cell\n", result["cell.py"]))


def test_missing_nonlocal_and_the_graph_behind_it():
    result = fixed(f"""
        {LBFGS.strip()}
        def fit():
            h = torch.zeros(4, 3)
            def closure():
                h = torch.tanh(model(x + h))
                loss = criterion(h, y)
                loss.backward()
                return loss
            solver.step(closure)
        fit()
        """)
    assert "nonlocal h\n" in result
    assert run_snippet(result, strict=False)["model"].weight.grad.any()


def test_forward_outside_a_training_loop_moves_in():
    result = fixed(
        "out = model(x)\nfor _ in range(3):\n    criterion(out, y).backward()\n    optimizer.step()\n", unsafe=True
    )
    assert result.startswith("for _ in range(3):\n    out = model(x)\n")


def test_retain_graph_stays_for_a_second_loss():
    result = fixed(
        """
        h = torch.zeros(4, 3)
        for _ in range(3):
            h = torch.tanh(model(x + h))
            h.sum().backward(retain_graph=True)
            criterion(h, y).backward()
            optimizer.step()
        """,
        unsafe=True,
    )
    assert "retain_graph=True" in result
    run_snippet(result)


def test_step_order_names_the_forward_pass_and_the_backward():
    source = PRELUDE + clean("""
        actor = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
        score = model(actor(x))
        criterion(score, y).backward(retain_graph=True)
        optimizer.step()
        (-score.mean()).backward()
        """)
    (finding,) = findings(source, select=["TM415"])
    lines = source.splitlines()
    assert [lines[end.line - 1] for end in finding.related] == ["score = model(actor(x))", "(-score.mean()).backward()"]
    with pytest.raises(RuntimeError, match="inplace operation"):
        run(source)


@pytest.mark.parametrize(
    "keeping",
    [
        "log.append(loss)",
        "log.append((step, loss))",
        "log += [loss]",
        "total = total + loss * 4",
        "by_step[step] = loss",
    ],
)
def test_logged_loss_loses_its_graph(keeping):
    result = fixed(f"""
        log, total, by_step = [], 0, dict()
        for step in range(2):
            loss = criterion(model(x), y)
            loss.backward()
            {keeping}
        """)
    names = run_snippet(result)
    kept = [*names["log"], *names["by_step"].values(), names["total"]]
    tensors = [t for item in kept for t in (item if isinstance(item, tuple) else [item]) if torch.is_tensor(t)]
    assert tensors
    assert not any(t.requires_grad for t in tensors)


CORRECT = {
    "detached each round": """
        h = torch.zeros(4, 3)
        for _ in range(3):
            h = torch.tanh(model(x + h))
            h.sum().backward()
            h = h.detach()
        """,
    "detached in place": """
        h = torch.zeros(4, 3)
        for _ in range(3):
            h.detach_()
            h = torch.tanh(model(x + h))
            h.sum().backward()
        """,
    "truncated every other step": """
        h, loss = torch.zeros(4, 3), 0
        for t in range(4):
            h = torch.tanh(model(x + h))
            loss = loss + h.sum()
            if t % 2:
                loss.backward()
                h, loss = h.detach(), 0
        """,
    "cut by a recursive helper": """
        def cut(state):
            return state.detach() if torch.is_tensor(state) else tuple(cut(part) for part in state)
        rnn, state = nn.LSTM(3, 2), (torch.zeros(1, 2), torch.zeros(1, 2))
        for _ in range(3):
            out, state = rnn(x, cut(state))
            out.sum().backward()
        """,
    "cut by a helper that cannot be seen": """
        import operator
        cut = operator.methodcaller('detach')
        h = torch.zeros(4, 3)
        for _ in range(3):
            h = cut(h)
            h = torch.tanh(model(x + h))
            h.sum().backward()
        """,
    "a total that is read through an unknown object": """
        class Episode:
            def __init__(self):
                self.total = 0
            def play(self):
                for row in x:
                    self.total += model(row).sum()
                print(self.total.item())
        episode = Episode()
        episode.play()
        globals()['episode'].total.backward()
        """,
    "reset by a method": """
        class Echo(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = model
            def reset(self):
                self.last = torch.zeros(3)
            def forward(self, row):
                self.last = torch.tanh(self.layer(row + self.last))
                return self.last
        echo = Echo()
        for _ in range(3):
            echo.reset()
            sum(echo(row).sum() for row in x).backward()
        """,
    "a total that a caller backpropagates": """
        def episode():
            total = 0
            for row in x:
                total += model(row).sum()
            return total
        episode().backward()
        """,
    "a list whose newest item is the loss": """
        losses = []
        for _ in range(3):
            losses.append(criterion(model(x), y))
            losses[-1].backward()
        """,
    "a total that travels by builtins": """
        total, other = 0, 0
        for row in x:
            total += model(row).sum()
            other += model(row).mean()
        dict(loss=total)['loss'].backward()
        setattr(criterion, 'kept', other)
        criterion.kept.backward()
        """,
    "a list that is emptied": """
        pending = []
        for step in range(4):
            pending.append(criterion(model(x), y))
            if step % 2:
                sum(pending).backward()
                del pending[:]
        """,
    "a total handed to other code": """
        import operator
        total = 0
        for row in x:
            total += model(row).sum()
        operator.methodcaller('backward')(total)
        """,
    "a separate graph for each item": """
        losses = [criterion(model(x), goal) for goal in (x, y)]
        for loss in losses:
            loss.backward()
        """,
    "the usual GAN": """
        maker = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
        for _ in range(2):
            fake = maker(x)
            model(fake.detach()).mean().backward()
            optimizer.step()
            model(fake).mean().backward()
        """,
}


@pytest.mark.parametrize("correct", CORRECT.values(), ids=CORRECT)
def test_working_code_is_not_flagged(correct):
    run_snippet(correct)
    assert found(correct) == []
