"""Tables for standard output."""

from pathlib import Path

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..common.arguments import checked
from . import tables
from .blocks import Sheet
from .claims import judge, shortfall, tally
from .measures import Measures, NoData
from .results import read_run
from .text import one_line

COLOURS = {"good": "green", "bad": "bold red"}


@checked
def summary(directory: str | Path) -> RenderableType:
    """A run's opening table, and how its claims fared."""
    measures = Measures(read_run(directory))
    parts: list[RenderableType] = [Text(one_line(measures.title), "bold")]
    try:
        parts.append(show(tables.opening(measures)))
    except NoData as reason:
        parts.append(Text(one_line(f"No summary: {reason}.")))
    verdicts = tally([judge(measures, claim) for claim in measures.claims])
    return Group(*parts, *(Text(line) for line in (verdicts, shortfall(measures.record)) if line))


def show(sheet: Sheet) -> RenderableType:
    """A table in which nothing is read as markup, and nothing is cut short."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, name in enumerate(sheet.header):
        left = sheet.prose or index < sheet.keys
        # Titles wrap before numbers do.
        widths = [len(f"{row[index].text} {row[index].note}".strip()) for row in sheet.rows]
        table.add_column(
            Text(one_line(name)),
            justify="left" if left else "right",
            overflow="fold",
            max_width=max(1, *widths, *map(len, name.split())),
        )
    for row in sheet.rows:
        table.add_row(
            *(
                Text.assemble(
                    (one_line(cell.text), COLOURS.get(cell.tone, "")),
                    (f" {one_line(cell.note)}" if cell.note else "", "dim"),
                )
                for cell in row
            )
        )
    title = [Text(one_line(sheet.title), "bold")] if sheet.title else []
    return Group(*title, table, *([Text(one_line(sheet.caption), "dim")] if sheet.caption else []))
