"""What a page is made of. HTML, Markdown, LaTeX and the terminal all show these same records."""

from collections.abc import Callable, Iterator, Sequence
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
    """A figure. `paint` gives a Matplotlib figure of some width in inches, or of a page's choice.

    `data` has its rows under a header.
    """

    number: int
    title: str
    caption: str
    paint: Callable[[float | None], Any]
    data: Sequence[Sequence[Any]] = ()


class Paragraph(NamedTuple):
    """Running text. `style` is warning, question, tally, absent, caption, code or term.

    It may link to a `url`, or to a `page`: the path of a report without its suffix. It may define
    a `term`.
    """

    text: str
    style: str = ""
    url: str = ""
    page: str = ""
    term: str = ""


class Statement(NamedTuple):
    """A finding in words, with its verdict, the value that it rests on, and the expected one."""

    text: str
    verdict: Entry
    measured: Entry
    detail: str = ""
    expected: str = ""
    source: str = ""
    page: str = ""


class Card(NamedTuple):
    """A report in the index: its `page`, its first findings, and the path of its first figure."""

    title: str
    page: str
    findings: Sequence[Paragraph | Statement]
    figure: str


Block = Sheet | Picture | Paragraph | Statement | Card


class Section(NamedTuple):
    """An entry of the contents."""

    title: str
    blocks: Sequence[Block]


class Page(NamedTuple):
    """A whole report, or the index of several.

    Its downloads carry its `name`. `indexed` says that the folder above lists it.
    """

    title: str
    description: str
    sections: Sequence[Section]
    name: str = ""
    indexed: bool = False

    def blocks(self) -> Iterator[Block]:
        for section in self.sections:
            yield from section.blocks
