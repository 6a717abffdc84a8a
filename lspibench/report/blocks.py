"""What a page is made of. HTML, Markdown, LaTeX and the terminal all show these same records."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from .statistics import Summary


class Entry(NamedTuple):
    """An entry of a table.

    `note` (an interval, or in prose a detail) and `remark` are shown fainter. `tone` is good, bad
    or unsure. `estimate` has the numbers behind the text.
    """

    text: str
    note: str = ""
    remark: str = ""
    tone: str = ""
    best: bool = False
    estimate: Summary | None = None


class Sheet(NamedTuple):
    """A table whose first `keys` columns name its rows. A `prose` one holds sentences.

    `name` names its LaTeX files. The page gives it its `number`, and a name if it has none.
    """

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    keys: int = 1
    prose: bool = False
    folded: bool = False
    name: str = ""
    number: int = 0


class Picture(NamedTuple):
    """A figure. `draw` gives its file for each suffix, and `data` has its rows under a header."""

    number: int
    title: str
    caption: str
    draw: Callable[[Collection[str]], dict[str, bytes]]
    data: Sequence[Sequence[Any]] = ()


class Paragraph(NamedTuple):
    """Running text. `style` is warning, question, tally, absent, caption or code.

    It may link to a `url`, or to a `page`: the path of a report without its suffix.
    """

    text: str
    style: str = ""
    url: str = ""
    page: str = ""


class Statement(NamedTuple):
    """A finding in words, with its verdict, the value that it rests on, and the expected one."""

    text: str
    verdict: Entry
    measured: Entry
    detail: str = ""
    expected: str = ""
    source: str = ""
    page: str = ""


Block = Sheet | Picture | Paragraph | Statement


class Section(NamedTuple):
    """An entry of the contents. In the index, it has a `heading` that links to a `page`."""

    title: str
    blocks: Sequence[Block]
    heading: str = ""
    page: str = ""


class Page(NamedTuple):
    """A whole report, or the index of several. `indexed` says that the folder above lists it."""

    title: str
    description: str
    sections: Sequence[Section]
    indexed: bool = False

    def blocks(self) -> Iterator[Block]:
        for section in self.sections:
            yield from section.blocks
