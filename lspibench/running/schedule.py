"""Handing the missing cells to a pool, and trying again when a worker dies."""

import math
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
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
_DEATHS = 2  # A cell that was at this many runs alone, and fails after as many more.
_FATAL_CELLS = 3
_KILLED = "Its worker died each time, also when it ran alone. It crashes, or needs too much memory."

CellName = tuple[str, int, int]  # The key of its curve, its size and its seed.


@dataclass
class Job:
    """The cells of all curves that have the same key, and which of them are dealt with."""

    study: Study
    code: Identity
    edition: Edition
    inputs: Inputs = field(default_factory=dict)  # What its code has read so far.
    # Files that compiled code may look for. One that its first cells write is no input.
    absent: list[Input] = field(default_factory=list)
    seeds: dict[int, int] = field(default_factory=dict)  # How many, by size.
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
        while (witnesses := (yield from self._attempt(self._tasks()))) is not None:
            deaths.update(witnesses)
            for cell in sorted(cell for cell in witnesses if deaths[cell] >= _DEATHS):
                if not (yield from self._run_alone(cell)):
                    yield self._settle([Done(*cell, math.inf, _KILLED, {})])
                    if (fatal := fatal + 1) == _FATAL_CELLS:
                        return

    def _run_alone(self, cell: CellName) -> Generator[list[Done], None, bool]:
        """Yield a cell's result, or return False if its worker keeps dying."""
        curve, size, seed = cell
        deaths = 0
        while deaths < _DEATHS:
            witnesses = yield from self._attempt([[Group((size,), seed, (curve,))]])
            if not witnesses:
                return True
            deaths += witnesses[cell]
        return False

    def _attempt(
        self, tasks: Iterable[list[Group]]
    ) -> Generator[list[Done], None, dict[CellName, int] | None]:
        """Yield the tasks' results. If workers die, return at how many deaths each cell was."""
        self._sent = set()
        try:
            with closing(self._pool.run(map(self._call, tasks))) as results:
                for done in results:
                    yield self._settle(done)
        except DeadlyTask as task:
            return dict.fromkeys(task.args, _DEATHS)
        except self._pool.deaths:
            return dict.fromkeys(self._sent, 1)  # A death takes every task under way with it.
        return None

    def _call(self, groups: list[Group]) -> Task:
        cells = [cell for group in groups for cell in group.cells()]
        self._sent.update(cells)
        recipes = {key: self._recipes[key] for key, *_ in cells}
        root, journal = self._suite.header.seed, self._suite.journal
        task = partial(work, root, journal, self._pool.scratch, recipes, groups)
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
        """The pool draws these as workers fall free, so each is sized by the times seen so far."""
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
        """Seed by seed, so that the pace so far foretells the time left; largest size first.

        A curve that gains from it has its sizes together. The others share a size's samples, and a
        worker takes those of smaller sizes from the ones that it has.
        """
        jobs = {key: job for key, job in self._jobs.items() if job.missing}
        sharing = {key for key, job in jobs.items() if job.study.shares_sizes}
        active = [(size, key) for key, job in jobs.items() for size in job.seeds]
        active.sort(key=lambda pair: -pair[0])
        # A group is parted only when there would be too few tasks to go round.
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
    """Run a task, but stop the pool's own retries short, as those here would multiply them."""
    if earlier_starts() >= _DEATHS:
        raise DeadlyTask(*cells)
    return task()
