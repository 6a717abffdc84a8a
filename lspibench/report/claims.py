"""Verdicts: where a measurement's interval lies against the range that a statement allows."""

from collections import Counter
from collections.abc import Sequence
from math import inf, isnan
from typing import NamedTuple

from . import text
from .measures import STATISTICS, Measures, NoData, describe, select, split, summarise
from .results import RunRecord
from .spec import Finding
from .statistics import Summary

# From the one that decides a statement about several groups first.
VERDICTS = ("not reproduced", "inconclusive", "reproduced", "not run")
FAILS, UNCLEAR, HOLDS, NOT_RUN = VERDICTS


class Judgement(NamedTuple):
    """A verdict, the value and interval that it rests on, and what they are of."""

    verdict: str
    measured: str
    basis: str


def judge(measures: Measures, finding: Finding) -> Judgement:
    """Measure a finding and give its verdict. Of several groups, the least favourable is shown."""
    try:
        _require_listed(measures, finding)
        scores = measures.per_seed(finding, finding.metric, finding.each)
    except NoData as reason:
        return Judgement(NOT_RUN, "", str(reason))
    metric = measures.metric(finding.metric, finding)
    groups = [
        (key, summarise(rows, finding.statistic, metric), len(rows))
        for key, rows in split(scores, finding.each)
    ]

    def favour(group: tuple[tuple, Summary, int]) -> tuple[int, float]:
        value = group[1].value
        limits = (finding.at_least, finding.at_most, finding.above, finding.below)
        margin = min((abs(value - limit) for limit in limits if limit is not None), default=0.0)
        margin = -abs(value - finding.about) if finding.about is not None else margin
        outside = finding.too_low(value) or finding.too_high(value)
        return VERDICTS.index(verdict(finding, group[1])), -abs(margin) if outside else margin

    key, estimate, seeds = min(groups, key=favour)
    basis = [f"{STATISTICS[finding.statistic]} over {text.count(estimate.seeds, 'seed')}"]
    if finding.exact:
        basis, estimate = ["exact"], Summary(estimate.value, seeds=estimate.seeds)
    if estimate.seeds < seeds:
        basis.append(f"undefined for {seeds - estimate.seeds} more")
    if finding.versus is not None:
        basis.append(
            "paired with " + ", ".join(f"{k} {describe(v)}" for k, v in finding.versus.items())
        )
    if len(groups) > 1:
        basis.append(f"least favourable of {len(groups)}: {measures.name(finding.each, key)}")
    measured = " ".join(text.value_and_interval(estimate)).strip()
    return Judgement(verdict(finding, estimate), measured, "; ".join(basis))


def verdict(finding: Finding, estimate: Summary) -> str:
    """The one rule: inside the range holds, outside it fails, and across its edge is unclear."""
    value, low, high, seeds = estimate
    if finding.exact:
        low = high = value
    elif finding.statistic in ("min", "max"):
        # The seeds that were not run could only have pushed an extreme further out.
        short = seeds < finding.seeds
        low = -inf if short and finding.statistic == "min" else value
        high = inf if short and finding.statistic == "max" else value
    if isnan(value) or isnan(low) or isnan(high):
        return UNCLEAR
    if finding.too_low(high) or finding.too_high(low):
        return FAILS
    return UNCLEAR if finding.too_low(low) or finding.too_high(high) else HOLDS


def _require_listed(measures: Measures, finding: Finding) -> None:
    """A statement about several values cannot be judged on some of them."""
    for where in (finding.where, finding.versus or {}):
        rows = measures.rows(finding.table, where)
        for column, wanted in where.items():
            for value in wanted if isinstance(wanted, list) else []:
                select(rows, {column: value})


def shortfall(record: RunRecord) -> str:
    """A warning if the run is unfinished."""
    if not record.missing:
        return ""
    cells = text.count(record.cells["expected"], "cell")
    failed = f", {len(record.failures):,} of them failed" if record.failures else ""
    return f"This run is unfinished: {record.missing:,} of {cells} missing{failed}."


def tally(judgements: Sequence[Judgement]) -> str:
    """How many claims have each verdict."""
    counts = Counter(judgement.verdict for judgement in judgements)
    order = (HOLDS, FAILS, UNCLEAR, NOT_RUN)
    parts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in order if counts[verdict])
    return f"{text.count(len(judgements), 'claim')}: {parts}." if judgements else ""


def rule(finding: Finding) -> str:
    """The test that a finding is put to, such as "steps at least 2800"."""
    subject = finding.metric
    if finding.share:
        subject = f"share with {subject} {describe(finding.share)} is"
    if finding.versus is not None:
        subject = f"{'wins on' if finding.statistic == 'wins' else 'difference in'} {subject}"
    return f"{subject} {describe(finding)}".removesuffix(" is ").strip()
