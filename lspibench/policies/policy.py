"""A greedy policy over a linear Q, and the record of the fit that gave it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from html import escape
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..bases.basis import Basis
from ..common.arrays import as_array, as_share
from ..common.errors import InputError
from ..core.forms import Form
from ..core.masks import best_actions, best_values, masked
from ..core.samples import Samples
from ..core.states import StateLabels, as_legal, as_states, check_labels
from ..kernels.choice import greedy_choices, packed_weights, some_actions
from ..kernels.features import FeatureMap, feature_map
from ..kernels.values import best_of_q, q_of
from .policy_file import Status, header, write_policy
from .provenance import Provenance


@dataclass(eq=False, repr=False, kw_only=True)
class FitRecord:
    """What is known of how a policy was fitted. `Policy` describes the fields."""

    history: Sequence[np.ndarray] = ()
    iterations: int | None = None
    status: Status | None = None
    rank: int | None = None
    discount: float | None = None
    learnt_from: Provenance | None = None


class Diverged(InputError):
    """A policy's weights are not finite, and it has no earlier ones to fall back on."""


@dataclass(eq=False, repr=False)
class Policy(FitRecord):
    """Takes the legal action of the largest Q. A tie goes to the lowest action.

    `history`, `iterations`, `status`, `rank`, `discount` and `learnt_from` record the fit, and do
    not affect how the policy acts.

    Parameters
    ----------
    basis
        The features.
    weights
        (actions, basis.size), or one row for a general basis.
    allowed
        A flag for each action. A fit rules out those that it has no sample of, and they are then
        taken only where nothing else is legal.
    anchor
        The part of `weights` that is no value, but holds the policy to the behaviour of its
        samples. It counts in the choice of an action, and not in `q`.
    action_labels, state_names, state_labels
        As in `Samples`.
    history
        The weights after each iteration. It is empty where they would fill the memory. If `weights`
        are not finite, the last finite ones of the history take their place, and the status is
        "diverged".
    iterations
        How many there were. By default the length of `history`, if there is one.
    status
        How the fit ended.
    rank
        The rank of the last dense system. Below `weights.size`, features were dependent or
        unsampled.
    discount
        The discount of the fit.
    learnt_from
        Hashes of the log that it was learnt from, by which `estimate` knows that log.
    """

    basis: Basis
    weights: np.ndarray
    _: KW_ONLY
    allowed: np.ndarray = None  # type: ignore[assignment]
    anchor: np.ndarray | None = None
    action_labels: Sequence[Any] = ()
    state_names: Sequence[str] = ()
    state_labels: StateLabels = ()

    def __post_init__(self) -> None:
        if not isinstance(self.basis, Basis):
            raise InputError(f"basis must be an lb.Basis, not {self.basis!r:.60}.")
        try:
            self.weights = np.array(self.weights, float, order="C", ndmin=2)
        except (TypeError, ValueError):
            raise InputError("weights must be a rectangular array of numbers.") from None
        if not np.isfinite(self.weights).all():
            self._fall_back_on_history()
        self.basis.blocks(self.n_actions)
        checked_weights(self)
        if self.anchor is not None:
            self.anchor = as_array("anchor", self.anchor, self.weights.shape)
        try:
            given = np.ones(self.n_actions) if self.allowed is None else self.allowed
            self.allowed = np.array(given, bool, ndmin=1)
            self.action_labels = tuple(self.action_labels) or tuple(range(self.n_actions))
            self.iterations = len(self.history) or self.iterations
        except (TypeError, ValueError):
            raise InputError("history, allowed and action_labels must be lists.") from None
        self.state_labels = check_labels(self.state_labels)
        lengths = {len(self.allowed), len(self.action_labels)}
        if lengths != {self.n_actions} or not self.allowed.any():
            raise InputError(f"allowed and action_labels must cover the {self.n_actions} actions.")

    @property
    def n_actions(self) -> int:
        return self.basis.n_actions or len(self.weights)

    def q(self, states: ArrayLike, legal: ArrayLike | None = None) -> np.ndarray:
        """Q, a row per state and a column per action. It is -inf where not allowed or not legal.

        An action that an `anchor` passes over is lowered to just below the one that is taken.

        Parameters
        ----------
        states, legal
            As in `act`.
        """
        rows = self.as_states(states)
        q = self._linear_q(rows, as_legal(legal, len(rows), self.n_actions))
        return q if np.count_nonzero(self.allowed) == q.shape[1] else masked(q, self.allowed)

    def act(self, states: ArrayLike, legal: ArrayLike | None = None) -> np.ndarray:
        """The index of the action in each state, chosen exactly as in fits and rollouts.

        Parameters
        ----------
        states
            A row for each state. A flat list is one state, unless states are single numbers.
        legal
            A row of flags for each state, if not every action may be taken.
        """
        rows = self.as_states(states)
        flags = as_legal(legal, len(rows), self.n_actions)
        if type(self).q is not Policy.q or "q" in vars(self):
            return best_actions(self.q(rows), flags)
        features = _features(self, rows, flags)
        if self.basis.fallback is not None:
            phi = features.unpadded(rows, np.zeros(len(rows), np.int64))
            if np.count_nonzero(phi[:, self.basis.active :] == self.basis.fallback):
                message = "A state is not in the policy's table, and gets its default action."
                warnings.warn(message, stacklevel=2)
        return _best_actions(self, features, rows, flags)

    def bellman_errors(self, samples: Samples, discount: float) -> np.ndarray:
        """r + `discount` max Q(s') - Q(s, a) for each of the `samples`."""
        if not isinstance(samples, Samples) or samples.n_actions > self.n_actions:
            raise InputError(f"samples must be lb.Samples with {self.n_actions} actions.")
        discount, errors = as_share("discount", discount), samples.rewards.copy()
        taken = np.arange(self.n_actions) == samples.actions[:, None]
        errors -= self.q(samples.states, taken)[taken]
        live = ~samples.terminated
        if live.any():
            legal = None if samples.next_legal is None else samples.next_legal[live]
            q = self._linear_q(samples.next_states[live], legal)
            errors[live] += discount * best_values(q, self.allowed, otherwise=q.max(axis=1))
        return errors

    @property
    def is_linear(self) -> bool:
        """Whether its basis and weights say how it acts, which a subclass may have changed."""
        kind, own = type(self), vars(self)
        return kind.act is Policy.act and kind.q is Policy.q and not ("act" in own or "q" in own)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the policy to `path` as JSON, for `load_policy`. Its `history` is not kept."""
        if not self.is_linear:
            raise InputError(
                f"{type(self).__name__} has an `act` or `q` of its own, which a policy file cannot "
                "hold: it would load as another policy."
            )
        write_policy(header(self), self.weights, path)

    def as_states(self, states: ArrayLike) -> np.ndarray:
        """States as rows of floats. A flat list is one state, unless states are single numbers."""
        return as_states(states, len(self.state_names) or self.basis.dimension, self.state_labels)

    def _fall_back_on_history(self) -> None:
        self.history = [weights for weights in self.history if np.isfinite(weights).all()]
        if not self.history:
            raise Diverged("weights must be finite, not NaN or infinite.")
        self.weights, self.status = np.array(self.history[-1], float, ndmin=2), "diverged"

    def _linear_q(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        """Q of every legal action, and -inf for the others."""
        features, rows = _features(self, states, legal), np.arange(len(states))
        q = q_of(features, states, rows, checked_weights(self), legal)[0]
        if self.anchor is None:
            return q
        taken = rows, best_actions(masked(q, self.allowed), legal)
        q = q_of(features, states, rows, checked_weights(self) - self.anchor, legal)[0]
        values = q[taken]
        q = np.minimum(q, np.nextafter(values, -np.inf)[:, None])
        q[taken] = values
        return q

    def __repr__(self) -> str:
        facts = [repr(self.basis), f"{self.n_actions} actions"]
        if self.status:
            after = f" after {self.iterations} iterations" if self.iterations else ""
            facts.append(self.status + after)
        if self.rank is not None:
            facts.append(f"rank {self.rank} of {self.weights.size}")
        return f"{type(self).__name__}({', '.join(facts)})"

    def _repr_html_(self) -> str:
        import pandas as pd

        labels = ["all"] if self.basis.n_actions else self.action_labels
        frame = pd.DataFrame(self.weights, index=pd.Index(labels, name="action"))
        return f"<p>{escape(repr(self))}</p>{frame.to_html(max_cols=20, max_rows=20)}"


def checked_weights(policy: Policy) -> np.ndarray:
    """Its weights as floats. The user may have replaced them, and kernels check no index."""
    basis, weights = policy.basis, np.asarray(policy.weights, float)
    if weights.shape != (1 if basis.n_actions else len(weights), basis.size) or not weights.size:
        raise InputError(
            f"weights has shape {weights.shape}, but must have a row of "
            f"{basis.size} for {'all actions' if basis.n_actions else 'each action'}."
        )
    return weights


def greedy_actions(
    policy: Policy, states: np.ndarray, legal: np.ndarray | None, form: Form | None, packed: Any
) -> np.ndarray:
    """`Policy.act` for arguments that have been checked. `form` is that of the states' domain.

    `packed` is None, or its `packed_weights` if the caller keeps them.
    """
    return _best_actions(policy, _features(policy, states, legal, form), states, legal, packed)


def _features(
    policy: Policy, states: np.ndarray, legal: np.ndarray | None, form: Form | None = None
) -> FeatureMap:
    general = policy.basis.n_actions
    tried = some_actions(len(states), general, legal) if general else np.zeros(len(states), int)
    return feature_map(policy.basis, states, tried, form)


def _best_actions(
    policy: Policy, features: FeatureMap, states: np.ndarray, legal: Any, packed: Any = None
) -> np.ndarray:
    """The best of Q. The weights are read anew in each call, since the user may edit them.

    The kernel of fits and rollouts gives the same actions. It needs the weights packed, which pays
    once the states outnumber them. Packing also scales weights whose Q would overflow.
    """
    weights, allowed = checked_weights(policy), policy.allowed
    if (packed is None and len(states) < weights.size) or not features.compiled:
        rows = np.arange(len(states))
        actions, is_finite = best_of_q(features, states, rows, weights, allowed, legal)
        if is_finite:
            return actions
    choose = greedy_choices(features, policy.n_actions, legal is not None)
    w = packed_weights(weights, allowed) if packed is None else packed
    return choose(states, w, legal).astype(np.int64)


def learn(learner: Callable[..., Any], name: str, *args: Any, **settings: Any) -> Policy:
    """Call a learner that must give a linear policy."""
    policy = or_last_finite(learner, *args, **settings)
    if not isinstance(policy, Policy):
        raise InputError(f"{name} must return an lb.Policy, not {policy!r:.60}.")
    return policy


def or_last_finite(
    learner: Callable[..., Any], samples: Samples, *basis: Basis | None, **settings: Any
) -> Any:
    """Call a learner that may be a plug-in, with its `basis` if it takes one.

    If it diverges and has no finite weights to show, the result is a policy of zero weights.
    """
    try:
        return learner(samples, *basis, **settings)
    except Diverged:
        used = next(iter(basis), None) or Basis(_constant, 1)
        return Policy(
            used, np.zeros((used.blocks(samples.n_actions), used.size)), status="diverged"
        )


def _constant(state: Any, out: np.ndarray) -> None:
    out[0] = 1.0
