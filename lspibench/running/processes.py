"""Running tasks in child processes, with joblib."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing import resource_tracker

import joblib
from joblib.externals.loky import BrokenProcessPool, get_reusable_executor
from joblib.externals.loky.backend import resource_tracker as loky_tracker

from .pools import Pool, Task
from .worker import Done, follow, scratch_of_process


@contextmanager
def processes(workers: int) -> Iterator[Pool]:
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        try:
            run = partial(_run_tasks, workers)
            yield Pool(workers, run, (BrokenProcessPool,), scratch=scratch_of_process)
        finally:
            # Idle workers would hold their memory, and their copies of the user's modules.
            get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def _run_tasks(workers: int, tasks: Iterable[Task]) -> Generator[list[Done], None, None]:
    """The results of tasks as they finish."""
    start = {"initializer": follow, "initargs": (os.getpid(),)}
    parallel = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1, **start)
    results = None
    try:
        with _signals_held():
            results = parallel(joblib.delayed(task)() for task in tasks)
        for done in results:  # noqa: UP028 (`yield from` would close them, with the warning)
            yield done
    finally:
        if results is not None:
            # After an error or Ctrl-C, joblib would warn of the tasks that are lost.
            with warnings.catch_warnings(action="ignore"):
                results.close()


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
        tracker.ensure_running()  # Starting a tracker later would clear the signal mask.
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
