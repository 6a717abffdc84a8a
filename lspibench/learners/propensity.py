"""The behaviour's chance of every action, as weights and checks of overlap need it.

The model is that of `behaviour`, mixed with a share epsilon of uniform play. A plain softmax cannot
tell a sharp rule with a few exceptions, whose every action is supported, from one with none.
"""

import numpy as np
import scipy

from ..bases.basis import Basis
from ..bases.products import Term
from ..bases.rarity import mixed_softmax, rarities, rarity
from ..core.samples import Samples
from ..policies.policy import Policy
from .behaviour import log_chances, logits
from .variables import Variables

MODELLED_ROWS = 20_000
_RIDGES = (1000.0, 30.0, 1.0, 0.03)  # They are tried in turn while held-out rows gain.
_EPSILONS = (1e-4, 0.9)
_CURVED = 200  # With more actions times variables than this, the logits are linear.
_SUPPORT = 0.01  # An action that the behaviour takes less often than this is never chosen.
_OF_EVEN_SHARE = 0.2  # With many actions, the limit is this part of an even share instead.
_SURPRISE = 6.0  # A true model expects so many rows of an action in vain once in 400 times.


class Propensity:
    """The model of the samples' behaviour."""

    def __init__(self, samples: Samples) -> None:
        count = samples.n_actions
        self.variables = variables = Variables(samples)
        factors = variables.factors(3 if count * samples.states.shape[1] < _CURVED else 1)
        self.terms: list[Term] = [(), *((factor,) for factor in factors)]
        self.tried = np.bincount(samples.actions, minlength=count) > 0
        self.weights, self.epsilon = np.zeros((count, len(self.terms))), 0.0
        if count > 1:
            some = samples[np.random.default_rng(0).permutation(len(samples))[:MODELLED_ROWS]]
            roughness = np.array([0, *map(variables.degree, factors)]) ** 2
            theta = _fit(variables.features(some.states, self.terms), some, roughness)
            self.weights, self.epsilon = theta[:-1].reshape(count, -1), float(theta[-1])
            self.weights[~self.tried, 0] -= 100
        self.floor = self._floor(samples)
        self.least = np.maximum(self.floor, min(_SUPPORT, _OF_EVEN_SHARE / count))

    def chances(self, states: np.ndarray, legal: np.ndarray | None = None) -> np.ndarray:
        """A row of chances for each state. They are 0 where the action is never taken."""
        scores = self._logits(states)
        is_taken = mixed_softmax(scores, self.epsilon, None) >= self.floor
        return mixed_softmax(scores, self.epsilon, legal) * is_taken

    def rarities(self, states: np.ndarray) -> np.ndarray:
        """The features of `basis`."""
        return rarities(mixed_softmax(self._logits(states), self.epsilon, None), self.least)

    def basis(self) -> Basis:
        part = dict(self.variables.basis(self.terms).recipe or {})
        return rarity(part, self.weights.tolist(), self.epsilon, self.least.tolist())

    def imitation(self) -> Policy:
        """The policy that takes the likeliest action. Its weights are logits, and not a Q."""
        return Policy(self.variables.basis(self.terms), self.weights, allowed=self.tried)

    def _logits(self, states: np.ndarray) -> np.ndarray:
        return self.variables.features(states, self.terms) @ self.weights.T

    def _floor(self, samples: Samples) -> np.ndarray:
        """For each action, the modelled chance below which it is in fact never taken.

        A smooth model fills in a sharp hole in the log. It then expects many rows of the action at
        chances lower than that of any row that took it.
        """
        scores = self._logits(samples.states)
        chances, legal = (mixed_softmax(scores, self.epsilon, x) for x in (None, samples.legal))
        lowest = np.ones(samples.n_actions)
        np.minimum.at(lowest, samples.actions, chances[np.arange(len(scores)), samples.actions])
        is_hole = np.sum(legal * (chances < lowest), axis=0) > _SURPRISE
        return np.where(is_hole | ~self.tried, lowest * (1 - 1e-6), 0.0)


def _fit(x: np.ndarray, samples: Samples, roughness: np.ndarray) -> np.ndarray:
    """The flat weights and then epsilon, with the ridge that best predicts held-out rows."""
    theta, cut = np.append(np.zeros(x.shape[1] * samples.n_actions), 0.1), len(x) // 4
    best = np.inf, _RIDGES[0], theta
    for ridge in _RIDGES if cut else ():
        theta = _minimise(theta, x[cut:], samples[cut:], ridge * roughness)
        loss = _loss(theta, x[:cut], samples[:cut], 0 * roughness)[0]
        if loss >= best[0]:
            break
        best = loss, ridge, theta
    return _minimise(best[2], x, samples, best[1] * roughness)


def _minimise(theta: np.ndarray, *data: object) -> np.ndarray:
    bounds, options = [(None, None)] * (len(theta) - 1) + [_EPSILONS], {"maxiter": 50, "ftol": 1e-6}
    return scipy.optimize.minimize(
        _loss, theta, data, "L-BFGS-B", jac=True, bounds=bounds, options=options
    ).x


def _loss(
    theta: np.ndarray, x: np.ndarray, samples: Samples, ridge: np.ndarray
) -> tuple[float, np.ndarray]:
    """The penalised negative log likelihood per row, and its gradient."""
    weights, epsilon = theta[:-1].reshape(samples.n_actions, -1), theta[-1]
    counts, taken = samples.counts() / samples.counts().mean(), (np.arange(len(x)), samples.actions)
    soft = np.exp(log_chances(logits(x, weights, samples), samples.legal))
    uniform = 1 / (samples.n_actions if samples.legal is None else samples.legal.sum(axis=1))
    own = soft[taken]
    chance = (1 - epsilon) * own + epsilon * uniform
    soft[taken] -= 1
    slope = (soft.T * (counts * (1 - epsilon) * own / chance)) @ x + ridge * weights
    loss = np.sum(ridge * weights**2) / 2 - counts @ np.log(chance)
    return loss / len(x), np.append(slope, counts @ ((own - uniform) / chance)) / len(x)
