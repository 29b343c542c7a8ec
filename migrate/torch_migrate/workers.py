"""Spread work over the cores, where there is enough of it to pay for the processes.

A process does one batch and ends, since collecting the garbage of an analysis takes as long as the analysis.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from torch_migrate.errors import UsageError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

T = TypeVar("T")

# In characters of source. An analysis needs a few hundred bytes for each.
_WORTH_A_PROCESS = 200_000
_BATCH = 1_000_000
_AT_ONCE = 5_000_000


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_for(sizes: Sequence[int]) -> int:
    """How many processes should share tasks of these sizes."""
    largest = max(sizes, default=0) or 1
    return max(1, min(cores(), len(sizes), 1 + (sum(sizes) - largest) // _WORTH_A_PROCESS, _AT_ONCE // largest))


def each(work: Callable[[T], T], tasks: Sequence[T], size: Callable[[T], int], count: int) -> Iterator[T]:
    """The results, as they come from `count` processes. These get copies of the tasks."""
    import multiprocessing
    from multiprocessing.connection import wait

    context = multiprocessing.get_context("fork") if _can_fork() else multiprocessing.get_context("spawn")
    batches = _batches(tasks, size, min(_BATCH, _AT_ONCE // count, sum(map(size, tasks)) // count))
    running: dict[Connection, BaseProcess] = {}
    try:
        while batches or running:
            while batches and len(running) < count:
                receiver, sender = context.Pipe(duplex=False)
                limits = sys.getrecursionlimit(), gc.get_threshold()
                process = context.Process(target=_serve, args=(work, batches.pop(), sender, *limits), daemon=True)
                process.start()
                sender.close()
                running[receiver] = process
            ready = wait(list(running))
            for receiver in [each for each in running if each in ready]:
                yield from _received(receiver)
                running.pop(receiver).join()
    finally:
        for worker in running.values():
            worker.kill()
            worker.join()


def _can_fork() -> bool:
    return sys.platform == "linux" and threading.active_count() == 1


def _batches(tasks: Sequence[T], size: Callable[[T], int], limit: int) -> list[list[T]]:
    """The largest comes last."""
    batches: list[list[T]] = []
    room = 0
    for task in sorted(tasks, key=size):
        if not batches or size(task) > room:
            batches.append([])
            room = limit
        batches[-1].append(task)
        room -= size(task)
    return batches


def _received(receiver: Connection) -> list[T]:
    try:
        with receiver:
            outcome: list[T] | Exception = receiver.recv()
    except (EOFError, OSError):
        raise UsageError("a worker process was killed, perhaps for want of memory; nothing was written") from None
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _serve(
    work: Callable[[T], T], batch: list[T], sender: Connection, recursion_limit: int, thresholds: tuple[int, int, int]
) -> None:
    import multiprocessing

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.setrecursionlimit(recursion_limit)
    gc.set_threshold(*thresholds)
    gc.freeze()  # Collecting what was inherited would copy its pages.
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_end_with, args=(parent.join,), daemon=True).start()
    try:
        sender.send(list(map(work, batch)))
    except Exception as error:
        sender.send(error)
    os._exit(0)


def _end_with(wait_for_parent: Callable[[], None]) -> None:
    wait_for_parent()
    os._exit(1)
