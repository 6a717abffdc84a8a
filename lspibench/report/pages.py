"""Writing a report's files, and the index of a folder of runs."""

import csv
import re
from base64 import b64encode
from io import StringIO
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from ..common.arguments import checked
from ..common.errors import InputError
from ..common.files import write_atomically
from ..common.text import escape_cell
from . import text
from .blocks import Entry, Page, Picture, Section, Sheet
from .claims import Judgement, judge, rule, shortfall, tally
from .content import compose
from .measures import Measures
from .results import read_run

# Names hold numbers only, so no text of a user's becomes part of a path.
_NUMBERED = re.compile(r"figures/figure-\d+\.(png|pdf)|latex/table-\d+\.tex")

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lspibench.report"),
    autoescape=jinja2.select_autoescape(["html.j2"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {
    "md": text.markdown,
    "tex": text.latex,
    "one_line": text.one_line,
    "base64": lambda content: b64encode(content).decode(),
    "kind": lambda block: type(block).__name__,
    "anchor": lambda title: title.lower().replace(" ", "-"),
}


@checked
def write_report(directory: str | Path, *, pdf: bool = False, latex: bool = False) -> list[Path]:
    """Write report.md, report.html, claims.csv and figures/ from a run's results.

    `pdf` adds figures/*.pdf and `latex` adds latex/*.tex. Once there, they are kept up to date.
    Returns the files written.
    """
    directory = Path(directory)
    measures = Measures(read_run(directory))
    before = {path.relative_to(directory).as_posix() for path in directory.glob("*/*-*.*")}
    before = set(filter(_NUMBERED.fullmatch, before))
    pdf = pdf or any(name.endswith(".pdf") for name in before)
    latex = latex or any(name.endswith(".tex") for name in before)
    judgements = [judge(measures, claim) for claim in measures.claims]
    page = compose(measures, judgements, pdf)
    blocks = [block for section in page.sections for block in section.blocks]
    files: dict[str, bytes | str] = {"claims.csv": _claims_csv(measures, judgements)}
    for picture in (block for block in blocks if isinstance(block, Picture)):
        files |= {f"figures/figure-{picture.number}.{k}": v for k, v in picture.files.items()}
    if latex:
        for number, sheet in enumerate((block for block in blocks if isinstance(block, Sheet)), 1):
            files[f"latex/table-{number}.tex"] = _render("table.tex", sheet=sheet)
    files |= {f"report.{kind}": _render(f"page.{kind}", page=page) for kind in ("md", "html")}
    written = _write(directory, files)
    for stale in before - set(files):
        (directory / stale).unlink()
    return written


def write_index(folder: Path, runs: list[Path]) -> list[Path]:
    """Write index.md and index.html, which list the runs in a folder with their verdicts."""
    entries = []
    for run in runs:
        measures = Measures(read_run(run))
        verdicts = tally([judge(measures, claim) for claim in measures.claims])
        questions = " ".join(question.question for question in measures.spec.questions)
        state = Entry(verdicts or questions, shortfall(measures.record))
        entries.append((Entry(measures.title, run.name, link=quote(run.name)), state))
    files: dict[str, bytes | str] = {}
    for kind in ("md", "html"):
        rows = [[name._replace(link=f"{name.link}/report.{kind}"), rest] for name, rest in entries]
        sheet = Sheet("", "", ["Report", "What it judges"], rows, prose=True)
        page = Page("Reports", "", [Section("Runs", [sheet])])
        files[f"index.{kind}"] = _render(f"page.{kind}", page=page)
        if (
            old := folder / f"index.{kind}"
        ).exists() and b"lspibench report" not in old.read_bytes():
            raise InputError(f"{old} was not written by lspibench. Move it away first.")
    return _write(folder, files)


def write_page(path: Path, page: Page, command: str) -> None:
    """Write one HTML page, whose footer names the `command` that made it."""
    _write(path.parent, {path.name: _render("page.html", page=page, command=command)})


def _render(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.j2").render(context)


def _claims_csv(measures: Measures, judgements: list[Judgement]) -> str:
    writer = csv.writer(content := StringIO(), lineterminator="\n")
    writer.writerow(["claim", "source", "expected", "measured", "verdict", "test", "basis"])
    for claim, (verdict, measured, basis) in zip(measures.claims, judgements, strict=True):
        test = rule(claim)
        row = [claim.text, claim.source, claim.expected or test, measured, verdict, test, basis]
        writer.writerow(escape_cell(text.one_line(cell)) for cell in row)
    return content.getvalue()


def _write(directory: Path, files: dict[str, bytes | str]) -> list[Path]:
    for name, content in files.items():
        try:
            (directory / name).parent.mkdir(exist_ok=True)
            write_atomically(directory / name, content)
        except OSError as error:
            raise InputError(f"{directory / name} cannot be written: {error.strerror}.") from None
    return [directory / name for name in files]
