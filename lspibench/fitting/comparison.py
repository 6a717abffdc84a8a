"""A policy's value beside that of the behaviour that made the log."""

from collections.abc import Iterable
from textwrap import fill
from typing import Literal, NamedTuple

from .values import Valuation

Outcome = Literal["better", "not shown to be better", "worse"]

_WIDTH, _KEY = 100, 14
_MUCH_OUTSIDE = 0.1


class Improvement(NamedTuple):
    """Both values, and in words their `meaning`. If they are `costs`, less is better."""

    policy: Valuation
    behaviour: Valuation
    meaning: str
    costs: bool

    @property
    def difference(self) -> Valuation:
        return self.policy - self.behaviour

    @property
    def outcome(self) -> Outcome:
        low, high = (-self.difference if self.costs else self.difference).interval
        return "better" if low > 0 else "worse" if high < 0 else "not shown to be better"

    def advice(self) -> str:
        """What keeps the log from telling the two apart, and what would help."""
        if self.policy.outside > _MUCH_OUTSIDE:
            return (
                f"{self.policy.outside:.0%} of the policy's value lies in states or actions that "
                "the log does not cover. Log more episodes, with some random actions."
            )
        return (
            "The difference is within the error of the estimates. Four times as many episodes "
            "would about halve that error."
        )

    def lines(self, advice: Iterable[str]) -> list[tuple[str, str]]:
        return [
            ("Values", self.meaning),
            ("Value", repr(self.policy)),
            ("Behaviour", repr(self.behaviour)),
            ("Difference", repr(self.difference)),
            ("Verdict", self.verdict(advice)),
        ]

    def verdict(self, advice: Iterable[str]) -> str:
        return " ".join([f"{self.outcome.capitalize()} than the logged behaviour.", *advice])

    def __repr__(self) -> str:
        undecided = self.outcome == "not shown to be better"
        return aligned(self.lines([self.advice()] if undecided else []))


def aligned(lines: Iterable[tuple[str, str]]) -> str:
    """Keys in a column, each with its text wrapped beside it."""
    indent = " " * (_KEY + 1)
    return "\n".join(
        fill(f"{key:<{_KEY}} {text}", _WIDTH, subsequent_indent=indent) for key, text in lines
    )
