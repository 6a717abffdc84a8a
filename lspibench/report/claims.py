"""Verdicts: where a measurement's interval lies against the range that a statement allows."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import inf, isnan
from typing import NamedTuple

import pandas as pd

from . import text
from .blocks import Entry
from .measures import STATISTICS, Measures
from .selecting import NoData, describe, select, split, within
from .spec import Finding, Selection, Statistic
from .statistics import WITHOUT_INTERVAL, Scores, Summary

# From the one that decides a statement about several groups first.
VERDICTS = ("not reproduced", "inconclusive", "reproduced", "not run")
FAILS, UNCLEAR, HOLDS, NOT_RUN = VERDICTS
TONES = {HOLDS: "good", FAILS: "bad", UNCLEAR: "unsure", NOT_RUN: "unsure"}


class Judgement(NamedTuple):
    """A verdict and the value that it rests on.

    `quantity` says what that value is, and `basis` which results it was taken from, and how.
    """

    verdict: str
    entry: Entry
    quantity: str = ""
    basis: str = ""

    @property
    def measured(self) -> str:
        return f"{self.entry.text} {self.entry.note}".strip()

    @property
    def account(self) -> str:
        return f"{self.quantity} {self.basis}".strip()


def judge(measures: Measures, finding: Finding) -> Judgement:
    """Measure a finding and give its verdict. Of several groups, the least favourable is shown."""
    try:
        measures = measures.beside(finding.run) if finding.run else measures
        _require_listed(measures, finding)
        groups = measures.scores(finding, finding.metric, finding.each)
    except NoData as reason:
        return Judgement(NOT_RUN, Entry(""), f"Not measured: {str(reason).rstrip('.')}.")
    key = _least_favourable(finding, groups)
    scores = groups[key]
    estimate, entry = scores.estimate(finding.statistic), text.entry(scores, finding.statistic)
    if finding.exact:
        entry = Entry(text.number(estimate.value), estimate=Summary(estimate.value))
    elif finding.statistic in ("min", "max") and finding.limited:
        entry = _counted(finding, scores, entry)
    quantity = [_quantity(measures, finding, scores, estimate)]
    if len(groups) > 1:
        name = measures.name(finding.each, key)
        quantity.append(f"This is for {name}, the least favourable of {len(groups)}.")
    if scores.baseline is not None:
        quantity.append(_sides(measures, finding, scores, key))
    basis = [measures.pooled(finding, finding.each)]
    if finding.where:
        basis.insert(0, f"For {measures.condition(finding.where)}.")
    if undefined := len(scores.seeds) - estimate.seeds:
        basis.append(f"It is undefined for {text.count(undefined, 'other seed')}.")
    found = verdict(finding, estimate)
    if doubt := _doubt(measures, finding, found, key, groups):
        found = UNCLEAR
        quantity.append(doubt)
    return Judgement(found, entry, " ".join(quantity), " ".join(filter(None, basis)))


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


def tally(judgements: Sequence[Judgement]) -> str:
    """How many claims have each verdict."""
    counts = Counter(judgement.verdict for judgement in judgements)
    order = (HOLDS, FAILS, UNCLEAR, NOT_RUN)
    parts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in order if counts[verdict])
    return f"{text.count(len(judgements), 'claim')}: {parts}." if judgements else ""


def _doubt(
    measures: Measures, finding: Finding, found: str, key: tuple, groups: Collection[tuple]
) -> str:
    """Why the rows that were measured do not settle the statement, or nothing if they do.

    `found` is the verdict of the group `key`, which is the least favourable of `groups`.
    """
    if found == FAILS:  # One group refutes a statement about all, if that group is complete.
        values = {c: v for c, v in zip(finding.each, key, strict=True) if not pd.isna(v)}
        finding = finding.model_copy(update={"where": finding.where | values})
    if measures.missing(finding):
        return "Some cells that it covers have no result, so the others cannot settle it."
    if found != HOLDS or not finding.limited:
        return ""
    for own, _ in split(measures.rows(finding, finding.each), finding.each):
        if own not in groups:
            return f"There is nothing to compare {measures.name(finding.each, own)} with."
    return "" if finding.pool else _hidden_exception(measures, finding)


def _hidden_exception(measures: Measures, finding: Finding) -> str:
    """A value that refutes the statement, in a column that it averages over but does not name."""
    named = {*finding.where, *(finding.versus or {})}
    unnamed = [column for column in measures.spans(finding, finding.each) if column not in named]
    if not unnamed:
        return ""
    by = [*finding.each, *unnamed]
    try:
        parts = measures.scores(finding, finding.metric, by)
    except NoData:  # Only the baseline has these columns, so the two sides cannot be split alike.
        return ""
    key = _least_favourable(finding, parts)
    if verdict(finding, parts[key].estimate(finding.statistic)) != FAILS:
        return ""
    return (
        f"It holds on average, but not for {measures.name(by, key)}. Say which is meant, with "
        f'each = {json.dumps(by)} or with pool = "mean".'
    )


def _least_favourable(finding: Finding, groups: Mapping[tuple, Scores]) -> tuple:
    return min(groups, key=lambda key: _favour(finding, groups[key].estimate(finding.statistic)))


def _favour(finding: Finding, estimate: Summary) -> tuple[int, float]:
    """Orders estimates from the one that speaks most against a finding."""
    value = estimate.value
    limits = (finding.at_least, finding.at_most, finding.above, finding.below)
    margin = min((abs(value - limit) for limit in limits if limit is not None), default=0.0)
    if finding.about is not None:
        margin = -abs(value - finding.about)
    if finding.too_low(value) or finding.too_high(value):
        margin = -abs(margin)
    return VERDICTS.index(verdict(finding, estimate)), margin


def _counted(finding: Finding, scores: Scores, extreme: Entry) -> Entry:
    """How many seeds decide a statement about the lowest or highest, such as "6 of 100 seeds".

    "The highest is at most 0" is about all seeds, so those that break it are counted. "The highest
    is at least 1" is about any seed, so those that meet it are.
    """
    observed, highest = scores.observed, finding.statistic == "max"
    limits = {"at_most": "above", "below": "at least"}
    if not highest:
        limits = {"at_least": "below", "above": "at most"}
    count, condition = within(observed, finding).sum(), describe(finding)
    for key, opposite in limits.items():
        if (limit := getattr(finding, key)) is not None:
            count = (finding.too_high if highest else finding.too_low)(observed).sum()
            condition = f"{opposite} {text.key(limit)}"
    words = f"{count:,} of {text.count(len(observed), 'seed')} {condition}"
    return extreme._replace(text=words, note=f"({STATISTICS[finding.statistic]} {extreme.text})")


def _quantity(measures: Measures, finding: Finding, scores: Scores, estimate: Summary) -> str:
    """Such as "Balancing steps: the mean difference over 100 seeds."."""
    label, statistic = scores.metric.label, STATISTICS[finding.statistic]
    if finding.versus is not None and finding.statistic != "wins":
        statistic += " of the paired differences"
    if finding.exact:
        return f"{label}: the exact {'value' if finding.versus is None else 'difference'}."
    words = f"{label}: the {statistic} over {text.count(estimate.seeds, 'seed')}"
    if kind := measures.interval(finding):
        words += f", with its interval{kind}"
    if finding.statistic not in WITHOUT_INTERVAL and isnan(estimate.low):
        words += ", which is too few for an interval"
    return words + "."


def _sides(measures: Measures, finding: Finding, scores: Scores, key: tuple) -> str:
    """Both sides of a comparison, such as "Means: 2,900 for LSPI, 31 for Q-learning."."""
    versus = finding.versus or {}
    chosen = finding.where | dict(zip(finding.each, key, strict=True))
    own = {column: chosen[column] for column in versus if column in chosen} or chosen
    statistic: Statistic = "median" if finding.statistic == "median" else "mean"
    values = scores.sides(statistic)
    first, second = (text.number(value, values) for value in values)
    opposed = (values[0] - values[1]) * scores.point(statistic) < 0
    return (
        f"The {statistic}s are {first} for {measures.condition(own) or 'all'}, "
        f"against {second} for {measures.condition(versus) or 'all'}."
    ) + (" A paired median need not have the sign of their difference." if opposed else "")


def _require_listed(measures: Measures, finding: Finding) -> None:
    """A statement about several values cannot be judged on some of them."""
    for where in (finding.where, finding.versus or {}):
        for column, wanted in where.items():
            if isinstance(wanted, list):
                rows = measures.rows(Selection(table=finding.table, where=where, pool="mean"))
                for value in wanted:
                    select(rows, {column: value})
