"""Elementary functions that vectorise, because they have no branches and never call libm.

Kernels use them in place of those of `math` and NumPy. Each takes any double unless it says
otherwise, treats NaN and infinity as C does, and is within a few units in the last place. For
angles beyond 2**40 that error is absolute, not relative.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .primitives import beyond, fma, from_bits, horner, to_bits

# _HALF_PI and _LN2 each hold a constant and its rounding error. The rest are the coefficients of
# polynomials, highest power first. Each interpolates what the first terms of a Taylor series leave
# over, at the Chebyshev nodes of the range to which the argument is reduced.
# fmt: off
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17)
_LN2 = (0.6931471805599453, 2.3190468138462996e-17)
_SIN = (1.5917412836707387e-10, -2.5051121875169608e-08, 2.755731605459391e-06,
    -0.0001984126983666588, 0.008333333333330887, -0.16666666666666666)
_COS = (-1.1367476269782768e-11, 2.087587785361131e-09, -2.7557315510146373e-07,
    2.4801587293531266e-05, -0.0013888888888880567, 0.04166666666666664, -0.5, 1.0)
_ATAN = (0.02271105106237427, -0.04480446334582634, 0.057354544562163406, -0.06649470376711328,
    0.07691041574585997, -0.09090851804377495, 0.11111109613223544, -0.14285714265737254,
    0.1999999999989629, -0.3333333333333324)
_ASIN = (0.0281692180575735, -0.010749050335637276, 0.01603551434700059, 0.007802949477993955,
    0.011875494382518673, 0.0139296529023406, 0.017355259955785268, 0.02237204763174456,
    0.03038194736709848, 0.044642857103423646, 0.07500000000020764, 0.1666666666666665)
_EXP = (2.5100494788905042e-08, 2.76202305675069e-07, 2.7557268229963227e-06,
    2.4801520996825697e-05, 0.00019841269863201828, 0.0013888888917406447, 0.008333333333330032,
    0.04166666666662374, 0.16666666666666669, 0.5000000000000001, 1.0, 1.0)
_NEAR_SIN = (-7.429719986933189e-13, 1.6052149190868457e-10, -2.5051994288408802e-08,
    2.755731817701074e-06, -0.0001984126983605028, 0.008333333333320552, -0.16666666666666546, 1.0)
_NEAR_COS = (4.643565350688031e-14, -1.1465773106575588e-11, 2.0876658659158128e-09,
    -2.755731808971845e-07, 2.4801587293897777e-05, -0.0013888888888859599, 0.04166666666666611,
    -0.49999999999999994, 1.0)
_LOG = (0.14619343453512615, 0.15331487235865734, 0.18182896183483085, 0.2222221103781659,
    0.28571428626570206, 0.3999999999989819, 0.666666666666667)
# fmt: on
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_MANTISSA = 2**52 - 1
_TAN_PI_8 = math.sqrt(2) - 1
_FAST_LIMIT = 2.0**40
_NEAR_LIMIT = 1.4


def _turns() -> np.ndarray:
    """The table with which `_reduced` takes whole turns off a huge angle.

    Row e holds the fraction of a turn that is left of 2**(e - 1075) radians, the last place of a
    double whose exponent field is e. It has 106 bits, as the sum of two doubles.
    """
    one = 1 << 1300  # The unit of fixed-point arithmetic.

    def arccot(n: int) -> int:
        return sum((-1) ** k * (one // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(300))

    per_radian = one * one // (32 * arccot(5) - 8 * arccot(239))  # Machin's formula.
    # A mask takes the whole turns off, since a division of such numbers would slow the import.
    fractions = [((per_radian << e >> 1075) & (one - 1)) >> 1194 for e in range(2048)]
    return np.array([(f >> 53, f & (2**53 - 1)) for f in fractions]) * (2.0**-53, 2.0**-106)


_TURNS = _turns()


def _or_nan(x: float, is_valid: bool) -> float:
    """`x` if it is valid. Setting every bit makes a NaN, and needs no register for a constant."""
    return from_bits(to_bits(x) | (0 if is_valid else -1))


def _negated_if_odd(x: float, n: int) -> float:
    return from_bits(to_bits(x) ^ (n << 63))


def sincos_near(x: float) -> tuple[float, float]:
    """Sine and cosine of `x` up to 1.4 in magnitude, and NaN beyond. The fastest form."""
    z = _or_nan(x * x, abs(x) <= _NEAR_LIMIT)
    return x * horner(z, _NEAR_SIN), horner(z, _NEAR_COS)


def sincos_fast(x: float) -> tuple[float, float]:
    """Sine and cosine of `x` up to 2**40 in magnitude, and NaN beyond."""
    shifted = fma(x, 2 / math.pi, _ROUNDER)
    k, quadrant = shifted - _ROUNDER, to_bits(shifted)
    r = fma(k, -_HALF_PI[1], fma(k, -_HALF_PI[0], x))
    z = _or_nan(r * r, abs(x) <= _FAST_LIMIT)
    s, c = fma(r * z, horner(z, _SIN), r), horner(z, _COS)
    s, c = (c, s) if quadrant & 1 else (s, c)
    return _negated_if_odd(s, quadrant >> 1), _negated_if_odd(c, (quadrant + 1) >> 1)


def _reduced(x: float) -> float:
    """A huge angle less its whole turns."""
    bits = to_bits(x)
    exponent = (bits >> 52) & 2047
    whole = math.copysign(from_bits(bits & _MANTISSA | 1075 << 52), x)
    high, low = _TURNS[exponent, 0], _TURNS[exponent, 1]
    turns = fma(whole, low, fma(whole, high, -np.rint(whole * high)))
    return float(math.tau * (turns - np.rint(turns)) + (x - x))  # NaN for an infinite angle.


def sincos(x: float) -> tuple[float, float]:
    """Sine and cosine of `x`."""
    return sincos_fast(beyond(_FAST_LIMIT, x, _reduced))


def sin(x: float) -> float:
    """The sine of `x`, in radians."""
    return x if x == 0 else sincos(x)[0]  # Keeps the sign of zero.


def cos(x: float) -> float:
    """The cosine of `x`, in radians."""
    return sincos(x)[1]


def tan(x: float) -> float:
    """The tangent of `x`, in radians."""
    s, c = sincos(x)
    return x if x == 0 else s / c


def atan2(y: float, x: float) -> float:
    """The angle of the point (`x`, `y`), from -pi to pi."""
    steep = abs(y) > abs(x)
    low, high = (abs(x), abs(y)) if steep else (abs(y), abs(x))
    scale = 0.25 if high > 1e300 else 2.0**100 if high < 1e-290 else 1.0
    low, high = low * scale, high * scale
    upper = low > _TAN_PI_8 * high
    t = (low - high if upper else low) / (low + high if upper else 1.0 if high == 0 else high)
    r = fma(t * t * t, horner(t * t, _ATAN), t) + (math.pi / 4 if upper else 0.0)
    r = math.pi / 4 if (low == high) & (high > 0) else r
    r = math.pi / 2 - r if steep else r
    return math.copysign(math.pi - r if to_bits(x) < 0 else r, y)


def atan(x: float) -> float:
    """The arc tangent of `x`."""
    return atan2(x, 1.0)


def _half_angle(x: float) -> tuple[bool, float]:
    """asin |x| if |x| <= 1/2, and otherwise half of acos |x|, with which of the two it is."""
    outer = abs(x) > 0.5
    z = math.nan if abs(x) > 1 else 0.5 - 0.5 * abs(x) if outer else x * x
    t = math.sqrt(z) if outer else abs(x)
    return outer, fma(t * z, horner(z, _ASIN), t)


def asin(x: float) -> float:
    """The arc sine of `x`, and NaN outside [-1, 1]."""
    outer, r = _half_angle(x)
    return math.copysign(fma(-2.0, r, math.pi / 2) if outer else r, x)


def acos(x: float) -> float:
    """The arc cosine of `x`, and NaN outside [-1, 1]."""
    outer, r = _half_angle(x)
    return (2 * r if x > 0 else math.pi - 2 * r) if outer else math.pi / 2 - math.copysign(r, x)


def exp(x: float) -> float:
    """e to the power `x`."""
    x = -746.0 if x < -746.0 else x  # NaN passes through both clamps.
    x = 710.0 if x > 710.0 else x
    shifted = fma(x, 1 / _LN2[0], _ROUNDER)
    k, bits = shifted - _ROUNDER, to_bits(shifted) + 2046
    r = fma(k, -_LN2[1], fma(k, -_LN2[0], x))
    half = bits >> 1  # Two factors, so that overflow and underflow come out right.
    return horner(r, _EXP) * from_bits(half << 52) * from_bits((bits - half) << 52)


def log(x: float) -> float:
    """The natural logarithm of `x`: -inf at 0, and NaN below."""
    tiny = x < 2.0**-1022
    # The offset puts the mantissa in [sqrt(1/2), sqrt(2)).
    bits = to_bits(x * 2.0**54 if tiny else x) + (0x3FF0000000000000 - 0x3FE6A09E667F3BCD)
    k = from_bits((bits >> 52) & 2047 | 1075 << 52) - (2.0**52 + (1077 if tiny else 1023))
    f = from_bits((bits & _MANTISSA) + 0x3FE6A09E667F3BCD) - 1.0
    s = f / (2.0 + f)
    y = fma(k, _LN2[0], fma(k, _LN2[1], fma(s, fma(s * s, horner(s * s, _LOG), -f), f)))
    return (x if x == math.inf else y) if x > 0 else -math.inf if x == 0 else math.nan


def clip(x: float, low: float, high: float) -> float:
    """`x` kept from `low` to `high`. Unlike `min` and `max`, it lets NaN through to be noticed."""
    x = low if x < low else x
    return high if x > high else x


_OURS: dict[str, Callable[..., float]] = {
    f.__name__: f for f in (sin, cos, tan, asin, acos, atan, atan2, exp, log)
}
REPLACEMENTS: dict[Any, Callable[..., float]] = {
    getattr(library, name): ours for name, ours in _OURS.items() for library in (math, np)
}
