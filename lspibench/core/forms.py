"""The forms in which a user's functions take a state. Everywhere else it is a row of floats."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..common import limits


class Form(NamedTuple):
    """A state is a tuple or an `array`, of floats or of `whole` numbers."""

    array: bool = False
    whole: bool = False

    def spell(self, state: Iterable[float]) -> Any:
        """A row of floats in this form, for a call in plain Python."""
        values = np.array(state, np.int64 if self.whole else float)
        return values if self.array else tuple(values.tolist())

    def show(self, state: Iterable[float]) -> tuple[float, ...]:
        """A state for a message: a tuple, which prints every digit."""
        return tuple(int(x) if self.whole and x % 1 == 0 else float(x) for x in state)


def form_of(state: Any) -> Form:
    """The form of a state that a user's function returned."""
    return Form(isinstance(state, np.ndarray), np.asarray(state).dtype.kind in "biu")


def are_whole(states: np.ndarray) -> bool:
    # On a few states, count_nonzero takes a third of the time of `all` or `max`.
    return not (
        np.count_nonzero(states != np.floor(states)) or np.count_nonzero(abs(states) > limits.WHOLE)
    )
