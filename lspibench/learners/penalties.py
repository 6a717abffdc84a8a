"""Penalised solutions of a system A w = b, in units in which a penalty means one thing.

The system is averaged over the samples, and each feature is divided by its deviation. A constant
feature is the intercept: it has no penalty, and eliminating it centres the others. Without one,
features are divided by their root mean square. With a block of weights for each action, each block
has its own intercept. What remains is H w = b, with the errors e = b - H w and the penalty t.
"""

from collections.abc import Callable

import numpy as np

from ..kernels import solvers
from ..kernels.solvers import Unsolved
from .design import Design
from .l1_path import l1_fixed_point

Penalised = Callable[[np.ndarray, np.ndarray, float], np.ndarray]  # (H, b, penalty) -> weights
_FLAT = 1e-12  # A variance below this share of a feature's mean square is rounding.


def l2_fixed_point(H: np.ndarray, b: np.ndarray, penalty: float) -> np.ndarray:
    """The weights with e = t w."""
    weights, rank = solvers.solve(H + penalty * np.eye(len(b)), b, np.ones(len(b)))
    if rank < len(b):
        raise Unsolved(f"The system is singular at the penalty {penalty:g}. Raise the penalty.")
    return weights


def least_l1_error(H: np.ndarray, b: np.ndarray, penalty: float) -> np.ndarray:
    """The weights that minimise |e|^2 / 2 + t |w|_1."""
    return l1_fixed_point(H.T @ H, H.T @ b, penalty)


class Standardised:
    """The units of a design's features, and its intercepts. The design must not be `sparse`."""

    def __init__(self, design: Design) -> None:
        squares = design.squares
        self.total = design.counts.sum()
        sums = design.project(design.taken, np.ones(len(design.samples))).reshape(design.shape)
        constant = np.zeros(design.shape, bool)
        constant[:, _constant_feature(design, sums.sum(axis=0))] = True
        self.intercepts = np.flatnonzero(constant.ravel() & (squares > 0))
        # The part of each feature's sum of squares that its block's intercept explains.
        counts = design.counts if len(sums) > 1 else self.total[None]
        explained = (constant.any() * sums**2 / np.where(counts, counts, 1)[:, None]).ravel()
        self.penalised = np.flatnonzero((squares - explained > _FLAT * squares) & design.free)
        self.deviations = np.sqrt((squares - explained)[self.penalised] / self.total)
        self.intercept_norms = np.sqrt(squares[self.intercepts])

    def solve(self, A: np.ndarray, b: np.ndarray, method: Penalised, penalty: float) -> np.ndarray:
        """The weights of the features as they are. A known or flat feature's is left at 0."""
        free, rest = self.intercepts, self.penalised
        if not (np.isfinite(A).all() and np.isfinite(b).all()):
            return np.full(len(b), np.nan)
        own = A[np.ix_(free, free)]
        if solvers.solve(own, b[free], self.intercept_norms)[1] < len(free):
            raise Unsolved("The samples do not determine the weight of the constant feature.")
        # The intercepts' own equations give them as `offsets - slopes @ the other weights`.
        offsets, slopes = np.linalg.solve(own, b[free]), np.linalg.solve(own, A[np.ix_(free, rest)])
        coupling, units = A[np.ix_(rest, free)], 1 / self.deviations
        H = (A[np.ix_(rest, rest)] - coupling @ slopes) * np.outer(units, units / self.total)
        centred = (b[rest] - coupling @ offsets) * units / self.total
        weights = np.zeros(len(b))
        weights[rest] = method(H, centred, penalty) * units
        weights[free] = offsets - slopes @ weights[rest]
        return weights


def _constant_feature(design: Design, sums: np.ndarray) -> list[int]:
    """The first feature with a weight to learn that has one value, other than 0, in every sample.

    The list is empty if there is none. `sums` has each feature's weighted sum over all actions.
    """
    squares = design.squares.reshape(design.shape).sum(axis=0)
    nearly = np.isclose(sums**2, squares * design.counts.sum(), 1e-6, 0) & (squares > 0)
    for feature in np.flatnonzero(nearly & design.free[: len(sums)]):
        alone = np.broadcast_to(np.arange(len(sums)) == feature, design.shape)
        values = design.values(design.taken, alone)
        if np.ptp(values) <= _FLAT * abs(values[0]):
            return [int(feature)]
    return []
