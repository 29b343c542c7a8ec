"""Spread work over the cores, where there is enough of it to pay for the processes.

A process does one batch and ends, since collecting the garbage of an analysis would add a fifth to its time. Dense code
can need three times the memory that its size suggests, so a full process leaves the rest of its batch to another.
"""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Generic, TypeVar

from torch_migrate.engine.limits import BLOCKS_PER_CHARACTER, BUDGET, EMPTY_PROCESS, MAX_BATCH
from torch_migrate.errors import UsageError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

T = TypeVar("T")

_limit: ContextVar[int | None] = ContextVar("limit", default=None)


class _Batch(Generic[T]):
    def __init__(self) -> None:
        self.tasks: list[T] = []
        self.size = 0


class _Worker(Generic[T]):
    def __init__(self, process: BaseProcess, batch: _Batch[T]) -> None:
        self.process, self.batch = process, batch


@contextlib.contextmanager
def at_most(processes: int | None) -> Iterator[None]:
    """Within the block, use no more cores than this."""
    token = _limit.set(processes)
    try:
        yield
    finally:
        _limit.reset(token)


def cores() -> int:
    """How many cores this process may use."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(available, _limit.get() or available)


def process_count(sizes: Sequence[int]) -> int:
    """How many processes should share tasks of these sizes. A further one must get twice what it holds when empty."""
    return max(1, min(cores(), len(sizes), 1 + (sum(sizes) - max(sizes, default=0)) // (2 * EMPTY_PROCESS)))


def map_unordered(work: Callable[[T], T], tasks: Sequence[T], size: Callable[[T], int], count: int) -> Iterator[T]:
    """Call `work` on a copy of each task, in up to `count` processes, and yield the results as they come."""
    import multiprocessing
    from multiprocessing.connection import wait

    context = multiprocessing.get_context("fork") if _can_fork() else multiprocessing.get_context("spawn")
    share = min(MAX_BATCH, max(BUDGET // count - EMPTY_PROCESS, EMPTY_PROCESS))
    batches = _batches(tasks, size, min(share, sum(map(size, tasks)) // count))
    running: dict[Connection, _Worker[T]] = {}
    try:
        while batches or running:
            while len(running) < count and (batch := _pop_fitting(batches, running.values())):
                receiver, sender = context.Pipe(duplex=False)
                limits = share, sys.getrecursionlimit(), gc.get_threshold()
                process = context.Process(target=_serve, args=(work, batch.tasks, sender, *limits), daemon=True)
                process.start()
                sender.close()
                running[receiver] = _Worker(process, batch)
            ready = wait(list(running))
            for receiver in [each for each in running if each in ready]:
                done: list[T] = _received(receiver)
                yield from done
                worker = running.pop(receiver)
                worker.process.join()
                batches += _batches(worker.batch.tasks[len(done) :], size, share)
    finally:
        for worker in running.values():
            worker.process.kill()
            worker.process.join()


def _can_fork() -> bool:
    return sys.platform == "linux" and threading.active_count() == 1


def _batches(tasks: Sequence[T], size: Callable[[T], int], limit: int) -> list[_Batch[T]]:
    """Group the tasks into batches of up to `limit` in size, the largest batch first."""
    batches: list[_Batch[T]] = []
    for task in sorted(tasks, key=size):
        if not batches or batches[-1].size + size(task) > limit:
            batches.append(_Batch())
        batches[-1].tasks.append(task)
        batches[-1].size += size(task)
    return sorted(batches, key=lambda batch: -batch.size)


def _pop_fitting(batches: list[_Batch[T]], running: Collection[_Worker[T]]) -> _Batch[T] | None:
    """Remove and return the first batch that fits into memory beside the running ones."""
    room = BUDGET - sum(worker.batch.size for worker in running) - (len(running) + 1) * EMPTY_PROCESS
    for index, batch in enumerate(batches):
        if batch.size <= room or not running:
            return batches.pop(index)
    return None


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
    work: Callable[[T], T],
    batch: list[T],
    sender: Connection,
    share: int,
    recursion_limit: int,
    thresholds: tuple[int, int, int],
) -> None:
    import multiprocessing

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.setrecursionlimit(recursion_limit)
    gc.set_threshold(*thresholds)
    gc.freeze()  # Collecting what was inherited would copy its pages.
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_end_with, args=(parent.join,), daemon=True).start()
    try:
        sender.send(list(_until_full(work, batch, share)))
    except Exception as error:
        sender.send(error)
    os._exit(0)


def _until_full(work: Callable[[T], T], batch: list[T], share: int) -> Iterator[T]:
    full = sys.getallocatedblocks() + share * BLOCKS_PER_CHARACTER
    for task in batch:
        yield work(task)
        if sys.getallocatedblocks() > full:
            return


def _end_with(wait_for_parent: Callable[[], None]) -> None:
    wait_for_parent()
    os._exit(1)
