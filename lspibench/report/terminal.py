"""Tables for standard output."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..common.arguments import checked
from ..run_directory import read_run
from . import tables
from .blocks import Entry, Sheet
from .findings import Findings, cautions
from .leaderboard import Leaderboard
from .markup import plain
from .measures import Measures
from .selecting import NoData

COLOURS = {"good": "green", "bad": "bold red"}
GAP = 2  # Columns between two of a table's.
NAME_WIDTH = 14  # Titles wrap at this width, and so do the names of rows where room is short.


@checked
def summary(directory: str | Path) -> RenderableType:
    """The opening table of the run in `directory`, and how its claims fared, for Rich to print."""
    measures = Measures(read_run(directory))
    parts: list[RenderableType] = [Text(plain(measures.title), "bold")]
    try:
        ranked = measures.is_ranked and not measures.spec.summary
        sheet = Leaderboard(measures).sheet() if ranked else tables.opening(measures)
        parts.append(show(sheet._replace(title="")))
    except NoData as reason:
        parts.append(Text(plain(f"No summary: {reason}.")))
    lines = [Findings(measures).tally, *cautions(measures.record)]
    return Group(*parts, *(Text(line) for line in lines if line))


def show(sheet: Sheet) -> RenderableType:
    """A table in which nothing is read as markup, and no number is cut or broken."""
    title = [Text(plain(sheet.title), "bold")] if sheet.title else []
    caption = [Text(plain(sheet.caption), "dim")] if sheet.caption else []
    return Group(*title, _Fitted(sheet), *caption)


@dataclass
class _Fitted:
    """A table that fits the terminal.

    Where it is too wide, names wrap and intervals go under their values. If that is not enough,
    it is shown in parts, each with the names of the rows.
    """

    sheet: Sheet

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table]:
        columns, room = range(len(self.sheet.header)), options.max_width + GAP
        widths = {i: self._width(i, tight=False) for i in columns}
        if self.sheet.prose or _span(widths) <= room:
            yield self._table(widths, tight=False)
            return
        widths = {i: self._width(i, tight=True) for i in columns}
        names = {i: widths[i] for i in columns[: self.sheet.keys]}
        parts = [dict(names)]
        for i in columns[self.sheet.keys :]:
            if _span(parts[-1]) + widths[i] + GAP > room and len(parts[-1]) > len(names):
                parts.append(dict(names))
            parts[-1][i] = widths[i]
        for part in parts:
            for i in names:  # Names take what room is left.
                part[i] = min(self._width(i, tight=False), part[i] + max(0, room - _span(part)))
            yield self._table(part, tight=True)

    def _width(self, column: int, tight: bool) -> int:
        """Titles and remarks wrap before numbers do."""
        entries = [row[column] for row in self.sheet.rows]
        words = [plain(self.sheet.header[column]), *(plain(entry.remark) for entry in entries)]
        pieces = [word for phrase in words for word in phrase.split()]
        if not tight:
            pieces.append(words[0][:NAME_WIDTH])
        for entry in entries:
            text, note = plain(entry.text), plain(entry.note)
            if tight and column < self.sheet.keys:
                pieces += [text[:NAME_WIDTH], *(word[: 2 * NAME_WIDTH] for word in text.split())]
            else:
                pieces += [text, note] if tight else [f"{text} {note}".strip()]
        return max([1, *map(cell_len, pieces)])

    def _table(self, widths: dict[int, int], tight: bool) -> Table:
        sheet = self.sheet
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for i, width in widths.items():
            left = sheet.prose or i < sheet.keys
            title = Text(plain(sheet.header[i]))
            table.add_column(
                title, justify="left" if left else "right", overflow="fold", max_width=width
            )
        for row in sheet.rows:
            table.add_row(*(_cell(row[i], "\n" if tight else " ") for i in widths))
        return table


def _span(widths: dict[int, int]) -> int:
    return sum(width + GAP for width in widths.values())


def _cell(entry: Entry, separator: str) -> Text:
    return Text.assemble(
        (plain(entry.text), "bold" if entry.best else COLOURS.get(entry.tone, "")),
        (f"{separator}{plain(entry.note)}" if entry.note else "", "dim"),
        (f"\n{plain(entry.remark)}" if entry.remark else "", "dim"),
    )
