"""Whether one run is worse than another. A comparison that cannot tell does not pass.

If nothing changed, each seed's old and new results could be swapped. So the signs of the paired
differences are flipped at random, a seed's all at once, and each comparison is set against the
most extreme one of every flip (Westfall and Young's max-T). That bounds the chance of any false
alarm, however many comparisons there are and however the sizes of one curve are correlated.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ..common.arguments import checked
from ..common.errors import InputError
from ..common.options import switch
from ..core.metrics import Metric
from ..run_directory import FAILED, RunRecord, read_run
from . import text
from .blocks import Entry, Sheet
from .findings import shortfall
from .measures import Measures, opposed, pair_up, per_seed
from .selecting import NoData, groups
from .spec import Selection
from .statistics import Scores, difference

LEVEL = 0.05
FLIPS = 4096
FEWEST = 5  # Four seeds all fall one way by chance once in 16 times, which is more than LEVEL.
# Differences below these are another CPU's, not another result.
RELATIVE_ROUNDING, ABSOLUTE_ROUNDING = 1e-9, 1e-14
DIVERGED = "diverged or no value"

Verdict = Literal["no regression", "regression", "cannot judge"]
_Key = tuple[str, str, str]  # A curve, a size and a metric.


class Comparison(NamedTuple):
    """The outcome of `compare`.

    Attributes
    ----------
    regressed
        What a gate should test. It is also true if a regression cannot be ruled out.
    sheets, notes
        The tables and the sentences that the command prints.
    verdict
        "no regression", "regression" or "cannot judge".
    pairing
        A sentence that says whether the runs are identical.
    """

    regressed: bool
    sheets: list[Sheet]
    notes: list[str]
    verdict: Verdict
    pairing: str


@dataclass
class _Pair:
    """One metric of one curve at one size: the new `scores`, with the old as their baseline."""

    key: _Key
    scores: Scores
    p: float = 1.0
    outcome: Literal["same", "better", "worse", "unclear", ""] = ""

    @cached_property
    def gains(self) -> np.ndarray:
        """How much better each seed became. To lose its value is as bad as the largest change."""
        sign = 1 if self.scores.metric.better == "higher" else -1
        sides = sign * np.array([self.scores.values, self.scores.baseline])
        new, old = np.where(np.isnan(sides), -np.inf, sides)
        gains = np.where(_close(old, new), 0.0, difference(new, old))
        largest = np.abs(gains[np.isfinite(gains)]).max(initial=0) or 1.0
        return gains.clip(-largest, largest)


@checked
def compare(old: str | Path, new: str | Path, *, common: bool = False) -> Comparison:
    """Compare the headline metrics and the divergences of two runs, by series and size.

    Parameters
    ----------
    old, new
        Run directories.
    common
        A series, size or metric that only `old` has does not keep `new` from passing.
    """
    before, after = Measures(read_run(old)), Measures(read_run(new))
    headline = dict.fromkeys([*after.headline, *before.headline])
    olds, news = _directed(_scores(before, headline), _scores(after, headline))
    metrics = dict.fromkeys(key[2] for key in (*news, *olds) if key[2] != DIVERGED)
    differing, rows = _differing_rows(before, after)
    finished = not (before.record.missing or after.record.missing)
    if finished and not metrics and (differing or not rows):
        raise InputError(f"{new}: no headline metric has a better direction to judge it by.")
    # A curve whose metric has changed its direction is on another task, so it is not compared.
    turned = [key for key in news if key in olds and opposed([news[key].metric, olds[key].metric])]
    pairs = [_Pair(k, pair_up(news[k], olds[k])) for k in news if k in olds and k not in turned]
    pairs = [pair for pair in pairs if len(pair.scores.seeds)]
    if finished and metrics and not pairs and not turned:
        raise InputError(
            f"{old} and {new} have no series, size and seed in common for {', '.join(metrics)}."
        )
    same_seeds = before.record.suite.get("seed") == after.record.suite.get("seed")
    _judge(pairs, same_seeds)
    pairs = [pair for pair in pairs if pair.key[2] != DIVERGED or pair.outcome != "same"]

    doubts = [
        f"{directory}: {shortfall(run.record)}"
        for directory, run in ((old, before), (new, after))
        if shortfall(run.record)
    ]
    if turned:
        doubts.append(f"The runs disagree on whether more is better for {_listed(turned)}.")
    if unclear := sum(pair.outcome == "unclear" for pair in pairs):
        doubts.append(
            f"Too few seeds to tell a change for the worse from chance in "
            f"{text.count(unclear, 'comparison')}. Run both with more seeds. If the study is "
            "deterministic, the change is real."
        )
    notes: list[str] = []
    if lost := _only_in(olds, news):
        (notes if common else doubts).append(f"Not compared, as only {old} has them: {lost}.")
        if not common:
            remedy = switch("common=True", "--common")
            doubts.append(f"To judge only what both runs have, add {remedy}.")
    if added := _only_in(news, olds):
        notes.append(f"Not compared, as only {new} has them: {added}.")
    worse = sum(pair.outcome == "worse" for pair in pairs)
    verdict: Verdict = "regression" if worse else "cannot judge" if doubts else "no regression"
    tally = f"worse in {worse} of {text.count(len(pairs), 'comparison')}"
    if verdict == "cannot judge":
        tally = f"{new} does not pass, for the reasons above"
    notes += [*doubts, f"{verdict.capitalize()}: {tally}."]
    pairing = _pairing(differing, rows, same_seeds)
    return Comparison(
        verdict != "no regression", _sheets(before, after, pairs), notes, verdict, pairing
    )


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


def _judge(pairs: list[_Pair], same_seeds: bool) -> None:
    """Give each pair its p and its outcome."""
    changed = [pair for pair in pairs if pair.gains.any()]
    # A few divergences would be lost among the many scores, so they are tested apart.
    families = [
        family
        for diverged in (False, True)
        if (family := [pair for pair in changed if (pair.key[2] == DIVERGED) == diverged])
    ]
    only_losses = same_seeds and all((pair.gains <= 0).all() for pair in changed)
    for pair in pairs:
        pair.outcome = "same"
    for family in families:
        gains = np.zeros((len(family), 1 + max(pair.scores.seeds.max() for pair in family)))
        for row, pair in zip(gains, family, strict=True):
            row[pair.scores.seeds] = pair.gains
        for pair, worse, better in zip(family, adjusted_p(-gains), adjusted_p(gains), strict=True):
            pair.p = min(1.0, len(families) * min(worse, better))
            if pair.p <= LEVEL:
                pair.outcome = "worse" if worse < better else "better"
            else:
                pair.outcome = "unclear" if only_losses or _is_beyond_the_test(pair) else ""


def _is_beyond_the_test(pair: _Pair) -> bool:
    """Whether a pair lost in a way that the test could not have called a regression."""
    if len(pair.gains) < FEWEST:
        return bool((pair.gains < 0).any())
    first_divergence = pair.key[2] == DIVERGED and pair.scores.sides("max")[1] == 0
    return first_divergence or bool((pair.gains < 0).all())


def _scores(measures: Measures, metrics: Iterable[str]) -> dict[_Key, Scores]:
    """Each seed's score on each metric, and whether its fit broke down.

    A growing batch counts by its last round. Other rows of one cell, such as those of several
    methods, are kept apart, so that a gain in one cannot hide a loss in another.
    """
    apart = [key for key in measures.keys if key not in (measures.size, *measures.rounds)]
    by = [*(key for key in apart if key in measures.frame), measures.size]
    if measures.frame.empty:
        return {}
    frame = measures.rows(Selection())
    rows, seeds = groups(frame, by), frame["seed"].to_numpy()
    broken = np.zeros(len(frame), bool)
    if "status" in frame:
        broken |= frame["status"].isin(FAILED).to_numpy()
    tables = {}
    for name in metrics:
        try:
            tables[name] = measures.scores(Selection(), name, by)
        except NoData:
            continue
        lost = ~np.isfinite(frame[name].to_numpy(float))
        for key, cell in tables[name].items():
            if cell.metric.better:
                broken[rows[key]] |= lost[rows[key]]
    if tables:
        share = Metric(DIVERGED, (0, 1), "lower")
        tables[DIVERGED] = {
            key: Scores(share, *per_seed(seeds[at], broken[at].astype(float), "mean"))
            for key, at in rows.items()
        }
    scores = {}
    for name, table in tables.items():
        for (series, *point, size), cell in table.items():
            settings = zip(by[1:-1], map(text.key, point), strict=True)
            curve = ", ".join([series, *sorted(f"{path} = {v}" for path, v in settings if v)])
            scores[curve, text.key(size), name] = cell
    return scores


def _directed(*runs: dict[_Key, Scores]) -> list[dict[_Key, Scores]]:
    """The scores of each run for which some run says whether higher or lower is better."""
    directed = {key for run in runs for key, scores in run.items() if scores.metric.better}
    return [{key: scores for key, scores in run.items() if key in directed} for run in runs]


def _only_in(scores: dict[_Key, Scores], others: dict[_Key, Scores]) -> str:
    """The first few results that `others` lacks, in words."""
    return _listed([key for key in scores if key not in others and key[2] != DIVERGED])


def _listed(keys: list[_Key]) -> str:
    named = [f"{metric} of {curve} at {size}" for curve, size, metric in keys[:3]]
    return "; ".join(named) + (f"; and {len(keys) - 3:,} more" if len(keys) > 3 else "")


def _close(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.isclose(new, old, RELATIVE_ROUNDING, ABSOLUTE_ROUNDING, equal_nan=True)


def _differing_rows(before: Measures, after: Measures) -> tuple[int, int]:
    """Of the rows that both runs have, how many differ in any column, and how many there are."""
    keys = [name for name in [*after.keys, "seed"] if name in before.frame and name in after.frame]
    old, new = (
        run.frame.astype(dict.fromkeys(keys, object)).set_index(keys) for run in (before, after)
    )
    both = old.merge(new, left_index=True, right_index=True, suffixes=(" (old)", " (new)"))
    differs = np.zeros(len(both), bool)
    for name in old.columns.intersection(new.columns):
        was, now = both[f"{name} (old)"], both[f"{name} (new)"]
        if pd.api.types.is_numeric_dtype(was) and pd.api.types.is_numeric_dtype(now):
            differs |= ~_close(was.to_numpy(float), now.to_numpy(float))
        else:
            differs |= was.astype(object).fillna("").ne(now.astype(object).fillna("")).to_numpy()
    return int(differs.sum()), len(both)


def _pairing(differing: int, rows: int, same_seeds: bool) -> str:
    common = f"{text.count(rows, 'row')} of results that both have"
    if not differing:
        return f"The runs are identical in the {common}."
    if same_seeds:
        return f"The runs have the same seeds, and differ in {differing:,} of the {common}."
    return "The runs have different root seeds, so their results differ by chance too."


def _sheets(before: Measures, after: Measures, pairs: list[_Pair]) -> list[Sheet]:
    header = ["Series", after.label(after.size), "Metric", "Old", "New", "Change", "p", ""]
    caption = (
        "Means over the common seeds, with the 95% interval that a report gives a change. p is "
        "one-sided, and corrected for all the comparisons."
    )
    sheets = [Sheet("", caption, header, [_row(pair) for pair in pairs], keys=3)] if pairs else []
    if changes := _changes(before.record, after.record):
        sheets.append(Sheet("What differs", "", ["", "Old", "New"], changes, prose=True))
    return sheets


def _row(pair: _Pair) -> list[Entry]:
    new, old = map(text.number, pair.scores.sides("mean"))
    row = [*map(Entry, (*pair.key, old, new))]
    if pair.outcome == "same":
        return [*row, Entry("0"), Entry(""), Entry("same")]
    tone = {"better": "good", "worse": "bad", "unclear": "bad"}.get(pair.outcome, "")
    return [
        *row,
        text.entry(pair.scores, "mean"),
        Entry(f"{max(pair.p, 0.001):.3f}"),
        Entry(pair.outcome, tone=tone),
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
