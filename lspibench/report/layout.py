"""Fitting a table into a width: that of a terminal, or that of a paper."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from math import ceil
from typing import NamedTuple

from .blocks import Entry, Sheet
from .markup import LONGEST_WORD, plain

Size = Callable[[str], float]

# LaTeX tables are set in type of 8 points, and lengths are in its em.
EMS_PER_INCH = 8.5
ARTICLE = 4.77  # Inches: the text width of LaTeX's article class.
COLUMN_GAP = 0.71  # Twice the template's \tabcolsep.
SMALLER = 0.9  # The size of intervals and remarks, which are set in 7 points.
LINES = 40  # A table of this many lines fits on a page with its caption.
_LETTERS = dict.fromkeys("0123456789abcdefghjknopqrstuvxyz", 0.62) | dict.fromkeys(
    " ,.:;'[]()il", 0.38
)


class Part(NamedTuple):
    """Some columns of a table, each with its width.

    If they are `wrapped`, text may take several lines. If `stacked`, intervals go under values.
    """

    widths: dict[int, float]
    names: int  # How many of the columns hold words, which are aligned to the left.
    wrapped: bool = False
    stacked: bool = False


def parts(sheet: Sheet, room: float, gap: float, size: Size, faint: float = 1) -> list[Part]:
    """The table's columns in as few parts as fit the `room`, each with the names of the rows.

    Titles and names wrap first. Then intervals go under their values, and only then is the table
    split. `size` measures text, and `faint` scales it for intervals and remarks.
    """

    def longest_word(text: str) -> float:
        return max((size(word[:LONGEST_WORD]) for word in plain(text).split()), default=1)

    def span(widths: dict[int, float]) -> float:
        return sum(widths.values()) + gap * (len(widths) - 1)

    words = len(sheet.header) if sheet.prose else sheet.keys
    whole, beside, under = {}, {}, {}
    for i, title in enumerate(sheet.header):
        entries = [row[i] for row in sheet.rows]
        texts = [size(plain(e.text)) + faint * size(f" {plain(e.note)}".rstrip()) for e in entries]
        remarks = [faint * size(f" ({plain(e.remark)})") * bool(e.remark) for e in entries]
        whole[i] = max([size(plain(title)), *map(sum, zip(texts, remarks, strict=True))])
        least = max(map(longest_word, [title, *(f"({e.remark})" for e in entries)]))
        if i < words:
            beside[i] = under[i] = max([least, *(longest_word(" ".join(e[:2])) for e in entries)])
        else:
            beside[i] = max([least, *texts])
            under[i] = max([least, *(max(size(e.text), faint * size(e.note)) for e in entries)])
    if span(whole) <= room:
        return [Part(whole, words)]
    names = {i: under[i] for i in range(sheet.keys)}
    # Intervals stay beside their values only if that leaves the names half of their length.
    stacked = span(beside | {i: max(whole[i] / 2, names[i]) for i in names}) > room
    groups = [dict(names)]
    for i, width in list((under if stacked else beside).items())[sheet.keys :]:
        if span(groups[-1] | {i: width}) > room and len(groups[-1]) > len(names):
            groups.append(dict(names))
        groups[-1][i] = width
    for widths in groups:  # The room that is left goes to the names first, and then to all.
        for takers in (names if not sheet.prose else {}, widths):
            wanted = {i: whole[i] - widths[i] for i in takers}
            share = min(1, max(0, room - span(widths)) / (sum(wanted.values()) or 1))
            widths.update({i: widths[i] + share * wanted[i] for i in takers})
    return [Part(widths, words, True, stacked) for widths in groups]


def for_paper(sheet: Sheet, inches: float | None) -> Iterator[tuple[Part, list]]:
    """The parts of a LaTeX table, each with its header and as many rows as fit on a page."""
    room = EMS_PER_INCH * (inches or ARTICLE)
    found = parts(sheet, room, COLUMN_GAP, _ems, SMALLER)
    header = list(map(Entry, sheet.header))
    widest = max(sum(part.widths.values()) + COLUMN_GAP * (len(part.widths) - 1) for part in found)
    if sheet.keys > 1 and widest > room + 1e-9:  # The names leave no room, so they share a column.
        titles, *rows = (
            [Entry(", ".join(e.text for e in row[: sheet.keys] if e.text)), *row[sheet.keys :]]
            for row in (header, *sheet.rows)
        )
        joined = sheet._replace(header=[title.text for title in titles], rows=rows, keys=1)
        yield from for_paper(joined, inches)
        return
    for part in found:
        rows, lines = [header], _lines(part, header)
        for row in sheet.rows:
            if (lines := lines + _lines(part, row)) > LINES and rows[1:]:
                yield part, rows
                rows, lines = [header], _lines(part, header) + _lines(part, row)
            rows.append(list(row))
        yield part, rows


def _lines(part: Part, row: Sequence[Entry]) -> int:
    """At most how many lines a row takes."""
    if not part.wrapped:
        return 1
    cells = [(width, row[i][:3]) for i, width in part.widths.items()]
    return max(sum(ceil(_ems(words) / width) for words in texts) for width, texts in cells)


def _ems(words: str) -> float:
    """A little more than the length of text in Computer Modern, whether or not it is bold."""
    return sum(map(_LETTERS.get, words, repeat(0.95)))
