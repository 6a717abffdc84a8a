"""What a worker does with a task, be it this process, a child of it, or part of a cluster."""

import os
import pickle
import platform
import signal
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from ..common.errors import InputError
from ..plugins.loading import describe
from ..plugins.origin import is_own
from ..studies.study import Cell, Study
from . import identity
from .store import StoredCell, record


class Point(NamedTuple):
    """Cells that can share their samples: some curves, by key, at one size and seed."""

    size: int
    seed: int
    curves: tuple[str, ...]


class Parcel(NamedTuple):
    """A pickled study, and the hash that its code must have once unpickled."""

    content: bytes
    code: str


class Done(NamedTuple):
    """A cell's record, or else its error."""

    curve: str
    size: int
    seed: int
    seconds: float
    result: StoredCell | str


def work(root: int, studies: Mapping[str, Study | Parcel], points: Sequence[Point]) -> list[Done]:
    ready = {
        key: _unpack(item) if isinstance(item, Parcel) else item for key, item in studies.items()
    }
    one_blas_thread()
    done = []
    for size, seed, curves in points:
        cell = Cell(root, size, seed)
        for curve in curves:
            start = time.perf_counter()
            result: StoredCell | str
            try:
                result = record(curve, size, seed, ready[curve].run(cell))
            except InputError as error:
                result = str(error)
            except (Exception, SystemExit) as error:
                result = _traceback(error)
            done.append(Done(curve, size, seed, time.perf_counter() - start, result))
    return done


def one_blas_thread() -> threadpool_limits:
    """The number of BLAS threads changes the last bits of a solution, so it is always one."""
    import_module("scipy.linalg")  # Only a BLAS that is loaded can be limited.
    return threadpool_limits(1)


def follow(parent: int) -> None:
    """Make this process leave Ctrl-C to its parent, and end when the parent does."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _traceback(error: BaseException) -> str:
    """The user's own frames and the last few. Those of a compiler run into hundreds."""
    trace = traceback.TracebackException.from_exception(error)
    last = trace.stack[1:][-4:]
    trace.stack[:] = [frame for frame in trace.stack[:-4] if is_own(frame.filename)] + last
    return "".join(trace.format(chain=False)).strip()


@lru_cache(256)
def _unpack(parcel: Parcel) -> Study:
    worker = f"A worker on {platform.node()}"
    try:
        study = pickle.loads(parcel.content)
        code = identity.code(study)
    except Exception as error:
        raise InputError(f"{worker} cannot load the suite: {describe(error)}") from None
    if code != parcel.code:
        raise InputError(
            f"{worker} has other code than this process, so it is rejected. Both need the same "
            f"lspibench, {', '.join(identity.LIBRARIES)} and plug-in modules. "
            "After an edit or an upgrade, restart the one that is out of date."
        )
    return study
