"""Working programs on which a rule for types, shapes, defaults or conversions has evidence, and no proof."""

import pytest
import torch

from tests.support import findings, fixed, found, run_snippet

RULES = ["TM22", "TM5", "TM6", "TM7"]
COUNTS = "n = torch.tensor([1, 2, 3])\n"
LABELS = "t = torch.full((4,), 1)\n"
BYTES = "labels = torch.ByteTensor([3, 0, 2])\n"
GATE = "gate = nn.Parameter(torch.zeros(3))\n"
NET = "net = nn.Sequential(nn.Linear(3, 3), nn.Softmax())\n"
NORMED = "net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm2d(4))\n"
SCHEDULER = "torch.optim.lr_scheduler.StepLR(optimizer, 1)"
EPOCHS = f"s = {SCHEDULER}\nfor epoch in range(3):\n    s.step()\n    optimizer.step()\n"
UNTRACED = "def untraced(value):\n    return globals().get('missing', value)\n"

WORKING = {
    "a quotient that is cast if it is a float": (
        "2",
        COUNTS + "def look(i):\n    if i.is_floating_point():\n        i = i.round().long()\n    return x[i]\n"
        "r = look(n / 2)",
    ),
    "a quotient in a dictionary with indices": (
        "2",
        COUNTS + "batch = {k: v.cpu() for k, v in {'w': n / 2, 'i': n - 1}.items()}\nr = batch['w'], x[batch['i']]",
    ),
    "a quotient in a class that also holds indices": (
        "2",
        COUNTS + "class Box:\n    def __init__(self, v):\n        self.v = v\nr = Box(n / 2).v, x[Box(n - 1).v]",
    ),
    "a divisor that may be a float": ("1.5", COUNTS + "import numpy as np\nr = n / np.sqrt(2)"),
    "labels that are cast for one loss": (
        "2",
        LABELS + "r = F.cross_entropy(x, t), F.mse_loss(x[:, 0], t.to(x.dtype))",
    ),
    "labels of two losses": ("2", LABELS + "r = F.cross_entropy(x, t), F.mse_loss(x[:, 0], t)"),
    "labels of a loss that is chosen": (
        "2",
        LABELS + "loss = nn.NLLLoss() if len(x) else nn.MSELoss()\nr = loss(x, t)",
    ),
    "a range in another default type": ("2", "torch.set_default_dtype(torch.float64)\nr = torch.range(0, 3)"),
    "a range that requires grad": ("2", "r = torch.range(0, 3, requires_grad=True).double().tolist()"),
    "a test of the class that never held": ("1.4", "r = type(x) == torch.FloatTensor"),
    "a test of the class of a Variable": ("0.3", "r = type(Variable(x)) == torch.FloatTensor"),
    "the complement of bytes": (
        "2",
        "def flip(m):\n    return ~m if m.dtype == torch.bool else 1 - m\nr = flip(x > 0), flip((x > 0).byte())",
    ),
    "an attention mask that may be of floats": (
        "2",
        UNTRACED + "def attend(m=None):\n    if m is None:\n        m = torch.ones(4, 4).byte().triu(1)\n"
        "    layer = nn.MultiheadAttention(3, 1)\n    return layer(x, x, x, attn_mask=m)[0]\n"
        "r = attend(untraced(x @ y.t()))",
    ),
    "bytes as positions in a text": ("1.1", BYTES + "r = 'abcd'[labels[0]]"),
    "bytes as positions in an unknown list": ("1.1", BYTES + UNTRACED + "r = [untraced([*'abcd'])[i] for i in labels]"),
    "an alias of a parameter": ("2", GATE + "model.gate = torch.Tensor(gate)\nr = len(list(model.parameters()))"),
    "an alias that gets other data": ("2", "t = torch.Tensor(x)\nt.data = y\nr = x"),
    "a copy with a type of its own": ("2", "r = x.long().new_tensor(y, dtype=torch.float32)"),
    "a view of the bits": ("1.4", "r = (x.t() * 2).view(torch.int32)"),
    "a view with a keyword": ("1.4", "r = (x[:1].t() * 2).view(size=(3,))"),
    "a softmax that is run by forward": ("2", NET + "r = net(x), net.forward(x[0])"),
    "a softmax that is taken out": ("2", NET + "r = net(x), net[1](x[0])"),
    "a softmax that is broadcast": ("0.3", UNTRACED + "r = (F.softmax(untraced(x[0])) * x).t()"),
    "a bound that may be None": ("1.8", GATE + "def limit(top=None):\n    return gate.clamp(0, top)\nr = limit()"),
    "a clip of arrays too": (
        "1.8",
        GATE + "import numpy\ndef limit(t):\n    return t.clip(0, 1)\nr = limit(gate), limit(numpy.ones(2))",
    ),
    "a batch norm that is tested for": (
        "0.3",
        NORMED + "r = [isinstance(layer, nn.BatchNorm2d) for layer in net]",
    ),
    "a batch norm that is known by name": ("0.3", NORMED + "r = ['BatchNorm2d' in str(layer) for layer in net]"),
    "a batch norm with an unknown input": (
        "0.3",
        UNTRACED
        + "norm = nn.BatchNorm2d(3)\ndef flat():\n    return norm(x)\nr = norm(untraced(torch.ones(2, 3, 2, 2)))",
    ),
    "a size of the project's own": (
        "0.3",
        "class Grid:\n    def size(self):\n        return [1]\nr = len(Grid().size()) == 0",
    ),
    "a loss that may be another": (
        "0.3",
        "loss = nn.MSELoss() if not len(x) else getattr(nn, 'NLLLoss')()\nr = loss(x, torch.LongTensor([0, 1, 2, 0]))",
    ),
    "the size of an embedding": ("0.3", "r = nn.Embedding(torch.LongTensor([1, 2]).max() + 1, 2)"),
    "chunks of a weight from a function": (
        "1.4",
        "def weight():\n    return model.weight\nfor part in weight().chunk(3):\n    nn.init.zeros_(part)\n"
        "r = model.weight",
    ),
    "a size_average that is read": ("0.3", "criterion.size_average = False\nr = criterion.size_average"),
    "a group of groups of optimizers": (
        "1.8",
        "class Group:\n    def __init__(self, *parts):\n        self.parts = parts\n    def zero_grad(self):\n"
        "        for part in self.parts:\n            part.zero_grad()\n        return model.weight.grad\n"
        "r = Group(Group(optimizer)).zero_grad()",
    ),
}


def outcome(snippet):
    try:
        return repr(run_snippet(snippet, strict=False)["r"])
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(("version", "snippet"), WORKING.values(), ids=WORKING)
def test_the_safe_fixes_keep_the_result(version, snippet):
    assert outcome(fixed(snippet + "\n", version=version, select=RULES)) == outcome(snippet)


@pytest.mark.parametrize(
    ("version", "snippet", "expected"),
    [
        ("1.0", EPOCHS + "    saved = s.state_dict()", [("TM706", "unsafe")]),
        ("1.0", EPOCHS + f"    if epoch == 1:\n        s = {SCHEDULER}", [("TM706", "manual")]),
        (
            "1.8",
            "import apex\nwrapped = apex.LARC(optimizer)\nwrapped.zero_grad()\nmodel.bias.grad",
            [("TM705", "unsafe")],
        ),
        ("1.8", "import hub\nhub.AdamW(model.parameters()).zero_grad()\nmodel.bias.grad", [("TM705", "safe")]),
        ("2", "torch.set_default_device('cuda')\nr = torch.tensor(x.cpu())", [("TM221", "unsafe")]),
        ("2", "r = (x @ y.t() > 0).view(-1)", []),
        ("0.3", BYTES + "r = x[labels[0]]", []),
        ("0.3", NORMED + "r = isinstance(net[1], (nn.BatchNorm1d, nn.BatchNorm2d))", [("TM514", "safe")]),
    ],
)
def test_a_fix_is_as_safe_as_its_evidence(version, snippet, expected):
    assert found(snippet + "\n", version=version, select=RULES) == expected


def test_fractions_are_truncated_before_they_are_a_mask():
    after = fixed("soft = x.sigmoid() * 2\nr = x.masked_fill(soft.byte(), 0)\n", version="1.1")
    names = run_snippet(after)
    assert torch.equal(names["r"] == 0, names["soft"] >= 1)


@pytest.mark.parametrize(("parameter", "safety"), [("values", "unsafe"), ("values: torch.Tensor", "safe")])
def test_a_public_function_may_be_given_a_list_to_convert(parameter, safety):
    source = f"import torch\ndef convert({parameter}):\n    return torch.tensor(values)\nconvert(torch.ones(2))\n"
    every = findings({"package/__init__.py": "", "package/tools.py": source}, version="2")
    assert [(each.rule.code, each.safety.value) for each in every] == [("TM221", safety)]
