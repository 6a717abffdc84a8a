"""What a report says, in order: the answer, the evidence, and how to get it again."""

import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib.resources import files
from textwrap import shorten
from typing import Any

from ..run_directory import FAILED, RunRecord
from . import pictures, tables, text, tuning
from .blocks import Block, Entry, Page, Paragraph, Section, Sheet
from .findings import Findings, cautions, one_seed
from .measures import Measures
from .selecting import NoData
from .spec import Figure

MOST_FAILURES = 20
LONGEST_SETTING = 300  # Characters.
INSTALL = 'python3 -m venv .venv && . .venv/bin/activate && pip install ".[gymnasium,sklearn]"'

_WORDS = tomllib.loads((files("lspibench.report") / "templates/terms.toml").read_text("utf-8"))


def compose(measures: Measures, findings: Findings) -> Page:
    """The report of a run."""
    spec = measures.spec
    listed = tables.defaults(measures) if spec.tables is None else spec.tables
    figures, sheets = list(main_figures(measures, findings)), []
    if board := findings.board:
        sheets += [_attempt("Leaderboard", board.sheet)] if spec.summary else []
        sheets.append(_attempt("Probability of improvement", board.improvements))
        listed = [board.by_task(), *(spec.tables or ())]
    sheets += [
        _attempt(table.title, partial(tables.tabulate, measures, table))
        for table in (*listed, *tables.pairs(measures))
    ]
    if spec.levels:
        sheets.insert(0, _attempt("Sizes needed", partial(tables.levels, measures)))
    sections: dict[str, Sequence[Block]] = {
        "Summary": [
            *(Paragraph(line, "warning") for line in cautions(measures.record)),
            *findings.opening(),
            *([] if one_seed(measures.record) else [_interval(spec.interval)]),
            *_links(measures),
            *_failed_fits(measures),
            _attempt("Summary", findings.table),
            *figures[:1],
        ],
        "Claims" if findings.claims else "Answers": list(findings.sheets()),
        "What is missing": list(_missing(measures)),
        "Figures": figures[1:],
        "Tables": sheets,
        "Tuning": _tuning(measures, first_figure=len(figures) + 1),
        "How the fits ended": [tables.statuses(measures)] if _has_statuses(measures) else [],
        "Terms": terms(),
        "How to reproduce it": list(_provenance(measures.record)),
    }
    description = measures.record.suite.get("description") or ""
    parts = [Section(*section) for section in sections.items() if section[1]]
    return Page(measures.title, description, parts, measures.record.name)


def main_figures(measures: Measures, findings: Findings) -> Iterator[Block]:
    """All figures but those of tuning. Each is computed only when it is asked for."""
    if board := findings.board:
        yield _attempt("Aggregates", partial(board.intervals, 1))
        yield _attempt("Performance profiles", partial(board.profiles, 2))
    declared = measures.spec.figures
    declared = list(pictures.defaults(measures)) if declared is None else declared
    yield from _pictures(measures, declared, first=3 if board else 1)


def terms() -> list[Paragraph]:
    """The key to a page's terms."""
    return [Paragraph(words, "term", term=term) for term, words in _WORDS["terms"].items()]


def _interval(kind: str) -> Paragraph:
    return Paragraph(_WORDS["intervals"][kind], "caption")


def _attempt(title: str, make: Callable[[], Block]) -> Block:
    try:
        return make()
    except NoData as reason:
        return Paragraph(f"Not shown: {title} ({str(reason).rstrip('.')}).", "absent")


def _pictures(measures: Measures, declared: Iterable[Figure], first: int) -> Iterator[Block]:
    for number, figure in enumerate(declared, first):
        yield _attempt(figure.title, partial(pictures.picture, measures, figure, number))


def _links(measures: Measures) -> Iterator[Paragraph]:
    for link in measures.spec.links:
        if link.url:
            yield Paragraph(link.text, url=link.url)
        elif (measures.directory.resolve().parent / str(link.run) / "run.json").exists():
            yield Paragraph(link.text, page=f"../{link.run}/report")
        else:
            yield Paragraph(f"{link.text}: run the suite {link.run}.", "absent")


def _has_statuses(measures: Measures) -> bool:
    return "status" in measures.frame and measures.frame["status"].notna().any()


def _failed_fits(measures: Measures) -> Iterator[Paragraph]:
    for status, words in FAILED.items() if _has_statuses(measures) else ():
        if fits := (measures.frame["status"] == status).sum():
            yield Paragraph(f"{text.count(fits, 'fit')} {words}, and all of them count.")


def _tuning(measures: Measures, first_figure: int) -> list[Block]:
    record = measures.record
    if tuning.TABLE not in record.tables or not any(curve.tuning for curve in record.curves):
        return []
    table = _attempt("Tuning", partial(tuning.choices, measures))
    if not isinstance(table, Sheet):
        return [table]
    return [table, *_pictures(measures, tuning.figures(measures), first_figure)]


def _missing(measures: Measures) -> Iterator[Block]:
    record = measures.record
    if record.missing:
        rows = [
            [
                Entry(measures.name(measures.curve_keys, key)),
                Entry(str(size)),
                Entry(f"{seeds - missing} of {seeds}"),
            ]
            for *key, size, seeds, missing in measures.progress.itertuples(index=False)
            if missing
        ]
        header = ["Series", measures.label(measures.size), "Seeds done"]
        caption = "Run the same command again to compute the rest."
        yield Sheet("Missing cells", caption, header, rows, keys=2, folded=len(rows) > tables.LONG)
    if record.failures:
        rows = [
            [
                Entry(str(f.get("series")), f"size {f.get('size')}, {_seed(f)}"),
                Entry(str(f.get("error")).strip().rpartition("\n")[2]),
            ]
            for f in record.failures[:MOST_FAILURES]
        ]
        caption = "run.json has every failure in full."
        yield Sheet("Cells that failed", caption, ["Cell", "Error"], rows, prose=True)


def _seed(failure: Mapping[str, Any]) -> str:
    return f"{'tuning seed' if failure.get('tuning') else 'seed'} {failure.get('seed')}"


def _provenance(record: RunRecord) -> Iterator[Block]:
    yield Paragraph("results.csv, which has every score of every seed", url="results.csv")
    if record.command:
        yield Paragraph("In a clone of lspibench, with Python 3.11 or later, install it and run:")
        yield from (Paragraph(line, "code") for line in (INSTALL, record.command))
    facts = {
        "Root seed": str(record.suite.get("seed", "")),
        "Cells": f"{record.cells.get('done', 0):,}",
        "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
        "CPU": record.cpu,
    }
    if timing := record.timing:
        facts |= {
            "CPU": timing.cpu,
            "Workers": f"{timing.workers}; BLAS threads in each: {record.blas_threads}",
            "Started": timing.started,
            "Time": f"{text.number(timing.seconds)} s, for all cells",
        }
    rows = [[Entry(fact), Entry(value)] for fact, value in facts.items()]
    yield Sheet("The run", "", ["Run", record.name], rows, prose=True, name="run")
    users: dict[tuple[str, str], list[str]] = {}
    for series, settings in record.settings().items():
        for setting in settings.items():
            users.setdefault(setting, []).append(series)
    rows = [
        [
            Entry(path),
            Entry(shorten(value, LONGEST_SETTING)),
            Entry("all" if names == record.series else ", ".join(names)),
        ]
        for (path, value), names in sorted(users.items())
    ]
    title, header = "Settings, with defaults filled in", ["Setting", "Value", "Series"]
    yield Sheet(
        title,
        "run.json has every setting in full.",
        header,
        rows,
        prose=True,
        folded=True,
        name="settings",
    )
