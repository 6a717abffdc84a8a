"""Finding the cells that a store lacks, computing them, and showing how far that has got."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console

from ..common.compiling import is_compiling
from ..common.errors import InputError, blaming
from ..plugins.fingerprint import Identity
from ..plugins.inputs import ABSENT, Input
from ..plugins.watching import Inputs, watch
from . import editions, identity, pools
from .directory import is_output
from .packing import pack
from .schedule import Job, Schedule
from .store import Store
from .suite import Curve, Suite, title
from .worker import Done, Recipe, one_blas_thread

_LOG_SECONDS = 30


@dataclass
class Plan:
    """The work of a suite.

    `keys` has each curve's key in the store. Curves with the same settings share a key, and so
    share one of the `jobs`. `errors` has the failed cells of each key, by size and seed.
    """

    suite: Suite
    keys: list[str] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)
    errors: dict[str, dict[tuple[int, int], str]] = field(default_factory=dict)

    @property
    def expected(self) -> int:
        return sum(curve.cells for curve in self.suite.curves)

    def done(self) -> list[int]:
        """How many cells of each curve are stored."""
        return [
            sum(
                (size, seed) not in self.errors.get(key, ())
                for size, seed in self.jobs[key].settled
                if seed < curve.seeds and size in sizes
            )
            for curve, key in zip(self.suite.curves, self.keys, strict=True)
            for sizes in [set(curve.sizes)]
        ]

    def failures(self) -> list[dict[str, Any]]:
        return [
            {
                "series": curve.series,
                "sweep": curve.sweep | curve.tuned,
                "size": size,
                "seed": seed,
                "error": text,
            }
            for curve, key in zip(self.suite.curves, self.keys, strict=True)
            for (size, seed), text in sorted(self.errors.get(key, {}).items())
            if seed < curve.seeds and size in curve.sizes
        ]

    def reasons(self) -> list[str]:
        """Why stored cells are not used, in a line for each cause."""
        series: dict[str, dict[str, None]] = {}
        for curve, key in zip(self.suite.curves, self.keys, strict=True):
            if reason := self.jobs[key].edition.reason:
                series.setdefault(reason, {})[curve.series] = None
        return [f"Computing {', '.join(names)} again: {why}." for why, names in series.items()]


def plan(suite: Suite, store: Store, *, recompute: bool = False) -> Plan:
    """Identify each curve, and find which of its cells are stored and still hold."""
    for curve in suite.curves:
        identity.clear_caches(curve.study)
    identity.package()  # It is cached here, because a watch would slow its reading of each file.
    made = Plan(suite)
    for curve in suite.curves:
        with watch() as seen:
            code = identity.code(curve.study)
        suite.journal.add(seen)
        declared = _declared(curve, code, store.directory)
        name = identity.key(
            curve.study, (suite.header.seed, suite.first_seed), code.digest, declared
        )
        edition = editions.current(
            store, name, suite.folder, recompute=recompute, declared=declared is not None
        )
        made.keys.append(edition.key)
        job = made.jobs.setdefault(edition.key, Job(curve.study, code, edition))
        job.declared = (declared or {}).values()
        job.inputs |= {item: item.value() for item in job.declared}
        job.inputs |= identity.named_inputs(curve.study, code, suite.folder)
        job.inputs |= suite.journal.read_by(code.owners) | curve.inputs | seen.inputs
        job.seeds |= {size: max(curve.seeds, job.seeds.get(size, 0)) for size in curve.sizes}
        job.settled |= store.done(edition.key, curve.sizes, curve.seeds)
    return made


def _declared(curve: Curve, code: Identity, directory: Path) -> dict[str, Input] | None:
    """The declared inputs that bear on a curve.

    A curve of built-in parts reads none. A listed folder may hold the run's own output, which
    changes in every run and is left out.
    """
    if curve.declared is None or not (code.owners or code.unseen):
        return None
    return {
        name: item
        for name, item in curve.declared.items()
        if item.kind != "file" or not is_output(Path(item.name), directory)
    }


def compute(plan: Plan, store: Store, workers: int | None, scheduler: Any, console: Console) -> int:
    """Compute and store the missing cells. Returns the number of workers."""
    jobs = {key: job for key, job in plan.jobs.items() if job.missing}
    if not (missing := sum(job.missing for job in jobs.values())):
        return 0
    needs = (job.study.memory(max(job.seeds)) for job in jobs.values())
    remote, asked = scheduler is not None, workers
    # A debugger can stop only in this process, so plain Python stays here unless told otherwise.
    workers = min(asked or (pools.default_workers(max(needs)) if is_compiling() else 1), missing)
    try:
        travelling = jobs if remote or workers > 1 else {}
        parcels = {key: pack(job.study, job.code, remote=remote) for key, job in travelling.items()}
    except InputError as error:
        if remote or asked:
            raise
        console.print(f"Using one core. {error}", soft_wrap=True)
        workers, parcels = 1, {}
    recipes = {
        key: Recipe(parcels.get(key, job.study), job.code.owners, is_compiling())
        for key, job in jobs.items()
    }
    with one_blas_thread(), _pool(workers, scheduler) as pool:
        if not remote and is_compiling():
            with console.status("Compiling"), watch() as seen:
                _warm(plan)
            plan.suite.journal.add(seen)
        elif remote and not pool.workers:
            console.print("The cluster has no workers yet. Waiting for them.")
        with _progress(console, missing) as advance:
            for task in Schedule(plan.suite, jobs, recipes, pool):
                _keep(task, plan, store)
                advance(len(task))
        return pool.workers


def _pool(workers: int, scheduler: Any) -> AbstractContextManager[pools.Pool]:
    # Joblib and Dask are slow to import, so each is imported only if it is needed.
    if scheduler is not None:
        from .cluster import cluster

        return cluster(scheduler)
    if workers > 1:
        from .processes import processes

        return processes(workers)
    return nullcontext(pools.this_process())


def _keep(task: list[Done], plan: Plan, store: Store) -> None:
    """Store a task's cells with what they read, and note its errors."""
    cells, inputs = [], []
    # No worker sees the declared inputs being read, so they are checked for edits here.
    declared = {
        key: {item: item.value() for item in plan.jobs[key].declared}
        for key in {done.curve for done in task}
    }
    for curve, size, seed, _, result, read, _ in task:
        job = plan.jobs[curve]
        if isinstance(result, str):
            error = result
        elif file := _edited_file(job.inputs, read | declared[curve]):
            error = f"{file} changed during the run, so this cell would not match the others."
        else:
            cells.append(result)
            inputs += job.edition.add(job.inputs) + job.edition.add(read)
            job.inputs |= read
            continue
        plan.errors.setdefault(curve, {})[size, seed] = error
    store.add(cells, inputs, task[0].processor)


def _edited_file(before: Inputs, now: Inputs) -> str | None:
    for item, value in now.items():
        if item.kind == "file" and before.get(item, ABSENT) not in (value, ABSENT):
            return item.name
    return None


def _warm(plan: Plan) -> None:
    """Compile once here, so that the workers do not all compile the same kernels."""
    for curve, key in zip(plan.suite.curves, plan.keys, strict=True):
        if plan.jobs[key].missing:
            with blaming(title(curve.series, curve.sweep)):
                try:
                    curve.study.warm()
                except InputError:
                    raise
                except Exception:
                    continue  # Its cells will raise the same, and be reported with the traceback.


@contextmanager
def _progress(console: Console, total: int) -> Iterator[Callable[[int], None]]:
    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "cells",
        progress.TimeElapsedColumn(),
        "elapsed",
        progress.TimeRemainingColumn(),
        "left",
        console=console,
        refresh_per_second=2,
        speed_estimate_period=3600,
        redirect_stdout=False,
        disable=not is_compiling(),  # It would draw over a debugger and what a plug-in prints.
    )
    task, logged = bar.add_task("", total=total), time.monotonic()

    def advance(cells: int) -> None:
        nonlocal logged
        bar.advance(task, cells)
        # A log file cannot be redrawn, so it gets a line now and then.
        if not console.is_terminal and time.monotonic() > logged + _LOG_SECONDS:
            console.print(bar.get_renderable())
            logged = time.monotonic()

    with bar:
        yield advance
