"""A policy's value beside that of a baseline, which is usually the behaviour that made the log."""

import math
from collections.abc import Iterable
from textwrap import fill
from typing import Literal, NamedTuple, Self

import numpy as np

from .evidence import Evidence
from .inference import Scores
from .values import Valuation

Outcome = Literal["better", "not shown to be better", "worse"]

_WIDTH, _KEY = 100, 14
_POWER = 2.0  # A gain is shown in 80% of logs that have this many times the episodes that it needs.
_MOST_TIMES = 30  # A gain that would need a larger log than this is too uncertain to plan for.


class Improvement(NamedTuple):
    """Both values, their paired `difference`, and in words their `meaning`.

    If they are `costs`, less is better. `margin` is the part of the difference's interval, to
    either side, that is sampling error and so shrinks in a larger log.
    """

    policy: Valuation
    behaviour: Valuation
    difference: Valuation
    margin: float
    meaning: str
    costs: bool
    baseline: str = "the logged behaviour"

    @classmethod
    def of(cls, log: Evidence, policy: Scores, behaviour: Scores) -> Self:
        own, usual = policy.valuation(log.returns), behaviour.valuation(log.returns)
        paired, value = policy - behaviour, own.value - usual.value
        # It is no wider than the two intervals allow, since those stop at what is possible.
        limits = own.interval[0] - usual.interval[1], own.interval[1] - usual.interval[0]
        low, high = np.clip(np.array(paired.interval) + value - paired.value, *limits).tolist()
        difference = log.shown(Valuation(value, (low, high), paired.outside))
        costs = log.plain.costs
        return cls(log.shown(own), log.shown(usual), difference, paired.margin, log.meaning, costs)

    @property
    def gain(self) -> Valuation:
        return -self.difference if self.costs else self.difference

    @property
    def outcome(self) -> Outcome:
        low, high = self.gain.interval
        rounding = 1e-9 * abs(self.policy.value)
        if low > rounding:
            return "better"
        return "worse" if high < -rounding else "not shown to be better"

    def advice(self) -> str:
        """What keeps the log from telling the two apart, and what would help."""
        gain, (low, high) = self.gain.value, self.gain.interval
        systematic = gain - low - self.margin
        if systematic > self.margin and self.difference.outside >= 0.005:
            return (
                f"{self.difference.outside:.0%} of the value lies in states or actions that the "
                "log does not cover. Log episodes that get there and try the policy's actions."
            )
        bound = f"Any gain is below {high:z.3g}."
        if gain <= max(systematic, 0):
            return bound
        times = math.ceil(_POWER * (self.margin / (gain - max(systematic, 0))) ** 2)
        if times > _MOST_TIMES:
            return bound
        return f"{bound} If it is as estimated, about {times} times the episodes would show it."

    def lines(self, advice: Iterable[str]) -> list[tuple[str, str]]:
        is_behaviour = self.baseline == self._field_defaults["baseline"]
        return [
            ("Values", self.meaning),
            ("Value", repr(self.policy)),
            ("Behaviour" if is_behaviour else "Against", repr(self.behaviour)),
            ("Difference", repr(self.difference)),
            ("Verdict", self.verdict(advice)),
        ]

    def verdict(self, advice: Iterable[str]) -> str:
        return " ".join([f"{self.outcome.capitalize()} than {self.baseline}.", *advice])

    def __repr__(self) -> str:
        undecided = self.outcome == "not shown to be better"
        return aligned(self.lines([self.advice()] if undecided else []))


def aligned(lines: Iterable[tuple[str, str]]) -> str:
    """Keys in a column, each with its text wrapped beside it."""
    indent = " " * (_KEY + 1)
    return "\n".join(
        fill(f"{key:<{_KEY}} {text}", _WIDTH, subsequent_indent=indent) for key, text in lines
    )
