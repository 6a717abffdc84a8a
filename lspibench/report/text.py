"""Numbers as words."""

from collections.abc import Iterable
from math import floor, isclose, isfinite, isnan, log10
from typing import Any

import numpy as np

from .blocks import Entry
from .intervals import agree
from .markup import one_line
from .spec import ABOUT, Statistic
from .statistics import Scores, Summary

LARGE, FINE = 1e7, 1e-7  # Beyond these, a number is written with an exponent.
# Unseen outcomes dominate an interval that is this many standard errors wide: three times the
# width that the scores' spread alone would give.
DOMINATED = 12


def key(value: Any) -> str:
    """A setting or another exact value, such as 500 or 1e-06. A blank is empty."""
    if isinstance(value, str):
        return one_line(value)
    return "" if isnan(value) else f"{value:.10g}"


def count(amount: int, noun: str) -> str:
    """Such as "1 seed" or "1,000 seeds"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def seeds(counts: Iterable[int]) -> str:
    """Such as "20 seeds", or "10 to 20 seeds" if some of the values have fewer than others."""
    found = sorted({int(amount) for amount in counts if amount}) or [0]
    return (f"{found[0]:,} to " if len(found) > 1 else "") + count(found[-1], "seed")


def is_tie(first: float, second: float) -> bool:
    """Whether two values differ by no more than rounding."""
    return isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)


def number(value: float, among: Iterable[float] = ()) -> str:
    """A measured value to three digits. If one that it is `among` has an exponent, so has it."""
    whole = isfinite(value) and value == round(value) and not _are_large([value, *among])
    return _alike([value], 1 if whole else abs(value) / 100, among)[0]


def value_and_interval(estimate: Summary, among: Iterable[float] = ()) -> tuple[str, str]:
    """Such as "0.960" and "[0.901, 0.989]". An interval of no width is not shown."""
    value, low, high, _ = estimate
    if not low < high:
        return number(value, among), ""
    finite = [x for x in (value, low, high) if isfinite(x)]
    size = abs(value) if isfinite(value) else 0
    width = max(finite, default=0) - min(finite, default=0) or size or 1
    resolution = min(max(size, width) / 100, width / 5)
    if all(x == round(x) for x in finite):
        resolution = max(resolution, 1)
    middle, first, last = _alike([value, low, high], resolution, among)
    return middle, f"[{first}, {last}]"


def entry(
    scores: Scores, statistic: Statistic, among: Iterable[float] = (), *, typical: bool = True
) -> Entry:
    """A statistic with its interval. With `typical`, a mean that says little gets a remark."""
    estimate, observed = scores.estimate(statistic), scores.observed
    value, interval = value_and_interval(estimate, among)
    remark = ""
    if infinite := np.isinf(observed).sum():
        remark = f"{infinite} infinite"
    elif statistic == "mean" and estimate.low == estimate.high:
        remark = "every seed"
    elif interval and agree(observed) and not isfinite(estimate.high - estimate.low):
        value, interval, remark = number(estimate.value, among), "", "every seed so far"
    elif interval and typical and statistic == "mean" and _is_dominated(scores, estimate):
        remark = _typical(scores, among)
    return Entry(value, interval, remark, estimate=estimate)


def _are_large(values: Iterable[float]) -> bool:
    return any(LARGE <= abs(value) < np.inf for value in values)


def _alike(values: list[float], resolution: float, among: Iterable[float]) -> list[str]:
    """Numbers in one format, which shows the decimal place of `resolution`."""
    largest = max((abs(value) for value in values if isfinite(value)), default=0)
    place = floor(log10(resolution)) if largest and resolution else 0
    layout, zero = f"z,.{max(0, -place)}f", None
    if largest and (_are_large([largest, *among]) or 10.0**place < FINE):
        layout, zero = f"z.{min(max(floor(log10(largest)) - place, 2), 8)}e", "0"
    special = {np.inf: "∞", -np.inf: "-∞", 0: zero}
    # The last bits differ between versions of libraries, and must not decide a tie such as 0.6005.
    settled = [float(f"{x:.14g}") for x in values]
    return ["n/a" if isnan(x) else special.get(x) or format(x, layout) for x in settled]


def _is_dominated(scores: Scores, estimate: Summary) -> bool:
    """Whether the interval is wide, and only because of outcomes that no seed has shown."""
    observed, width = scores.observed, estimate.high - estimate.low
    if scores.baseline is None and np.isin(observed, scores.metric.bounds or []).all():
        return False  # A share of successes says all that there is to say.
    with np.errstate(over="ignore"):
        error = observed.std() / len(observed) ** 0.5
    return width > max(DOMINATED * error, abs(estimate.value) / 10)


def _typical(scores: Scores, among: Iterable[float]) -> str:
    """The median if it is far from the mean, or for paired scores how many seeds moved each way."""
    if scores.baseline is None:
        median = scores.point("median")
        close = isclose(median, scores.point("mean"), rel_tol=ABOUT)
        return "" if close else f"median {number(median, among)}"
    observed = scores.observed
    up, down = (observed > 0).sum(), (observed < 0).sum()
    words = {"higher": ("better", "worse"), "lower": ("worse", "better"), None: ("higher", "lower")}
    rise, fall = words[scores.metric.better]
    if not up + down:
        return "equal in every seed"
    moves = sorted([(up, rise), (down, fall)], reverse=True)
    moved = ", ".join(f"{word} in {seeds:,}" for seeds, word in moves if seeds)
    return f"{moved} of {len(observed):,} seeds"
