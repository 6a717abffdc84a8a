"""Building blocks of kernels. Each is plain Python here, and straight-line code when compiled."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

BLOCK = 8  # Lane loops run whole vectors, and none has more lanes than this.
UNROLL = 64  # A loop with a constant length up to this is unrolled.


def fma(a: float, b: float, c: float) -> float:
    """a * b + c with one rounding. Kernels fuse only this, so their bits never depend on LLVM."""
    rough = a * b + c
    if not math.isfinite(rough) or a == 0 or b == 0:
        return rough
    (p, q), (r, s), (m, n) = (float(x).as_integer_ratio() for x in (a, b, c))
    return (p * r * n + m * q * s) / (q * s * n)  # The division of integers rounds correctly.


def fma_each(a: float, xs: tuple[float, ...], ys: tuple[float, ...]) -> tuple[float, ...]:
    """a * x + y for each pair of items of two tuples, such as rates and a state."""
    if not (isinstance(xs, tuple) and isinstance(ys, tuple) and len(xs) == len(ys)):
        raise ValueError(f"the rates {xs!r} and the state {ys!r} must be tuples of one length")
    return tuple(fma(a, x, y) for x, y in zip(xs, ys, strict=True))


def horner(x: float, coefficients: Sequence[float]) -> float:
    """A polynomial, highest power first."""
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def to_bits(x: float) -> int:
    """The 64 bits of a float as a whole number. With `from_bits`, tables hold whole numbers."""
    return int(np.float64(x).view(np.int64))


def from_bits(n: int) -> float:
    return float(np.uint64(int(n) % 2**64).view(np.float64))


def beyond(limit: float, x: float, function: Callable[[float], float]) -> float:
    """`x`, or `function(x)` in the rare case that its magnitude is above `limit`.

    Vector code computes both sides of an ordinary condition. This one is a real branch.
    """
    return function(x) if abs(x) > limit else x


def require(condition: bool, problem: str) -> None:
    """Raise the `problem` unless the condition holds. Compiled, this needs no branch."""
    if not condition:
        raise ValueError(problem)


def as_floats(numbers: Sequence[float]) -> Sequence[float]:
    """Compiled, a tuple such as (0.5, 0.5, 0) must be given one type before a loop can index it."""
    return numbers


def table(rows: int, columns: int) -> np.ndarray:
    """Uninitialised scratch of constant shape, which must not outlive the calling function.

    Compiled, it is an aligned stack slot: LLVM keeps a small one in registers, and knows that the
    rows of a large one overlap nothing.
    """
    return np.empty((rows, columns))


def shaped(flat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The start of a contiguous array, as a read-only view of a constant `shape`."""
    view = flat[: math.prod(shape)].reshape(shape)
    view.flags.writeable = False
    return view


def load(array: np.ndarray, count: int) -> tuple[float, ...]:
    """The first `count` items as a tuple. Numba's own conversion is a loop, which stays scalar."""
    return tuple(array[:count].tolist())


def store(array: np.ndarray, values: Sequence[float]) -> None:
    """Write a tuple of numbers to the start of `array`."""
    array[: len(values)] = values


def each_lane(body: Callable[..., None], count: int, args: tuple[Any, ...]) -> bool:
    """Call `body(lane, *args)` for `count` lanes, as vector code where it can be.

    Vector code rounds `count` up, at most to whole blocks, so spare lanes must hold valid input.
    The calls may overlap in time, so none may read what another writes.

    Scalar code leaves the spare lanes as they are. The result is true if the next call may go from
    scalar to vector code, so that the caller can bring them up to date.
    """
    for lane in range(-(-count // BLOCK) * BLOCK):
        body(lane, *args)
    return False
