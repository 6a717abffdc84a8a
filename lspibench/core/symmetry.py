"""A mirror image under which a domain's dynamics and rewards stay the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..common.errors import InputError

State = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Symmetry:
    """If (s, a) can lead to s' with reward r, then so can their mirror images, as often.

    Parameters
    ----------
    state
        `(state) -> state`, a plain function.
    actions
        The image of each action.
    noise
        `(u) -> u`, the image of the random numbers. By default u and 1 - u are both tried.
    tolerance
        The error allowed in a next state variable or a reward. It is relative for numbers above 1.
    """

    state: Callable[[Any], Any]
    actions: Sequence[int]
    noise: Callable[[State], State] | None = None
    tolerance: float = 1e-9

    def __post_init__(self) -> None:
        if not callable(self.state):
            raise InputError(f"symmetry: state must be a plain function, not {self.state!r:.60}.")
        if not np.iterable(self.actions) or not all(isinstance(a, Integral) for a in self.actions):
            raise InputError("symmetry: actions must list the image of each action.")
        if not isinstance(self.tolerance, Real) or not callable(self.noise or self.state):
            raise InputError("symmetry: tolerance must be a number, and noise a function.")
