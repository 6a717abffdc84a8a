"""The errors of an estimate where the truth is itself sampled.

The square of a noisy error is too large by the noise's variance. So each sampled quantity is drawn
twice, independently, and the product of the two errors stands in for the square.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Draw(NamedTuple):
    """For each test state: its value, its mean reward, and the mean features of its successors."""

    values: np.ndarray
    rewards: np.ndarray
    following: Any


class SampledTruth(NamedTuple):
    """Equally likely test `states` with their `features`, and two independent `draws`."""

    states: np.ndarray
    features: Any  # A SciPy sparse array, if the basis is sparse.
    discount: float
    draws: Sequence[Draw]

    @property
    def values(self) -> np.ndarray:
        """The target policy's value in each test state."""
        return np.mean([draw.values for draw in self.draws], axis=0)

    def errors(self, weights: np.ndarray) -> dict[str, float]:
        """The root mean square error with its standard error, and that of the Bellman residual."""
        estimate = self.features @ weights
        backups = [draw.rewards + self.discount * (draw.following @ weights) for draw in self.draws]
        rmse, rmse_se = _root_mean_square(*(draw.values - estimate for draw in self.draws))
        rmsbe, _ = _root_mean_square(*(backup - estimate for backup in backups))
        return {"rmse": rmse, "rmse_se": rmse_se, "rmsbe": rmsbe}


def _root_mean_square(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The root mean square that two draws of some errors have in common, and its standard error.

    A mean square below its own standard error, which may be negative, is raised to that.
    """
    products = first * second
    spread = products.std() / math.sqrt(len(products))
    root = math.sqrt(max(products.mean(), spread))
    return root, float(spread / (2 * root)) if root else 0.0
