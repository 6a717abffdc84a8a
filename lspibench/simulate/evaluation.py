"""Scoring a policy by greedy rollouts."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..common import limits, streams
from ..common.arguments import Count, checked
from ..common.errors import InputError
from ..core.domain import Domain, Simulator
from ..core.environment import Environment
from ..core.policy import Policy
from . import gymnasium
from .rollouts import FATE, RETURN, STATE, STEPS, TERMINATED, roll_out


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """Arrays with an entry for each rollout. A domain's `measures` are attributes too.

    `steps` counts the step that terminates, and `returns` are not discounted. `tracked` has a row
    for each number that the domain tracks.
    """

    steps: np.ndarray
    returns: np.ndarray
    terminated: np.ndarray
    tracked: np.ndarray
    measures: dict[str, np.ndarray] = field(default_factory=dict)

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in vars(self).get("measures", ()):
            raise AttributeError(f"The scores have no {name!r}.")
        return self.measures[name]

    def means(self) -> dict[str, float]:
        """Each score's mean over the rollouts that have it."""
        columns = {"steps": self.steps, "return": self.returns, **self.measures}
        known = {name: values[~np.isnan(values)] for name, values in columns.items()}
        return {name: float(v.mean()) if v.size else np.nan for name, v in known.items()}

    def __repr__(self) -> str:
        means = ", ".join(f"{name} {mean:.6g}" for name, mean in self.means().items())
        return f"Scores({len(self.steps)} rollouts; mean {means})"


def check_evaluation(rollouts: int, horizon: int) -> None:
    limits.check(rollouts, limits.ROLLOUTS, "rollouts", "Lower rollouts.")
    limits.check(horizon, limits.HORIZON, "steps per rollout", "Lower horizon.")


def check_policy(domain: Any, policy: Policy) -> None:
    if policy.n_actions != domain.n_actions:
        raise InputError(
            f"The policy has {policy.n_actions} actions, but the domain has {domain.n_actions}."
        )


@checked
def evaluate(
    domain: Any, policy: Any, rollouts: Count = 100, horizon: Count | None = None, seed: Any = 0
) -> Scores:
    """Run the greedy policy from the domain's reset, for at most `horizon` steps each time.

    A rollout's result depends only on the seed and its own number. A state, reward or feature that
    is not finite is an error, never a score.
    """
    if not isinstance(domain, Simulator) or not isinstance(policy, Policy):
        raise InputError("evaluate takes an lb.Domain and then an lb.Policy.")
    horizon = horizon or domain.horizon
    check_evaluation(rollouts, horizon)
    check_policy(domain, policy)
    keys = streams.keys(seed, streams.Purpose.EVALUATION, rollouts)
    if isinstance(domain, Environment):
        out = gymnasium.roll_out(domain, policy, keys, horizon)
    else:
        assert isinstance(domain, Domain)
        out = roll_out(domain, policy, keys, horizon)
    tracked = out[STATE + len(domain.state_names) :]
    scores = Scores(out[STEPS].astype(np.int64), out[RETURN], out[FATE] == TERMINATED, tracked)
    for name, measure in domain.measures.items():
        scores.measures[name] = np.asarray(measure.value(scores), float)
    return scores
