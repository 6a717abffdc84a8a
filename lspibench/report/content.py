"""What a report says, in order: the answer, the evidence, and how to get it again."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ..common.text import setting_text
from . import figures, tables, text
from .blocks import Block, Entry, Page, Paragraph, Section, Sheet
from .claims import FAILS, HOLDS, NOT_RUN, UNCLEAR, Judgement, judge, rule, shortfall, tally
from .measures import FAILED, Measures, NoData, split
from .results import RunRecord

TONES = {HOLDS: "good", FAILS: "bad", UNCLEAR: "unsure", NOT_RUN: "unsure"}
ANSWERS = {HOLDS: "yes", FAILS: "no", UNCLEAR: "unclear", NOT_RUN: "not run"}
MOST_FAILURES = 20


def compose(measures: Measures, judgements: Sequence[Judgement], pdf: bool) -> Page:
    """The report of a run, given the judgements of its claims."""
    spec = measures.spec
    declared = figures.defaults(measures) if spec.figures is None else spec.figures
    pictures = [
        _attempt(figure.title, partial(figures.draw, measures, figure, number, pdf))
        for number, figure in enumerate(declared, 1)
    ]
    listed = tables.defaults(measures) if spec.tables is None else spec.tables
    sheets = [
        _attempt(table.title, partial(tables.tabulate, measures, table))
        for table in (*listed, *tables.pairs(measures))
    ]
    if spec.levels:
        sheets.insert(0, _attempt("Sizes needed", partial(tables.levels, measures)))
    opening: list[Block] = [Paragraph(shortfall(measures.record), "warning")]
    for status, words in FAILED.items() if _has_statuses(measures) else ():
        if fits := (measures.frame["status"] == status).sum():
            opening.append(Paragraph(f"{text.count(fits, 'fit')} {words}, and all of them count."))
    opening += [*_questions(measures), Paragraph(tally(judgements), "question")]
    opening += [_attempt("Summary", partial(tables.opening, measures)), *pictures[:1]]
    sections: dict[str, Sequence[Block]] = {
        "Summary": [block for block in opening if block[0] or not isinstance(block, Paragraph)],
        "Claims": [_claims(measures, judgements)] if judgements else [],
        "What is missing": list(_missing(measures)),
        "Figures": pictures[1:],
        "Tables": sheets,
        "How the fits ended": [tables.statuses(measures)] if _has_statuses(measures) else [],
        "How to reproduce it": list(_provenance(measures.record)),
    }
    description = measures.record.suite.get("description") or ""
    return Page(measures.title, description, [Section(*s) for s in sections.items() if s[1]])


def _has_statuses(measures: Measures) -> bool:
    return "status" in measures.frame and not measures.frame.empty


def _attempt(title: str, make: Callable[[], Block]) -> Block:
    try:
        return make()
    except NoData as reason:
        return Paragraph(f"Not shown: {title} ({str(reason).rstrip('.')}).", "absent")


def _claims(measures: Measures, judgements: Sequence[Judgement]) -> Sheet:
    rows = [
        [
            Entry(claim.text, claim.source),
            Entry(claim.expected, f"test: {rule(claim)}") if claim.expected else Entry(rule(claim)),
            Entry(judged.measured, judged.basis),
            Entry(judged.verdict, tone=TONES[judged.verdict]),
        ]
        for claim, judged in zip(measures.claims, judgements, strict=True)
    ]
    caption = (
        "A claim is reproduced if its 95% interval lies inside the tested range, not reproduced if "
        'it lies outside, and inconclusive otherwise. "About" is within 10%. The lowest and '
        "highest of the seeds have no interval, and are judged as they fell."
    )
    return Sheet("", caption, ["Claim", "Expected", "Measured", "Verdict"], rows, prose=True)


def _questions(measures: Measures) -> Iterator[Block]:
    for question in measures.spec.questions:
        rows = []
        for finding in question.findings:
            verdict, measured, basis = judge(measures, finding)
            answer = Entry(ANSWERS[verdict], tone=TONES[verdict]) if finding.limited else Entry("")
            rows.append([Entry(finding.text, rule(finding)), Entry(measured, basis), answer])
        yield Paragraph(question.question, "question")
        yield Sheet("", question.note, ["Statement", "Measured", "Holds"], rows, prose=True)


def _missing(measures: Measures) -> Iterator[Block]:
    record = measures.record
    if not record.missing:
        return
    done = {
        tuple(map(text.key, key)): rows["seed"].nunique()
        for key, rows in split(measures.frame, [*measures.curve_keys, measures.size])
    }
    rows = []
    for curve in record.curves:
        point = [curve.sweep.get(path, float("nan")) for path in record.swept]
        point = [
            v if measures.frame[path].dtype != "category" or v != v else setting_text(v)
            for path, v in zip(record.swept, point, strict=True)
        ]
        for size in curve.sizes:
            found = done.get(tuple(map(text.key, (curve.series, *point, size))), 0)
            if found < curve.seeds:
                name = measures.name(measures.curve_keys, [curve.series, *point])
                rows.append([Entry(name), Entry(str(size)), Entry(f"{found} of {curve.seeds}")])
    header = ["Series", measures.label(measures.size), "Seeds done"]
    caption = "Run the same command again to compute the rest."
    yield Sheet("", caption, header, rows, keys=2, folded=len(rows) > tables.LONG)
    if record.failures:
        rows = [
            [
                Entry(str(f.get("series")), f"size {f.get('size')}, seed {f.get('seed')}"),
                Entry(str(f.get("error")).strip().rpartition("\n")[2]),
            ]
            for f in record.failures[:MOST_FAILURES]
        ]
        caption = "run.json has every failure in full."
        yield Sheet("Cells that failed", caption, ["Cell", "Error"], rows, prose=True)


def _provenance(record: RunRecord) -> Iterator[Block]:
    if record.command:
        yield Paragraph(record.command, "code")
    facts = {
        "Root seed": str(record.suite.get("seed", "")),
        "Cells": f"{record.cells.get('done', 0):,}",
        "Started": record.started,
        "Time": f"{text.number(record.seconds)} s, for the cells that were not stored already",
        "CPU": record.cpu,
        "Workers": f"{record.workers}; BLAS threads in each: {record.blas_threads}",
        "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
    }
    yield Sheet(
        "", "", ["Run", record.name], [list(map(Entry, f)) for f in facts.items()], prose=True
    )
    users: dict[tuple[str, str], list[str]] = {}
    for series, settings in record.settings().items():
        for setting in settings.items():
            users.setdefault(setting, []).append(series)
    rows = [
        [Entry(path), Entry(value), Entry("all" if names == record.series else ", ".join(names))]
        for (path, value), names in sorted(users.items())
    ]
    header = ["Setting", "Value", "Series"]
    yield Sheet("Settings, with defaults filled in", "", header, rows, prose=True, folded=True)
