"""Where tasks run: in this process or its children. `cluster` has the third choice."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any

import joblib
import psutil
from joblib.externals.loky import BrokenProcessPool, get_reusable_executor
from joblib.externals.loky.backend import resource_tracker as loky_tracker

from . import machine
from .worker import follow

_WORKER_BYTES = 300 * 2**20  # Python, NumPy, SciPy and Numba, before any cell.


class DeadlyTask(Exception):
    """The workers of one task have died too often. The arguments are its cells."""


@dataclass(frozen=True)
class Pool:
    """Workers, the options of `joblib.Parallel` that reach them, and what their death raises."""

    workers: int
    options: dict[str, Any]
    death: type[Exception] = BrokenProcessPool
    starting: Callable[[], AbstractContextManager[Any]] = nullcontext  # Entered to start a batch.
    # For a pool that itself starts a dead worker's task again. A worker calls it with a task's
    # name, and learns how often that has been started before.
    earlier_starts: Callable[[str], int] | None = None


@contextmanager
def local(workers: int) -> Iterator[Pool]:
    if workers == 1:
        yield Pool(1, {"n_jobs": 1, "backend": "sequential"})
        return
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        try:
            options = {"n_jobs": workers, "initializer": follow, "initargs": (os.getpid(),)}
            yield Pool(workers, options, starting=_signals_held)
        finally:
            # Idle workers would hold their memory, and their copies of the user's modules.
            get_reusable_executor(reuse=True).shutdown(kill_workers=True)


@contextmanager
def _signals_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM while workers are launched.

    A worker whose launch is broken off prints a traceback. So does one that gets Ctrl-C before it
    has begun to ignore it, unless it inherits a mask that blocks the signal.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    for tracker in (resource_tracker, loky_tracker):
        tracker.ensure_running()  # Starting one clears the mask.
    caught: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


def default_workers(cell_bytes: int) -> int:
    """One for each core that this process may use, or as many as free memory holds."""
    free = min(psutil.virtual_memory().available, machine.shared_memory())
    return max(1, min(joblib.cpu_count(), free // (cell_bytes + _WORKER_BYTES)))
