"""What a run found, in words: the top of its report, and its entry in the index."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isnan

from ..run_directory import RunRecord
from . import text
from .blocks import Entry, Paragraph, Sheet, Statement
from .claims import FAILS, HOLDS, NOT_RUN, TONES, UNCLEAR, Judgement, judge, tally
from .measures import Measures
from .selecting import NoData, describe
from .spec import Claim, Finding, Selection
from .statistics import Scores

ANSWERS = {HOLDS: "yes", FAILS: "no", UNCLEAR: "unclear", NOT_RUN: "not run"}

Judged = Sequence[tuple[Finding, Judgement]]


class Findings:
    """A run's claims and questions, judged."""

    def __init__(self, measures: Measures) -> None:
        self._measures = measures
        self.claims = [(claim, judge(measures, claim)) for claim in measures.claims]
        self.questions = [
            (question, [(finding, judge(measures, finding)) for finding in question.findings])
            for question in measures.spec.questions
        ]
        self.tally = tally([judgement for _, judgement in self.claims])

    def opening(self) -> Iterator[Statement | Paragraph]:
        """The count of claims by verdict, the headline ones, and each question's answers."""
        if self.tally:
            yield Paragraph(self.tally, "tally")
        for claim, judgement in [c for c in self.claims if c[0].headline] or self.claims[:1]:
            yield _statement(claim, judgement)
        for question, answers in self.questions:
            yield Paragraph(question.question, "question")
            if question.note:
                yield Paragraph(question.note, "caption")
            yield from (_statement(*answer) for answer in answers)
        if not (self.claims or self.questions or self._measures.is_ranked):
            yield from _leaders(self._measures)

    def sheets(self) -> Iterator[Sheet]:
        """Every claim and every answer, with how it was measured."""
        rule = (
            "its 95% interval lies inside the tested range, {} if it lies outside, and {} "
            'otherwise. "About" is within 10%. The lowest and highest of the seeds have no '
            "interval, and are judged as they fell."
        )
        if self.claims:
            caption = "A claim is reproduced if " + rule.format(FAILS, UNCLEAR)
            yield _sheet("Claims", caption, "Claim", self.claims)
        if answers := [answer for _, answers in self.questions for answer in answers]:
            caption = "A statement gets yes if " + rule.format("no", "unclear")
            yield _sheet("Answers", caption, "Statement", answers)


def cautions(record: RunRecord) -> list[str]:
    """What a reader must know before any number."""
    one_seed = all(curve.seeds == 1 for curve in record.curves)
    lines = [
        shortfall(record),
        "This run has one seed, so it has no intervals." if one_seed else "",
    ]
    return [line for line in lines if line]


def shortfall(record: RunRecord) -> str:
    """A warning if the run is unfinished, or if tuning had to choose without some of its cells."""
    sentences = []
    if record.missing:
        cells = text.count(record.cells["expected"], "cell")
        failures = len(record.failures) - record.failed_trials
        failed = f", {failures:,} of them failed" if failures else ""
        sentences.append(f"This run is unfinished: {record.missing:,} of {cells} missing{failed}.")
    if record.failed_trials:
        cells = text.count(record.failed_trials, "cell")
        sentences.append(f"{cells} of tuning failed, and counted as the worst score.")
    return " ".join(sentences)


def _verdict(finding: Finding, judgement: Judgement) -> Entry:
    if not finding.limited and judgement.verdict != NOT_RUN:
        return Entry("")
    word = judgement.verdict if isinstance(finding, Claim) else ANSWERS[judgement.verdict]
    return Entry(word, tone=TONES[judgement.verdict])


def _statement(finding: Finding, judgement: Judgement) -> Statement:
    measured_elsewhere = finding.run and judgement.verdict != NOT_RUN
    return Statement(
        finding.text,
        _verdict(finding, judgement),
        judgement.entry,
        judgement.quantity,
        finding.expected,
        finding.source,
        f"../{finding.run}/report" if measured_elsewhere else "",
    )


def _sheet(title: str, caption: str, subject: str, judged: Judged) -> Sheet:
    rows = []
    for finding, judgement in judged:
        test = describe(finding)
        entry = judgement.entry
        rows.append(
            [
                Entry(finding.text, finding.source),
                Entry(finding.expected, f"tested as {test}" if test else "")
                if finding.expected
                else Entry(test),
                entry._replace(text=judgement.measured, note=judgement.account),
                _verdict(finding, judgement),
            ]
        )
    return Sheet(title, caption, [subject, "Expected", "Measured", "Verdict"], rows, prose=True)


def _leaders(measures: Measures) -> Iterator[Statement]:
    """For a suite that asks nothing: which curve ends best on the first headline metric.

    Curves are ranked only against those with the same task, and the same meaning of the metric.
    """
    if not measures.headline:
        return
    name, selection = measures.headline[0], Selection(last=[measures.size])
    try:
        curves = measures.scores(selection, name, measures.cell_keys)
    except NoData:
        return
    contests: dict[tuple, dict[tuple, Scores]] = defaultdict(dict)
    for key, scores in curves.items():
        if not isnan(scores.point("mean")):
            task = measures.curves[key].task if key in measures.curves else ""
            contests[task, scores.metric][key] = scores
    method = measures.pooled(selection, measures.cell_keys)
    for rivals in contests.values():
        if len(rivals) > 1 or len(contests) == 1:
            yield _leader(measures, rivals, method)


def _leader(measures: Measures, curves: dict[tuple, Scores], method: str) -> Statement:
    by = measures.cell_keys
    label, _, better = next(iter(curves.values())).metric
    means = {key: scores.point("mean") for key, scores in curves.items()}
    first, *others = sorted(means, key=means.__getitem__, reverse=better != "lower")
    words, details = f"{label}, for {measures.name(by, first)}.", [method]
    if others:
        rank = "best" if better else "highest"
        tied = "shared by" if means[first] == means[others[0]] else "that of"
        words = f"{label}: the {rank} mean of {len(means)} is {tied} {measures.name(by, first)}."
        second = " ".join(text.entry(curves[others[0]], "mean")[:2]).strip()
        details.insert(0, f"Next is {measures.name(by, others[0])}, with {second}.")
    return Statement(words, Entry(""), text.entry(curves[first], "mean"), " ".join(details).strip())
