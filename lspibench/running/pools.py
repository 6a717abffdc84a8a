"""Where tasks run: in this process or its children. `cluster` has the third choice."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import psutil
from joblib.externals.loky import BrokenProcessPool, get_reusable_executor

from .worker import follow

_WORKER_BYTES = 300 * 2**20  # Python, NumPy, SciPy and Numba, before any cell.


@dataclass(frozen=True)
class Pool:
    """Workers, the options of `joblib.Parallel` that reach them, and what their death raises."""

    workers: int
    options: dict[str, Any]
    death: type[Exception] = BrokenProcessPool


@contextmanager
def local(workers: int) -> Iterator[Pool]:
    if workers == 1:
        yield Pool(1, {"n_jobs": 1, "backend": "sequential"})
        return
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        try:
            options = {"n_jobs": workers, "initializer": follow, "initargs": (os.getpid(),)}
            yield Pool(workers, options)
        finally:
            # Idle workers would hold their memory, and their copies of the user's modules.
            get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def memory() -> int:
    """The bytes that this machine, or this container, has in all."""
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def default_workers(cell_bytes: int) -> int:
    """One for each core that this process may use, or as many as free memory holds."""
    free = min(psutil.virtual_memory().available, memory())
    return max(1, min(joblib.cpu_count(), free // (cell_bytes + _WORKER_BYTES)))
