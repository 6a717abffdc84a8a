"""Integrating equations of motion inside kernels."""

from collections.abc import Callable

from ..core.domain import State
from ..jit.primitives import fma, load, table

Derivative = Callable[[State, float], State]


def runge_kutta(derivative: Derivative, dimension: int, dt: float) -> Derivative:
    """One classical fourth-order step of `derivative(state, control)`, as a function of both."""

    def moved(state: State, rate: State, time: float) -> State:
        out = table(1, dimension)[0]
        for i in range(dimension):
            out[i] = fma(time, rate[i], state[i])
        return load(out, dimension)

    def step(state: State, control: float) -> State:
        k1 = derivative(state, control)
        k2 = derivative(moved(state, k1, dt / 2), control)
        k3 = derivative(moved(state, k2, dt / 2), control)
        k4 = derivative(moved(state, k3, dt), control)
        return moved(state, moved(moved(k1, k4, 1.0), moved(k2, k3, 1.0), 2.0), dt / 6)

    return step
