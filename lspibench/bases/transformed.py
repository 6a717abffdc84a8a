"""A basis whose features come from another library."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .basis import Basis


def transformed(function: Callable[[np.ndarray], ArrayLike], size: int) -> Basis:
    """Features from ordinary Python on a batch of states. It is not compiled.

    Parameters
    ----------
    function
        It takes a row of floats for each state, and returns a row of features for each. The
        `transform` of a fitted scikit-learn model will do, and so will a small network.
    size
        The number of features.
    """
    return Basis(function, size, batched=True)
