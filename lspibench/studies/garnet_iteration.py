"""Approximate policy iteration with each projection: how good, and how steady, the policies are."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ..common import limits
from ..common.arguments import Share
from ..common.streams import Purpose
from ..core.mdp import MDP, greedy
from ..core.metrics import NON_NEGATIVE, Metric
from ..exact.iteration import Iteration, Weighting, iterate, per_action
from ..exact.random_problems import check_garnet, garnet, random_features, skewed_weights
from .ratios import Discount, Several
from .study import Cell, Outcome, Study


class GarnetIteration(Study):
    """Random Garnet MDPs, each solved by every method from the same random first policy.

    The method "td" runs once for each of `lams`. "reward" is the control that ignores all values.
    """

    size_column: ClassVar[str] = "problems"
    row_keys: ClassVar[tuple[str, ...]] = ("method",)

    states: int = 30
    actions: int = Field(default=4, ge=2)
    branching: int = 2
    features: int = 8
    constant: bool = True
    discount: Discount = 0.95
    values: Literal["v", "q"] = "v"
    weighting: Literal["uniform", "occupancy", "skewed"] = "uniform"
    concentration: float = Field(default=0.2, gt=0)
    methods: Several[Literal["td", "br", "best", "reward"]] = ("td", "br", "reward")
    lams: Several[Share] = (0.0,)
    iterations: int = Field(default=200, ge=1)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        check_garnet(self.states, self.actions, self.branching, self.features)
        return self

    def run(self, cell: Cell) -> Outcome:
        trials: dict[str, list[tuple[float, ...]]] = {}
        for problem in range(cell.size):
            # Each part has its own stream, so series with other features get the same MDPs.
            rng = np.random.default_rng(cell.stream(Purpose.PROBLEM, problem))
            mdp = garnet(rng, self.states, self.actions, self.branching)
            optimal = mdp.solve(self.discount)[1].mean()
            random = mdp.values(np.full(mdp.rewards.shape, 1 / self.actions), self.discount).mean()
            for name, run in self._runs(mdp, rng):
                last = run.policies[-max(run.period, 1) :]
                value = np.mean([mdp.values(policy, self.discount) for policy in last])
                ends = (run.status == status for status in ("cycling", "capped", "singular"))
                trials.setdefault(name, []).append(((optimal - value) / (optimal - random), *ends))
        columns = ("loss", "oscillation", "capped", "singular")
        return Outcome(
            [
                {"method": name, **dict(zip(columns, np.mean(rows, axis=0).tolist(), strict=True))}
                for name, rows in trials.items()
            ]
        )

    def _runs(self, mdp: MDP, rng: np.random.Generator) -> Iterator[tuple[str, Iteration]]:
        first = rng.integers(self.actions, size=self.states)
        weightings: dict[str, Weighting] = {
            "uniform": np.ones(self.states),
            "occupancy": self._occupancy,
            "skewed": skewed_weights(rng, self.states, self.concentration),
        }
        features = random_features(rng, self.states, self.features, self.constant)
        if self.values == "q":
            features = per_action(features, self.actions)
        task = mdp, features, weightings[self.weighting], first, self.discount
        for method in self.methods:
            if method == "reward":
                yield method, Iteration([greedy(mdp.rewards)], [], 1, "converged")
                continue
            for lam in self.lams if method == "td" else (0.0,):
                name = f"td({lam})" if lam else method
                yield name, iterate(*task, method, lam, self.iterations)

    def _occupancy(self, P: np.ndarray) -> np.ndarray:
        """Discounted visits to each state, from a uniform start."""
        return np.linalg.solve(np.eye(self.states) - self.discount * P.T, np.ones(self.states))

    def metrics(self) -> dict[str, Metric]:
        return {
            "problems": Metric("Problems per seed"),
            "loss": Metric("Policy loss (1 = random actions)", NON_NEGATIVE, "lower"),
            "oscillation": Metric("Oscillation rate", (0, 1), "lower"),
            "capped": Metric("Share capped", (0, 1), "lower"),
            "singular": Metric("Share singular", (0, 1), "lower"),
        }

    def check(self, size: int) -> None:
        limits.check(size, limits.ROLLOUTS, "problems per seed", "Lower the size.")
