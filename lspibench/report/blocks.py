"""What a page is made of. HTML, Markdown, LaTeX and the terminal all show these same records."""

from collections.abc import Sequence
from typing import NamedTuple


class Entry(NamedTuple):
    """An entry of a table. `note` is shown fainter; `tone` is good, bad or unsure."""

    text: str
    note: str = ""
    tone: str = ""
    link: str = ""


class Sheet(NamedTuple):
    """A table whose first `keys` columns name its rows. A `prose` one holds sentences."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    keys: int = 1
    prose: bool = False
    folded: bool = False


class Picture(NamedTuple):
    """A figure, as the files that it is saved in, by suffix."""

    number: int
    title: str
    caption: str
    files: dict[str, bytes]


class Paragraph(NamedTuple):
    """Running text. `style` is warning, question or code."""

    text: str
    style: str = ""


Block = Sheet | Picture | Paragraph


class Section(NamedTuple):
    """An entry of the table of contents."""

    title: str
    blocks: Sequence[Block]


class Page(NamedTuple):
    """A whole report, or the index of several."""

    title: str
    description: str
    sections: Sequence[Section]
