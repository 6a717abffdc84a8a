"""A Gymnasium environment as a domain, stepped by Gymnasium itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.forms import Form
from .domain import Simulator, State


@dataclass(frozen=True, eq=False)
class Environment(Simulator):
    """What `lb.domains.gymnasium` returns.

    Parameters
    ----------
    make : gives a new environment, without a time limit of its own
    flatten : turns an observation into a row of floats
    action_labels : the environment's own numbers for its actions
    masked : whether its `info` has an `action_mask`
    form : whole numbers for discrete observations. Otherwise a plug-in takes the form that it can.
    """

    make: Callable[[], Any]
    flatten: Callable[[Any], np.ndarray]
    action_labels: range
    masked: bool
    form: Form | None
    examples: list[State]
    classes: list[type]  # The environment's and its wrappers', so that an edit to one is seen.
    seed_bits: int = 32  # Many environments use NumPy's older generator, which takes no more.

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)
