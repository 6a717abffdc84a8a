"""The TD win ratio on random chains, after Scherrer (2010)."""

from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ..common import limits
from ..common.arguments import Share
from ..common.errors import InputError
from ..common.streams import Purpose
from ..core.metrics import NON_NEGATIVE, UNBOUNDED, Metric
from ..exact.chains import compare
from ..exact.projection import td_wins
from . import ratios
from .ratios import Discount, Several
from .study import Cell, Outcome, Row, Study

_LARGEST = 200  # States. The work grows as their fourth power.


class RandomChain(Study):
    """For n states and k features, pair each of `draws` random (Phi, xi) with as many (P, r).

    `features`, `rewards` and `advance` are the ranges of uniform laws.
    """

    size_column: ClassVar[str] = "n"
    row_keys: ClassVar[tuple[str, ...]] = ("discount", "k")

    discounts: Several[Discount] = (0.9, 0.95, 0.99, 0.999)
    k: Several[Annotated[int, Field(ge=1)]] | None = None
    draws: int = Field(default=20, ge=1, le=1000)
    features: tuple[float, float] = (-1, 1)
    constant: bool = False
    weights: Literal["random", "uniform", "dirichlet"] = "random"
    advance: tuple[Share, Share] = (0, 1)
    rewards: tuple[float, float] = (-1, 1)
    thresholds: Several[Annotated[float, Field(ge=1)]] = (2, 5, 10, 100, 1000, 10000)

    @model_validator(mode="after")
    def _random(self) -> Self:
        for name in ("features", "advance", "rewards"):
            low, high = getattr(self, name)
            if low >= high:
                raise InputError(f"{name} must be a range [low, high] with low below high.")
        return self

    def draw(self, cell: Cell, k: int) -> tuple[np.ndarray, ...]:
        """The arguments of `compare`. Changing the law of one leaves the draws of the others."""
        shape = self.draws, cell.size
        rngs = [
            np.random.default_rng(cell.stream(Purpose.PROBLEM, cell.size, k, i)) for i in range(4)
        ]
        Phi = rngs[0].uniform(*self.features, (*shape, k))
        if self.constant:
            Phi[..., 0] = 1
        # The ratios do not depend on the sum of the weights.
        u = 1 - rngs[1].random(shape)
        xi = {"random": u, "uniform": np.ones(shape), "dirichlet": -np.log(u)}[self.weights]
        advance, r = rngs[2].uniform(*self.advance, shape), rngs[3].uniform(*self.rewards, shape)
        return Phi, xi, advance, r, np.array(self.discounts, float)

    def run(self, cell: Cell) -> Outcome:
        rows: list[Row] = []
        beyond = np.zeros((len(self.discounts), 2, len(self.thresholds)), int)
        for k in self.k or range(1, cell.size):
            errors, bounds = (a.reshape(*a.shape[:2], -1) for a in compare(*self.draw(cell, k)))
            beyond += np.stack([(errors > t).sum(axis=-1) for t in self.thresholds], axis=-1)
            for discount, error, bound in zip(self.discounts, errors, bounds, strict=True):
                hits = np.mean(td_wins(*error) == td_wins(*bound))
                rows.append(
                    {"discount": discount, "k": k, **ratios.summarise(*error), "bound_hits": hits}
                )
        tail = [
            {"discount": discount, "threshold": threshold, "td": td, "br": br, "excess": td - br}
            for discount, counts in zip(self.discounts, beyond.tolist(), strict=True)
            for threshold, td, br in zip(self.thresholds, *counts, strict=True)
        ]
        return Outcome(rows, {"tail": tail})

    def metrics(self) -> dict[str, Metric]:
        return {
            "n": Metric("States n"),
            "k": Metric("Features k"),
            "discount": Metric("Discount"),
            **ratios.METRICS,
            "bound_hits": Metric("Bound picks the winner", (0, 1)),
            "threshold": Metric("Error / best"),
            "td": Metric("TD trials beyond", NON_NEGATIVE),
            "br": Metric("BR trials beyond", NON_NEGATIVE),
            "excess": Metric("TD minus BR trials beyond", UNBOUNDED),
        }

    def check(self, size: int) -> None:
        limits.check(size, _LARGEST, "states", "Lower the sizes.")
        if (k := max(self.k or [1])) >= size:
            raise InputError(
                f"k = {k} needs more than n = {size} states: with k = n every method is exact, "
                "and rounding picks the winner. Lower k, or raise the sizes."
            )

    def memory(self, size: int) -> int:
        return 8 * self.draws * (12 * self.draws * len(self.discounts) + 3 * size**2)

    def warm(self) -> None:
        compare(*RandomChain(draws=1).draw(Cell(0, 2, 0), 1))
