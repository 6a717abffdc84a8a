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
            entry = Row(group, call, name, partial(function, case), tolerance)
            _ROWS[entry.name] = entry
        return function

    return register


def all_rows():
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _ROWS


def row(name):
    """One row. Only its own group is imported, since an older revision may lack what others use."""
    importlib.import_module(f"{__name__}.{name.partition(':')[0]}")
    return _ROWS[name]
