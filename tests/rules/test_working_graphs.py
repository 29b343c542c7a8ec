"""Working programs that look like a fault or an old idiom, and whose results the safe fixes must keep."""

import pytest

from tests.support import fixed, found, run_snippet

PROGRAMS = {
    "a helper clamps a saved activation": """
        def clip(t):
            t.data.clamp_(-0.1, 0.1)
        h = torch.sigmoid(model(x))
        clip(h)
        h.sum().backward()
        print(model.weight.grad)
        """,
    "a helper assigns to a saved activation": """
        def q(t):
            t.data = t.data.round()
            return t
        h = torch.sigmoid(model(x))
        q(h).sum().backward()
        print(model.weight.grad)
        """,
    "a helper writes through an alias of a saved activation": """
        h = torch.sigmoid(model(x))
        def post(t):
            d = t.data
            d[d > 0.5] = 1
            return t
        post(h).sum().backward()
        print(model.weight.grad)
        """,
    "a step between a weight's data and its backward": """
        l = F.linear(model(x), model.weight.data).sum()
        model(x).sum().backward()
        optimizer.step()
        l.backward()
        print(model.weight.grad)
        """,
    "a write to a tensor from inference mode": """
        @torch.inference_mode()
        def pred(t):
            return model(t)
        o = pred(x)
        o.data.clamp_(0, 1)
        print(o)
        """,
    "a write to an alias of a tensor from inference mode": """
        with torch.inference_mode():
            t = model(x)
        l = (model(x) * t.data.clone()).sum()
        l.backward()
        d = t.data
        d += 1
        print(model.weight.grad)
        """,
    "a write to a sparse gradient": """
        e = nn.Embedding(3, 2, sparse=True)
        e(torch.tensor([0])).sum().backward()
        e.weight.grad.data.mul_(2)
        print(e.weight.grad)
        """,
    "the result of a write becomes a leaf": """
        buf = torch.zeros(3)
        o = buf.data.fill_(1)
        o.requires_grad = True
        print(buf)
        """,
    "the result of a write is reshaped": """
        model.bias.data.fill_(1).unsqueeze_(0)
        print(model.bias.shape)
        """,
    "an assigned tensor keeps its own identity": """
        a = torch.zeros(3)
        a.data = x
        a.data = y
        print(x)
        """,
    "an array widens the assigned value": """
        import numpy as np
        w = torch.randn(3, requires_grad=True)
        w.data = w.data * np.ones((2, 3))
        print(w)
        """,
    "a complex factor widens the assigned value": """
        w = torch.ones(3, requires_grad=True)
        w.data = w.data * 1j
        print(w)
        """,
    "the shape of an array is data to new": """
        import numpy as np
        a = np.ones((2, 3))
        print(model.weight.data.new(a.shape).zero_())
        """,
    "an element is used as a number and as a tensor": """
        import pickle
        r = pickle.loads(pickle.dumps(x)).max(1)[1]
        k = torch.abs(r).data[0]
        print("abc"[k], F.one_hot(k, 3))
        """,
    "a namedtuple with a field called data": """
        from collections import namedtuple
        B = namedtuple("B", "data label")
        dl = torch.utils.data.DataLoader([B(x[0], 1), B(x[1], 1)], batch_size=2)
        for b in dl:
            print(model(b.data.float()))
        """,
    "the other arm of a joined type test": """
        def f(t, keep):
            if isinstance(t, Variable) and keep:
                return t
            else:
                return Variable(t)
        print(f(model(x), False).requires_grad)
        """,
    "a type test that has never passed": """
        def f(t):
            if type(t) == Variable:
                t = t.data
            return t * 2
        f(model(x)).sum().backward()
        print(model.weight.grad)
        """,
    "a mapped Variable becomes a leaf": """
        a, b = map(Variable, (x, y))
        a.requires_grad = True
        print(x.requires_grad)
        """,
    "Variable in a list of functions": """
        import functools
        print(functools.reduce(lambda t, f: f(t), [Variable], model(x)))
        """,
    "Variable is called and tested for": """
        def f(t, cls=Variable):
            return t if isinstance(t, cls) else cls(torch.tensor(t))
        print(f(x), f([1.0]))
        """,
    "a setting called volatile is read": """
        import json
        from types import SimpleNamespace
        cfg = json.loads('{"volatile": true}', object_hook=lambda d: SimpleNamespace(**d))
        print(x * 2 if cfg.volatile else x)
        """,
    "a setting called volatile is set": """
        import argparse, pickle
        s = pickle.loads(pickle.dumps(argparse.Namespace()))
        s.volatile = True
        print(vars(s))
        """,
    "the flag is read without grad": """
        with torch.no_grad():
            print(x.volatile)
        """,
    "a caller out of sight passes volatile": """
        class A:
            def get(self, t, volatile=False):
                return t
        print(getattr(A(), "get")(x, volatile=True))
        """,
    "a helper adds a penalty in place": """
        seen = []
        def add_pen(l):
            l += model.bias.pow(2).sum()
            seen.append(l)
        for r, g in zip(x, y):
            l = criterion(model(r), g)
            add_pen(l)
            l.backward()
        print(model.bias.grad)
        """,
    "a stored loss gets a penalty in place": """
        logs = {}
        hist = []
        for r, g in zip(x, y):
            l = criterion(model(r), g)
            hist.append(l)
            hist[-1] += model.bias.pow(2).sum()
            l.backward()
        print(model.bias.grad)
        """,
    "a backward with inputs leaves a stored graph": """
        goals = [y]
        head = nn.Linear(3, 3)
        for _ in range(3):
            out = model(x).tanh()
            criterion(head(out), goals[-1]).backward(inputs=list(head.parameters()))
            goals.append(out)
        goals[-1].sum().backward()
        print(model.bias.grad)
        """,
    "a backward with inputs leaves a carried graph": """
        h = torch.zeros(4, 3)
        head = nn.Linear(3, 3)
        for i in range(4):
            h = torch.tanh(model(x + h))
            criterion(head(h), y).backward(inputs=list(head.parameters()))
        h.sum().backward()
        print(model.weight.grad)
        """,
    "a state is reset to a trained value": """
        h0 = torch.zeros(4, 3, requires_grad=True)
        h = torch.zeros(4, 3)
        for done in [True, True, True]:
            h = torch.tanh(model(x + h))
            criterion(h, y).backward()
            if done:
                h = h0 * 1
        print(h0.grad)
        """,
    "a read in an arm of an expression": """
        best = 0
        def f(resume=False):
            best = best if resume else 5
            return best
        print(f(), best)
        """,
    "a read after or": """
        best = 0
        def f(first=True):
            best = first or best
            return best
        print(f(), best)
        """,
    "a read in a generator": """
        w = torch.ones(1)
        def f():
            g = (w * i for i in range(2))
            w = 2
            return list(g)
        print(f(), w)
        """,
    "a global in a method of a local class": """
        w = torch.ones(3, requires_grad=True)
        def outer():
            w = 5
            class A:
                def f(self):
                    global w
                    return w
            return A().f()
        print(outer())
        """,
}


def printed(snippet):
    return run_snippet(snippet, strict=False)["stdout"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_safe_fixes_keep_the_output(name):
    assert printed(fixed(PROGRAMS[name], version="2.0")) == printed(PROGRAMS[name])


@pytest.mark.parametrize(
    "snippet",
    [
        """
        print(torch.sqrt(model(Variable(x)).data.pow(2).sum()))
        """,
        """
        import pickle
        net = pickle.loads(pickle.dumps(model))
        h = Variable(torch.zeros(4, 3))
        for _ in range(2):
            h = Variable(h)
            h = torch.tanh(net(x + h) + h)
            h.sum().backward()
        print(net.weight.grad)
        """,
    ],
)
def test_code_that_is_later_than_it_looks_keeps_its_output(snippet):
    assert printed(fixed(snippet, version="0.3")) == printed(snippet)


def test_volatile_from_an_object_of_the_project_turns_grad_off():
    snippet = """
        class Options:
            def __init__(self, volatile):
                self.volatile = volatile
        options = Options(True)
        print(model(Variable(x, volatile=options.volatile)).requires_grad)
        """
    assert printed(fixed(snippet, version="0.3")) == "False\n"


def test_a_total_that_starts_as_a_leaf_is_not_summed_without_grad():
    snippet = """
        penalty = torch.tensor(0.0, requires_grad=True)
        for p in model.parameters():
            penalty += p.sum()
        penalty.backward()
        """
    assert found(snippet) == [("TM403", "manual")]


def test_a_comparison_in_place_keeps_its_dtype():
    snippet = """
        h = torch.sigmoid(model(x))
        loss = h.sum()
        h.gt_(0.5)
        loss.backward()
        print(h.dtype)
        """
    assert printed(fixed(snippet)) == "torch.float32\n"


def test_a_carried_state_is_cut_before_its_reset_to_a_trained_value():
    snippet = """
        start = torch.zeros(4, 3, requires_grad=True)
        h = torch.zeros(4, 3)
        for done in (False, True, False):
            h = torch.tanh(model(x + h))
            criterion(h, y).backward()
            if done:
                h = start
        print(start.grad is not None)
        """
    assert printed(fixed(snippet)) == "True\n"
