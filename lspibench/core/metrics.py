"""What a column of results means."""

from math import inf
from typing import Literal, NamedTuple

NON_NEGATIVE = (0.0, inf)
UNBOUNDED = (-inf, inf)


class Metric(NamedTuple):
    """A measured quantity, as reports need to know it.

    Parameters
    ----------
    label
        The title of an axis, with the unit.
    bounds
        The lowest and highest possible values, with `math.inf` for a side that has none. An
        interval stays within them, and allows for any outcome between them that no seed has shown.
    better
        The good direction, "higher" or "lower", if there is one.
    """

    label: str
    bounds: tuple[float, float] | None = None
    better: Literal["higher", "lower"] | None = None
