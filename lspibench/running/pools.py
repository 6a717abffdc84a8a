"""Where tasks run: in this process, in its children (`processes`) or on a `cluster`."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass

import psutil

from . import machine
from .worker import Done, Scratch, new_scratch

Task = Callable[[], list[Done]]
_WORKER_BYTES = 300 * 2**20  # Python, NumPy, SciPy and Numba, before any cell.


class DeadlyTask(Exception):
    """The workers of one task have died too often. The arguments are its cells."""


@dataclass(frozen=True)
class Pool:
    """Somewhere to run tasks.

    Attributes
    ----------
    workers
        How many there are.
    run
        Yields the results of tasks as they finish.
    deaths
        The exceptions that `run` raises when a worker dies.
    earlier_starts
        Only a pool that restarts a dead worker's task by itself has this. A worker calls it with
        the name of a task, and learns how often that task has been started before.
    scratch
        A worker calls it to get the `Scratch` of a task. By default each task gets a new one, so
        that no samples stay in the memory of a cluster.
    """

    workers: int
    run: Callable[[Iterable[Task]], Generator[list[Done], None, None]]
    deaths: tuple[type[Exception], ...] = ()
    earlier_starts: Callable[[str], int] | None = None
    scratch: Callable[[], Scratch] = new_scratch


def this_process() -> Pool:
    scratch = new_scratch()
    return Pool(1, _one_by_one, scratch=lambda: scratch)


def _one_by_one(tasks: Iterable[Task]) -> Generator[list[Done], None, None]:
    return (task() for task in tasks)


def default_workers(cell_bytes: int) -> int:
    """One for each core that this process may use, or as many as free memory holds."""
    from joblib import cpu_count

    free = min(psutil.virtual_memory().available, machine.shared_memory())
    return max(1, min(cpu_count(), free // (cell_bytes + _WORKER_BYTES)))
