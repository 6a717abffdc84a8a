"""Where tasks run: in this process, in its children (`processes`) or on a `cluster`."""

from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import psutil

from . import machine
from .worker import Done, Scratch

Task = Callable[[], list[Done]]
_WORKER_BYTES = 300 * 2**20  # Python, NumPy, SciPy and Numba, before any cell.


class DeadlyTask(Exception):
    """The workers of one task have died too often. The arguments are its cells."""


@dataclass(frozen=True)
class Pool:
    """Workers, the function that yields tasks' results from them, and what their death raises."""

    workers: int
    run: Callable[[Iterable[Task]], Generator[list[Done], None, None]]
    deaths: tuple[type[Exception], ...] = ()
    # For a pool that itself starts a dead worker's task again. A worker calls it with a task's
    # name, and learns how often that has been started before.
    earlier_starts: Callable[[str], int] | None = None
    # A worker calls it for each task. A new one each time leaves nothing behind on a cluster.
    scratch: Callable[[], Scratch] = Scratch


def local(workers: int) -> AbstractContextManager[Pool]:
    if workers == 1:
        scratch = Scratch()
        return nullcontext(Pool(1, _one_by_one, scratch=lambda: scratch))
    from .processes import processes  # Joblib is slow to import.

    return processes(workers)


def _one_by_one(tasks: Iterable[Task]) -> Generator[list[Done], None, None]:
    return (task() for task in tasks)


def default_workers(cell_bytes: int) -> int:
    """One for each core that this process may use, or as many as free memory holds."""
    from joblib import cpu_count

    free = min(psutil.virtual_memory().available, machine.shared_memory())
    return max(1, min(cpu_count(), free // (cell_bytes + _WORKER_BYTES)))
