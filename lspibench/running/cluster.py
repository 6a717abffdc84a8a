"""Running tasks on a Dask cluster, whose workers need share no disk with this process."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any

from ..common.errors import InputError
from ..common.options import option
from ..plugins.loading import describe
from .pools import DeadlyTask, Pool, Task
from .worker import Done

_CONNECT_SECONDS = 5
_SPARE_TASKS = 64  # These wait on the scheduler, for workers that join later.


@contextmanager
def cluster(scheduler: Any) -> Iterator[Pool]:
    """The workers of a scheduler's address, or of a `distributed.Client`, which is left open."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            f"{option('scheduler')} needs Dask: pip install '.[dask]' in lspibench's folder."
        ) from None
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            # Anything but an address would make Dask start a cluster of its own, and open ports.
            if not isinstance(scheduler, str) or not scheduler.strip():
                raise InputError(f"scheduler must be an address or a Client, not {scheduler!r}.")
            try:
                client = stack.enter_context(
                    Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Cannot reach a Dask scheduler at {scheduler}: {error}. Check the address "
                    "that `dask scheduler` printed."
                ) from None
        workers = sum(client.nthreads().values())
        run = partial(_run_tasks, client, 2 * workers + _SPARE_TASKS)
        yield Pool(workers, run, (KilledWorker,), _earlier_starts)


def _earlier_starts(task: str) -> int:
    """How often a task has been started. The scheduler keeps the count, since a worker may die."""
    from distributed import get_client

    client, key = get_client(), ["lspibench-starts", task]
    starts = client.get_metadata(key, 0)
    client.set_metadata(key, starts + 1)
    return starts


def _run_tasks(client: Any, ahead: int, tasks: Iterable[Task]) -> Generator[list[Done], None, None]:
    """The results of tasks as they finish. Only `ahead` tasks are submitted at a time.

    Joblib's Dask backend is not used, because it waits for ever for a task that the scheduler has
    given up.
    """
    from distributed import KilledWorker, as_completed

    futures = (client.submit(task, pure=False) for task in tasks)
    running = as_completed(loop=client.loop)
    try:
        running.update(islice(futures, ahead))
        for future in running:
            done = future.result()
            running.update(islice(futures, 1))
            yield done
    except (InputError, DeadlyTask, KilledWorker):
        raise
    except (Exception, CancelledError) as error:
        raise InputError(
            f"The Dask cluster failed: {describe(error)}\nIts scheduler and workers must be "
            "up, with lspibench installed. Finished cells are kept."
        ) from error
    finally:
        for future in list(running.futures):  # After an error, the cluster need not finish them.
            future.release()
