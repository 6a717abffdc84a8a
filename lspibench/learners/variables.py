"""The candidate factors of `lb.bases.products`, fitted to the states of some samples."""

import numpy as np

from ..bases.basis import Basis
from ..bases.products import Factor, Term, Variable, product_features, products
from ..core.samples import Samples

_KNOTS = 17
_HIGHEST_DEGREE = 12
_LEVELS = 40  # Rarer levels of a category share the features of the rest.
_KEPT_NUMBERS = 2**21  # States with more numbers than this in all do not keep their factors.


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

    def of(self, states: np.ndarray) -> "Factors":
        return Factors(self, states)

    def basis(self, terms: list[Term]) -> Basis:
        return products([list(term) for term in terms], self.each)


class Factors:
    """The factors of some states. Each is computed once, since every fold of a log needs it."""

    def __init__(self, variables: Variables, states: np.ndarray) -> None:
        self._variables, self._states = variables.each, states
        self._known: dict[Factor, np.ndarray] = {}

    def features(self, terms: list[Term], rows: np.ndarray) -> np.ndarray:
        """A row for each term, with a column for each of `rows`."""
        if self._states.size > _KEPT_NUMBERS:
            return product_features(self._states[rows], terms, self._variables).T.copy()
        used = {factor for term in terms for factor in term}
        for j in {j for j, _ in used - self._known.keys()}:
            new = [k for owner, k in used if owner == j and (j, k) not in self._known]
            column, variable = self._states[:, [j]], self._variables[j]
            found = product_features(column, [[(0, k)] for k in new], [variable])
            self._known |= {(j, k): each.copy() for k, each in zip(new, found.T, strict=True)}
        chosen = {factor: self._known[factor].take(rows) for factor in used}
        features = np.empty((len(terms), len(rows)))
        for row, term in zip(features, terms, strict=True):
            row[:] = chosen[term[0]] if term else 1
            for factor in term[1:]:
                row *= chosen[factor]
        return features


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
