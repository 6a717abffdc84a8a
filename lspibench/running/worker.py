"""What a worker does with a task, be it this process, a child of it, or part of a cluster."""

import os
import signal
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from ..common.errors import InputError
from ..plugins.origin import is_own
from ..plugins.watching import Inputs, Journal, watch
from ..studies.study import Cell, Study
from .packing import Parcel, unpack
from .store import StoredCell, record


class Point(NamedTuple):
    """Cells that can share their samples: some curves, by key, at one size and seed."""

    size: int
    seed: int
    curves: tuple[str, ...]


class Recipe(NamedTuple):
    """A curve's study, and the user's files and the installed packages that it reaches."""

    study: Study | Parcel
    owners: frozenset[str]


class Done(NamedTuple):
    """A cell's record, or else its error, and what it read."""

    curve: str
    size: int
    seed: int
    seconds: float
    result: StoredCell | str
    inputs: Inputs


def work(
    root: int, journal: Journal, recipes: Mapping[str, Recipe], points: Sequence[Point]
) -> list[Done]:
    studies = {
        key: unpack(study, journal) if isinstance(study, Parcel) else study
        for key, (study, _) in recipes.items()
    }
    one_blas_thread()
    done = []
    for size, seed, curves in points:
        cell = Cell(root, size, seed)
        for curve in curves:
            start = time.perf_counter()
            result: StoredCell | str
            with watch() as seen:
                try:
                    result = record(curve, size, seed, studies[curve].run(cell))
                except InputError as error:
                    result = str(error)
                except (Exception, SystemExit) as error:
                    result = _traceback(error)
            journal.add(seen, failed=isinstance(result, str))
            inputs = journal.read_by(recipes[curve].owners) | seen.inputs
            done.append(Done(curve, size, seed, time.perf_counter() - start, result, inputs))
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
