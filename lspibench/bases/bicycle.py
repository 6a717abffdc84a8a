"""The bicycle's 20 features (Lagoudakis and Parr 2003, 9.3)."""

import math

import numpy as np

from ..jit.primitives import store
from .basis import Basis, built_in


@built_in
def bicycle() -> Basis:
    """The paper's products of the handlebar's angle, the lean and the angle to the goal."""
    return Basis(_features, 20, dimension=10)


def _features(state: tuple[float, ...], out: np.ndarray) -> None:
    t, t_dot, w, w_dot, psi = state[:5]
    bar = (math.pi if psi >= 0 else -math.pi) - psi
    store(out, (1.0, w, w_dot, w * w, w_dot * w_dot, w * w_dot))
    store(out[6:], (t, t_dot, t * t, t_dot * t_dot, t * t_dot, w * t, w * t * t, w * w * t))
    store(out[14:], (psi, psi * psi, psi * t, bar, bar * bar, bar * t))
