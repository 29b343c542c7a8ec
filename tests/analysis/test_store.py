"""Answers depend on the files alone: not on the order of the questions, nor on the edits that led to the files."""

import pytest

from tests.analysis.support import analysed, answers
from tests.support import CORPUS, MAIN, PRELUDE
from torch_migrate_codemods.analysis.store import Store
from torch_migrate_codemods.syntax.document import Document

PROGRAMS = sorted(CORPUS.glob("cases/*/*/before.py"))
ORDER_SENSITIVE = """
import math
import torch

def timing_signal(length, low=1.0, high=1.0e4):
    steps = torch.arange(length).float()
    return low * torch.exp(steps * -math.log(high / low))

def repackage(state):
    if isinstance(state, torch.Tensor):
        return state.detach()
    return tuple(repackage(part) for part in state)

class Late(Early): ...
class Early(Late, torch.nn.Module): ...

state = timing_signal(3)
for _ in range(3):
    state = repackage(torch.max(state, state.size(0))[0].cpu())
    state = Late()(state) + sum(state)
"""
LONG_CHAIN = PRELUDE + "z = model(x)\n" + "z = torch.max(z, z.sum()).cpu()\n" * 100


@pytest.mark.parametrize(
    "source",
    [ORDER_SENSITIVE, LONG_CHAIN, *(path.read_text() for path in PROGRAMS)],
    ids=["cycles", "long-chain", *(path.parent.name for path in PROGRAMS)],
)
def test_answers_do_not_depend_on_the_order_of_questions(source):
    assert answers(analysed(source)) == answers(analysed(source), shuffle=0) == answers(analysed(source), shuffle=1)


def test_analysis_follows_edits_and_keeps_what_they_leave_valid():
    main = "import lib\nout = lib.run()\nif out is not None:\n    lib.train(out * 2)\n"
    before = PRELUDE + "def run():\n    return model(x).sum()\ndef train(loss):\n    loss.backward()\n"
    after = PRELUDE + "def run():\n    return len(x)\ndef train(loss):\n    print(loss)\n"
    analysis = analysed({MAIN: main, "lib.py": before})
    stale, lowered = answers(analysis), analysis.files.lowered(MAIN)

    analysis.files.update(Document("lib.py", after))
    now = answers(analysis)
    assert now == answers(analysed({MAIN: main, "lib.py": after}))
    assert any(now[key] != stale[key] for key in now if key[0] == MAIN)
    assert analysis.files.lowered(MAIN) is lowered


def test_restored_files_give_the_first_answers_and_keep_the_terms_of_the_others():
    originals = {MAIN: "from lib import *\nout = run()\n", "lib.py": PRELUDE + "def run():\n    return model(x)\n"}
    analysis = analysed(originals)
    first, lowered = answers(analysis), analysis.files.lowered(MAIN)
    analysis.files.update(Document("lib.py", "def walk():\n    return 1\n", origins=[1, 2, 3]))
    assert answers(analysis) != first
    assert (analysis.files.mentioning("walk"), analysis.files.mentioning("run")) == (["lib.py"], [MAIN])

    analysis.files.restore(originals)
    assert answers(analysis) == first
    assert (analysis.files.mentioning("walk"), analysis.files.mentioning("run")) == ([], ["lib.py", MAIN])
    assert analysis.files.lowered(MAIN) is lowered
    assert analysis.files.document("lib.py").origins is None


def test_memoised_query_on_a_cycle_is_refused():
    store = Store()
    memoised = store.memoise(lambda key: recursive.ask(key))
    recursive = store.recursive(store.solver(), memoised, frozenset())
    with pytest.raises(RuntimeError, match="on a cycle"):
        recursive.ask(0)
