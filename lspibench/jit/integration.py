"""Integrating equations of motion, in plain Python and in kernels alike."""

from collections.abc import Callable
from typing import Any

from ..common.arguments import Count, Positive, checked
from .primitives import fma_each

State = tuple[float, ...]


@checked
def runge_kutta(
    derivative: Callable[[State, Any], State], dt: Positive, substeps: Count = 1
) -> Callable[[State, Any], State]:
    """Make `integrate(state, control)`, which gives the state after the time `dt`.

    Parameters
    ----------
    derivative
        `(state, control) -> rates`, a tuple as long as the state. The control may be a number or a
        tuple, and is held for the whole of `dt`.
    dt
        The whole time that one call advances.
    substeps
        `dt` is divided into this many steps of the classical fourth-order method.
    """
    h = dt / substeps

    def integrate(state: State, control: Any) -> State:
        for _ in range(substeps):
            k1 = derivative(state, control)
            k2 = derivative(fma_each(h / 2, k1, state), control)
            k3 = derivative(fma_each(h / 2, k2, state), control)
            k4 = derivative(fma_each(h, k3, state), control)
            ends, middles = fma_each(1.0, k4, k1), fma_each(1.0, k3, k2)
            state = fma_each(h / 6, fma_each(2.0, middles, ends), state)
        return state

    return integrate
