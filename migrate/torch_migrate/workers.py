"""Spread work over the cores, where there is enough of it to pay for the processes."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from torch_migrate.errors import UsageError

T = TypeVar("T")

_WORTH_A_PROCESS = 200_000
_AT_ONCE = 5_000_000
"""In characters of source. An analysis needs a few hundred bytes for each."""
_work: Callable[[Any], Any]
"""In a worker. It is handed over once, with all that it holds, and not with every task."""


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_for(sizes: Sequence[int]) -> int:
    """How many processes should share tasks of these sizes."""
    largest = max(sizes, default=0) or 1
    return max(1, min(cores(), len(sizes), 1 + (sum(sizes) - largest) // _WORTH_A_PROCESS, _AT_ONCE // largest))


def each(work: Callable[[T], T], tasks: Sequence[T], count: int) -> Iterator[T]:
    """The results, as they come. In other processes, `work` gets copies of the tasks."""
    if count == 1:
        yield from map(work, tasks)
        return
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    context = multiprocessing.get_context(
        "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"
    )
    pool = ProcessPoolExecutor(count, context, _start, (work, sys.getrecursionlimit(), gc.get_threshold()))
    try:
        yield from (future.result() for future in as_completed([pool.submit(_do, task) for task in tasks]))
    except BrokenExecutor:
        raise UsageError("a worker process was killed, perhaps for want of memory; nothing was written") from None
    finally:
        for process in multiprocessing.active_children() if sys.exc_info()[0] else ():
            process.terminate()
        pool.shutdown(cancel_futures=True)


def _do(task: T) -> T:
    done: T = _work(task)
    return done


def _start(work: Callable[[Any], Any], recursion_limit: int, thresholds: tuple[int, int, int]) -> None:
    import multiprocessing

    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.setrecursionlimit(recursion_limit)
    gc.set_threshold(*thresholds)
    gc.freeze()  # Collecting what was inherited would copy its pages.
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_end_with, args=(parent.join,), daemon=True).start()


def _end_with(wait_for_parent: Callable[[], None]) -> None:
    wait_for_parent()
    os._exit(1)
