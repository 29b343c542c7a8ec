import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from multiprocessing import connection
from unittest import mock

import psutil
import pytest

from tests.support import CORPUS, settings, workspace
from torch_migrate.engine import limits, scheduler, workers
from torch_migrate.errors import UsageError


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_give_what_one_gives_whether_forked_or_spawned(monkeypatch, method):
    cases = sorted((CORPUS / "cases" / "legacy").iterdir())[:6]
    files = {f"{case.name}/train.py": (case / "before.py").read_text("utf-8") for case in cases}
    space = workspace({**files, "broken/train.py": "import torch\ndef f(:\n"})

    def outcome(work):
        result = work(space, settings(version="0.3"))
        return result.findings, result.texts, result.fixed, [(error.path, error.cause) for error in result.errors]

    alone = [outcome(work) for work in (scheduler.inspect, scheduler.migrate)]
    monkeypatch.setattr(workers, "process_count", lambda sizes: 2)
    monkeypatch.setattr(workers, "_can_fork", lambda: method == "fork")
    assert [outcome(work) for work in (scheduler.inspect, scheduler.migrate)] == alone
    assert len(alone[1][1]) == len(cases)


def test_processes_are_started_only_for_much_work(monkeypatch):
    monkeypatch.setattr(workers.os, "sched_getaffinity", lambda _: range(16), raising=False)
    sizes = ([1_000] * 20, [10**6, 1_000], [10**5] * 100, [10**6] * 5)
    assert list(map(workers.process_count, sizes)) == [1, 1, 16, 5]
    with workers.at_most(3):
        assert list(map(workers.process_count, sizes)) == [1, 1, 3, 3]


@pytest.mark.parametrize(
    ("sizes", "started"),
    [
        ([120_000] * 40, 16),
        ([1_000_000] * 8, 3),
        ([limits.MAX_VISIBLE] * 3, 2),
        ([5_000_000] * 2, 1),
        ([1_400_000] * 4 + [100_000] * 9, 5),
    ],
)
def test_as_many_processes_run_as_fit_in_memory_and_small_tasks_fill_the_room(sizes, started):
    with mock.patch.object(connection, "wait", wraps=connection.wait) as wait:
        assert sorted(workers.map_unordered(abs, sizes, int, 16)) == sorted(sizes)
    assert len(wait.call_args_list[0].args[0]) == started


HELD = []


def hold_blocks(count):
    HELD.append([object() for _ in range(count)])
    return count, os.getpid()


def test_a_full_worker_leaves_the_rest_of_its_batch_to_another(monkeypatch):
    monkeypatch.setattr(workers, "MAX_BATCH", 10_000)
    monkeypatch.setattr(workers, "_can_fork", lambda: True)
    counts = list(range(20_000, 20_005))
    done = list(workers.map_unordered(hold_blocks, counts, lambda _: 1, 1))
    assert [count for count, _ in done] == counts
    assert list(Counter(process for _, process in done).values()) == [2, 2, 1]


def test_an_error_in_a_worker_is_raised_here():
    with pytest.raises(ValueError, match="null"):
        list(workers.map_unordered(os.stat, [".", "\0"], len, 2))
    assert not multiprocessing.active_children()


def test_a_killed_worker_is_an_error_and_ends_the_others():
    with pytest.raises(UsageError, match="a worker process was killed"):
        list(workers.map_unordered(signal.raise_signal, [signal.SIGSTOP, signal.SIGKILL], lambda task: 1, 2))
    assert not multiprocessing.active_children()


def test_workers_end_with_a_killed_parent():
    program = (
        "import time; from torch_migrate.engine import workers; "
        "list(workers.map_unordered(time.sleep, [600, 600], int, 2))"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        while len(children := psutil.Process(parent.pid).children()) < 2 and parent.poll() is None:
            time.sleep(0.05)
        parent.kill()
    assert len(children) >= 2
    for _ in range(1200):
        if not (children := [child for child in children if is_alive(child)]):
            break
        time.sleep(0.05)
    assert not children


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
