"""From an estimator's scores to an interval, for one policy or for the difference of two.

Every estimator here is asymptotically linear: its estimate is the mean of one score per episode,
and the scores are independent. So a t interval serves them all, and two estimates from one log are
compared by the differences of their scores, in which the luck of each episode largely cancels.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from .evidence import Evidence
from .values import Returns, Valuation


@dataclass(frozen=True)
class Scores:
    """What an estimator finds.

    Attributes
    ----------
    values
        One for each independent group of rows. Their mean is the estimate.
    variance
        Any sampling variance of that mean that the spread of the `values` does not show.
    below, above
        How far a systematic error may put the truth below or above the estimate.
    outside
        The share of the value that lies where the log has no evidence.
    """

    values: np.ndarray
    variance: float = 0.0
    below: float = 0.0
    above: float = 0.0
    outside: float = 0.0

    @classmethod
    def of(
        cls,
        log: Evidence,
        starts: np.ndarray,
        at_starts: np.ndarray,
        corrections: np.ndarray | None = None,
        shares: np.ndarray | None = None,
    ) -> Self:
        """The mean value in the rows `starts`, plus the sum of a correction from every row."""
        shares = log.plain.counts(starts) if shares is None else shares
        mean, count = shares @ at_starts / shares.sum(), len(log.group_firsts)
        totals = shares * (at_starts - mean) / shares.sum()
        if starts is not log.group_firsts:
            totals = np.bincount(log.groups[starts], totals, count)
        if corrections is not None:
            totals += np.add.reduceat(corrections, log.group_firsts)
        return cls(mean + count * totals)

    @cached_property
    def value(self) -> float:
        return float(self.values.mean())

    @cached_property
    def margin(self) -> float:
        """Half the width of the 95% interval of the sampling error."""
        squares, count = (self.values - self.value) ** 2, len(self.values)
        variance = squares.sum() / max(count * (count - 1), 1) + self.variance
        # Satterthwaite's degrees of freedom, which are few if a few episodes carry the estimate.
        shares = squares / (squares.sum() or 1.0)
        freedom = min(count - 1, 3 / max(shares @ shares, 1 / count))
        return float(special.stdtrit(max(freedom, 1), 0.975) * np.sqrt(variance))

    def __sub__(self, other: Self) -> "Scores":
        return Scores(
            self.values - other.values,
            self.variance + other.variance,
            self.below + other.above,
            self.above + other.below,
            max(self.outside, other.outside),
        )

    def widened(self, below: float = 0.0, above: float = 0.0, variance: float = 0.0) -> Self:
        return replace(
            self,
            below=self.below + below,
            above=self.above + above,
            variance=self.variance + variance,
        )

    def leaving(self, share: float, log: Evidence) -> Self:
        """These scores, if a `share` of the value might be the worst or the best possible."""
        worst, best, share = log.returns.worst, log.returns.best, float(np.clip(share, 0, 1))
        value, more = np.clip(self.value, worst, best), max(share - self.outside, 0)
        wider = self.widened(more * (value - worst), more * (best - value))
        return replace(wider, outside=self.outside + more)

    def holding(self, other: "Scores") -> Self:
        """These scores, with an interval that also holds that of `other`."""
        (low, high), margin = other.interval, self.margin
        return replace(
            self,
            below=max(self.below, self.value - margin - low),
            above=max(self.above, high - self.value - margin),
            outside=max(self.outside, other.outside),
        )

    @property
    def interval(self) -> tuple[float, float]:
        return self.value - self.margin - self.below, self.value + self.margin + self.above

    def valuation(self, returns: Returns) -> Valuation:
        """The estimate and its interval, within the values that are possible."""
        worst, best = returns.worst, returns.best
        value = float(np.clip(self.value, worst, best))
        # An estimate that overshot keeps its margin, so that its interval is never a mere point.
        low, high = np.clip(np.array(self.interval) + value - self.value, worst, best).tolist()
        return Valuation(value, (low, high), float(np.clip(self.outside, 0, 1)))
