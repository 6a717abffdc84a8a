"""LSTDQ by the Sherman-Morrison formula (Lagoudakis and Parr 2003, Figure 6)."""

from dataclasses import replace

import numpy as np

from ..common import limits
from ..common.arguments import Positive, Share, Unchecked, checked
from ..common.errors import InputError
from ..core.samples import Samples
from ..jit import kernel
from ..kernels.rows import Rows, make_add, make_dot, padded
from ..policies.policy import Policy
from .design import Design, Side, check_arguments


class Inverse:
    """B, the inverse of A plus a ridge, and b, kept up to date one sample at a time."""

    def __init__(self, size: int, ridge: float) -> None:
        if not ridge > 0:
            raise InputError("The recursive form starts from I / ridge, so it needs a ridge.")
        self.B, self.b = padded(np.eye(size) / ridge), np.zeros(size)

    def add(self, design: Design, following: Side, discount: float) -> np.ndarray:
        """Take in the samples, and return the weights."""
        known, size = design.known.ravel(), design.size
        for rows in design.chunks(np.arange(len(design.samples)), size):
            phi = design.written(design.taken, rows)[:, :size]
            difference = design.differences(following, discount, rows)[2][:, :size]
            # The terms of known weights count as part of the reward.
            rewards = design.samples.rewards[rows] - difference @ known
            phi = phi * design.free * design.samples.counts(rows)[:, None]
            _update(self.B, padded(phi), padded(difference * design.free))
            self.b += rewards @ phi
        return self.B[:, :size] @ self.b + known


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


_dot, _add = make_dot(sparse=False), make_add(sparse=False)


@kernel
def _update(B: np.ndarray, phi: np.ndarray, difference: np.ndarray) -> None:
    """B -= B phi difference^T B / (1 + difference^T B phi) for each row. All rows are padded."""
    places = np.zeros(0, np.int64)
    inverse, pitch = Rows(B, places, 0), B.shape[1]
    row = Rows(np.zeros((1, pitch)), places, 0)
    for n in range(len(phi)):
        row.table[:] = 0.0
        for i in range(len(B)):
            if difference[n, i] != 0:
                _add(inverse, i, difference[n, i], row.table, 0)
        factor = -1 / (1 + _dot(row, 0, phi, n * pitch))
        for i in range(len(B)):
            _add(row, 0, factor * _dot(inverse, i, phi, n * pitch), B, i * pitch)
