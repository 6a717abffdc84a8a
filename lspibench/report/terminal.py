"""Tables for standard output."""

from pathlib import Path

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..results import read_run
from . import tables
from .blocks import Grid
from .claims import judge, shortfall, tally
from .measures import Measures, NoData
from .text import plain

COLOURS = {"good": "green", "bad": "bold red"}


def summary(directory: str | Path) -> RenderableType:
    """A run's opening table, and how its claims fared."""
    measures = Measures(read_run(directory))
    parts: list[RenderableType] = [Text(plain(measures.title), "bold")]
    try:
        parts.append(show(tables.opening(measures)))
    except NoData as reason:
        parts.append(Text(plain(f"No summary: {reason}.")))
    verdicts = tally([judge(measures, claim) for claim in measures.claims])
    return Group(*parts, *(Text(line) for line in (verdicts, shortfall(measures.record)) if line))


def show(grid: Grid) -> RenderableType:
    """A table in which nothing is read as markup, and nothing is cut short."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, name in enumerate(grid.header):
        left = grid.prose or index < grid.keys
        # Titles wrap before numbers do.
        widths = [len(f"{row[index].text} {row[index].note}".strip()) for row in grid.rows]
        table.add_column(
            Text(plain(name)),
            justify="left" if left else "right",
            overflow="fold",
            max_width=max(1, *widths, *map(len, name.split())),
        )
    for row in grid.rows:
        table.add_row(
            *(
                Text.assemble(
                    (plain(cell.text), COLOURS.get(cell.tone, "")),
                    (f" {plain(cell.note)}" if cell.note else "", "dim"),
                )
                for cell in row
            )
        )
    title = [Text(plain(grid.title), "bold")] if grid.title else []
    return Group(*title, table, *([Text(plain(grid.caption), "dim")] if grid.caption else []))
