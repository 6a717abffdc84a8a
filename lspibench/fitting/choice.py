"""A basis for samples that come with none. docs/logs.md has the measurements behind it."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from .. import bases
from ..core.basis import Basis
from ..core.samples import Samples

_TABLE_WEIGHTS = 2000
_FOURIER_FEATURES, _FOURIER_ORDER = 36, 9
_QUADRATIC_FEATURES = 250
_SAMPLES_PER_WEIGHT = 3
_CHUNK = 2**16
# The corners of the data's range hold few samples, and unchecked weights run wild there.
_RIDGE = 1.0


class Candidate(NamedTuple):
    """A basis, the ridge that goes with it, and both in words."""

    basis: Basis
    ridge: float
    words: str


def candidates(samples: Samples) -> list[Candidate]:
    """The bases to try, richest first, until a fit converges.

    Held-out Bellman error cannot choose among them: on the pendulum it is lowest for the bases
    that are too poor to balance it.
    """
    if (states := _few_states(samples)) is not None:
        return [Candidate(bases.tabular(states.tolist()), 0.0, "one for each distinct state")]
    bounds = samples.bounds().tolist()
    varies = np.array([low < high for low, high in bounds])
    count = int(varies.sum())
    afforded = len(samples) / (_SAMPLES_PER_WEIGHT * samples.n_actions)
    ridge = _RIDGE * (1.0 if samples.weights is None else float(samples.weights.mean()))
    most = min(_FOURIER_FEATURES, afforded)
    orders = [order for order in range(_FOURIER_ORDER, 0, -1) if (order + 1) ** count <= most]
    found = [(bases.fourier((n * varies).tolist(), bounds), f"order {n}") for n in orders[:3]]
    if not found:
        quadratic = math.comb(len(bounds) + 2, 2) <= min(_QUADRATIC_FEATURES, afforded)
        found = [(bases.polynomial(n, bounds), f"degree {n}") for n in range(1 + quadratic, 0, -1)]
    return [Candidate(basis, ridge, f"{words} over the data's range") for basis, words in found]


def _few_states(samples: Samples) -> np.ndarray | None:
    """The distinct states, if they recur and a table can hold them."""
    most = min(_TABLE_WEIGHTS / samples.n_actions, len(samples) / 2)
    distinct = samples.states[:0]
    for start in range(0, len(samples), _CHUNK):
        seen = np.vstack([distinct, samples.states[start : start + _CHUNK]])
        distinct = pd.DataFrame(seen).drop_duplicates().to_numpy()
        if len(distinct) > most:
            return None
    return np.unique(distinct, axis=0)
