"""Turning a user's matrices into arrays, or naming what is wrong with them."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from . import limits
from .errors import InputError

# Probabilities that were once single precision still pass.
_ROW_SUM = 1e-6


def as_array(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Finite floats, of the given shape if there is one."""
    try:
        array = np.asarray(values)
        array = array.astype(float, casting="unsafe" if array.dtype == object else "same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a dense rectangular array of real numbers.") from None
    if shape is not None and array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but must have shape {shape}.")
    _refuse(name, array, ~np.isfinite(array), "must be finite, not NaN or infinite")
    return array


def as_share(name: str, value: float, *, below_one: bool = False) -> float:
    """A number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1 or (below_one and value == 1):
        raise InputError(f"{name} must be in [0, 1{')' if below_one else ']'}, not {value!r}.")
    return float(value)


def as_distributions(
    name: str, values: ArrayLike, shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """Probabilities along the last axis."""
    array = as_array(name, values, shape)
    _refuse(name, array, array < 0, "a probability cannot be negative")
    # A product is many times faster than `sum` along short rows.
    sums = array @ np.ones(array.shape[-1]) if array.ndim else array
    is_off = (sums > 1 + _ROW_SUM) | (sums < 1 - _ROW_SUM)
    _refuse(f"The sum of {name}", sums, is_off, "each row must sum to 1")
    return array


def as_features(Phi: ArrayLike, states: int) -> np.ndarray:
    """One row of features for each state."""
    Phi = as_array("Phi", Phi)
    if Phi.ndim != 2 or len(Phi) != states or not Phi.size:
        raise InputError(f"Phi has shape {Phi.shape}, but must have shape ({states}, features).")
    return Phi


def as_chain(
    P: ArrayLike, r: ArrayLike, xi: ArrayLike, discount: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """A discounted Markov chain with rewards, and weights on its states."""
    limits.check(max(getattr(P, "shape", ()), default=0), limits.STATES, "states", "Shrink P.")
    P = as_array("P", P)
    if P.ndim != 2 or len(P) != len(P.T) or not P.size:
        raise InputError(f"P has shape {P.shape}, but must be square.")
    P, r = as_distributions("P", P), as_array("r", r, P.shape[:1])
    return P, r, as_weights(xi, len(P)), as_share("discount", discount, below_one=True)


def as_weights(xi: ArrayLike, states: int) -> np.ndarray:
    """A weight for each state."""
    xi = as_array("xi", xi, (states,))
    _refuse("xi", xi, xi < 0, "a weight cannot be negative")
    if not xi.any():
        raise InputError("Every weight in xi is zero.")
    return xi


def _refuse(name: str, array: np.ndarray, bad: np.ndarray, rule: str) -> None:
    if bad.any():
        index = np.argwhere(bad)[0].tolist()
        raise InputError(f"{name}{index} is {array[tuple(index)]:.9g}, but {rule}.")
