"""Elementary functions for domains and bases, which vectorise when they are compiled."""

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

__all__ = [
    "acos",
    "asin",
    "atan",
    "atan2",
    "clip",
    "cos",
    "exp",
    "log",
    "sin",
    "sincos",
    "sincos_fast",
    "sincos_near",
    "tan",
]
