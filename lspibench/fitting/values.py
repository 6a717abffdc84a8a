"""Values with intervals, and what a log's rewards say about every value in advance."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from ..core.samples import Samples

UNDISCOUNTED_STEPS = 1000  # At discount 1, a value is the total of at most so many steps.


@dataclass(frozen=True, repr=False)
class Valuation:
    """What a log says that a policy is worth.

    Attributes
    ----------
    value
        The expected discounted return from the log's starts, or the cost in a log of costs.
    interval
        A 95% interval of it, within what the logged rewards allow.
    outside
        The share of the value that lies where the log has no evidence. The interval counts that
        share as the worst case at its lower end, and as the best at its upper end.
    """

    value: float
    interval: tuple[float, float]
    outside: float = 0.0

    def __sub__(self, other: Self) -> "Valuation":
        """The difference, whose margins add in squares on each side (Zou and Donner 2008)."""
        below = math.hypot(self.value - self.interval[0], other.interval[1] - other.value)
        above = math.hypot(self.interval[1] - self.value, other.value - other.interval[0])
        value = self.value - other.value
        return Valuation(value, (value - below, value + above), max(self.outside, other.outside))

    def __neg__(self) -> "Valuation":
        """A return as a cost, or a cost as a return."""
        return Valuation(0 - self.value, (0 - self.interval[1], 0 - self.interval[0]), self.outside)

    def __repr__(self) -> str:
        low, high = self.interval
        places = max(decimals(high - low, 2), decimals(max(-low, high), 3))
        return f"{self.value:z,.{places}f}, 95% interval {low:z,.{places}f} to {high:z,.{places}f}"


def decimals(size: float, digits: int) -> int:
    """How many decimal places show a number of this `size` to so many significant `digits`."""
    return max(0, digits - 1 - math.floor(math.log10(size))) if 0 < size < math.inf else 0


class Returns(NamedTuple):
    """How rewards add up to a value, and the values that the logged rewards could add up to.

    `neutral` is the guess for a state that the log says nothing about.
    """

    discount: float
    worst: float
    neutral: float
    best: float
    largest_reward: float

    @classmethod
    def of(cls, samples: Samples, discount: float) -> Self:
        # Rounded, so that a discount of 0.95 gives 20 steps and not 19.99999999999998.
        steps = UNDISCOUNTED_STEPS if discount == 1 else round(1 / (1 - discount), 10)
        rewards, ended = samples.rewards, samples.terminated
        # Any step might be the last, even in a log in which no episode ends.
        totals = [rewards.min(), rewards.max()]
        if not ended.all():
            ongoing = rewards[~ended]
            totals += [steps * ongoing.min(), steps * ongoing.max()]
            if discount == 1 and ended.any():  # The longest episode may still earn a last reward.
                totals.append((steps - 1) * ongoing.min() + rewards[ended].min())
                totals.append((steps - 1) * ongoing.max() + rewards[ended].max())
        worst, best = float(min(totals)), float(max(totals))
        survival = discount * (1 - np.average(ended, weights=samples.weights))
        average = np.average(rewards, weights=samples.weights) / max(1 - survival, 1 / steps)
        # An expert's average says nothing about the states that the expert avoids.
        neutral = float(np.clip(average, worst, (worst + best) / 2))
        return cls(discount, worst, neutral, best, float(max(-rewards.min(), rewards.max())))

    @property
    def cases(self) -> np.ndarray:
        """The values of a state without evidence: for the lower end, the estimate, the upper."""
        return np.array([self.worst, self.neutral, self.best])

    @property
    def floor(self) -> float:
        """The Q that a table gives an action without evidence: below every possible value."""
        return self.worst - max(self.best - self.worst, 1.0)

    def steps(self, remainder: float, most: int) -> int:
        """How many steps leave only the share `remainder` of a value, or else `most`."""
        if self.discount == 1:
            return UNDISCOUNTED_STEPS
        return min(most, math.ceil(math.log(remainder) / math.log(max(self.discount, remainder))))

    def stake(self, values: np.ndarray) -> float:
        """How much an outcome that was never seen might change a return like one of `values`."""
        spread = np.ptp(np.append(values, self.neutral)) + self.largest_reward
        return float(min(spread, self.best - self.worst))

    def estimate(self, cases: np.ndarray, margin: np.ndarray | float, outside: float) -> Valuation:
        """The estimate from a value in each of the `cases`, and a `margin` for all or for each."""
        ends = np.clip(cases + np.array([-1, 0, 1]) * margin, self.worst, self.best)
        value = float(ends[1])
        interval = min(float(ends[0]), value), max(float(ends[2]), value)
        return Valuation(value, interval, float(np.clip(outside, 0, 1)))


def margin(variance: np.ndarray | float, freedom: float = math.inf) -> np.ndarray:
    """Half the width of a 95% t interval."""
    return stats.t.ppf(0.975, max(freedom, 1)) * np.sqrt(variance)


def margin_of_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The margin of the weighted mean of independent `values`, for each of their columns."""
    shares = weights / weights.sum()
    count = 1 / np.sum(shares**2)
    variance = shares**2 @ (values - shares @ values) ** 2 * count / max(count - 1, 1)
    return margin(variance, count - 1)


def less_optimism(
    final: Valuation, optimism: float, unseen: Valuation, returns: Returns
) -> Valuation:
    """A policy's `final` estimate from the rows that it learnt from, less their `optimism`.

    That is how much better a rehearsal's policy looked on its own rows than on those `unseen`.
    """
    value = final.value - optimism
    below = max(each.value - each.interval[0] for each in (final, unseen))
    above = max(each.interval[1] - each.value for each in (final, unseen))
    return returns.estimate(np.full(3, value), np.array([below, 0, above]), final.outside)


def spanning(first: Valuation, second: Valuation) -> Valuation:
    """One estimate from two whose biases point opposite ways: their mean, and both intervals."""
    ends = (*first.interval, *second.interval)
    outside = max(first.outside, second.outside)
    return Valuation((first.value + second.value) / 2, (min(ends), max(ends)), outside)
