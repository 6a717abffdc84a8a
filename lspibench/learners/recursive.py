"""LSTDQ by the Sherman-Morrison formula (Lagoudakis and Parr 2003, Figure 6)."""

from dataclasses import replace

import numpy as np

from ..common import limits
from ..common.arguments import Positive, Share, Unchecked, checked
from ..common.errors import InputError
from ..core.samples import Samples
from ..jit import kernel
from ..policies.policy import Policy
from .design import Design, Side, as_dense, check_arguments
from .systems import temporal_differences


class Inverse:
    """B, the inverse of A plus a ridge, and b, kept up to date one sample at a time."""

    def __init__(self, size: int, ridge: float) -> None:
        if not ridge > 0:
            raise InputError("The recursive form starts from I / ridge, so it needs a ridge.")
        self.B, self.b = np.eye(size) / ridge, np.zeros(size)

    def add(self, design: Design, following: Side, discount: float) -> np.ndarray:
        """Take in the samples, and return the weights."""
        known = design.known.ravel()
        for rows in design.chunks(np.arange(len(design.samples)), design.size):
            phi, difference = temporal_differences(design, following, discount, rows)
            difference = as_dense(difference)
            # The terms of known weights count as part of the reward.
            rewards = design.samples.rewards[rows] - difference @ known
            phi *= design.free
            _update(self.B, phi, difference * design.free)
            self.b += rewards @ phi
        return self.B @ self.b + known


class RecursiveLSTDQ:
    """Estimates Q of a fixed policy, in that policy's basis, from samples as they arrive.

    Parameters
    ----------
    policy
        The linear policy to evaluate.
    discount
        In [0, 1].
    ridge
        Above 0. The inverse of A starts as the identity over it.
    """

    @checked
    def __init__(self, policy: Unchecked[Policy], discount: Share, ridge: Positive) -> None:
        if not isinstance(policy, Policy) or not policy.is_linear:
            raise InputError(f"policy must be a linear lb.Policy, not {policy!r:.60}.")
        limits.check(policy.weights.size, limits.WEIGHTS, "weights", "Its matrix is dense.")
        self.policy, self.discount = policy, discount
        self._inverse = Inverse(policy.weights.size, ridge)

    def add(self, samples: Samples) -> np.ndarray:
        """Take in more `samples`. Returns the weights for all so far, shaped as the policy's."""
        policy = self.policy
        check_arguments(samples, policy.basis)
        design = Design(replace(samples, action_labels=policy.action_labels), policy.basis)
        design.allowed = policy.allowed
        weights = self._inverse.add(design, design.greedy(policy.weights), self.discount)
        return weights.reshape(design.shape)


@kernel
def _update(B: np.ndarray, phi: np.ndarray, difference: np.ndarray) -> None:
    size = len(B)
    column, row = np.empty(size), np.empty(size)
    for n in range(len(phi)):
        column[:], row[:] = 0.0, 0.0
        for i in range(size):
            if phi[n, i] != 0:
                for j in range(size):
                    column[j] += B[j, i] * phi[n, i]
            if difference[n, i] != 0:
                for j in range(size):
                    row[j] += difference[n, i] * B[i, j]
        denominator = 1.0
        for i in range(size):
            denominator += difference[n, i] * column[i]
        for i in range(size):
            factor = column[i] / denominator
            for j in range(size):
                B[i, j] -= factor * row[j]
