"""Rules whose numbers are data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from ..plugins import checks
from ..plugins.parameters import as_parameters, bind


def rule(function: Callable[..., Any], parameters: ArrayLike | None = None) -> Callable[..., Any]:
    """A rule that takes its numbers as data, so that a search over them compiles only once.

    Parameters
    ----------
    function
        A plain function `(state, parameters) -> action`.
    parameters
        An array of numbers, which the function is passed.
    """
    checks.check_function("function", function)
    return bind(function, as_parameters(parameters, [function]))
