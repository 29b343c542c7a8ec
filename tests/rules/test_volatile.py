"""`volatile`: evaluation must build no graph, and training must keep its own."""

import pytest

from tests.support import PRELUDE, clean, fixed, found, migrated, run_snippet

# Each leaves a result of evaluation in `evaluated` and one of training in `trained`.
PROGRAMS = {
    "flag through two helpers": """
        def to_var(t, volatile=False):
            return Variable(t, volatile=volatile)
        def batch(volatile=False):
            return to_var(x, volatile), to_var(y, volatile=volatile)
        trained = criterion(model(batch()[0]), y)
        a, b = batch(volatile=True)
        evaluated = criterion(model(a), b)
        """,
    "one branch of a shared loop": """
        results = {}
        for phase in ('train', 'val'):
            if phase == 'train':
                given = Variable(x)
            else:
                given = Variable(x, volatile=True)
            results[phase] = loss = model(given).sum()
            if phase == 'train':
                loss.backward()
        trained, evaluated = results['train'], results['val']
        """,
    "a flag that is no bool": """
        def epoch(opt):
            return model(Variable(x, volatile=not opt))
        trained, evaluated = epoch(optimizer), epoch(None)
        """,
    "branch in a helper": """
        def wrap(t, testing):
            if testing:
                return Variable(t, volatile=True)
            return Variable(t)
        trained = model(wrap(x, False))
        evaluated = model(wrap(x, True))
        """,
    "attribute": """
        v = Variable(x)
        trained = model(v)
        w = Variable(y)
        w.volatile = True
        evaluated = model(w)
        """,
    "a target inside the training loop": """
        for _ in range(2):
            trained = model(Variable(x))
            evaluated = model(Variable(y, volatile=True))
            criterion(trained, Variable(evaluated.data)).backward()
        """,
    "an attribute that training also sets": """
        class Task:
            def train(self):
                self.given = Variable(x)
                self.out = model(self.given)
                self.out.sum().backward()
                return self.out
            def test(self):
                self.given = Variable(x, volatile=True)
                self.out = model(self.given)
                return self.out
        trained, evaluated = Task().train(), Task().test()
        """,
    "frozen features inside a trained model": """
        class Captioner(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.head = nn.Linear(3, 3), model
            def forward(self, images):
                self.features = self.body(images)
                return self.head(Variable(self.features.data))
        net = Captioner()
        trained = net(Variable(x, volatile=True))
        trained.sum().backward()
        evaluated = net.features
        """,
    "a helper that trains on request": """
        def step(given, learn):
            loss = model(given).sum()
            if learn:
                loss.backward()
            return loss
        trained = step(Variable(x), True)
        evaluated = step(Variable(x, volatile=True), False)
        """,
    "a wrapper that passes its keywords on": """
        wrap = lambda *args, **kwargs: Variable(*args, **kwargs).float()
        trained = model(wrap(x))
        evaluated = model(wrap(x, volatile=True))
        """,
    "a target from code that cannot be seen": """
        trained = model(x)
        evaluated = globals()['model'](y)
        evaluated.volatile = False
        """,
    "a branch ahead of a helper that trains on request": """
        def step(given, learn):
            loss = model(given).sum()
            if learn:
                loss.backward()
            return loss
        def epoch(learn):
            given = Variable(x)
            if not learn:
                given = Variable(x, volatile=True)
            loss = step(given, learn)
            results.append(loss[None])
        results = []
        epoch(True), epoch(False)
        trained, evaluated = results
        """,
    "one line": """
        def predict(t): return model(Variable(t, volatile=True))
        trained = model(x); evaluated = predict(x)
        """,
    "a generator of batches": """
        def batches(testing):
            for t in (x, y):
                yield Variable(t, volatile=testing)
        for given in batches(False):
            trained = model(given)
        for given in batches(True):
            evaluated = model(given)
        """,
    "mode of the module": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = model
            def forward(self, t):
                return self.layer(Variable(t, volatile=not self.training))
        trained, evaluated = Net()(x), Net().eval()(x)
        """,
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_only_evaluation_loses_its_graph(program):
    result = fixed(program, version="0.3")
    names = run_snippet(result)
    assert (names["trained"].requires_grad, names["evaluated"].requires_grad) == (True, False)
    assert "volatile" not in result


HELPER = "from torch.autograd import Variable\ndef load(t):\n    return Variable(t, volatile=True)\n"


def test_block_goes_to_the_caller_in_another_file():
    result = migrated(
        {"data.py": HELPER, "main.py": PRELUDE + "from data import load\nz = model(load(x))\n"}, version="0.3"
    )
    assert result["data.py"] == "def load(t):\n    return t\n"
    assert result["main.py"].endswith("with torch.no_grad():\n    z = model(load(x))\n")


def test_flag_stays_if_its_caller_may_not_be_changed():
    files = {"data.py": HELPER, "main.py": PRELUDE + "from data import load\nz = model(load(x))\n"}
    assert migrated(files, ["data.py"], version="0.3") == files


def test_value_that_leaves_the_project_gets_a_note():
    assert "# TODO(torch-migrate): TM111" in migrated(HELPER)


def test_flag_that_today_is_trained_through_is_left_to_the_author():
    snippet = "loss = model(Variable(x, volatile=True)).sum()\nloss.backward()\nprint(loss.item())\n"
    assert ("TM111", "manual") in found(snippet)
    assert fixed(snippet, unsafe=True) == snippet


def test_statement_that_also_trains_is_not_wrapped():
    snippet = "loss = criterion(model(x), Variable(model(Variable(y, volatile=True)).data))\nloss.backward()\n"
    assert run_snippet(fixed(snippet, version="0.3"), strict=False)["model"].weight.grad.any()


def test_training_between_two_evaluations_stays_outside():
    result = fixed(
        """
        v = Variable(x, volatile=True)
        a = model(v)
        model(y).sum().backward()
        b = model(v)
        """,
        version="0.3",
    )
    assert result == clean("""
        v = x
        with torch.no_grad():
            a = model(v)
        model(y).sum().backward()
        with torch.no_grad():
            b = model(v)
        """)
