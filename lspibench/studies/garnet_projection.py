"""TD against the Bellman residual as the weights near the stationary ones, and as lambda grows."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from ..common import limits
from ..common.arguments import Share
from ..common.errors import InputError
from ..common.streams import Purpose
from ..core.mdp import stationary
from ..core.metrics import Metric
from ..exact.guarantees import non_expansive
from ..exact.projection import project
from ..exact.random_problems import check_garnet, garnet, random_features, skewed_weights
from . import ratios
from .ratios import Discount
from .study import Cell, Outcome, Study


class GarnetProjection(Study):
    """Random connected chains, weighted by (1 - mix) skewed + mix stationary weights."""

    size_column: ClassVar[str] = "problems"
    row_keys: ClassVar[tuple[str, ...]] = ("mix", "lam")

    states: int = 30
    branching: int = Field(default=3, ge=2)
    features: int = 8
    constant: bool = False
    discount: Discount = 0.9
    concentration: float = Field(default=0.2, gt=0)
    mixes: ratios.Several[Share] = (0.0,)
    lams: ratios.Several[Share] = (0.0,)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        check_garnet(self.states, 1, self.branching, self.features)
        if self.features == self.states:
            raise InputError("With as many features as states no method errs. Lower features.")
        return self

    def run(self, cell: Cell) -> Outcome:
        rng = np.random.default_rng(cell.stream(Purpose.PROBLEM))
        td = np.empty((len(self.mixes), len(self.lams), cell.size))
        br, safe = np.empty((2, len(self.mixes), cell.size))
        for trial in range(cell.size):
            mdp = garnet(rng, self.states, 1, self.branching, connected=True)
            P, r = mdp.transitions[:, 0], mdp.rewards[:, 0]
            Phi = random_features(rng, self.states, self.features, self.constant)
            skewed, mu = skewed_weights(rng, self.states, self.concentration), stationary(P)
            for i, mix in enumerate(self.mixes):
                xi = (1 - mix) * skewed + mix * mu
                fit = project(P, r, Phi, xi, self.discount, "br")
                br[i, trial], safe[i, trial] = fit.error / fit.best_error, non_expansive(P, Phi, xi)
                for j, lam in enumerate(self.lams):
                    error = project(P, r, Phi, xi, self.discount, lam=lam).error
                    td[i, j, trial] = error / fit.best_error
        return Outcome(
            [
                {
                    "mix": mix,
                    "lam": lam,
                    **ratios.summarise(td[i, j], br[i]),
                    "kolter": safe[i].mean(),
                }
                for i, mix in enumerate(self.mixes)
                for j, lam in enumerate(self.lams)
            ]
        )

    def metrics(self) -> dict[str, Metric]:
        return {
            "problems": Metric("Problems per seed"),
            "mix": Metric("Share of stationary weights"),
            "lam": Metric("λ"),
            **ratios.METRICS,
            "kolter": Metric("Kolter's condition holds", (0, 1)),
        }

    def check(self, size: int) -> None:
        trials = size * len(self.mixes) * len(self.lams)
        limits.check(trials, limits.ROLLOUTS, "projections per seed", "Lower the size.")
