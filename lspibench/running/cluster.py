"""Running tasks on a Dask cluster, whose workers need share no disk with this process."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from joblib import ParallelBackendBase

from ..common.errors import InputError
from ..common.options import option
from ..plugins.loading import describe
from .pools import DeadlyTask, Pool
from .processes import in_parallel

_CONNECT_SECONDS = 5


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
        # The queue is long enough to feed workers that join later.
        options = {"backend": _Backend(client, KilledWorker), "pre_dispatch": 2 * workers + 64}
        yield Pool(workers, partial(in_parallel, options), (KilledWorker,), _earlier_starts)


def _earlier_starts(task: str) -> int:
    """How often a task has been started. The scheduler keeps the count, since a worker may die."""
    from distributed import get_client

    client, key = get_client(), ["lspibench-starts", task]
    starts = client.get_metadata(key, 0)
    client.set_metadata(key, starts + 1)
    return starts


class _Backend(ParallelBackendBase):
    """Submits joblib's tasks to Dask.

    Joblib has a Dask backend of its own, but that waits forever for a task that the scheduler has
    given up.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Any, death: type[Exception]) -> None:
        super().__init__(nesting_level=0)
        self._client, self._death = client, death
        self._futures: set[Any] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return 2  # With 1, joblib would run the tasks here. `pre_dispatch` sets how many are out.

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        future = self._client.submit(func, pure=False)
        self._futures.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        self._futures.discard(future)
        try:
            return future.result()
        except (InputError, DeadlyTask, self._death):
            raise
        except (Exception, CancelledError) as error:
            raise InputError(
                f"The Dask cluster failed: {describe(error)}\nIts scheduler and workers must be "
                "up, with lspibench installed. Finished cells are kept."
            ) from error

    def abort_everything(self, ensure_ready: bool = True) -> None:
        while self._futures:
            self._futures.pop().release()
