"""Products of features of single variables, for states of many variables of which few matter."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..common.arguments import Whole
from ..common.errors import InputError
from .basis import Basis, built_in

Factor = tuple[int, int]  # A variable, and a degree or the number of a level, from 1.
Term = tuple[Factor, ...]


class Variable(NamedTuple):
    """How one state variable is turned into factors.

    A quantity is clipped to its rising `knots`. Its factor of degree 1 is its standard score, and
    that of degree k is 2 cos(k pi h) / k, where h is interpolated between the knots' `heights`.
    Dividing by k expresses the prior belief that rough features have small weights.

    A category has no heights. Its k-th factor flags the k-th of the `knots`, less `mean`.
    """

    knots: list[float]
    heights: list[float]
    mean: float
    scale: float


def product_features(
    states: np.ndarray, terms: Sequence[Sequence[Factor]], variables: Sequence[Variable]
) -> np.ndarray:
    """A row for each state, with a column for each term."""
    factors, heights = {}, {}
    for j, k in {factor for term in terms for factor in term}:
        x, variable = states[:, j], variables[j]
        if not variable.heights:
            factors[j, k] = (x == variable.knots[k - 1]) - variable.mean
        elif k == 1:
            clipped = x.clip(variable.knots[0], variable.knots[-1])
            factors[j, k] = (clipped - variable.mean) / variable.scale
        else:
            if j not in heights:  # NumPy vectorises the cosine only in single precision.
                heights[j] = np.interp(x, variable.knots, variable.heights).astype(np.float32)
            factors[j, k] = np.cos(k * math.pi * heights[j]) * (2 / k)
    features = np.empty((len(terms), len(states)))
    for row, term in zip(features, terms, strict=True):
        first, second, *others = [factors[factor] for factor in term] + [1.0] * (2 - len(term))
        np.multiply(first, second, row, dtype=float)
        for other in others:
            row *= other
    return features.T


@built_in
def products(terms: list[list[tuple[Whole, Whole]]], variables: list[Variable]) -> Basis:
    """Products of standard scores, cosines and flags of levels, as `lspi_ard` selects them.

    Parameters
    ----------
    terms
        For each feature, its factors as pairs (variable, k). The empty list is the constant. For a
        quantity, k = 1 is its standard score, and a higher k a cosine of that frequency. For a
        category, k counts its levels from 1.
    variables
        For each state variable: its knots, their heights from 0 to 1, its mean and its scale. A
        category has its levels as knots, and no heights.
    """
    for knots, heights, _, scale in variables:
        if not knots or len(heights) not in (0, len(knots)) or scale <= 0:
            raise InputError("A variable needs knots, a height for each or none, and a scale.")
    for j, k in (factor for term in terms for factor in term):
        if j >= len(variables) or not k or (not variables[j].heights and k > len(variables[j][0])):
            raise InputError(f"terms has the factor {[j, k]}, which no variable has.")
    reach = [2 + (max(map(abs, v.knots)) + abs(v.mean)) / min(v.scale, 1) for v in variables]
    if any(math.prod(reach[j] for j, _ in term) == math.inf for term in terms):
        raise InputError("A term could overflow. Rescale its variables.")

    def features(states: np.ndarray) -> np.ndarray:
        return product_features(states, terms, variables)

    return Basis(features, len(terms), dimension=len(variables), batched=True)
