"""Recording every iteration of one control cell."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..common.arguments import Count, Whole
from ..common.errors import InputError, nearest
from ..common.streams import Seed
from ..core.masks import best_actions
from ..core.mdp import MDP
from ..core.metrics import Metric
from ..policies.policy import Policy
from ..simulate.sampling import collect
from .study import Row, Table

_PATH_POINTS = 150


class Trace(Table):
    """The one cell whose every iteration is recorded: values, and the path of some `variables`."""

    size: Count
    seed: Whole = 0
    variables: list[str] = []  # noqa: RUF012 (pydantic copies it)

    def check(self, domain: Any) -> None:
        names = domain.state_names if domain else ()
        for name in self.variables:
            if name not in names:
                raise InputError(f"trace.variables: no state '{name}'. {nearest(name, names)}")

    def metrics(self) -> dict[str, Metric]:
        names = "iteration", "step", "state", "action", "chosen", *self.variables
        return {name: Metric(name) for name in names} | {"value": Metric("Q")}

    def tables(
        self, domain: Any, policy: Any, discount: float | None, horizon: int | None, seed: Seed
    ) -> dict[str, list[Row]]:
        """`discount` is that of the exact values, or None if the domain has none."""
        tables = {}
        if discount is not None and isinstance(policy, Policy):
            tables["values"] = list(_values_by_iteration(domain.model, policy, discount))
        if self.variables:
            paths = _paths_by_iteration(domain, policy, self.variables, horizon, seed)
            tables["paths"] = list(paths)
        return tables


def _values_by_iteration(model: MDP, policy: Policy, discount: float) -> Iterator[Row]:
    """Each iteration's Q beside the exact Q of the policy that it evaluated.

    The first policy is that of zero weights. `chosen` marks the action that is greedy for a kind.
    """
    evaluated = model.first_policy()
    legal = model.legal_pairs
    for iteration, iterate in _iterates(policy):
        exact = model.q(model.values(evaluated, discount), discount)
        evaluated = iterate.act(model.states, model.legal)
        kinds = (
            ("approximate", iterate.q(model.states, model.legal), evaluated),
            ("exact", exact, best_actions(exact, legal)),
        )
        for kind, q, chosen in kinds:
            for s, action in np.argwhere(legal).tolist():
                yield {
                    "iteration": iteration,
                    "state": float(model.states[s, 0]) if model.states.shape[1] == 1 else s,
                    "action": action,
                    "kind": kind,
                    "value": float(f"{q[s, action]:.5g}"),
                    "chosen": int(chosen[s] == action),
                }


def _paths_by_iteration(
    domain: Any, policy: Any, variables: Sequence[str], horizon: int | None, seed: Seed
) -> Iterator[Row]:
    """One greedy episode of each iteration's policy, thinned for drawing."""
    for iteration, iterate in _iterates(policy):
        ride = collect(domain, 1, horizon, seed, start="reset", behaviour=iterate, epsilon=0)
        states = np.vstack([ride.states[:1], ride.next_states])
        for step in np.unique(np.linspace(0, len(ride), _PATH_POINTS).astype(int)).tolist():
            state = dict(zip(domain.state_names, states[step], strict=True))
            shown = {name: float(f"{state[name]:.6g}") for name in variables}
            yield {"iteration": iteration, "step": step, **shown}


def _iterates(policy: Any) -> Iterator[tuple[int, Any]]:
    if not isinstance(policy, Policy) or not policy.is_linear or not policy.history:
        yield getattr(policy, "iterations", None) or 1, policy
        return
    for iteration, weights in enumerate(policy.history, start=1):
        yield iteration, replace(policy, weights=weights)
