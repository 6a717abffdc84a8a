"""Values with intervals, and what a log's rewards say about every value in advance."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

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

    `neutral` is the guess for a step that the log says nothing about: its average reward, for
    as long as an episode lasts on average. No step from the `horizon` on counts.
    """

    discount: float
    worst: float
    neutral: float
    best: float
    largest_reward: float
    horizon: float

    @classmethod
    def of(cls, samples: Samples, discount: float, length: int | None = None) -> Self:
        """`length` is the number of steps after which every episode ends, if there is one."""
        # Rounded, so that a discount of 0.95 gives 20 steps and not 19.99999999999998.
        steps = UNDISCOUNTED_STEPS if discount == 1 else round(1 / (1 - discount), 10)
        if length:
            steps = min(steps, float(np.sum(discount ** np.arange(length))))
        rewards, ended, weights = samples.rewards, samples.terminated, samples.weights
        # Any step might be the last, even in a log in which no episode ends.
        totals = [low, high] = [float(rewards.min()), float(rewards.max())]
        if len(ongoing := rewards.compress(~ended)):
            extremes = np.array([ongoing.min(), ongoing.max()])
            totals += [*steps * extremes]
            if len(final := rewards.compress(ended)):  # The longest episode may earn a last reward.
                last = discount ** (length - 1) if length else float(discount == 1)
                totals += [*(steps - last) * extremes + last * np.array([final.min(), final.max()])]
        worst, best = float(min(totals)), float(max(totals))
        going = (
            len(ongoing) / len(ended) if weights is None else np.average(~ended, weights=weights)
        )
        average = np.average(rewards, weights=weights) / max(1 - discount * going, 1 / steps)
        neutral = float(np.clip(average, worst, best))
        horizon = UNDISCOUNTED_STEPS if discount == 1 else math.inf
        return cls(discount, worst, neutral, best, max(-low, high), horizon)

    @property
    def floor(self) -> float:
        """The Q that a table gives an action without evidence: below every possible value."""
        return self.worst - max(self.best - self.worst, 1.0)

    def steps(self, remainder: float, most: int) -> int:
        """How many steps leave only the share `remainder` of a value, or else `most`."""
        if self.discount == 1:
            return int(self.horizon)
        needed = math.ceil(math.log(remainder) / math.log(max(self.discount, remainder)))
        return int(min(most, needed, self.horizon))

    def stake(self, values: np.ndarray) -> float:
        """How much an outcome that was never seen might change a return like one of `values`."""
        spread = np.ptp(np.append(values, self.neutral)) + self.largest_reward
        return float(min(spread, self.best - self.worst))
