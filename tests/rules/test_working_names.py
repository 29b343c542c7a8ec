"""Programs that look like the target of a rule for names, libraries or Python 2, and that a safe fix must not harm."""

import pytest
import torch

from tests.support import PRELUDE, clean, findings, fixed, found, migrated, run, run_snippet

CURRENT = {
    "addmm of a backend": """
        def f(ops, a):
            return ops.addmm(a, a, torch.eye(3)) + ops.addcmul(a, a, a)
        out = f(__import__('torch'), x).sum()
        """,
    "sub of a pattern": """
        import re
        things = {'p': re.compile('a'), 't': x}
        def get(k):
            return things[k]
        out = get('p').sub('b', 'aa')
        """,
    "a loss's flag from a dictionary": """
        cfg = dict(__import__('json').loads('{}'))
        out = F.mse_loss(x, y, size_average=cfg.get('size_average'))
        """,
    "a loss's flag from the command line": """
        import argparse
        p = argparse.ArgumentParser()
        p.add_argument('--size_average', default=None)
        args = p.parse_args([])
        out = F.mse_loss(x, y, size_average=args.size_average)
        """,
    "steps counted in a group": """
        class Warm(torch.optim.Adam):
            def __init__(self, params):
                super().__init__(params)
                for group in self.param_groups:
                    group['step'] = 0
            def step(self):
                for group in self.param_groups:
                    group['step'] += 1
                    group['lr'] = [0.1, 0.2][group['step']]
                super().step()
        o = Warm(model.parameters())
        model(x).sum().backward()
        o.step()
        out = model.bias
        """,
    "return_complex among the options": """
        cfg = dict(n_fft=4, window=torch.ones(4), return_complex=True)
        spec = torch.stft(x.view(-1), **cfg)
        out = torch.istft(spec, 4, window=torch.ones(4)).sum()
        """,
    "a mask from one part": """
        def enhance(spec):
            mask = torch.view_as_real(spec)[..., 0].sigmoid()
            return torch.istft(spec * mask, 4, window=torch.ones(4))
        out = enhance(eval('torch.ones(3, 5) * 1j')).sum()
        """,
    "one part cast to complex": """
        pairs = torch.stack([x[:3], y[:3]], -1)
        z = pairs[..., 0].to(torch.cfloat)
        out = torch.istft(z, 4, window=torch.ones(4)).sum()
        """,
    "pairs from one caller only": """
        def inv(spec):
            return torch.istft(spec, 4, window=torch.ones(4))
        def old(a):
            return inv(torch.stack([a, a], -1))
        out = inv(eval('torch.ones(3, 5) * 1j')).sum()
        """,
    "a module's own stft": """
        class Codec(nn.Module):
            def stft(self, a):
                return a
            def istft(self, a):
                return a
        def f(codec):
            codec = codec.float()
            return codec.istft(codec.stft(x)[:, 1])
        out = f(eval('Codec()')).sum()
        """,
    "two complex channels": """
        def f(a, b):
            return torch.istft(torch.stack([a, b], dim=-1).permute(2, 0, 1), 4)
        z = eval('torch.stft(x.view(-1), 4, return_complex=True)')
        out = f(z, z).sum()
        """,
    "an optional index": """
        device = 'cuda' if torch.cuda.is_available() else 'cpu'
        table = torch.arange(4.0)
        def pick(idx=None):
            return table[idx]
        out = pick(), pick(torch.tensor([1]).to(device))
        """,
    "the index of a data set": """
        device = 'cuda' if torch.cuda.is_available() else 'cpu'
        class D(torch.utils.data.Dataset):
            def __init__(self):
                self.t = torch.arange(4.0)
            def __len__(self):
                return 4
            def __getitem__(self, i):
                return self.t[i]
        d = D()
        out = (
            d.__getitem__(torch.tensor([1]).to(device)),
            d[torch.tensor([1]).to(device)],
            list(torch.utils.data.DataLoader(d)),
        )
        """,
    "apply of an instance": """
        class R(torch.autograd.Function):
            def forward(ctx, a):
                return a.round()
            def backward(ctx, g):
                return g
        out = R().apply(x).sum()
        """,
    "apply of a class in a table": """
        class R(torch.autograd.Function):
            def forward(ctx, a):
                return a.round()
            def backward(ctx, g):
                return g
        KINDS = {'r': R}
        out = KINDS['r'].apply(x).sum()
        """,
    "apply in a class method": """
        class R(torch.autograd.Function):
            def forward(ctx, a):
                return a.round()
            def backward(ctx, g):
                return g
            @classmethod
            def run(cls, a):
                return cls.apply(a)
        out = R.run(x).sum()
        """,
    "apply out of sight": """
        class R(torch.autograd.Function):
            def forward(ctx, a):
                return R.helper(a)
            def backward(ctx, g):
                return g
            def helper(a):
                return a.round()
        out = globals()['R'].apply(x).sum()
        """,
    "xrange in an unused function": """
        def unused(n):
            for i in xrange(n):
                print(i)
        def accuracy(hits, total):
            return hits / total
        out = accuracy(3, 4)
        """,
    "raw_input in a branch": """
        def accuracy(hits, total, debug=False):
            if debug:
                raw_input('go?')
            return hits / total
        out = accuracy(3, 4)
        """,
    "an xrange of its own": """
        def xrange(n):
            return range(n)
        out = len(xrange(3)) / 4
        """,
    "a print to a file that never runs": """
        import sys
        def log(m):
            print >> sys.stderr, m
        out = 3 / 4
        """,
    "an iterator that is advanced": """
        import itertools
        def check(v):
            return isinstance(v, basestring)
        pairs = zip(itertools.count(), [1, 2])
        out = next(pairs)
        """,
    "the next member of an archive": """
        import tarfile, io
        b = io.BytesIO()
        tarfile.open(fileobj=b, mode='w').close()
        b.seek(0)
        tar = tarfile.open(fileobj=b)
        out = tar.next()
        """,
    "reduce from a star import": """
        from torch.distributed import *
        out = reduce.__module__
        """,
    "a threshold with verbose in its name": """
        def make(verbose_threshold=1e-3):
            return torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, 'min', 0.1, 10, verbose_threshold)
        out = make().threshold
        """,
}
OLD = {
    "out of an array": """
        import numpy as np
        def f(t):
            v = t.view(np.float64)
            return v.clip(0, 1, out=v), v.argmax(0, out=np.zeros((), int))
        out = f(eval('np.ones(2)'))
        """,
    "a helper that also halves floats": """
        def half(v):
            return v / 2
        def g():
            return x.view(half(24))
        out = half(0.5)
        """,
    "a share or a count": """
        def crop(t, size):
            if isinstance(size, float):
                size = int(size * len(t))
            return t[:size]
        out = crop(x, 1 / 2).shape
        """,
    "a quotient that is rounded up": """
        n = 7
        k = n / 2
        if k % 1:
            k = int(k) + 1
        out = x[:k].shape
        """,
    "a module's own fft": """
        def f(plan):
            plan = plan.float()
            return plan.fft(2)
        class P(nn.Module):
            def fft(self, n):
                return n
        out = f(eval('P()'))
        """,
    "a norm that is used as a tensor": """
        model(x).sum().backward()
        norm = nn.utils.clip_grad_norm(model.parameters(), 0.25)
        out = norm.item()
        """,
}
FUNCTIONS = {
    "state that the first call sets": """
        class R(torch.autograd.Function):
            def __init__(self):
                self.first = None
            def forward(self, a):
                if self.first is None:
                    self.first = a.clone()
                return a - self.first
            def backward(self, g):
                return g
        r = R()
        r(x)
        out = r(y).abs().sum() > 0
        """,
    "a list that grows": """
        class R(torch.autograd.Function):
            def __init__(self):
                self.seen = []
            def forward(self, a):
                self.seen.append(1)
                return a * len(self.seen)
            def backward(self, g):
                return g
        r = R()
        r(x)
        out = torch.equal(r(x), 2 * x)
        """,
    "noise that is drawn once": """
        class R(torch.autograd.Function):
            def __init__(self, n):
                self.noise = torch.randn(n)
            def forward(self, a):
                return a + self.noise
            def backward(self, g):
                return g
        r = R(3)
        out = torch.equal(r(x), r(x))
        """,
}
CONVERTED = {
    "an attribute of the class": """
        class R(torch.autograd.Function):
            scale = 2
            def forward(self, a):
                return a * self.scale
            def backward(self, g):
                return g * self.scale
        R()(model(x)).sum().backward()
        out = model.bias.grad
        """,
    "a backward that calls the class": """
        class R(torch.autograd.Function):
            def forward(self, a):
                return a.flip(0)
            def backward(self, g):
                return R()(g)
        R()(model(x)).sum().backward()
        out = model.bias.grad
        """,
    "a second base": """
        class H:
            def twice(self, a):
                return a * 2
        class R(torch.autograd.Function, H):
            def forward(self, a):
                return self.twice(a)
            def backward(self, g):
                return self.twice(g)
        R()(model(x)).sum().backward()
        out = model.bias.grad
        """,
    "a tuple of one gradient": """
        class R(torch.autograd.Function):
            def __init__(self, k):
                self.k = k
            def forward(self, a):
                return a * self.k
            def backward(self, g):
                grads = (g * self.k,)
                return grads
        R(2)(model(x)).sum().backward()
        out = model.bias.grad
        """,
}
TORCHVISION = {
    "grey at random": """
        from torchvision import transforms as T
        t = T.Compose([T.RandomGrayscale(), T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4))])
        """,
    "a lambda that adds channels": """
        from torchvision import transforms as T
        t = T.Compose(
            [
                T.Grayscale(),
                T.ToTensor(),
                T.Lambda(lambda a: a.tile(3, 1, 1)),
                T.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4)),
            ]
        )
        """,
    "a variable number of channels": """
        from torchvision import transforms as T, datasets
        def f(channels):
            t = T.Compose([T.Grayscale(channels), T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4))])
            return datasets.MNIST('.', transform=t)
        """,
    "an unknown transform": """
        from torchvision import transforms as T, datasets
        from helpers import ToRGB
        t = T.Compose([ToRGB(), T.ToTensor(), T.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4))])
        d = datasets.MNIST('.', transform=t)
        """,
    "means that may come from elsewhere": """
        from torchvision import transforms as T, datasets
        def f(cfg, kind):
            mean = cfg.mean if cfg.mean else (0.5, 0.5, 0.5)
            t = T.Compose([T.ToTensor(), T.Normalize(mean, (0.5, 0.5, 0.5))])
            return datasets.MNIST('.', transform=t) if kind else datasets.CIFAR10('.', transform=t)
        """,
    "a subclass that splits its data": """
        from torchvision import datasets
        class Split(datasets.CIFAR10):
            def __init__(self, root):
                super().__init__(root)
                self.train_data, self.test_data = self.data[:40000], self.data[40000:]
        """,
    "labels beside the targets": """
        from torchvision import datasets
        d = datasets.CIFAR10('.')
        d.train_labels = [0 for t in d.targets]
        """,
    "another library's data set": """
        from torchvision import datasets
        import otherlib
        def f(k):
            d = datasets.MNIST('.') if k else otherlib.Digits()
            return d.train_labels
        """,
    "a subclass's property": """
        from torchvision import datasets
        class Noisy(datasets.MNIST):
            @property
            def train_labels(self):
                return self.targets.roll(1)
        a = Noisy('.').train_labels
        """,
}


def converted(program):
    return run(migrated(PRELUDE + clean(program), version="0.3"))["out"]


def outcome(program):
    return repr(run_snippet(program, strict=False)["out"])


@pytest.mark.parametrize("name", CURRENT)
def test_current_code_gives_the_same_result(name):
    assert outcome(fixed(CURRENT[name])) == outcome(CURRENT[name])


@pytest.mark.parametrize("name", OLD)
def test_old_code_that_still_works_gives_the_same_result(name):
    version = "0.4" if "clip_grad_norm" in OLD[name] else "0.3"
    assert outcome(fixed(OLD[name], version=version)) == outcome(OLD[name])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_stored_function_keeps_its_state(name):
    assert converted(FUNCTIONS[name])


@pytest.mark.parametrize("name", CONVERTED)
def test_an_old_function_gives_its_gradient(name):
    gradient = 4.0 if "flip" in CONVERTED[name] else 8.0
    assert torch.equal(converted(CONVERTED[name]), torch.full((3,), gradient))


@pytest.mark.parametrize("name", TORCHVISION)
def test_no_safe_fix_touches_working_torchvision_code(name):
    assert not [code for code, safety in found(TORCHVISION[name]) if safety == "safe"]


def test_none_only_fills_the_place_of_a_loss_s_flag():
    assert found("criterion = nn.CrossEntropyLoss(None, None, 0)\n") == []


def test_a_division_is_rounded_where_a_builtin_of_python_2_leads_to_it():
    program = "def half(n):\n    return n / 2\nfor i in xrange(4):\n    out = half(i)\n"
    assert outcome(fixed(program)) == "1"


@pytest.mark.parametrize("owner", ["x.to_sparse()", "Store()"])
def test_values_that_are_no_dictionary_s_stay_as_they_are(owner):
    program = f"print 'a'\nclass Store:\n    def values(self):\n        return x\nout = {owner}.values().sum()\n"
    assert "list(" not in fixed(program)


def test_an_import_stays_absolute_where_a_script_beside_it_needs_that():
    files = {
        "nets/__init__.py": "",
        "nets/layers.py": "import torch\nWIDTH = 3\n",
        "nets/model.py": "import torch\nfrom layers import WIDTH\n",
        "main.py": "import torch\nimport nets.model\n",
    }
    assert "from .layers" in migrated(files, version="0.3")["nets/model.py"]
    files["nets/train.py"] = "import model\nif __name__ == '__main__':\n    print(model.WIDTH)\n"
    assert [(f.rule.code, f.safety.value) for f in findings(files, version="0.3")] == [("TM007", "unsafe")]


def test_the_first_gpu_does_not_stand_for_the_current_one():
    program = """
        device = torch.device('cuda:0' if torch.cuda.is_available() else 'cpu')
        if torch.cuda.device_count() > 1:
            torch.cuda.set_device(1)
        z = x.cuda()
        """
    assert "x.to(DEVICE)" in fixed(program, select=["TM881"])
