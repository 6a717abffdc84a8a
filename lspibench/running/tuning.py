"""Choosing each tuned curve's settings, at each size, from the cells of its candidates."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from ..run_directory import FAILED
from .compute import Plan
from .store import Store
from .suite import Curve, Suite

Rows = list[dict[str, Any]]
_FIRST_SEED = 10**9  # Far past the seeds that the limit on cells lets a suite report.


def trials(suite: Suite) -> Suite:
    """The suite of every candidate on the tuning seeds. It is computed and stored as any other."""
    curves = tuple(
        replace(candidate, seeds=curve.tuning.seeds)
        for curve in suite.curves
        for candidate in curve.candidates
    )
    return replace(suite, curves=curves, first_seed=_FIRST_SEED)


def choose(suite: Suite, tried: Plan, store: Store) -> tuple[Suite, Rows]:
    """The suite with its best candidates in place of its tuned curves, and the table of scores.

    `tried` is the plan of its `trials`. A curve is split at each size where the choice changes.
    """
    keys = iter(tried.keys)
    curves: list[Curve] = []
    table: Rows = []
    for curve in suite.curves:
        if not curve.candidates:
            curves.append(curve)
            continue
        own_keys = [next(keys) for _ in curve.candidates]
        best = {}
        for size in curve.sizes:
            scores = np.array([_scores(curve, store, key, size) for key in own_keys])
            best[size] = _best(curve, scores)
            table += _rows(curve, size, scores, best[size])
        for index, sizes in groupby(curve.sizes, best.__getitem__):
            curves.append(replace(curve.candidates[index], sizes=tuple(sizes)))
    return replace(suite, curves=tuple(curves)), table


def _scores(curve: Curve, store: Store, key: str, size: int) -> np.ndarray:
    """A candidate's score on each tuning seed.

    It is NaN if the cell is not stored, or if one of the cell's fits failed and left no value.
    """
    scores = np.full(curve.tuning.seeds, np.nan)
    for seed, found in store.results(key, size, curve.tuning.seeds):
        values = np.array([row.get(curve.tuning.metric) for row in found["rows"]], float)
        failed = np.array([row.get("status") in FAILED for row in found["rows"]], bool)
        if len(counted := values[failed | ~np.isnan(values)]):
            scores[seed] = counted.mean()
    return scores


def _best(curve: Curve, scores: np.ndarray) -> int:
    """The index of the best row of `scores`. A tie goes to the first, and NaN is the worst."""
    higher = curve.study.metrics()[curve.tuning.metric or ""].better == "higher"
    losses = np.where(np.isnan(scores), np.inf, -scores if higher else scores)
    statistic = np.mean if curve.tuning.statistic == "mean" else np.median
    with np.errstate(all="ignore"):
        loss = statistic(losses, axis=1)
    # Among candidates that all lack some score, the one that lacks the fewest is the best.
    lacking = np.where(np.isfinite(loss), 0, np.isposinf(losses).sum(axis=1))
    return int(np.lexsort((lacking, loss))[0])


def _rows(curve: Curve, size: int, scores: np.ndarray, best: int) -> Iterator[dict[str, Any]]:
    for index, candidate in enumerate(curve.candidates):
        name = ", ".join(f"{path}={value}" for path, value in candidate.tuned.items())
        for seed, score in enumerate(scores[index].tolist()):
            yield candidate.columns(size, seed) | {
                "candidate": name,
                str(curve.tuning.metric): score,
                "chosen": int(index == best),
            }
