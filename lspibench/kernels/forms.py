"""The forms in which a user's functions take a state."""

from typing import NamedTuple


class Form(NamedTuple):
    """A state is a tuple or an `array`, of floats or of `whole` numbers."""

    array: bool = False
    whole: bool = False
