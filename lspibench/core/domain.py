"""What a control problem declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..jit import kernel
from ..plugins import checks
from ..plugins.fingerprint import package_of
from .mdp import MDP
from .metrics import Metric
from .symmetry import Symmetry

State = tuple[float, ...]
Transition = tuple[State, float, bool]  # The next state, the reward, and whether it terminated.


class Measure(NamedTuple):
    """A domain's own score. `value(scores)` has an entry per rollout, NaN where there is none."""

    value: Callable[[Any], np.ndarray]
    metric: Metric


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulator:
    """What any simulator may say of itself.

    Parameters
    ----------
    state_names : one for each state variable
    bounds : a (low, high) for each state variable, which scales bases and bounds box sampling
    horizon : the time limit of an episode, where a suite or a call gives none
    continuing : there are no episodes, so samples come from one walk and sizes count steps
    longer_is_better : whether more steps are good, bad, or (None) neither
    return_bounds : `(horizon) -> (lowest, highest)` return, for honest intervals
    measures : further scores of a rollout, by column name
    model : the exact `MDP`, if it is finite and known
    symmetry : a `Symmetry` of the dynamics and the reward
    """

    state_names: Sequence[str] = ()
    bounds: Sequence[tuple[float, float]] | None = None
    horizon: int = 1000
    continuing: bool = False
    longer_is_better: bool | None = None
    return_bounds: Callable[[int], tuple[float, float]] | None = None
    measures: Mapping[str, Measure] = field(default_factory=dict)
    model: MDP | None = None
    symmetry: Symmetry | None = None


def _unchanged(tracked: State, state: State, t: float) -> State:
    return tracked


@dataclass(frozen=True, eq=False)
class Domain(Simulator):
    """A simulator made of plain scalar functions, which kernels inline and vectorise.

    Parameters
    ----------
    reset : `(u) -> state`. A state is a tuple of floats.
    step : `(state, action, u) -> (next_state, reward, terminated)`
    n_actions : actions are indices from 0
    draws : `u` is a tuple of this many uniform numbers in [0, 1). Unused ones cost nothing.
    sampling_reset : the start of a sampled episode, if it is not `reset`
    tracked, track : a fold over a rollout, for `measures` to read. It starts as `tracked`, and
        becomes `track(tracked, state, t)` before each action.
    """

    reset: Callable[[State], State]
    step: Callable[[State, int, State], Transition]
    n_actions: int
    draws: int = 0
    _: KW_ONLY
    sampling_reset: Callable[[State], State] | None = None
    tracked: State = ()
    track: Callable[[State, State, float], State] = _unchanged

    def __post_init__(self) -> None:
        for name, least in (("n_actions", 1), ("draws", 0), ("horizon", 1)):
            value = getattr(self, name)
            if not isinstance(value, int | np.integer) or value < least:
                raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")
            vars(self)[name] = int(value)
        for name, function in self.functions().items():
            checks.check_function(name, function)
        limits.check(self.n_actions, limits.WEIGHTS, "actions", "Lower n_actions.")
        limits.check(self.draws, limits.DRAWS, "draws", "Lower draws.")
        vars(self)["tracked"] = tuple(map(float, self.tracked))
        dimension = len(self.start())
        names = tuple(self.state_names) or tuple(f"state_{i}" for i in range(dimension))
        vars(self)["state_names"] = names
        for name, shape in (("state_names", (dimension,)), ("bounds", (dimension, 2))):
            if (value := getattr(self, name)) is not None and np.shape(value) != shape:
                raise InputError(
                    f"{name} has shape {np.shape(value)}, but states call for {shape}."
                )

        if self.symmetry:
            self.symmetry.check(self)

    def functions(self) -> dict[str, Callable[..., Any]]:
        names = "reset", "step", "track", *["sampling_reset"] * bool(self.sampling_reset)
        return {name: getattr(self, name) for name in names}

    @property
    def built_in(self) -> bool:
        return all(package_of(function) == "lspibench" for function in self.functions().values())

    def verify(self) -> None:
        """Try the domain in plain Python, and check that `step` gives the same when compiled."""
        rng, compiled = np.random.default_rng(0), kernel(self.step)
        for t, state in enumerate(() if self.built_in else self.examples):
            args = state, t % self.n_actions, tuple(rng.random(self.draws).tolist())
            results = (np.hstack(step(*args)) for step in (self.advance, compiled))
            checks.check_agreement(self.step, state, *results)

    def start(self, u: State | None = None, *, sampling: bool = False) -> State:
        """`reset` in plain Python, with its result checked."""
        reset = (self.sampling_reset if sampling else None) or self.reset
        u = (0.5,) * self.draws if u is None else u
        state = checks.call(reset, u)
        if not checks.are_numbers(state) or not state:
            problem = f"a state must be a tuple of finite numbers, such as (x,), not {state!r}."
            raise checks.fault(reset, (u,), problem)
        return tuple(map(float, state))

    def advance(self, state: State, action: int, u: State) -> Transition:
        """`step` in plain Python, with its result checked."""
        result = checks.call(self.step, state, action, u)
        if not isinstance(result, tuple) or len(result) != 3:
            problem = "step must return (next_state, reward, terminated)"
        elif not isinstance(result[0], tuple) or len(result[0]) != len(state):
            problem = f"the next state must be a tuple of length {len(state)}, as reset's is"
        elif not checks.are_numbers((*result[0], *result[1:])):
            problem = "the next state and the reward must be finite numbers, not NaN or infinite"
        elif result[2] not in (0, 1):
            problem = "step must return (next_state, reward, terminated), the last true or false"
        else:
            return tuple(map(float, result[0])), float(result[1]), bool(result[2])
        problem += f". From state {state} with action {action} it returned {result!r}."
        raise checks.fault(self.step, (state, action, u), problem)

    @cached_property
    def examples(self) -> list[State]:
        """A few states, met while trying every function and action in plain Python."""
        if self.built_in:
            return [self.start()]  # Built-in ones are tested already, and slow in plain Python.
        rng, states = np.random.default_rng(0), []

        def noise() -> State:
            return tuple(rng.random(self.draws).tolist())

        for sampling in (False, True):
            state = self.start(noise(), sampling=sampling)
            if len(state) != len(self.state_names):
                raise InputError(f"A reset gave {state}, not {len(self.state_names)} numbers.")
            for t in range(min(max(self.n_actions, 4), 16)):
                states.append(state)
                tracked = checks.call(self.track, self.tracked, state, float(t))
                if not isinstance(tracked, tuple) or len(tracked) != len(self.tracked):
                    problem = f"track must return a tuple like tracked, {self.tracked}."
                    raise checks.fault(self.track, (self.tracked, state, float(t)), problem)
                following, _, terminated = self.advance(state, t % self.n_actions, noise())
                state = state if terminated else following
        return states


def between(low: float, high: float, u: float) -> float:
    return low + (high - low) * u
