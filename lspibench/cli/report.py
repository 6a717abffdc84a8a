"""The `report` and `compare` commands."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text


def report(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run directory, or a folder of them.")
    ],
    pdf: Annotated[bool, typer.Option("--pdf", help="Also save the figures as PDF.")] = False,
    png: Annotated[bool, typer.Option("--png", help="Also save the figures as PNG.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="Also save the tables as LaTeX.")] = False,
    width: Annotated[
        float | None,
        typer.Option(min=2, max=20, help="The width of figures and LaTeX tables, in inches."),
    ] = None,
) -> None:
    """Rebuild a run's report, without simulating. A folder of runs also gets an index."""
    from ..report import summary, write_index, write_report
    from ..report.markup import one_line

    write = partial(write_report, pdf=pdf, png=png, latex=latex, width=width)
    runs = sorted(path.parent for path in directory.glob("*/run.json"))
    if runs and not (directory / "run.json").exists():
        # The index is written first, so that each report can link back to it.
        page = write_index(directory, runs)[-1]
        for run in runs:
            typer.echo(one_line(write(run)[-1]), err=True)
    else:
        page = write(directory)[-1]
        Console().print(summary(directory))
    typer.echo(f"Report: {one_line(page)}", err=True)


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The run directory to compare with.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The run directory to judge.")],
    common: Annotated[
        bool, typer.Option("--common", help="Let NEW lack series, sizes or metrics that OLD has.")
    ] = False,
) -> None:
    """Compare two runs. Exit with 1 if NEW is worse, or if that cannot be ruled out."""
    from ..report import comparison
    from ..report.markup import one_line
    from ..report.terminal import show

    outcome = comparison.compare(old, new, common=common)
    console = Console()
    console.print(Text(outcome.pairing), "", soft_wrap=True)
    for sheet in outcome.sheets:
        console.print(show(sheet), "")
    for note in outcome.notes:
        console.print(Text(one_line(note)), soft_wrap=True)
    raise typer.Exit(int(outcome.regressed))
