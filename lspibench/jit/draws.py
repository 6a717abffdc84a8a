"""Random draws, each from one uniform number `u` by the inverse of its distribution function.

A larger `u` never gives a smaller draw, so two policies that meet the same `u` meet alike noise.
No loop here depends on a drawn number, so compiled draws vectorise.
"""

import math
from collections.abc import Sequence

from .primitives import as_floats, horner, require

# The numerators and denominators of the three rational functions of Wichura's algorithm AS 241
# (Applied Statistics 37, 1988), highest power first.
# fmt: off
_CENTRE_ABOVE = (2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
    13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665)
_CENTRE_BELOW = (5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
    5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0)
_TAIL_ABOVE = (0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
    3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835)
_TAIL_BELOW = (1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457,
    0.14810397642748008, 0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0)
_FAR_ABOVE = (2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784,
    0.026532189526576124, 0.29656057182850487, 1.7848265399172913, 5.463784911164114,
    6.657904643501103)
_FAR_BELOW = (2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05,
    0.0007868691311456133, 0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0)
# The Cornish-Fisher expansion of a Poisson quantile, gathered by powers of the mean. With
# s = normal(u) / sqrt(mean), the draw is the floor of the sum of _TERM_i(s) * mean**(1 - i). The
# series is that of a continuous number whose floor is Poisson. Its first cumulant is mean + 1/2,
# and its n-th is the mean less B(n) / n, where B(n) is a Bernoulli number.
_TERM_0 = (1.34973890118214e-06, -2.24104373867552e-06, 3.76565942391419e-06, -6.41582959177013e-06,
    1.11105031848821e-05, -1.96169759744292e-05, 3.54587748277735e-05, -6.59805096181848e-05,
    0.000127376053301979, -0.000258051330099941, 0.000558495002939447, -0.00133101851851852,
    0.0037037037037037, -0.0138888888888889, 0.166666666666667, 1.0, 1.0)
_TERM_1 = (2.11291657942654e-05, -3.38184939363872e-05, 5.48033359025078e-05, -9.01555305712325e-05,
    0.000151099110108789, -0.000259278864080497, 0.000458771528730376, -0.000846004596969103,
    0.00165343915343915, -0.00352366255144033, 0.00864197530864197, -0.0277777777777778,
    0.333333333333333)
_TERM_2 = (-0.00153577186067364, 0.00218450532225222, -0.00311059425644664, 0.00443418210727078,
    -0.00632503755960546, 0.00900855229494633, -0.0127106603958456, 0.0172582304526749,
    -0.0197530864197531)
_TERM_3 = (0.00309375108505714, -0.00333881117977642, 0.00331203415277989, -0.00285097364658407,
    0.00187027102793564, -0.00062708210856359)
_TERM_4 = (0.00711957112805508, -0.00427061876236866, 0.00157002779773699)
# fmt: on
_SMALLEST = 2.0**-53  # The chance that stands in for 0, whose quantile would be infinite.
_COUNTED = 64  # Poisson draws below this are found by adding up their chances.
_ALWAYS_COUNTED = 16.0  # Below this mean, a larger draw has a chance under _SMALLEST.
_LARGEST_MEAN = 1e15  # Its draws are still whole numbers that a float holds exactly.
_ROUNDING = 1e-6  # By which chances may miss a sum of 1, as those in single precision do.


def _inside(u: float) -> float:
    """`u`, moved off 0 and 1."""
    require((u >= 0) & (u <= 1), "a draw needs a uniform number from 0 to 1, such as u[0]")
    return min(max(u, _SMALLEST), 1 - _SMALLEST)


def normal(u: float) -> float:
    """A draw with mean 0 and standard deviation 1, from the uniform number `u`."""
    chance = _inside(u)
    offset = chance - 0.5
    if abs(offset) <= 0.425:
        r = 0.180625 - offset * offset
        above, below = abs(offset) * horner(r, _CENTRE_ABOVE), horner(r, _CENTRE_BELOW)
    else:
        r = math.sqrt(-math.log(min(chance, 1 - chance)))
        if r <= 5:
            above, below = horner(r - 1.6, _TAIL_ABOVE), horner(r - 1.6, _TAIL_BELOW)
        else:
            above, below = horner(r - 5, _FAR_ABOVE), horner(r - 5, _FAR_BELOW)
    return math.copysign(above / below, offset)


def exponential(u: float) -> float:
    """A draw with mean 1, from the uniform number `u`. Divide it by a rate."""
    return -math.log(1 - _inside(u))


def poisson(u: float, mean: float) -> int:
    """A count with this `mean`, from the uniform number `u`."""
    require((mean >= 0) & (mean <= _LARGEST_MEAN), "the mean of poisson must be from 0 to 1e15")
    wanted, chance, total, count = _inside(u), math.exp(-mean), 0.0, 0.0
    for k in range(_COUNTED):
        total += chance
        # The second test stops where rounding keeps the total from reaching `wanted`.
        count += 1.0 if (total < wanted) & ((k < mean) | (chance > _SMALLEST)) else 0.0
        chance *= mean * (1 / (k + 1))
    if (mean >= _ALWAYS_COUNTED) & (count == _COUNTED):
        count = max(_large_poisson(wanted, mean), count)
    return int(count)


def _large_poisson(u: float, mean: float) -> float:
    """A number whose floor is the draw. It is one off with a chance below 1e-9."""
    s, inverse = normal(u) / math.sqrt(mean), 1 / mean
    small = horner(inverse, (horner(s, _TERM_4), horner(s, _TERM_3), horner(s, _TERM_2)))
    return mean * horner(s, _TERM_0) + horner(s, _TERM_1) + small * inverse


def categorical(u: float, chances: Sequence[float]) -> int:
    """An index from 0, drawn by the uniform number `u` from a tuple or an array of `chances`."""
    floats, total, sound = as_floats(chances), 0.0, True
    for k in range(len(floats)):
        total += floats[k]
        sound &= floats[k] >= 0
    sound &= abs(total - 1) <= _ROUNDING
    require(sound, "the chances of categorical must not be negative, and must add up to 1")
    wanted, below, index = _inside(u) * total, 0.0, 0
    for k in range(len(floats) - 1):
        below += floats[k]
        index += 1 if below <= wanted else 0
    return index
