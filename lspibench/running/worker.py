"""What a worker does with a task, be it this process, a child of it, or part of a cluster."""

import gc
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import psutil

from ..common.compiling import compiling
from ..common.errors import InputError
from ..common.threads import one_thread
from ..plugins.origin import is_own
from ..plugins.watching import Inputs, Journal, watch
from ..studies.study import Cell, Outcome, Study
from . import machine
from .packing import Parcel, unpack
from .store import StoredCell, record


class Group(NamedTuple):
    """Cells of one seed that can share work: some curves, by key, each at some sizes."""

    sizes: tuple[int, ...]
    seed: int
    curves: tuple[str, ...]

    def cells(self) -> list[tuple[str, int, int]]:
        return [(curve, size, self.seed) for curve in self.curves for size in self.sizes]


class Recipe(NamedTuple):
    """A curve's study, and the user's files and the installed packages that it reaches."""

    study: Study | Parcel
    owners: frozenset[str]
    compiled: bool = True


class Done(NamedTuple):
    """A finished cell. `result` is its record for the store, or the text of its error."""

    curve: str
    size: int
    seed: int
    seconds: float
    result: StoredCell | str
    inputs: Inputs
    processor: str = ""


Scratch = Callable[[int, int], dict[Any, Any]]


def new_scratch() -> Scratch:
    """A function from a root and a seed to the cache of their cells. It keeps only the latest."""
    return lru_cache(1)(lambda root, seed: {})


@cache
def scratch_of_process() -> Scratch:
    """One `Scratch` for all the tasks of a local worker, which runs them one at a time."""
    return new_scratch()


def work(
    root: int,
    first_seed: int,
    journal: Journal,
    find_scratch: Callable[[], Scratch],
    recipes: Mapping[str, Recipe],
    groups: Sequence[Group],
) -> list[Done]:
    studies = {
        key: unpack(study, journal) if isinstance(study, Parcel) else study
        for key, (study, *_) in recipes.items()
    }
    one_blas_thread()
    done: list[Done] = []
    scratch = find_scratch()
    for sizes, seed, curves in groups:
        number = first_seed + seed
        cells = [Cell(root, size, number, scratch(root, number)) for size in sizes]
        for curve in curves:
            with compiling(recipes[curve].compiled):
                done += _run(curve, studies[curve], cells, seed, recipes[curve].owners, journal)
        # The command makes automatic garbage collection rare, and a cycle may hold large arrays.
        gc.collect(0)
    return done


def _run(
    curve: str, study: Study, cells: list[Cell], seed: int, owners: frozenset[str], journal: Journal
) -> Iterator[Done]:
    """Compute some cells of a curve together, to be stored under the number `seed`.

    If one fails, the rest start again without it.
    """
    outcomes: Iterator[Outcome] | None = None
    for position, cell in enumerate(cells):
        start = time.perf_counter()
        result: StoredCell | str
        with watch() as seen:
            try:
                outcomes = outcomes or study.run_sizes(cells[position:])
                if not isinstance(outcome := next(outcomes), Outcome):
                    raise InputError(f"A study's run must return an Outcome, not {outcome!r:.60}.")
                if cell.seed != seed:  # A trial of tuning keeps only the rows that judge it.
                    outcome = Outcome(study.judged(outcome.rows))
                result = record(curve, cell.size, seed, outcome)
            except InputError as error:
                result, outcomes = str(error), None
            except (Exception, SystemExit) as error:
                result, outcomes = _traceback(error), None
        journal.add(seen, failed=isinstance(result, str))
        inputs = journal.read_by(owners) | seen.inputs
        seconds = time.perf_counter() - start
        yield Done(curve, cell.size, seed, seconds, result, inputs, machine.processor())


def one_blas_thread() -> Any:
    """The number of BLAS threads changes the last bits of a solution, so it is always one."""
    # threadpoolctl can limit only a BLAS that is loaded, so SciPy's is loaded now. That is slow,
    # and needless if the variable will make it start with one thread.
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        import_module("scipy.linalg")
    return one_thread()


def follow(parent: int) -> None:
    """Make this process leave Ctrl-C to its parent, and end when the parent does."""

    def watch() -> None:
        # Not `os.getppid`, which on Windows goes on naming a parent that has ended.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _traceback(error: BaseException) -> str:
    """A traceback cut to the user's own frames and the last few, as Numba's run into hundreds."""
    trace = traceback.TracebackException.from_exception(error)
    last = trace.stack[1:][-4:]
    trace.stack[:] = [frame for frame in trace.stack[:-4] if is_own(frame.filename)] + last
    return "".join(trace.format(chain=False)).strip()
