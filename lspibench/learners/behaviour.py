"""A model of how the samples' actions were chosen, and the policy that imitates it.

The model is a multinomial logit: among the legal actions, p(a | s) is proportional to
exp(phi(s, a) . weights). Its logits are linear in the features, as Q is, so any sum of the two is a
linear policy.

The logit may be mixed with a share of uniform play. Only then can it tell a sharp rule with a few
exceptions, whose every action is supported, from one with none.
"""

from typing import NamedTuple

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
    phi = whitened(phi, np.ones(len(phi)))[0]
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
    phi, whiten = whitened(phi, np.repeat(counts, phi.shape[0] // len(samples)))
    weights = np.zeros((len(samples) * samples.n_actions // phi.shape[0], phi.shape[1]))
    if weights.size:
        weights = Logit(weights).fitted(phi, samples, prior, maxiter=_ITERATIONS).weights
    return (whiten @ weights.T).T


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

        def model(flat: np.ndarray) -> Logit:
            return Logit(flat[:-1].reshape(self.weights.shape), float(flat[-1]))

        found = scipy.optimize.minimize(
            lambda flat: model(flat).loss(phi, samples, ridge),
            np.append(self.weights, self.epsilon),
            jac=True,
            method="L-BFGS-B",
            bounds=[(None, None)] * self.weights.size + [_EPSILONS] if self.epsilon else None,
            options=options,
        )
        return model(found.x)

    def loss(
        self, phi: Matrix, samples: Samples, ridge: float | np.ndarray = 0.0
    ) -> tuple[float, np.ndarray]:
        """The penalised negative log likelihood per row, and its gradient, with epsilon's last."""
        (weights, epsilon), taken = self, (np.arange(len(samples)), samples.actions)
        counts = shares = samples.counts() / samples.counts().mean()
        scores = np.asfortranarray(masked(logits(phi, weights, samples), samples.legal))
        scores -= scores.max(axis=1, keepdims=True)
        totals = (excess := np.exp(scores)).sum(axis=1)
        excess /= totals[:, None]
        likelihood, mixing = scores[taken] - np.log(totals), 0.0
        if epsilon:  # A row then counts by the chance that the softmax chose its action.
            legal = samples.n_actions if samples.legal is None else samples.legal.sum(axis=1)
            chance = (1 - epsilon) * excess[taken] + epsilon / legal
            shares = counts * (1 - epsilon) * excess[taken] / chance
            likelihood, mixing = np.log(chance), counts @ ((excess[taken] - 1 / legal) / chance)
        excess[taken] -= 1
        excess *= shares[:, None]
        gradient = (phi.T @ excess.reshape(-1, len(weights))).T + ridge * weights
        value = np.sum(ridge * weights**2) / 2 - counts @ likelihood
        return value / len(samples), np.append(gradient, mixing) / len(samples)


def logits(phi: Matrix, weights: np.ndarray, samples: Samples) -> np.ndarray:
    """phi . weights, with a row for each sample and a column for each action."""
    # NumPy reduces over a few actions much faster if each action's numbers are contiguous.
    return np.asfortranarray((phi @ weights.T).reshape(len(samples), samples.n_actions))


def whitened(phi: Matrix, counts: np.ndarray) -> tuple[Matrix, Matrix]:
    """`phi @ whiten`, whose columns have a mean square of 1, and `whiten`.

    The columns are also made uncorrelated, unless they are sparse or too many.
    """
    if not isinstance(phi, np.ndarray) or phi.shape[1] > SOLVED_DENSELY:
        whiten = scipy.sparse.diags_array(units(counts @ (phi * phi) / len(counts)))
        return phi @ whiten, whiten
    rooted = phi if (counts == 1).all() else phi * np.sqrt(counts)[:, None]
    gram = rooted.T @ rooted / len(counts)
    scale = units(gram.diagonal())
    power, axes = np.linalg.eigh(gram * scale * scale[:, None])
    kept = power > _DEPENDENT * power[-1]
    whiten = scale[:, None] * axes[:, kept] / np.sqrt(power[kept])
    return phi @ whiten, whiten
