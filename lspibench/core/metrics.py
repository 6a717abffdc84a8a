"""What a column of results means."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """A measured quantity, as reports need to know it.

    `label` titles an axis and includes the unit. `bounds` are the lowest and highest possible
    values, which give honest intervals for all-or-nothing scores. `better` is the good direction,
    if there is one.
    """

    label: str
    bounds: tuple[float, float] | None = None
    better: Literal["higher", "lower"] | None = None
