"""Fitted Q iteration with scikit-learn's regressors (Ernst, Geurts and Wehenkel 2005)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Annotated, Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..common.arguments import Count, Share, Unchecked, Whole, checked
from ..common.errors import InputError
from ..common.threads import one_thread
from ..core.masks import best_actions, best_values
from ..core.samples import Samples
from ..core.states import StateLabels, as_legal, as_states
from ..plugins.components import Use
from ..policies.policy import FitRecord
from .design import check_episodic
from .iteration import Iterations, is_impossible
from .remembering import remembers
from .settling import PRECISION, ROUNDING, lookahead, smallest_reward
from .traits import Traits
from .trees import InOwnUnits, is_made_of_trees


def scikit_learn() -> ModuleType:
    """The optional package, or an error that says how to install it."""
    try:
        import sklearn.ensemble
    except ImportError:
        raise InputError(
            "fitted_q_sklearn needs scikit-learn: pip install '.[sklearn]' in lspibench's folder."
        ) from None
    return sklearn


def extra_trees(trees: Count = 50, leaf: Count = 1) -> Any:
    """Extra-Trees that try every variable at each split.

    Parameters
    ----------
    trees
        How many are averaged.
    leaf
        The fewest samples in a leaf.
    """
    return scikit_learn().ensemble.ExtraTreesRegressor(trees, min_samples_leaf=leaf)


REGRESSORS: dict[str, Callable[..., Any]] = {"extra_trees": extra_trees}


@dataclass(eq=False, repr=False)
class RegressorPolicy(FitRecord):
    """Takes the legal action of the largest Q. A tie goes to the lowest action.

    `regressors` has one for each action, or None for an action that had no sample. That one is
    taken only where no other is legal.
    """

    regressors: Sequence[Any]
    dimension: int
    state_labels: StateLabels = ()

    def q(self, states: ArrayLike, legal: ArrayLike | None = None) -> np.ndarray:
        """Q, a row per state and a column per action. It is -inf where unsampled or not legal."""
        rows = as_states(states, self.dimension, self.state_labels)
        flags = as_legal(legal, len(rows), len(self.regressors))
        q = np.full((len(rows), len(self.regressors)), -np.inf)
        with one_thread():
            for action, regressor in enumerate(self.regressors):
                wanted = np.ones(len(rows), bool) if flags is None else flags[:, action]
                if regressor is not None and wanted.any():
                    q[wanted, action] = np.ravel(regressor.predict(rows[wanted]))
        if np.isnan(q).any():
            state = tuple(rows[np.isnan(q).any(axis=1).argmax()].tolist())
            raise InputError(f"The regressor predicts NaN in the state {state}.")
        return q

    def act(self, states: ArrayLike, legal: ArrayLike | None = None) -> np.ndarray:
        """The index of the action in each state."""
        q = self.q(states, legal)
        return best_actions(q, as_legal(legal, *q.shape))

    def __repr__(self) -> str:
        first = next(each for each in self.regressors if each is not None)
        kind = type(first.regressor if isinstance(first, InOwnUnits) else first).__name__
        ending = f"{self.status} after {self.iterations} iterations"
        return f"RegressorPolicy({kind}, {len(self.regressors)} actions, {ending})"


@Traits(needs_basis=False, extra=scikit_learn)
@checked
@remembers
def fitted_q_sklearn(
    samples: Unchecked[Samples],
    discount: Share,
    regressor: Annotated[Any, Use(REGRESSORS)] = "extra_trees",
    max_iterations: Iterations = 50,
    seed: Whole | None = None,
) -> RegressorPolicy:
    """Fitted Q iteration with a scikit-learn regressor of the state for each action.

    Each iteration fits new copies of it to r + discount max Q(s'), on one thread.

    Parameters
    ----------
    samples, discount
        As in `lspi`.
    regressor
        An unfitted regressor or pipeline, or a table that names one. By default 50 Extra-Trees.
    max_iterations
        Each looks one step further ahead.
    seed
        It fills each `random_state` that the regressor leaves unset. By default 0, and in a suite
        the cell's.
    """
    if not isinstance(samples, Samples):
        raise InputError(f"samples must be lb.Samples, not {samples!r:.60}.")
    if not samples.counts().any():
        raise InputError("Every sample has weight 0.")
    check_episodic(samples, discount)
    samples = samples if samples.weights is None else samples[samples.weights > 0]
    template, rng = _template(regressor, samples), np.random.default_rng(seed or 0)
    taken = [np.flatnonzero(samples.actions == action) for action in range(samples.n_actions)]
    policy = RegressorPolicy((), samples.states.shape[1], samples.state_labels, discount=discount)
    targets, live = samples.rewards, _live_rows(samples)
    legal = None if samples.next_legal is None else samples.next_legal[live]
    q, peak = np.zeros((len(live), samples.n_actions)), np.abs(targets)
    for iteration in range(1, max_iterations + 1):
        policy.regressors = [_fitted(template, samples, rows, targets, rng) for rows in taken]
        policy.iterations = iteration
        earlier_targets, earlier_q, targets = targets, q, samples.rewards.copy()
        if len(live):
            q = policy.q(samples.next_states[live], legal)
            targets[live] += discount * best_values(q, None)
        # These are the tests of `Settling`, on values in place of weights.
        peak = np.maximum(peak, np.abs(targets))
        sizes = np.maximum(np.abs(targets), np.minimum(peak, smallest_reward(samples.rewards)))
        if (np.abs(targets - earlier_targets) <= PRECISION * sizes).all() and _keeps_actions(
            earlier_q, q, lookahead(discount, iteration)
        ):
            policy.status = "converged"
            return policy
        overflowing = np.abs(targets).max() > np.finfo(np.float32).max  # Some regressors' limit.
        if overflowing and is_impossible(targets, samples, discount, max_iterations):
            break
    too_large = is_impossible(targets, samples, discount, max_iterations)
    policy.status = "diverged" if too_large else "capped"
    return policy


def _keeps_actions(before: np.ndarray, q: np.ndarray, ahead: float) -> bool:
    """Whether each state's best action leads by `ahead` times the last change in its lead."""
    valued, best = np.isfinite(q), (np.arange(len(q))[:, None], q.argmax(axis=1)[:, None])
    before, q = np.where(valued, before, 0.0), np.where(valued, q, 0.0)
    lead = q[best] - q
    drift = np.abs(lead - (before[best] - before))
    return bool(np.all(drift <= np.maximum(lead / ahead, ROUNDING * np.abs(q[best])), where=valued))


def _template(regressor: Any, samples: Samples) -> Any:
    """The unfitted regressor that each fit copies."""
    sklearn = scikit_learn()
    made = Use(REGRESSORS).resolve(regressor, {})()
    if not (isinstance(made, sklearn.base.BaseEstimator) and sklearn.base.is_regressor(made)):
        raise InputError(f"regressor must be a scikit-learn regressor, not {made!r:.60}.")
    weighs = sklearn.utils.validation.has_fit_parameter(made, "sample_weight")
    if samples.weights is not None and not weighs:
        raise InputError(f"The samples have weights, which {type(made).__name__} cannot take.")
    return sklearn.base.clone(made).set_params(**dict.fromkeys(_settings(made, "n_jobs"), 1))


def _fitted(
    template: Any, samples: Samples, rows: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> Any:
    """A copy of `template` fitted to these rows, or None if there are none."""
    if not len(rows):
        return None
    unset = [key for key, value in _settings(template, "random_state").items() if value is None]
    regressor = scikit_learn().base.clone(template)
    regressor.set_params(**{key: int(rng.integers(2**32)) for key in unset})
    fitted = (
        InOwnUnits(regressor, smallest_reward(samples.rewards))
        if is_made_of_trees(regressor)
        else regressor
    )
    weights = {} if samples.weights is None else {"sample_weight": samples.weights[rows]}
    try:
        with one_thread():
            fitted.fit(samples.states[rows], targets[rows], **weights)
    except ValueError as error:
        raise InputError(f"{type(regressor).__name__} cannot be fitted: {error}") from error
    return fitted


def _live_rows(samples: Samples) -> np.ndarray:
    """The rows that are not terminal, ordered so that neighbours have similar next states.

    Successive predictions of a tree then stay in the cache, which more than doubles their speed.
    """
    rows = np.flatnonzero(~samples.terminated)
    return rows[scipy.spatial.KDTree(samples.next_states[rows]).indices] if len(rows) else rows


def _settings(regressor: Any, name: str) -> dict[str, Any]:
    """Each parameter of this name, in the regressor or in one that it holds."""
    parameters = regressor.get_params().items()
    return {key: value for key, value in parameters if key.rpartition("__")[2] == name}
