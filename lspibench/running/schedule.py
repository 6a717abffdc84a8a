"""Handing the missing cells to a pool, and trying again when a worker dies."""

import math
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..plugins.fingerprint import Identity
from ..plugins.inputs import Input
from ..plugins.watching import Inputs
from ..studies.study import Study
from .editions import Edition
from .pools import DeadlyTask, Pool, Task
from .suite import Suite
from .worker import Done, Group, Recipe, work

_TASK_SECONDS = 0.25  # Tiny cells are grouped, so that messages and commits cost little.
_TASK_CELLS = 2000
_TASKS_PER_SECOND = 16  # Many workers get longer tasks, since each commit waits for the disk.
# If a worker dies this many times while a cell is under way, the cell is retried with no other
# running. As many deaths again mark it as failed.
_DEATHS = 2
_FATAL_CELLS = 3  # The run stops after this many cells have failed in that way.
_KILLED = "Its worker died each time, also when it ran alone. It crashes, or needs too much memory."

CellName = tuple[str, int, int]  # The key of its curve, its size and its seed.


@dataclass
class Job:
    """The cells of all curves that have the same key.

    `settled` has the size and seed of each cell that is stored or has failed.
    """

    study: Study
    code: Identity
    edition: Edition
    inputs: Inputs = field(default_factory=dict)  # What its code has read so far.
    declared: Collection[Input] = ()  # What the suite says that it reads.
    seeds: dict[int, int] = field(default_factory=dict)  # The number of seeds at each size.
    settled: set[tuple[int, int]] = field(default_factory=set)

    @property
    def missing(self) -> int:
        return sum(self.seeds.values()) - len(self.settled)


class Schedule:
    """Iterating computes the missing cells of `jobs`, and yields them as their tasks finish."""

    def __init__(
        self, suite: Suite, jobs: Mapping[str, Job], recipes: Mapping[str, Recipe], pool: Pool
    ) -> None:
        self._suite, self._jobs, self._recipes, self._pool = suite, jobs, recipes, pool
        self._seconds: dict[Any, float] = {}  # The latest time, by curve and by (curve, size).
        self._finished = 0
        self._sent: set[CellName] = set()

    def __iter__(self) -> Iterator[list[Done]]:
        deaths: Counter[CellName] = Counter()
        fatal = 0
        while (suspects := (yield from self._attempt(self._tasks()))) is not None:
            deaths.update(suspects)
            for cell in sorted(cell for cell in suspects if deaths[cell] >= _DEATHS):
                if not (yield from self._run_alone(cell)):
                    yield self._settle([Done(*cell, math.inf, _KILLED, {})])
                    if (fatal := fatal + 1) == _FATAL_CELLS:
                        return

    def _run_alone(self, cell: CellName) -> Generator[list[Done], None, bool]:
        """Yield a cell's result, or return False if its worker keeps dying."""
        curve, size, seed = cell
        deaths = 0
        while deaths < _DEATHS:
            suspects = yield from self._attempt([[Group((size,), seed, (curve,))]])
            if not suspects:
                return True
            deaths += suspects[cell]
        return False

    def _attempt(
        self, tasks: Iterable[list[Group]]
    ) -> Generator[list[Done], None, dict[CellName, int] | None]:
        """Yield the tasks' results.

        If a worker dies, return the cells that were under way, each with the number of deaths that
        count against it. Otherwise return None.
        """
        self._sent = set()
        try:
            with closing(self._pool.run(map(self._call, tasks))) as results:
                for done in results:
                    yield self._settle(done)
        except DeadlyTask as task:
            return dict.fromkeys(task.args, _DEATHS)
        except self._pool.deaths:
            return dict.fromkeys(self._sent, 1)  # One death ends every task that is under way.
        return None

    def _call(self, groups: list[Group]) -> Task:
        cells = [cell for group in groups for cell in group.cells()]
        self._sent.update(cells)
        recipes = {key: self._recipes[key] for key, *_ in cells}
        root, first, journal = self._suite.header.seed, self._suite.first_seed, self._suite.journal
        task = partial(work, root, first, journal, self._pool.scratch, recipes, groups)
        if self._pool.earlier_starts is None:
            return task
        starts = partial(self._pool.earlier_starts, uuid.uuid4().hex)
        return partial(_unless_deadly, task, cells, starts)

    def _settle(self, done: list[Done]) -> list[Done]:
        for curve, size, seed, seconds, *_ in done:
            self._jobs[curve].settled.add((size, seed))
            self._sent.discard((curve, size, seed))
            self._seconds[curve] = self._seconds[curve, size] = seconds
        self._finished += len(done)
        return done

    def _tasks(self) -> Iterator[list[Group]]:
        """The missing cells, gathered into tasks.

        The pool asks for a task only when a worker is free, so the times of the cells that have
        finished can decide how many cells the next task gets.
        """
        task, cells, seconds = [], 0, 0.0
        wanted = max(_TASK_SECONDS, self._pool.workers / _TASKS_PER_SECOND)
        for group in self._groups():
            task.append(group)
            for curve, size, _ in group.cells():
                cells += 1
                seconds += self._seconds.get((curve, size), self._seconds.get(curve, math.inf))
            if seconds >= wanted or cells >= min(self._finished / 2, _TASK_CELLS):
                yield task
                task, cells, seconds = [], 0, 0.0
        if task:
            yield task

    def _groups(self) -> Iterator[Group]:
        """The missing cells, in groups that share work.

        They come seed by seed, so that the pace so far predicts the time left. A curve whose study
        can fit several sizes at once gets a group of its sizes. The other curves are grouped by
        size, as they learn from the same samples. The largest size comes first, because a worker
        can then cut the smaller sample sets from the one that it has collected.
        """
        jobs = {key: job for key, job in self._jobs.items() if job.missing}
        sharing = {key for key, job in jobs.items() if job.study.shares_sizes}
        active = [(size, key) for key, job in jobs.items() for size in job.seeds]
        active.sort(key=lambda pair: -pair[0])
        # A group is split only if there would otherwise be too few tasks to keep the workers busy.
        tasks = 4 * self._pool.workers if self._pool.workers > 1 else 1
        most = max(1, sum(job.missing for job in jobs.values()) // tasks)
        seed = 0
        while active := [(size, key) for size, key in active if seed < jobs[key].seeds[size]]:
            curves_at: dict[int, list[str]] = {}
            sizes_of: dict[str, list[int]] = {}
            for size, key in active:
                if (size, seed) in jobs[key].settled:
                    continue
                if key in sharing:
                    sizes_of.setdefault(key, []).append(size)
                else:
                    curves_at.setdefault(size, []).append(key)
            for key, sizes in sizes_of.items():
                for start in range(0, len(sizes), most):
                    yield Group(tuple(sizes[start : start + most]), seed, (key,))
            for size, keys in curves_at.items():
                for start in range(0, len(keys), most):
                    yield Group((size,), seed, tuple(keys[start : start + most]))
            seed += 1


def _unless_deadly(
    task: Task, cells: list[CellName], earlier_starts: Callable[[], int]
) -> list[Done]:
    """Run a task, unless it has already killed its workers too often.

    Dask retries such a task by itself. Its retries would multiply with those of `Schedule`.
    """
    if earlier_starts() >= _DEATHS:
        raise DeadlyTask(*cells)
    return task()
