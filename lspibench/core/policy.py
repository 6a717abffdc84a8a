"""A greedy policy over a linear Q."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from html import escape
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import InputError
from ..kernels.features import FeatureMap, contrasts
from .basis import Basis
from .samples import Samples
from .states import StateLabels, as_states

Status = Literal["converged", "cycling", "capped", "diverged"]


class Diverged(InputError):
    """Weights are not finite. `last` is the policy of the last finite ones, which suites score."""

    def __init__(self, last: "Policy") -> None:
        super().__init__("weights must be finite, not NaN or infinite.")
        self.last = last


@dataclass(eq=False, repr=False)
class Policy:
    """Takes the action of the largest Q. A tie goes to the lowest action.

    Parameters
    ----------
    weights : (actions, basis.size), or one row for a general basis
    history : the weights after each iteration of the fit
    status : how the fit ended
    rank : of the last system solved. Below `weights.size`, features were dependent or unsampled.
    allowed : a flag for each action. A fit rules out those that it has no sample of.
    """

    basis: Basis
    weights: np.ndarray
    _: KW_ONLY
    history: Sequence[np.ndarray] = ()
    status: Status | None = None
    rank: int | None = None
    allowed: np.ndarray = None  # type: ignore[assignment]
    action_labels: Sequence[Any] = ()
    state_names: Sequence[str] = ()
    state_labels: StateLabels = ()
    discount: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.basis, Basis):
            raise InputError(f"basis must be an lb.Basis, not {self.basis!r:.60}.")
        try:
            self.weights = np.array(self.weights, float, ndmin=2)
        except (TypeError, ValueError):
            raise InputError("weights must be a rectangular array of numbers.") from None
        if not np.isfinite(self.weights).all():
            history = [weights for weights in self.history if np.isfinite(weights).all()]
            last = history[-1] if history else np.zeros_like(self.weights)
            raise Diverged(replace(self, weights=last, history=history, status="diverged"))
        shape = self.basis.blocks(self.n_actions), self.basis.size
        if self.weights.shape != shape or not self.weights.size:
            raise InputError(
                f"weights has shape {self.weights.shape}, but must have a row of "
                f"{self.basis.size} for {'all actions' if self.basis.n_actions else 'each action'}."
            )
        self.allowed = np.array(
            [1] * self.n_actions if self.allowed is None else self.allowed, bool
        )
        self.action_labels = tuple(self.action_labels) or tuple(range(self.n_actions))
        if not self.allowed.any() or {len(self.allowed), len(self.action_labels)} != {
            self.n_actions
        }:
            raise InputError(f"allowed and action_labels must cover the {self.n_actions} actions.")

    @property
    def n_actions(self) -> int:
        return self.basis.n_actions or len(self.weights)

    def q(self, states: ArrayLike) -> np.ndarray:
        """Q, a row per state and a column per action. It is -inf for an action not allowed."""
        states = self._as_states(states)
        if self.basis.n_actions:
            q = np.hstack([self.basis(states, a) @ self.weights.T for a in range(self.n_actions)])
        else:
            q = self.basis(states) @ self.weights.T
        return np.where(self.allowed, q, -np.inf)

    def act(self, states: ArrayLike) -> np.ndarray:
        """The index of the action in each state, chosen exactly as in fits and rollouts."""
        states = self._as_states(states)
        features = FeatureMap(self.basis, states, self.n_actions)
        return features.greedy(states, self.contrasts()).astype(np.int64)

    def bellman_errors(self, samples: Samples, discount: float) -> np.ndarray:
        """r + discount max Q(s') - Q(s, a) of each sample."""
        errors = samples.rewards.copy()
        chunk = max(1, 2**20 // self.weights.size)
        for start in range(0, len(samples), chunk):
            rows = np.arange(start, min(start + chunk, len(samples)))
            errors[rows] -= self.q(samples.states[rows])[rows - start, samples.actions[rows]]
            if len(rows := rows[~samples.terminated[rows]]):
                errors[rows] += discount * self.q(samples.next_states[rows]).max(axis=1)
        return errors

    def contrasts(self) -> np.ndarray:
        """The weights as kernels take them."""
        return contrasts(self.weights, self.allowed, self.basis)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the policy as JSON, for `load_policy`."""
        from .policy_file import save_policy

        save_policy(self, path)

    def _as_states(self, states: ArrayLike) -> np.ndarray:
        return as_states(states, len(self.state_names) or self.basis.dimension, self.state_labels)

    def __repr__(self) -> str:
        facts = [repr(self.basis), f"{self.n_actions} actions"]
        facts += [f"{self.status} after {len(self.history)} iterations"] if self.status else []
        facts += [] if self.rank is None else [f"rank {self.rank} of {self.weights.size}"]
        return f"Policy({', '.join(facts)})"

    def _repr_html_(self) -> str:
        import pandas as pd

        labels = ["all"] if self.basis.n_actions else self.action_labels
        frame = pd.DataFrame(self.weights, index=pd.Index(labels, name="action"))
        return f"<p>{escape(repr(self))}</p>{frame.to_html(max_cols=20, max_rows=20)}"


def learn(learner: Callable[..., Any], name: str, *args: Any, **settings: Any) -> Policy:
    """Call a learner that may be a plug-in. If it diverges, its last finite weights stand."""
    try:
        policy = learner(*args, **settings)
    except Diverged as diverged:
        return diverged.last
    if not isinstance(policy, Policy):
        raise InputError(f"{name} must return an lb.Policy, not {policy!r:.60}.")
    return policy
