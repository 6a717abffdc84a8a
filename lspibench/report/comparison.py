"""Whether one run is worse than another by more than chance explains.

If nothing changed, each seed's old and new results could be swapped. So the signs of the paired
differences are flipped at random, a seed's all at once, and each comparison is set against the
most extreme one of every flip (Westfall and Young's max-T). That bounds the chance of any false
alarm, however many comparisons there are and however the sizes of one curve are correlated.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.errors import InputError
from . import text
from .blocks import Entry, Sheet
from .claims import shortfall
from .measures import Measures, NoData, split
from .results import RunRecord, read_run
from .spec import Selection
from .statistics import difference, estimate

LEVEL = 0.05
FLIPS = 4096
FEWEST = 5  # Four seeds all fall one way by chance once in 16 times, which is more than LEVEL.
ROUNDING = 1e-9  # Relative differences below this are another CPU's, not another result.


class Comparison(NamedTuple):
    """The outcome of `compare`. `regressed` is what a gate should test."""

    regressed: bool
    sheets: list[Sheet]
    notes: list[str]


class _Pair(NamedTuple):
    """One metric of one curve at one size, with an entry for each seed that both runs have."""

    curve: str
    size: str
    metric: str
    seeds: np.ndarray
    old: np.ndarray
    new: np.ndarray


def compare(old: str | Path, new: str | Path) -> Comparison:
    """Compare the headline metrics of two run directories, by series and size."""
    before, after = Measures(read_run(old)), Measures(read_run(new))
    metrics = [name for name in after.headline if after.metric(name).better]
    if not metrics:
        raise InputError(f"{new}: no headline metric has a better direction, so none can regress.")
    olds, news = _scores(before, metrics), _scores(after, metrics)
    pairs = []
    for key in (key for key in news if key in olds):
        was, now = olds[key].align(news[key], join="inner")
        if len(now):
            pairs.append(_Pair(*key, now.index.to_numpy(), was.to_numpy(), now.to_numpy()))
    if not pairs:
        raise InputError(
            f"{old} and {new} have no series, size and seed in common for {', '.join(metrics)}."
        )
    gains = np.zeros((len(pairs), 1 + max(pair.seeds.max() for pair in pairs)))
    for row, pair in zip(gains, pairs, strict=True):
        row[pair.seeds] = _gains(pair, 1 if after.metric(pair.metric).better == "higher" else -1)
    worse, better = adjusted_p(-gains), adjusted_p(gains)
    rows = [_row(after, *entry) for entry in zip(pairs, worse, better, strict=True)]
    header = ["Series", after.label(after.size), "Metric", "Old", "New", "Change", "p", ""]
    caption = "Means over the common seeds. p is one-sided, and corrected for all the comparisons."
    sheets = [Sheet("", caption, header, rows, keys=3)]
    if changes := _changes(before.record, after.record):
        sheets.append(Sheet("What differs", "", ["", "Old", "New"], changes, prose=True))
    notes = [
        f"{d}: {shortfall(m.record)}" for d, m in ((old, before), (new, after)) if m.record.missing
    ]
    if alone := len(olds) + len(news) - 2 * len(pairs):
        notes.append(f"Not compared: {text.count(alone, 'result')} that only one run has.")
    if few := sum(len(pair.seeds) < FEWEST for pair in pairs):
        notes.append(f"Too few seeds to tell (under {FEWEST}) in {text.count(few, 'comparison')}.")
    regressions = int((worse <= LEVEL).sum())
    found = "Regression: worse in" if regressions else "No regression: worse in"
    notes.append(f"{found} {regressions} of {text.count(len(pairs), 'comparison')}.")
    return Comparison(regressions > 0, sheets, notes)


def adjusted_p(losses: np.ndarray) -> np.ndarray:
    """For each row (a column per seed), the corrected p of its mean being above zero by chance."""
    losses = losses / np.maximum(np.abs(losses).max(axis=1, keepdims=True), np.finfo(float).tiny)
    # Flipping signs leaves the norm alone, so a row's sum orders the flips as Student's t does.
    losses /= np.maximum(np.linalg.norm(losses, axis=1, keepdims=True), 1.0)
    seeds, rng = losses.shape[1], np.random.default_rng(0)
    if 2**seeds <= FLIPS:
        batches = iter([np.arange(2**seeds) >> np.arange(seeds)[:, None] & 1])
    else:
        batches = (rng.integers(2, size=(seeds, 64)) for _ in range(FLIPS // 64))
    extremes = np.sort(np.concatenate([(losses @ (1 - 2 * b)).max(axis=0) for b in batches]))
    return 1 - np.searchsorted(extremes, losses.sum(axis=1) - 1e-12) / len(extremes)


def _scores(measures: Measures, metrics: list[str]) -> dict[tuple[str, str, str], pd.Series]:
    """Each seed's score, by curve, size and metric."""
    by = [*measures.curve_keys, measures.size]
    scores = {}
    for metric in metrics:
        try:
            rows = measures.per_seed(Selection(), metric, by)
        except NoData:
            continue
        for (series, *point, size), cell in split(rows, by):
            swept = zip(measures.record.swept, map(text.key, point), strict=True)
            curve = ", ".join([series, *sorted(f"{path} = {v}" for path, v in swept if v)])
            scores[curve, text.key(size), metric] = cell.set_index("seed")["_value"]
    return scores


def _gains(pair: _Pair, sign: int) -> np.ndarray:
    """How much better each seed became. Losing its value, or diverging, is as bad as any change."""
    old, new = (np.where(np.isnan(side), -np.inf, sign * side) for side in (pair.old, pair.new))
    gains = np.where(np.isclose(new, old, rtol=ROUNDING, atol=0), 0.0, difference(new, old))
    largest = np.abs(gains[np.isfinite(gains)]).max(initial=0) or 1.0
    return gains.clip(-largest, largest)


def _row(measures: Measures, pair: _Pair, worse: float, better: float) -> list[Entry]:
    metric = measures.metric(pair.metric)
    means = [estimate(side, "mean", metric, interval=False).value for side in (pair.old, pair.new)]
    change = estimate(pair.new, "mean", metric, pair.old)
    same = np.array_equal(pair.old, pair.new, equal_nan=True)
    outcome = Entry("same" if same else "")
    if min(worse, better) <= LEVEL:
        outcome = Entry("worse", tone="bad") if worse <= LEVEL else Entry("better", tone="good")
    return [
        *map(Entry, (pair.curve, pair.size, pair.metric, *map(text.number, means))),
        Entry("0") if same else Entry(*text.value_and_interval(change)),
        Entry("" if same else f"{max(min(worse, better), 0.001):.3f}"),
        outcome,
    ]


def _changes(old: RunRecord, new: RunRecord) -> list[list[Entry]]:
    """The settings, versions and hardware that differ."""
    common = set(old.series) & set(new.series)

    def facts(record: RunRecord) -> dict[str, str]:
        found = {"seed": str(record.suite.get("seed")), "CPU": record.cpu, **record.versions}
        for series, settings in record.settings().items():
            if series in common:
                found |= {f"{series}: {path}": value for path, value in settings.items()}
        return found

    before, after = facts(old), facts(new)
    return [
        [Entry(name), Entry(before.get(name, "")), Entry(after.get(name, ""))]
        for name in before | after
        if before.get(name) != after.get(name)
    ]
