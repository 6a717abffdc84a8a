"""Tables for standard output."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..common.arguments import checked
from ..run_directory import read_run
from . import layout
from .blocks import Entry, Sheet
from .findings import Findings, cautions
from .markup import plain
from .measures import Measures
from .selecting import NoData

COLOURS = {"good": "green", "bad": "bold red"}
GAP = 2  # Columns between two of a table's.


@checked
def summary(directory: str | Path) -> RenderableType:
    """The opening table of the run in `directory`, and how its claims fared, for Rich to print."""
    measures = Measures(read_run(directory))
    findings = Findings(measures)
    parts: list[RenderableType] = [Text(plain(measures.title), "bold")]
    try:
        parts.append(show(findings.table()._replace(title="")))
    except NoData as reason:
        parts.append(Text(plain(f"No summary: {reason}.")))
    lines = [findings.tally, *cautions(measures.record)]
    return Group(*parts, *(Text(line) for line in lines if line))


def show(sheet: Sheet) -> RenderableType:
    """A table in which nothing is read as markup, and no number is cut or broken."""
    title = [Text(plain(sheet.title), "bold")] if sheet.title else []
    caption = [Text(plain(sheet.caption), "dim")] if sheet.caption else []
    return Group(*title, _Fitted(sheet), *caption)


@dataclass
class _Fitted:
    """A table in as many parts as the terminal's width asks for."""

    sheet: Sheet

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table]:
        sheet = self.sheet
        for part in layout.parts(sheet, options.max_width, GAP, cell_len):
            table = Table(
                box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
            )
            for i, width in part.widths.items():
                side: Any = "left" if i < part.names else "right"
                title = Text(plain(sheet.header[i]))
                table.add_column(title, justify=side, overflow="fold", max_width=int(width))
            for row in sheet.rows:
                table.add_row(*(_cell(row[i], "\n" if part.stacked else " ") for i in part.widths))
            yield table


def _cell(entry: Entry, separator: str) -> Text:
    return Text.assemble(
        (plain(entry.text), "bold" if entry.best else COLOURS.get(entry.tone, "")),
        (f"{separator}{plain(entry.note)}" if entry.note else "", "dim"),
        (f"\n{plain(entry.remark)}" if entry.remark else "", "dim"),
    )
