"""The candidate factors of `lb.bases.products`, fitted to the states of some samples."""

import numpy as np

from ..bases.basis import Basis
from ..bases.products import Factor, Term, Variable, product_features, products
from ..core.samples import Samples

_KNOTS = 17
_HIGHEST_DEGREE = 12
_LEVELS = 40  # Rarer levels of a category share the features of the rest.


class Variables:
    """Each variable's factors. A variable with labels is a category, and any other a quantity."""

    def __init__(self, samples: Samples) -> None:
        labels = samples.state_labels or [()] * samples.states.shape[1]
        self.each = [
            _category(column) if known else _quantity(column)
            for column, known in zip(samples.states.T, labels, strict=True)
        ]

    def degree(self, factor: Factor) -> int:
        """How rough a factor is. Every level of a category counts as 1."""
        return factor[1] if self.each[factor[0]].heights else 1

    def factors(self, highest: int = _HIGHEST_DEGREE) -> list[Factor]:
        """Those of every variable that varies, up to a degree, with the smoothest first."""
        found = [
            (j, k + 1)
            for j, (knots, heights, _, _) in enumerate(self.each)
            if len(knots) > 1
            for k in range(min(len(knots) - 1, highest) if heights else len(knots))
        ]
        return sorted(found, key=self.degree)

    def features(self, states: np.ndarray, terms: list[Term]) -> np.ndarray:
        return product_features(states, terms, self.each)

    def basis(self, terms: list[Term]) -> Basis:
        return products([list(term) for term in terms], self.each)


def _category(column: np.ndarray) -> Variable:
    values, counts = np.unique(column, return_counts=True)
    levels = np.sort(values[np.argsort(-counts, stable=True)[:_LEVELS]])
    return Variable([*map(float, levels)], [], 1 / len(levels), 1.0)


def _quantity(column: np.ndarray) -> Variable:
    ordered = np.sort(column)
    knots = np.unique(ordered[np.linspace(0, len(column) - 1, _KNOTS).round().astype(int)])
    ranks = np.searchsorted(ordered, knots) / len(column)
    # Half rank and half distance, so that both a skewed bulk and its tail are resolved.
    heights = (ranks + (knots - knots[0]) / (np.ptp(knots) or 1)) / 2
    return Variable(knots.tolist(), heights.tolist(), float(column.mean()), column.std() or 1.0)
