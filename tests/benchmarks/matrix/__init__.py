"""The speed matrix: each call beside the plain NumPy that a capable user would write.

Each module here is a group of rows. A function marked with `@rows(cases)` takes one case and a
`scale`, which is 1 in a measurement and less in a quick check. It returns two functions without
arguments, ours and the plain one, whose answers must agree.
"""

import importlib
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple


class Row(NamedTuple):
    """`tolerance` is the share of the answer's largest magnitude by which the two may differ."""

    group: str
    call: str
    case: str
    prepare: Callable
    tolerance: float

    @property
    def name(self):
        return f"{self.group}: {self.call}: {self.case}"


_ROWS = {}


def rows(cases, tolerance=1e-6):
    """Make a row of each of `cases`, a dict by name. The function's docstring names the call."""

    def register(function):
        group, call = function.__module__.rpartition(".")[2], function.__doc__.splitlines()[0]
        for name, case in cases.items():
            row = Row(group, call, name, partial(function, case), tolerance)
            _ROWS[row.name] = row
        return function

    return register


def all_rows():
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _ROWS


def ours(name):
    """Our side of a row at its full size, as a workload for tracking."""
    return all_rows()[name].prepare(1.0)[0]
