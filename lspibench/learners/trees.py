"""Fitting scikit-learn's trees so that the units of states and rewards do not matter.

In exact arithmetic a tree does not depend on units. scikit-learn's do, in three ways. They round
states to 32 bits, and take any two within 1e-7 for equal. They stop splitting where the variance of
the targets is below 2e-16. And they find a variance by subtracting sums of squares, so that one
huge target makes the others seem equal.
"""

from typing import Any, Self

import numpy as np

_TREE_PACKAGES = ("sklearn.tree", "sklearn.ensemble", "sklearn.pipeline")
_SQUARED_SETTINGS = ("min_impurity_decrease", "ccp_alpha")  # In the units of a squared target.
_OUTLYING = 1e5  # The squares of targets that are this far apart differ by 10 of their 16 digits.
_RANGE = 1e12  # No target is more units than this, however small the smallest reward is.
_LARGEST = float(np.finfo(np.float32).max) / 1e10  # Leaves room to add up many states.


def is_made_of_trees(regressor: Any) -> bool:
    """Whether it is a tree, or an ensemble or pipeline of nothing but trees."""
    parts = [regressor, *(part for part in regressor.get_params().values() if hasattr(part, "fit"))]
    return all(type(part).__module__.startswith(_TREE_PACKAGES) for part in parts)


class InOwnUnits:
    """An unfitted `regressor` made of trees, to be fitted in units that suit the data.

    `reward` is the size of the smallest reward. Units are powers of two, so that scaling by
    them rounds nothing. Outlying targets get trees of their own, and
    a prediction is the sum over all the fitted `parts`.
    """

    def __init__(self, regressor: Any, reward: float) -> None:
        self.regressor, self._reward = regressor, reward if np.isfinite(reward) else 1.0
        self.parts: list[tuple[Any, float]] = []

    def fit(self, states: np.ndarray, targets: np.ndarray, **weights: np.ndarray) -> Self:
        from sklearn.base import clone

        self._origin, self._unit = np.transpose([_frame(column) for column in states.T])
        settings = self.regressor.get_params()
        squared = [key for key in settings if key.endswith(_SQUARED_SETTINGS)]
        while not self.parts or targets.any():
            limit = _ordinary_limit(targets, self._reward)
            ordinary = np.where(np.abs(targets) <= limit, targets, 0.0)
            unit = _power_of_two(max(self._reward, limit / _RANGE))
            trees = clone(self.regressor).set_params(
                **{k: settings[k] / unit / unit for k in squared}
            )
            self.parts.append((trees.fit(self._scaled(states), ordinary / unit, **weights), unit))
            targets = targets - ordinary
        return self

    def predict(self, states: np.ndarray) -> np.ndarray:
        scaled = self._scaled(states)
        return np.sum([unit * trees.predict(scaled) for trees, unit in self.parts], axis=0)

    def _scaled(self, states: np.ndarray) -> np.ndarray:
        return np.clip((states - self._origin) / self._unit, -_LARGEST, _LARGEST)


def _ordinary_limit(targets: np.ndarray, reward: float) -> float:
    """The size of the largest target below the first wide gap in the upper half of the sizes."""
    sizes = np.unique(np.maximum(np.abs(targets[targets != 0]), reward))
    upper = sizes[(len(sizes) - 1) // 2 :] if len(sizes) else np.array([reward])
    before_gap = np.append(upper[1:] > _OUTLYING * upper[:-1], True)
    return float(upper[before_gap.argmax()])


def _frame(column: np.ndarray) -> tuple[float, float]:
    """An origin among the bulk of a variable's values, and a unit near their usual spacing.

    Neither is moved by a few far-off values. The origin is 0 if the bulk lies on both sides of it.
    """
    values = np.unique(column)
    low, high = values[len(values) // 4], values[(3 * len(values) - 1) // 4]
    gaps = np.sort(np.diff(values))
    return min(max(0.0, low), high), _power_of_two(gaps[len(gaps) // 4]) if len(gaps) else 1.0


def _power_of_two(size: float) -> float:
    """The largest that is not above `size`."""
    return float(2.0 ** np.floor(np.log2(size)))
