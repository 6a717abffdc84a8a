"""Writing a report's files, and the index of a folder of runs."""

import html
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import Field, TypeAdapter

from ..common.arguments import checked
from ..common.errors import InputError, blaming
from ..common.files import write_atomically
from ..common.validation import explained
from ..run_directory import read_run
from . import exports, rendering
from .blocks import Block, Card, Page, Paragraph, Picture, Section, Statement
from .content import compose, main_figures, terms
from .findings import Findings, cautions
from .markup import plain
from .measures import Measures

Inches = Annotated[float, Field(ge=2, le=20)]

_NUMBERED = re.compile(r"figures/figure-\d+\.(svg|png|pdf)|csv/(figure|table)-\d+\.csv")
_INTRODUCTION = (
    "Each entry gives the first finding and the first figure of a report. Brackets hold 95% "
    "intervals, and the terms are explained at the end."
)
_WIDTH = "width.txt"
_SIGNATURE = "lspibench report"  # It stands in the footer of a page, and at the top of a table.


@checked
def write_report(
    directory: str | Path,
    *,
    pdf: bool = False,
    png: bool = False,
    latex: bool = False,
    width: Inches | None = None,
) -> list[Path]:
    """Write report.md, report.html, claims.csv, figures/ and csv/, and return the files written.

    Parameters
    ----------
    directory
        A run directory.
    pdf, png
        Add the figures in these formats. Once there, they are kept up to date.
    latex
        The same for the tables, in latex/.
    width
        The width in inches of the figures and the LaTeX tables, such as that of a paper's column.
        It too holds for later reports in this directory.
    """
    directory = Path(directory)
    measures = Measures(read_run(directory))
    before = set(_generated(directory))
    suffixes = {name.rpartition(".")[2] for name in before}
    suffixes |= {
        suffix for suffix, wanted in (("pdf", pdf), ("png", png), ("tex", latex)) if wanted
    }
    findings = Findings(measures)
    page = report_page(measures, findings)
    files: dict[str, bytes | str] = {"claims.csv": exports.claims_csv(findings)}
    if width := width or _stored_width(directory):
        files[_WIDTH] = f"{width}\n"
    files |= _attachments(page, suffixes, width)
    files |= {f"report.{kind}": rendering.render(page, kind, files) for kind in ("md", "html")}
    if "tex" not in suffixes:
        files = {name: content for name, content in files.items() if not name.endswith(".tex")}
    written = _write(directory, files)
    for stale in before - set(files):
        (directory / stale).unlink()
    return written


@checked
def figures(run_directory: str | Path, *, width: Inches | None = None) -> list[Any]:
    """The figures of a run's report, in its order, as Matplotlib figures. No file is written.

    They take their fonts, colours, lines and all other style from the current `rcParams`.

    Parameters
    ----------
    run_directory
        A run directory.
    width
        In inches. By default that of `rcParams["figure.figsize"]`. The height suits the panels.
    """
    from matplotlib import rcParams

    measures = Measures(read_run(run_directory))
    pictures = [b for b in compose(measures, Findings(measures)).blocks() if isinstance(b, Picture)]
    canvases = [picture.paint(width or rcParams["figure.figsize"][0]) for picture in pictures]
    for canvas, picture in zip(canvases, pictures, strict=True):
        canvas.set_label(plain(picture.title))
    return canvases


def notebook_html(directory: Path) -> str:
    """The answers, the opening table and the figures of a run, as a notebook shows them."""
    measures = Measures(read_run(directory))
    summary, *rest = report_page(measures, Findings(measures)).sections
    pictures = [block for part in rest for block in part.blocks if isinstance(block, Picture)]
    page = Page(measures.title, "", [Section("Summary", [*summary.blocks, *pictures])])
    # In a frame, the page's style and the notebook's do not affect each other.
    page_html = html.escape(rendering.render(page, "html", _attachments(page)))
    return f'<iframe srcdoc="{page_html}" width="100%" height="800" style="border: 0"></iframe>'


def report_page(measures: Measures, findings: Findings) -> Page:
    """A run's report, with nothing drawn yet."""
    directory = measures.directory.resolve()
    index = directory.parent / "index.html"
    link = f'href="{quote(directory.name)}/report.html"'
    indexed = index.is_file() and link.encode() in index.read_bytes()
    return rendering.numbered(compose(measures, findings))._replace(indexed=indexed)


def write_index(folder: Path, runs: list[Path]) -> list[Path]:
    """Write index.md and index.html in `folder`, with the findings of the `runs` inside it."""
    for old in (folder / "index.md", folder / "index.html"):
        if old.exists() and _SIGNATURE.encode() not in old.read_bytes():
            raise InputError(f"{old} was not written by lspibench. Move it away first.")
    page = index_page([Measures(read_run(run)) for run in runs])
    return _write(folder, {f"index.{k}": rendering.render(page, k, {}) for k in ("md", "html")})


def index_page(runs: list[Measures]) -> Page:
    """Each run's first finding and first figure, under the heading of its group."""
    groups: dict[str, list[Block]] = defaultdict(list)
    for measures in sorted(runs, key=lambda run: run.spec.place):
        findings, folder = Findings(measures), quote(measures.directory.name)
        lines: list = [Paragraph(line, "caption") for line in cautions(measures.record)]
        for block in findings.opening():
            if isinstance(block, Statement):
                brief = block.detail.partition(". ")[0].rstrip(".") + "." * bool(block.detail)
                lines.append(block._replace(detail=brief, source="", page=""))
                break
            lines.append(block)
        drawn = (b.number for b in main_figures(measures, findings) if isinstance(b, Picture))
        figure = f"{folder}/figures/figure-{n}.svg" if (n := next(drawn, 0)) else ""
        groups[measures.spec.group].append(Card(measures.title, f"{folder}/report", lines, figure))
    sections = [Section(*group) for group in groups.items()]
    return Page("Reports", _INTRODUCTION, [*sections, Section("Terms", terms())])


def write_page(path: Path, page: Page, command: str) -> None:
    """Write one HTML page, whose footer names the `command` that made it."""
    page = rendering.numbered(page._replace(name=path.stem))
    _write(path.parent, {path.name: rendering.render(page, "html", _attachments(page), command)})


def _attachments(
    page: Page, suffixes: Collection[str] = (), width: float | None = None
) -> dict[str, bytes | str]:
    """The files of a page's tables and figures, by path."""
    files = rendering.attachments(page, width)
    for block in page.blocks():
        if isinstance(block, Picture):
            from . import drawing  # A report without figures does not load seaborn.

            files |= drawing.files(block, suffixes, width)
    return files


def _stored_width(directory: Path) -> float | None:
    if not (path := directory / _WIDTH).exists():
        return None
    with blaming(f"{path} must hold a width in inches"), explained():
        return TypeAdapter(Inches).validate_strings(path.read_text(errors="replace").strip())


def _generated(directory: Path) -> Iterator[str]:
    """The files that an earlier report wrote. A user's copy of a table is not among them."""
    for path in directory.glob("*/*-*.*"):
        name = path.relative_to(directory).as_posix()
        signed = f"% {name}, from {_SIGNATURE}.".encode()
        if _NUMBERED.fullmatch(name) or (
            path.match("latex/*.tex") and path.read_bytes().startswith(signed)
        ):
            yield name


def _write(directory: Path, files: Mapping[str, bytes | str]) -> list[Path]:
    for name, content in files.items():
        try:
            (directory / name).parent.mkdir(exist_ok=True)
            write_atomically(directory / name, content)
        except OSError as error:
            raise InputError(f"{directory / name} cannot be written: {error.strerror}.") from None
    return [directory / name for name in files]
