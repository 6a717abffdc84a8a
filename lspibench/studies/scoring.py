"""How a control study scores a policy on its domain."""

from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from ..bases.basis import Basis
from ..common.arguments import Count, Points, Share
from ..common.errors import InputError, blaming
from ..common.streams import Seed
from ..core.metrics import UNBOUNDED, Metric
from ..core.simulator import Environment
from ..core.states import as_states
from ..simulate.evaluation import check_evaluation, evaluate
from ..simulate.rollouts import FEW_LANES, fits_in_lanes
from .study import Table


class Evaluation(Table):
    """The `evaluation` table: the arguments of `evaluate`.

    `start_grid` stands for the `starts` of so many evenly spaced values of each state variable,
    from one of its bounds to the other.
    """

    rollouts: Count = 100
    horizon: Count | None = None
    discount: Share | None = None
    epsilon: Share = 0.0
    starts: Points | None = None
    start_grid: Annotated[int, Field(ge=2)] | None = None

    def bind(self, domain: Any) -> Self:
        """These settings with the domain's horizon filled in, or an error if it cannot do them."""
        horizon = self.horizon or (domain.horizon if domain else None)
        with blaming("evaluation"):
            check_evaluation(self.rollouts * self._count_starts(domain), horizon or 1)
        return self.model_copy(update={"horizon": horizon})

    def means(self, domain: Any, policies: list[Any], seed: Seed) -> list[dict[str, float]]:
        """For each policy, the mean of each score over the rollouts."""
        starts: Any = self.starts
        if self.start_grid:
            axes = [np.linspace(low, high, self.start_grid) for low, high in domain.bounds]
            starts = list(product(*axes))
        settings = self.model_dump(exclude={"starts", "start_grid"})
        scores = evaluate(domain, policies, seed=seed, starts=starts, **settings)
        return [each.means() for each in scores]

    def leaves_lanes_idle(self, domain: Any, basis: Basis) -> bool:
        """Whether several policies on this basis are scored much sooner together than apart."""
        is_few = self.rollouts * self._count_starts(domain) < FEW_LANES
        return is_few and fits_in_lanes(basis, domain.n_actions)

    def warm(self, domain: Any, policies: list[Any]) -> None:
        few = min(self.rollouts, 2)  # A single rollout has a kernel of its own.
        self.model_copy(update={"rollouts": few, "horizon": 1}).means(domain, policies, 0)

    def metrics(self, domain: Any) -> dict[str, Metric]:
        horizon = self.horizon or 1
        better: Any = {True: "higher", False: "lower", None: None}[domain.longer_is_better]
        returns = domain.return_bounds(horizon) if domain.return_bounds else UNBOUNDED
        metrics = {
            "steps": Metric("Steps per rollout", (0, horizon), better),
            "return": Metric("Return (sum of rewards)", returns, "higher"),
        }
        if self.discount is not None:
            label = f"Return discounted by {self.discount:g}"
            metrics["discounted"] = Metric(label, UNBOUNDED, "higher")
        return metrics | {name: measure.metric for name, measure in domain.measures.items()}

    def _count_starts(self, domain: Any) -> int:
        if not (self.starts or self.start_grid):
            return 1
        if self.starts and self.start_grid:
            raise InputError("Give either 'starts' or 'start_grid'.")
        if domain is None or isinstance(domain, Environment):
            raise InputError("Starts need a domain that can be put in a state: an lb.Domain.")
        if self.starts:
            return len(as_states(self.starts, len(domain.state_names)))
        if domain.bounds is None:
            raise InputError(
                "start_grid spans the domain's bounds, but it has none. List 'starts'."
            )
        return (self.start_grid or 1) ** len(domain.bounds)
