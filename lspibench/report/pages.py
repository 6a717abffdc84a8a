"""Writing a report's files, and the index of a folder of runs."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from ..common.arguments import checked
from ..common.errors import InputError
from ..common.files import write_atomically
from ..run_directory import read_run
from . import exports, rendering
from .blocks import Block, Page, Paragraph, Picture, Section, Statement
from .content import compose
from .findings import Findings, cautions
from .measures import Measures

_NUMBERED = re.compile(
    r"figures/figure-\d+\.(svg|png|pdf)|csv/(figure|table)-\d+\.csv|latex/table-\d+\.tex"
)
_SIGNATURE = "lspibench report"  # It stands in the footer of a page, and at the top of a table.


@checked
def write_report(
    directory: str | Path, *, pdf: bool = False, png: bool = False, latex: bool = False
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
    for block in page.blocks():
        if isinstance(block, Picture):
            for suffix, content in block.draw(suffixes).items():
                files[f"figures/figure-{block.number}.{suffix}"] = content
    files |= rendering.attachments(page)
    files |= {f"report.{kind}": rendering.render(page, kind, files) for kind in ("md", "html")}
    if "tex" not in suffixes:
        files = {name: content for name, content in files.items() if not name.endswith(".tex")}
    written = _write(directory, files)
    for stale in before - set(files):
        (directory / stale).unlink()
    return written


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
    """Each run's title, and the top of its report in brief."""
    sections = []
    for measures in runs:
        name = measures.directory.name
        blocks: list[Block] = [Paragraph(line, "caption") for line in cautions(measures.record)]
        for block in Findings(measures).opening():
            if isinstance(block, Statement):
                block = block._replace(source="", page="")
            blocks.append(block)
        sections.append(Section(name, blocks, measures.title, f"{quote(name)}/report"))
    return Page("Reports", "", sections)


def write_page(path: Path, page: Page, command: str) -> None:
    """Write one HTML page, whose footer names the `command` that made it."""
    page = rendering.numbered(page)
    files = rendering.attachments(page)
    for block in page.blocks():
        if isinstance(block, Picture):
            files[f"figures/figure-{block.number}.svg"] = block.draw(())["svg"]
    _write(path.parent, {path.name: rendering.render(page, "html", files, command)})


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
