"""What a simulator says of itself, whether it is a `Domain` or one of Gymnasium's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .forms import Form
from .mdp import MDP
from .metrics import Metric
from .symmetry import Symmetry

State = tuple[float, ...]
Transition = tuple[State, float, bool]  # The next state, the reward, and whether it terminated.


class Measure(NamedTuple):
    """A domain's own score.

    Parameters
    ----------
    value
        `(scores) -> array` with an entry for each rollout, NaN where there is none.
    metric
        What the score means to a report.
    """

    value: Callable[[Any], np.ndarray]
    metric: Metric


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulator:
    """What any simulator may say of itself. `Domain` describes the fields."""

    state_names: Sequence[str] = ()
    bounds: Sequence[tuple[float, float]] | None = None
    horizon: int = 1000
    continuing: bool = False
    longer_is_better: bool | None = None
    return_bounds: Callable[[int], tuple[float, float]] | None = None
    measures: Mapping[str, Measure] = field(default_factory=dict)
    model: MDP | None = None
    symmetry: Symmetry | None = None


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
