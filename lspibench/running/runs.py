"""A run from start to end, and what it leaves."""

import html
import json
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from .. import report as reports
from ..common.arguments import Unchecked, checked
from ..common.compiling import compiling, is_compiling
from ..common.errors import InputError
from ..common.files import write_atomically
from ..common.options import option
from ..common.text import printable
from ..plugins.components import as_json
from ..run_directory import read_run
from . import editions, machine, tuning
from .compute import Plan, compute, plan
from .directory import claim, write_results
from .exporting import export
from .record import describe
from .store import Store, open_store
from .suite import Suite, load, title

if TYPE_CHECKING:
    import pandas as pd

    from ..core.samples import Samples
    from ..policies.policy import Policy


@dataclass(frozen=True, repr=False)
class Run:
    """The result of `run`.

    Attributes
    ----------
    directory
        The run directory.
    expected, done, computed
        How many cells the suite has, how many of them are stored, and how many of those are new.
        The counts include the cells of tuning.
    failures
        Each failed cell, with its error.
    plan
        The runner's own record of the work, which `export` reads.
    """

    directory: Path
    expected: int
    done: int
    computed: int
    failures: list[dict[str, Any]]
    plan: Plan

    @cached_property
    def frame(self) -> "pd.DataFrame":
        """results.csv, as a DataFrame."""
        return read_run(self.directory).frame

    def export(
        self,
        series: str | None = None,
        size: int | None = None,
        seed: int = 0,
        *,
        at: Mapping[str, Any] | None = None,
    ) -> "tuple[Policy, Samples]":
        """One cell's policy and samples.

        Parameters
        ----------
        series, size, seed, at
            As in `lspibench.running.export`.
        """
        studies = {key: job.study for key, job in self.plan.jobs.items()}
        return export(self.directory, series, size, seed, at=at, studies=studies)

    def __repr__(self) -> str:
        failed = f", {len(self.failures):,} failed" if self.failures else ""
        return f"Run({str(self.directory)!r}: {self.done:,} of {self.expected:,} cells{failed})"

    def _repr_html_(self) -> str:
        from ..report.pages import notebook_html

        has_results = self.done and (self.directory / "run.json").exists()
        page = notebook_html(self.directory) if has_results else ""
        return f"<pre>{html.escape(repr(self))}</pre>{page}"


@checked
def run(
    suite: Unchecked[str | Path | Mapping[str, Any]],
    out: str | Path | None = None,
    jobs: Unchecked[int | None] = None,
    *,
    seeds: Unchecked[int | None] = None,
    sizes: Unchecked[Sequence[int] | None] = None,
    only: str | Sequence[str] | set[str] = (),
    settings: Mapping[str, Any] | None = None,
    scheduler: Any = None,
    recompute: bool = False,
    compiled: bool = True,
    dry_run: bool = False,
    report: bool = True,
    quiet: bool = False,
) -> Run:
    """Compute the cells of a suite that are missing, then write its results and its report.

    Parameters
    ----------
    suite
        A path, the name of a shipped suite, or a dictionary laid out as a suite file is.
    out
        The run directory; by default runs/<suite name>.
    jobs
        The number of workers. By default as many as this process has cores and memory for.
    seeds, sizes
        Replace the suite's grid.
    only
        The series to run, the tasks, or both.
    settings
        Overrides by dotted path, such as {"evaluation.rollouts": 16}. Their paths are relative to
        the working directory.
    scheduler
        The address of a Dask scheduler, or a `distributed.Client`.
    recompute
        Compute every cell again, and never go back to the stored ones.
    compiled
        If false, the functions of domains, bases and rules are called as plain Python, with the
        same random numbers, and by default in this process. Use it to debug them.
    dry_run
        Only validate the suite and count its cells.
    report
        Whether to write the report.
    quiet
        Show no progress. Failed cells are still reported.
    """
    started = datetime.now(UTC)
    if not isinstance(suite, str | PathLike | Mapping):
        raise InputError(f"suite must be a path, a name or a dictionary, not {suite!r:.60}.")
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"{option('jobs')} must be 1 or more, not {jobs!r}.")
    grid = {"grid.seeds": seeds, "grid.sizes": sizes}
    overrides = {**(settings or {}), **{key: v for key, v in grid.items() if v is not None}}
    only = [only] if isinstance(only, str) else list(only)
    with compiling(compiled):
        loaded = load(suite, overrides, only)
    if scheduler is None:
        _check_memory(loaded)
    directory = Path("runs", loaded.name) if out is None else Path(out)
    if dry_run:
        with compiling(compiled), open_store(directory, create=False) as store:
            tried = plan(tuning.trials(loaded), store, recompute=recompute)
            work = plan(tuning.choose(loaded, tried, store)[0], store, recompute=recompute)
        done = sum(tried.done() + work.done())
        return Run(directory, tried.expected + work.expected, done, 0, [], work)

    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, force_jupyter=False)
    with compiling(compiled), claim(directory):
        with open_store(directory) as store:
            stages = _Stages(store, console, jobs, scheduler, recompute)
            tried = stages.complete(tuning.trials(loaded), "cells for tuning")
            chosen, scores = tuning.choose(loaded, tried, store)
            work = stages.complete(chosen, "cells")
            rows = write_results(directory, chosen.curves, work.keys, store, scores)
            command = _command(suite, overrides, only)
            record = describe(
                work, tried, store, command, rows, stages.workers, started, stages.reused
            )
            if len(store.processors([*tried.keys, *work.keys])) > 1:
                console.print(
                    "The cells are from several types of CPU, so their last bits may differ from "
                    f"those of another run: {printable(record['cpu'])}.",
                    soft_wrap=True,
                )
        write_atomically(directory / "run.json", json.dumps(record, indent=1) + "\n")
        expected, done = tried.expected + work.expected, sum(tried.done() + work.done())
        result = Run(directory, expected, done, done - stages.reused, record["failures"], work)
        if done < expected:
            console.quiet = False
            console.out(printable(_account(result)), highlight=False)
        if report:
            with console.status("Writing the report"):
                reports.write_report(directory)
    return result


@dataclass
class _Stages:
    """Computes the cells of tuning and then the reported ones, and keeps count over both stages."""

    store: Store
    console: Console
    jobs: int | None
    scheduler: Any
    recompute: bool
    reused: int = 0
    workers: int = 0

    def complete(self, suite: Suite, noun: str) -> Plan:
        work = plan(suite, self.store, recompute=self.recompute)
        if not work.expected:
            return work
        reused = sum(work.done())
        self.reused += reused
        left = work.expected - reused
        self.console.print(f"{work.expected:,} {noun}: {reused:,} reused, {left:,} to do")
        if self.recompute:
            for job in work.jobs.values():
                editions.retire(self.store, job.edition)
        for line in work.reasons():
            self.console.print(printable(line), soft_wrap=True)
        workers = compute(work, self.store, self.jobs, self.scheduler, self.console)
        self.workers = max(self.workers, workers)
        return work


def _check_memory(suite: Suite) -> None:
    memory = machine.process_memory()
    for curve in (*suite.curves, *tuning.trials(suite).curves):
        if (needed := curve.study.memory(curve.sizes[-1])) > memory:
            raise InputError(
                f"{title(curve.series, curve.sweep)}: A cell of size {curve.sizes[-1]:,} needs "
                f"about {needed / 1e9:,.1f} GB, and {memory / 1e9:,.1f} GB may be used here. "
                "Lower grid.sizes, or use fewer features."
            )


def _command(suite: Any, overrides: Mapping[str, Any], only: Sequence[str]) -> str:
    """The command that gives the same results. Where and how they were computed is left out."""
    if isinstance(suite, Mapping):
        return ""
    words = ["lspibench", "run", str(suite), *([] if is_compiling() else ["--no-compile"])]
    for key, value in as_json(overrides).items():
        if key == "grid.sizes":
            words += ["--sizes", ",".join(map(str, value))]
        elif key == "grid.seeds":
            words += ["--seeds", str(value)]
        else:
            # With = in place of the colon, JSON is valid TOML.
            words += ["--set", f"{key}={json.dumps(value, separators=(',', '='))}"]
    return shlex.join([*words, *(word for series in only for word in ("--only", series))])


def _account(result: Run) -> str:
    """The first few distinct errors, each with the first cell that raised it."""
    alike = defaultdict(list)
    for failure in result.failures:
        alike[failure["series"], failure["error"]].append(failure)
    lines = []
    for first, *others in list(alike.values())[:3]:
        seed = f"{'tuning seed' if first.get('tuning') else 'seed'} {first['seed']}"
        place = f"{title(first['series'], first['sweep'])}, size {first['size']}, {seed}"
        more = f" (and {len(others):,} more alike)" if others else ""
        lines.append(f"Failed: {place}{more}\n{first['error']}\n")
    untried = result.expected - result.done - len(result.failures)
    return "\n".join(lines) + (
        f"\n{len(result.failures):,} of {result.expected:,} cells failed"
        f"{f', and {untried:,} were not tried' if untried else ''}; run.json lists the errors. "
        "The rest are kept, and the same command tries these again."
    )
