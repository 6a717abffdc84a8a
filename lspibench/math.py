"""Elementary functions, random draws and an integrator, which vectorise when they are compiled."""

from .jit.draws import categorical, exponential, normal, poisson
from .jit.elementary import (
    acos,
    asin,
    atan,
    atan2,
    clip,
    cos,
    exp,
    log,
    sin,
    sincos,
    sincos_fast,
    sincos_near,
    tan,
)
from .jit.integration import runge_kutta

__all__ = [
    "acos",
    "asin",
    "atan",
    "atan2",
    "categorical",
    "clip",
    "cos",
    "exp",
    "exponential",
    "log",
    "normal",
    "poisson",
    "runge_kutta",
    "sin",
    "sincos",
    "sincos_fast",
    "sincos_near",
    "tan",
]
