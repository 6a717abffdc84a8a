"""The commands `run` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..common.errors import InputError
from ..common.text import printable


def run(
    suite: Annotated[
        str, Argument(metavar="SUITE", help="A suite file, or a shipped suite's name.")
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run directory.", show_default="runs/<suite>")
    ] = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Workers.", show_default="the usable cores")
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Replace the number of seeds.")] = None,
    sizes: Annotated[str | None, Option(metavar="500,5000", help="Replace the sizes.")] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run this series or task alone. Repeatable.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a setting by its path. Repeatable."),
    ] = None,
    recompute: Annotated[
        bool, Option("--recompute", help="Compute every cell again, though it is stored.")
    ] = False,
    compiled: Annotated[
        bool,
        Option("--compile/--no-compile", help="To debug plug-ins, call them as plain Python."),
    ] = True,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Validate the suite, and count the cells done and to do.")
    ] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    report: Annotated[bool, Option(help="Write the report after results.csv.")] = True,
) -> None:
    """Compute a suite's missing cells, then write its report."""
    from rich.console import Console

    from .. import report as reports
    from .. import running
    from ..running.source import assignment

    result = running.run(
        suite,
        out,
        jobs,
        seeds=seeds,
        sizes=None if sizes is None else _sizes(sizes),
        only=only or (),
        settings=dict(map(assignment, settings or ())),
        scheduler=scheduler,
        recompute=recompute,
        compiled=compiled,
        dry_run=dry_run,
        report=report,
    )
    if dry_run:
        left = result.expected - result.done
        print(f"{result.expected:,} cells: {result.done:,} done, {left:,} to do")
        for line in result.plan.reasons():
            print(printable(line))
        return
    if report and result.done:
        Console().print(reports.summary(result.directory))
        print(f"Report: {result.directory / 'report.html'}", file=sys.stderr)
    if result.done < result.expected:
        raise typer.Exit(1)


def export(
    directory: Annotated[Path, Argument(metavar="DIR", help="A run directory.")],
    series: Annotated[str | None, Option(help="Needed if the run has several.")] = None,
    size: Annotated[int | None, Option(help="The cell's size.", show_default="the largest")] = None,
    seed: Annotated[int, Option(help="The cell's seed.")] = 0,
    at: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A swept setting's value. Repeatable.")
    ] = None,
    policy: Annotated[Path | None, Option(metavar="FILE", help="Write the policy here.")] = None,
    samples: Annotated[
        Path | None, Option(metavar="FILE", help="Write the samples here, as a log.")
    ] = None,
) -> None:
    """Write one cell's policy or samples to a file."""
    from ..logs import write_samples
    from ..running.exporting import find_cell
    from ..running.source import assignment

    if not (policy or samples):
        raise InputError("Say what to write: --policy FILE, --samples FILE, or both.")
    cell = find_cell(directory, series, size, seed, dict(map(assignment, at or ())), {})
    if policy:
        cell.save_policy(policy)
        print(f"Wrote the policy to {policy}")
    if samples:
        data = cell.samples()
        write_samples(data, samples)
        print(f"Wrote {len(data):,} transitions to {samples}")


def _sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise InputError(f"--sizes must be whole numbers such as 500,5000, not {text!r}.") from None
