"""Eight numbers side by side, for kernels whose vectors LLVM would not find by itself.

A pack is a NumPy array here, and one vector register (two on AVX2) when compiled. Packs add,
subtract, multiply and divide with each other and with numbers. Indices are not checked.

A pack of whole numbers, of 32 bits each, comes from `whole` or from an int32 array. It has the
bitwise operators in place of division, and may be shifted by 0 to 31 places.
"""

import math
from typing import Any

import numpy as np

from . import primitives

WIDTH = 8
Pack = Any


def padded(count: int) -> int:
    """`count`, rounded up to whole packs."""
    return -(-count // WIDTH) * WIDTH


def zeros(*shape: int) -> np.ndarray:
    """An array that starts on a cache line. Make it outside kernels."""
    raw = np.zeros(math.prod(shape) + WIDTH)
    skip = -raw.ctypes.data // 8 % WIDTH
    return raw[skip : skip + raw.size - WIDTH].reshape(shape)


def load(array: np.ndarray, index: int) -> Pack:
    """Items `index` onwards of a contiguous array, counted as if it were flat."""
    return array.reshape(-1)[index : index + WIDTH].copy()


def load_part(array: np.ndarray, index: int, width: int) -> Pack:
    """A pack of floats, of a constant `width`. It combines with numbers, and with its like."""
    return array.reshape(-1)[index : index + width].copy()


def item(array: np.ndarray, index: int) -> float:
    """One item, without Numba's test for an index that counts from the end."""
    return float(array.reshape(-1)[index])


def store(array: np.ndarray, index: int, pack: Pack) -> None:
    array.reshape(-1)[index : index + len(pack)] = pack


def splat(x: float) -> Pack:
    """A pack that holds `x` in every place."""
    return np.full(WIDTH, float(x))


def fma(a: Pack, b: Pack, c: Pack) -> Pack:
    return np.vectorize(primitives.fma)(a, b, c)


def sqrt(a: Pack) -> Pack:
    return np.sqrt(a)


def abs(a: Pack) -> Pack:
    return np.abs(a)


def select_less(a: Pack, b: Pack, x: Pack, y: Pack) -> Pack:
    """`x` where a < b, and `y` elsewhere, which includes NaN."""
    return np.where(a < b, x, y)


def maximum(a: Pack, b: Pack) -> Pack:
    return select_less(b, a, a, b)


def minimum(a: Pack, b: Pack) -> Pack:
    return select_less(a, b, a, b)


def either(a: Pack, b: Pack) -> Pack:
    """The bits that are set in either. It joins flags sooner than a sum would."""
    return (a.view(np.int64) | b.view(np.int64)).view(np.float64)


def total(a: Pack) -> float:
    """The sum, always taken in the same order: half against half."""
    while len(a) > 1:
        a = a[: len(a) // 2] + a[len(a) // 2 :]
    return float(a[0])


def largest(a: Pack) -> float:
    """The largest of numbers that are not NaN."""
    return float(a.max())


def whole(n: int) -> Pack:
    """A pack of whole numbers that holds `n` in every place."""
    return np.full(WIDTH, n, np.int32)


def as_floats(a: Pack) -> Pack:
    return a.astype(float)


def bit_count(a: Pack) -> Pack:
    """How many bits are set in each of whole numbers that are not negative."""
    return np.array([n.bit_count() for n in a.tolist()], np.int32)


def bit_length(a: Pack) -> Pack:
    """The highest set bit + 1, or 0, of each of whole numbers below 2**24, and not negative."""
    return np.array([n.bit_length() for n in a.tolist()], np.int32)


def any_set(a: Pack) -> bool:
    """Whether any of whole numbers is not 0."""
    return bool(a.any())
