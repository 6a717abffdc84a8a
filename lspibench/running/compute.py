"""Finding the cells that a store lacks, computing them, and showing how far that has got."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rich import progress
from rich.console import Console

from ..common.errors import InputError, blaming
from ..studies.study import Study
from . import identity, pools
from .cluster import cluster
from .schedule import Job, Schedule
from .store import Store
from .suite import Suite, title
from .worker import Parcel, one_blas_thread

_LOG_SECONDS = 30


@dataclass
class Plan:
    """The key of each curve of a suite, and for each distinct key its job and its failed cells."""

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
                "sweep": curve.sweep,
                "size": size,
                "seed": seed,
                "error": text,
            }
            for curve, key in zip(self.suite.curves, self.keys, strict=True)
            for (size, seed), text in sorted(self.errors.get(key, {}).items())
            if seed < curve.seeds and size in curve.sizes
        ]


def plan(suite: Suite, store: Store) -> Plan:
    made = Plan(suite)
    for curve in suite.curves:
        code = identity.code(curve.study)
        made.keys.append(key := identity.key(curve.study, suite.header.seed, code))
        job = made.jobs.setdefault(key, Job(curve.study, code))
        job.seeds |= {size: max(curve.seeds, job.seeds.get(size, 0)) for size in curve.sizes}
        job.settled |= store.done(key, curve.sizes, curve.seeds)
    return made


def compute(plan: Plan, store: Store, workers: int | None, scheduler: Any, console: Console) -> int:
    """Compute and store the missing cells. Returns the number of workers."""
    jobs = {key: job for key, job in plan.jobs.items() if job.missing}
    if not (missing := sum(job.missing for job in jobs.values())):
        return 0
    needs = (job.study.memory(max(job.seeds)) for job in jobs.values())
    workers = min(workers or pools.default_workers(max(needs)), missing)
    remote = scheduler is not None
    with one_blas_thread(), cluster(scheduler) if remote else pools.local(workers) as pool:
        studies: Mapping[str, Study | Parcel] = {
            key: pools.pack(job.study, job.code) if remote or workers > 1 else job.study
            for key, job in jobs.items()
        }
        if not remote:
            with console.status("Compiling"):
                _warm(plan)
        elif not pool.workers:
            console.print("The cluster has no workers yet. Waiting for them.")
        with _progress(console, missing) as advance:
            for task in Schedule(plan.suite.header.seed, jobs, studies, pool):
                store.add(done.result for done in task if not isinstance(done.result, str))
                for curve, size, seed, _, result in task:
                    if isinstance(result, str):
                        plan.errors.setdefault(curve, {})[size, seed] = result
                advance(len(task))
        return pool.workers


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
