"""A model of how the samples' actions were chosen, and the policy that imitates it.

The model is a multinomial logit: among the legal actions, p(a | s) is proportional to
exp(phi(s, a) . weights). Its logits are linear in the features, as Q is, so any sum of the two is a
linear policy.

The logit may be mixed with a share of uniform play. Only then can it tell a sharp rule with a few
exceptions, whose every action is supported, from one with none.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from ..bases.basis import Basis
from ..common.arguments import Unchecked, checked
from ..core.masks import masked
from ..core.samples import Samples
from ..kernels.solvers import units
from ..policies.policy import Policy
from .design import SOLVED_DENSELY, Design, Matrix, Side, as_dense

_PRIOR = 1.0  # The precision of a Gaussian prior on the weights of whitened features.
_DEPENDENT = 1e-9  # A direction with less than this share of the largest power is dropped.
_ITERATIONS = 100
_EPSILONS = (1e-4, 0.9)  # The range of a learnt share of uniform play.
_SURPRISE = 12.0  # Random actions fail the test of randomness with a chance below about exp(-12).
_CHUNK_NUMBERS, _LEAST_CHUNK = 2**16, 128  # For the cache, and the rows that BLAS needs.
_MOST_NUMBERS = 2**24  # A batch with more features than this in all is modelled from a subset.


@checked
def cloning(samples: Unchecked[Samples], basis: Unchecked[Basis]) -> Policy:
    """Behaviour cloning: take the action that the samples' behaviour most likely took.

    It ignores the rewards, and the policy's `q` gives the logits of a softmax regression.

    Parameters
    ----------
    samples, basis
        As in `lspi`.
    """
    design = Design(samples, basis)
    rows = modelled_rows(design, len(samples))
    return Policy(
        design.basis,
        softmax_regression(choice_features(design, rows), samples[rows]),
        allowed=design.allowed,
        action_labels=samples.action_labels,
        state_names=samples.state_names,
        state_labels=samples.state_labels,
    )


def modelled_rows(design: Design, most: int) -> np.ndarray:
    """At most `most` of the samples that count, and no more than fit in memory.

    The subset is random, since evenly spaced rows could all be the same step of their episodes.
    """
    basis, rows = design.basis, np.flatnonzero(design.samples.counts())
    most = min(
        most, max(_MOST_NUMBERS // ((basis.active or basis.size) * (basis.n_actions or 1)), 1)
    )
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def choice_features(design: Design, rows: np.ndarray) -> Matrix:
    """The features of the states in `rows`, as `softmax_regression` takes them."""
    samples = design.samples
    if not design.basis.n_actions:
        return design.features.matrix(samples.states, samples.actions[rows], rows)
    actions = np.tile(np.arange(samples.n_actions), len(rows))
    if samples.legal is not None:
        actions[~samples.legal[rows].ravel()] = -1
    states = np.repeat(samples.states[rows], samples.n_actions, axis=0)
    return design.matrix(Side(states, actions), np.arange(len(states)))


def is_random(design: Design, rows: np.ndarray) -> bool:
    """Whether the actions in `rows` could have been drawn uniformly from the legal ones.

    This is a score test of the model at zero weights, which needs no fit.
    """
    samples = design.samples[rows]
    phi = as_dense(choice_features(design, rows))
    phi = phi @ whitening(phi, np.ones(len(phi)))
    legal = design.allowed & (True if samples.legal is None else samples.legal)
    excess = np.eye(samples.n_actions)[samples.actions] - legal / legal.sum(-1, keepdims=True)
    excess *= samples.counts()[:, None]
    if design.basis.n_actions:
        each = np.einsum("sa,sak->sk", excess, phi.reshape(*excess.shape, -1))
        scores, variances = each.sum(axis=0), (each**2).sum(axis=0)
    else:
        scores, variances = excess.T @ phi, excess.T**2 @ phi**2
    terms = scores[variances > 0] ** 2 / variances[variances > 0]
    # The tail bound of Laurent and Massart (2000) for a sum of squared normals. They are correlated
    # across actions, most strongly when there are two, and then each square is counted twice.
    return bool(terms.sum() <= len(terms) + np.sqrt(8 * len(terms) * _SURPRISE) + 4 * _SURPRISE)


def softmax_regression(phi: Matrix, samples: Samples, prior: float = _PRIOR) -> np.ndarray:
    """The most probable weights of the logits, given the samples' actions, masks and weights.

    `phi` is dense or sparse. With a row for each sample, the result has a row for each action. For
    a general basis, `phi` has a row for each action of each sample, and the result has one row.
    `prior` is the precision of the weights of whitened features, so units do not matter.
    """
    counts = samples.counts() / samples.counts().mean()
    whiten = whitening(phi, np.repeat(counts, phi.shape[0] // len(samples)))
    shape = len(samples) * samples.n_actions // phi.shape[0], whiten.shape[1]
    weights, likelihood = np.zeros(shape), Likelihood(phi, samples)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        # Whitening the weights is far less work than whitening the features.
        value, gradient, _ = likelihood(Logit(flat.reshape(shape) @ whiten.T))
        gradient = (gradient @ whiten).ravel() + prior * flat
        return (value + prior * flat @ flat / 2) / len(samples), gradient / len(samples)

    if weights.size:
        weights = _minimum(loss, weights.ravel(), maxiter=_ITERATIONS).reshape(shape)
    return np.asarray(weights @ whiten.T)


class Logit(NamedTuple):
    """The model: a softmax of these `weights`, which plays uniformly with the chance `epsilon`."""

    weights: np.ndarray
    epsilon: float = 0.0

    def fitted(
        self, phi: Matrix, samples: Samples, ridge: float | np.ndarray, **options: float
    ) -> "Logit":
        """The most probable model, found from this one. An epsilon of 0 stays 0.

        `ridge` is the precision of the weights, or of each feature's. `options` are L-BFGS-B's.
        """
        likelihood, shape = Likelihood(phi, samples), self.weights.shape

        def model(flat: np.ndarray) -> Logit:
            return Logit(flat[:-1].reshape(shape), float(flat[-1]))

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            (value, gradient, mixing), weights = likelihood(model(flat)), model(flat).weights
            value += np.sum(ridge * weights**2) / 2
            gradient = np.append(gradient + ridge * weights, mixing)
            return value / len(samples), gradient / len(samples)

        bounds = [(None, None)] * self.weights.size + [_EPSILONS] if self.epsilon else None
        return model(_minimum(loss, np.append(self.weights, self.epsilon), bounds, **options))


class Likelihood:
    """The negative log likelihood of the samples' actions under a model, with its gradients.

    NumPy reduces over a few actions much faster if each action's numbers are contiguous, and if
    they are still in the cache. So the samples are taken in chunks, with a row for each action.
    """

    def __init__(self, phi: Matrix, samples: Samples) -> None:
        self._samples, self._counts = samples, samples.counts() / samples.counts().mean()
        self._variants = phi.shape[0] // len(samples)
        numbers = (phi.size // len(samples)) + 2 * samples.n_actions
        # A sparse basis may have many weights, and every chunk would add to all of them.
        length = max(_CHUNK_NUMBERS // numbers, _LEAST_CHUNK)
        length = length if isinstance(phi, np.ndarray) else len(samples)
        self._chunks = [
            (slice(i, i + length), phi[i * self._variants : (i + length) * self._variants])
            for i in range(0, len(samples), length)
        ]

    def __call__(self, model: Logit) -> tuple[float, np.ndarray, float]:
        """The value, its gradient in the weights, and that in epsilon."""
        value, gradient, mixing = 0.0, np.zeros(model.weights.shape), 0.0
        for chunk in self._chunks:
            terms = self._of(model, *chunk)
            value, gradient, mixing = value + terms[0], gradient + terms[1], mixing + terms[2]
        return value, gradient, mixing

    def _of(self, model: Logit, rows: slice, phi: Matrix) -> tuple[float, np.ndarray, float]:
        (weights, epsilon), samples, counts = model, self._samples, self._counts[rows]
        legal = None if samples.legal is None else samples.legal[rows].T
        scores = (
            weights @ phi.T
            if self._variants == 1
            else (phi @ weights[0]).reshape(len(counts), -1).T
        )
        scores = np.ascontiguousarray(masked(scores, legal))
        scores -= scores.max(axis=0)
        taken = samples.actions[rows] * len(counts) + np.arange(len(counts))
        likelihood, excess = scores.take(taken), np.exp(scores, out=scores)
        totals, shares, mixing = excess.sum(axis=0), counts, 0.0
        if epsilon:  # A row then counts by the chance that the softmax chose its action.
            softly = excess.take(taken) / totals
            evenly = 1 / (len(scores) if legal is None else legal.sum(axis=0))
            chance = (1 - epsilon) * softly + epsilon * evenly
            shares = counts * (1 - epsilon) * softly / chance
            likelihood, mixing = np.log(chance), counts @ ((softly - evenly) / chance)
        else:
            likelihood -= np.log(totals)
        excess *= shares / totals
        excess.ravel()[taken] -= shares
        excess = excess if self._variants == 1 else excess.T.reshape(1, -1)
        return -counts @ likelihood, excess @ phi, mixing


def _minimum(loss: Any, start: np.ndarray, bounds: Any = None, **options: float) -> np.ndarray:
    found = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return np.asarray(found.x)


def logits(phi: Matrix, weights: np.ndarray, samples: Samples) -> np.ndarray:
    """phi . weights, with a row for each sample and a column for each action."""
    return np.asarray(phi @ weights.T).reshape(len(samples), samples.n_actions)


def whitening(phi: Matrix, counts: np.ndarray) -> Matrix:
    """The matrix that, multiplied into `phi`, gives columns with a mean square of 1.

    The columns are also made uncorrelated, unless they are sparse or too many.
    """
    if not isinstance(phi, np.ndarray) or phi.shape[1] > SOLVED_DENSELY:
        return scipy.sparse.diags_array(units(counts @ (phi * phi) / len(counts)))
    rooted = phi if (counts == 1).all() else phi * np.sqrt(counts)[:, None]
    gram = rooted.T @ rooted / len(counts)
    scale = units(gram.diagonal())
    power, axes = np.linalg.eigh(gram * scale * scale[:, None])
    kept = power > _DEPENDENT * power[-1]
    return scale[:, None] * axes[:, kept] / np.sqrt(power[kept])
