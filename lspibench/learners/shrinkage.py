"""Shrinking each action's weights towards their mean over the actions.

Most of Q is the value of the state, which all actions have in common, and only the small rest
decides the policy. Estimated action by action, the noise of the large part swamps the small one.
Strengths are in units of each feature's root mean square, so rescaling features changes nothing.
"""

from functools import cached_property

import numpy as np
import scipy

from ..common.errors import InputError
from ..kernels.values import Greedy
from .design import Design, Matrix

_RESIDUALS = 4096  # Samples that the noise is estimated from.
_WEAKEST = 0.01  # The least strength, counted in samples.
# The greatest strength, as a share of the samples. The errors of a basis that is too small look
# like noise, so without this limit a large batch would lose differences that matter.
_STRONGEST = 0.1
# The noise is counted twice, because the samples of an episode, and mirror images, are dependent.
_DEPENDENCE = 2.0
_JITTER = 1e-11  # A ridge, as a share of the samples, since features may be dependent.


def contenders(design: Design, discount: float) -> np.ndarray:
    """A flag for each sampled action, except those whose rewards no future could make up for.

    Pooled with the others, an action with a huge penalty would drag their values along with it.
    """
    samples = design.samples
    highest, lowest = np.full((2, samples.n_actions), [[-np.inf], [np.inf]])
    np.maximum.at(highest, samples.actions, samples.rewards)
    np.minimum.at(lowest, samples.actions, samples.rewards)
    flags = design.allowed.copy()
    for limit in highest[flags]:
        better = highest > limit
        # The most that Q can be after this action, and the least under the better ones. Both are
        # multiplied by 1 - discount.
        most = (1 - discount) * limit + discount * max(highest.max(), 0.0)
        if better.any() and most < lowest[better].min(initial=0.0):
            flags &= better
    return flags


class Shrinkage:
    """A penalty on the differences between the `pooled` actions, with a strength per feature."""

    def __init__(self, design: Design, strength: float, pooled: np.ndarray) -> None:
        if design.basis.n_actions:
            raise InputError(
                "shrink needs a block of weights for each action, not a general basis."
            )
        self.design, self.strength = design, np.full(design.basis.size, strength)
        self.pooled = pooled
        self.centring = np.diag(pooled) - np.outer(pooled, pooled) / pooled.sum()
        self.power = design.squares.reshape(design.shape).sum(axis=0) / len(design.samples)
        self.power[self.power == 0] = 1.0

    def added_to(self, gram: Matrix) -> Matrix:
        """`gram` plus the penalty. A dense one is changed in place."""
        if self.design.sparse:
            diagonal = scipy.sparse.diags_array(self.strength * self.power)
            return gram + scipy.sparse.kron(self.centring, diagonal, "csr")
        same_feature = np.einsum("ajbj->abj", gram.reshape(2 * self.design.shape))
        same_feature += self.centring[..., None] * (self.strength * self.power)
        return gram

    def adapt(self, weights: np.ndarray, target: np.ndarray, discount: float) -> None:
        """Move each strength towards the one that makes the data most likely (MacKay 1992).

        The model is a Bayesian regression of r + discount max Q(s') on phi, whose right-hand side
        is `target`. A feature whose differences the noise explains ends up shared by all actions.

        Given their mean, the actions' weights are independent. So the covariance of action a with
        action b is `own[a]` if they are the same, plus `own[a] @ shared @ own[b]`, and no matrix is
        larger than one action's block.
        """
        design, pooled, n = self.design, self.pooled, len(self.design.samples)
        unit, count = self.power**-0.5, pooled.sum()
        grams = design.grams * unit * unit[:, None]
        regular = grams + _JITTER * n * np.eye(len(unit))
        own = np.linalg.inv(regular + pooled[:, None, None] * np.diag(self.strength))
        determined = np.sum(own * grams)
        own, grams, targets = (
            own[pooled],
            grams[pooled],
            target.reshape(design.shape)[pooled] * unit,
        )
        # This is the inverse of count / strength - sum(own), in a form in which nothing cancels.
        shared = np.linalg.solve((regular[pooled] @ own).sum(axis=0), np.diag(self.strength))
        coupled, alone = own @ shared, np.einsum("ajk,ak->aj", own, targets)
        determined += np.sum(coupled * (grams @ own))
        means = alone + coupled @ alone.sum(axis=0)
        spread = np.einsum("ajj->j", own) * (1 - 1 / count)
        spread += np.einsum("ajk,ajk->j", coupled - coupled.mean(axis=0), own - own.mean(axis=0))
        freedom = np.maximum(count - 1 - self.strength * spread, 1e-12)
        noise = self._squared_error(weights, discount) * n / max(n - determined, 1)
        strength = _DEPENDENCE * noise * freedom / (count * means.var(axis=0) + 1e-300)
        self.strength = np.clip(strength, _WEAKEST, _STRONGEST * n)

    def _squared_error(self, weights: np.ndarray, discount: float) -> float:
        """The mean squared Bellman error."""
        design, (rows, greedy) = self.design, self._subsample
        samples, later = design.samples, greedy(weights.reshape(design.shape))[1]
        errors = (
            samples.rewards[rows] + discount * later - design.values(design.taken, weights, rows)
        )
        return float(np.mean(errors**2 * samples.counts(rows)))

    @cached_property
    def _subsample(self) -> tuple[np.ndarray, Greedy]:
        """The rows of some samples, with the choice in their next states."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self.design.samples))[:_RESIDUALS])
        return rows, self.design.greedy_after(rows, self.design.allowed)
