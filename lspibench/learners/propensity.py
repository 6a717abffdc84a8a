"""The behaviour's chance of every action, as weights and checks of overlap need it.

This fits the model of `behaviour`, with uniform play mixed in, where no basis is given. It chooses
the features and the ridge, and finds where an action is never taken.
"""

import numpy as np

from ..bases.basis import Basis
from ..bases.products import Term
from ..bases.rarity import mixed_softmax, rarities, rarity
from ..core.samples import Samples
from ..policies.policy import Policy
from .behaviour import Likelihood, Logit
from .variables import Variables

MODELLED_ROWS = 20_000
_RIDGES = (1000.0, 30.0, 1.0, 0.03)  # They are tried in turn while held-out rows gain.
_CURVED = 200  # With more actions times variables than this, the logits are linear.
_SUPPORT = 0.01  # An action that the behaviour takes less often than this is never chosen.
_OF_EVEN_SHARE = 0.2  # With many actions, the limit is this part of an even share instead.
_SURPRISE = 6.0  # A true model expects so many rows of an action in vain once in 400 times.


class Propensity:
    """The model of the samples' behaviour.

    Attributes
    ----------
    here, there : the factors of the samples' states, and of their next states
    """

    def __init__(self, samples: Samples) -> None:
        count = samples.n_actions
        self.samples, self.variables = samples, (variables := Variables(samples))
        self.here, self.there = variables.of(samples.states), variables.of(samples.next_states)
        factors = variables.factors(3 if count * samples.states.shape[1] < _CURVED else 1)
        self.terms: list[Term] = [(), *((factor,) for factor in factors)]
        self.tried = np.bincount(samples.actions, minlength=count) > 0
        self.weights, self.epsilon = np.zeros((count, len(self.terms))), 0.0
        if count > 1:
            rows = np.random.default_rng(0).permutation(len(samples))[:MODELLED_ROWS]
            roughness = np.array([0, *map(variables.degree, factors)]) ** 2
            x = self.here.features(self.terms, rows).T
            self.weights, self.epsilon = _fit(x, samples[rows], roughness)
            self.weights[~self.tried, 0] -= 100
        self._scores: dict[bool, np.ndarray] = {}
        self.floor = self._floor()
        self.least = np.maximum(self.floor, min(_SUPPORT, _OF_EVEN_SHARE / count))

    def chances(self, is_next: bool = False) -> np.ndarray:
        """A row of chances for each state or next state, with 0 where an action is never taken."""
        scores = self._logits(is_next)
        legal = self.samples.next_legal if is_next else self.samples.legal
        is_taken = (free := mixed_softmax(scores, self.epsilon, None)) >= self.floor
        return (free if legal is None else mixed_softmax(scores, self.epsilon, legal)) * is_taken

    def next_rarities(self) -> np.ndarray:
        """How rare each action is in each next state, with a huge number for one that is barred."""
        return rarities(mixed_softmax(self._logits(True), self.epsilon, None), self.least)

    def basis(self, terms: list[Term], spread: np.ndarray) -> Basis:
        """The `rarities` as features, times the length of `spread` @ the features of `terms`."""
        both = list(dict.fromkeys([*terms, *self.terms]))
        weights = np.zeros((len(self.weights), len(both)))
        weights[:, [*map(both.index, self.terms)]] = self.weights
        part = dict(self.variables.basis(both).recipe or {})
        return rarity(part, weights.tolist(), self.epsilon, self.least.tolist(), spread.tolist())

    def imitation(self) -> Policy:
        """The policy that takes the likeliest action. Its weights are logits, and not a Q."""
        return Policy(self.variables.basis(self.terms), self.weights, allowed=self.tried)

    def _logits(self, is_next: bool) -> np.ndarray:
        if is_next not in self._scores:
            factors, rows = self.there if is_next else self.here, np.arange(len(self.samples))
            chunks = np.array_split(rows, 1 + len(rows) // MODELLED_ROWS)  # To bound the memory.
            scores = [self.weights @ factors.features(self.terms, chunk) for chunk in chunks]
            self._scores[is_next] = np.hstack(scores).T
        return self._scores[is_next]

    def _floor(self) -> np.ndarray:
        """For each action, the modelled chance below which it is in fact never taken.

        A smooth model fills in a sharp hole in the log. It then expects many rows of the action at
        chances lower than that of any row that took it.
        """
        samples, scores = self.samples, self._logits(False)
        chances, legal = (mixed_softmax(scores, self.epsilon, x) for x in (None, samples.legal))
        lowest = np.ones(samples.n_actions)
        np.minimum.at(lowest, samples.actions, chances[np.arange(len(scores)), samples.actions])
        is_hole = np.sum(legal * (chances < lowest), axis=0) > _SURPRISE
        return np.where(is_hole | ~self.tried, lowest * (1 - 1e-6), 0.0)


def _fit(x: np.ndarray, samples: Samples, roughness: np.ndarray) -> Logit:
    """The model with the ridge that best predicts a held-out quarter of the rows."""
    model, cut = Logit(np.zeros((samples.n_actions, x.shape[1])), 0.1), len(x) // 4
    least, best, options = np.inf, _RIDGES[0], {"maxiter": 50, "ftol": 1e-6}
    for ridge in _RIDGES if cut else ():
        tried = model.fitted(x[cut:], samples[cut:], ridge * roughness, **options)
        if (loss := Likelihood(x[:cut], samples[:cut])(tried)[0]) >= least:
            break
        least, best, model = loss, ridge, tried
    return model.fitted(x, samples, best * roughness, **options)
