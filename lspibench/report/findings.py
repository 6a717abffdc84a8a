"""What a run found, in words: the top of its report, and its entry in the index."""

from collections.abc import Iterator, Sequence

from ..run_directory import RunRecord
from . import text
from .blocks import Entry, Paragraph, Sheet, Statement
from .claims import FAILS, HOLDS, NOT_RUN, TONES, UNCLEAR, Judgement, judge, tally
from .leaderboard import Leaderboard
from .measures import Measures
from .ranking import leaders
from .selecting import describe
from .spec import Claim, Finding, TableSpec
from .tables import tabulate

ANSWERS = {HOLDS: "yes", FAILS: "no", UNCLEAR: "unclear", NOT_RUN: "not run"}

Judged = Sequence[tuple[Finding, Judgement]]


class Findings:
    """A run's claims and questions, judged."""

    def __init__(self, measures: Measures) -> None:
        self._measures = measures
        self.board = Leaderboard(measures) if measures.is_ranked else None
        self.claims = [(claim, judge(measures, claim)) for claim in measures.claims]
        self.questions = [
            (question, [(finding, judge(measures, finding)) for finding in question.findings])
            for question in measures.spec.questions
        ]
        self.tally = tally([judgement for _, judgement in self.claims])

    def opening(self) -> Iterator[Statement | Paragraph]:
        """The count of claims by verdict, the headline ones, the best method, and the answers."""
        if self.tally:
            yield Paragraph(self.tally, "tally")
        for claim, judgement in [c for c in self.claims if c[0].headline] or self.claims[:1]:
            yield _statement(claim, judgement)
        if self.board and self._measures.spec.ranking is None:
            yield from self.board.leader()
        else:
            yield from leaders(self._measures, alone=not (self.claims or self.questions))
        for question, answers in self.questions:
            yield Paragraph(question.question, "question")
            if question.note:
                yield Paragraph(question.note, "caption")
            yield from (_statement(*answer) for answer in answers)

    def table(self) -> Sheet:
        """The suite's own summary, or else its leaderboard, or else each curve at its end."""
        summary = self._measures.spec.summary
        if self.board and not summary:
            return self.board.sheet()
        table = summary or TableSpec(last=[self._measures.size])
        names: dict = {"title": table.title or "Summary", "name": table.name or "summary"}
        return tabulate(self._measures, table)._replace(folded=False, **names)

    def sheets(self) -> Iterator[Sheet]:
        """Every claim and every answer, with how it was measured."""
        caption = (
            "A range of about a value is within 10% of it. A lowest or highest has no interval."
        )
        if self.claims:
            yield _sheet("Claims", caption, "Claim", self.claims)
        if answers := [answer for _, answers in self.questions for answer in answers]:
            yield _sheet("Answers", caption, "Statement", answers)


def cautions(record: RunRecord) -> list[str]:
    """What a reader must know before any number."""
    lines = [
        shortfall(record),
        "This run has one seed, so it has no intervals." if one_seed(record) else "",
    ]
    return [line for line in lines if line]


def one_seed(record: RunRecord) -> bool:
    return all(curve.seeds == 1 for curve in record.curves)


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
        measured = judgement.measured + (entry.remark and f" ({entry.remark})")
        rows.append(
            [
                Entry(finding.text, finding.source),
                Entry(finding.expected, f"tested as {test}" if test else "")
                if finding.expected
                else Entry(test),
                Entry(measured, judgement.account, estimate=entry.estimate),
                _verdict(finding, judgement),
            ]
        )
    return Sheet(title, caption, [subject, "Expected", "Measured", "Verdict"], rows, prose=True)
