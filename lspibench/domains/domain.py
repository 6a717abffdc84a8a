"""What a control problem declares."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ..common import limits
from ..common.arguments import as_count, check_types
from ..common.errors import InputError, at_step
from ..core.forms import Form, form_of
from ..core.mdp import MDP
from ..core.simulator import Measure, Simulator, State, Transition
from ..core.symmetry import Symmetry
from ..jit import Memo
from ..kernels.passing import called
from ..plugins import checks
from ..plugins.origin import is_plugin
from ..plugins.parameters import as_parameters, bind
from .mirroring import check_symmetry


def _unchanged(tracked: State, state: Any, t: float) -> State:
    return tracked


@dataclass(frozen=True, eq=False)
class Domain(Simulator):
    """A simulator made of plain scalar functions, which kernels inline and vectorise.

    A state is a tuple, or a flat NumPy array of fixed length. If `reset` and `step` give only whole
    numbers, every function is passed whole numbers; otherwise floats. That is the domain's `form`.

    Parameters
    ----------
    reset
        `(u) -> state`
    step
        `(state, action, u) -> (next_state, reward, terminated)`
    n_actions
        How many actions there are. They are indices from 0.
    draws
        `u` is a tuple of this many uniform numbers in [0, 1). Unused ones cost nothing.
    legal
        `(state, action) -> bool`, if not every action may be taken in every state.
    sampling_reset
        The start of a sampled episode, if it is not `reset`.
    tracked, track
        A fold over a rollout, for `measures` to read. It starts as `tracked`, and becomes
        `track(tracked, state, t)` before each action.
    parameters
        An array of numbers, which is passed to each function whose last parameter has this name.
        Other values of the same shape need no new compilation.
    state_names
        One for each state variable.
    bounds
        A (low, high) for each state variable, which scales bases and bounds box sampling.
    horizon
        The time limit of an episode, where a suite or a call gives none.
    continuing
        There are no episodes, so samples come from one walk and sizes count steps.
    longer_is_better
        Whether more steps are good, bad, or (None) neither.
    return_bounds
        `(horizon) -> (lowest, highest)` return, which reports need for their intervals.
    measures
        Further scores of a rollout: a `Measure` for each column name.
    model
        The exact `MDP`, if it is finite and known.
    symmetry
        A `Symmetry` of the dynamics and the reward.
    """

    reset: Callable[[State], Any]
    step: Callable[[Any, int, State], tuple[Any, float, bool]]
    n_actions: int
    draws: int = 0
    _: KW_ONLY
    legal: Callable[[Any, int], bool] | None = None
    sampling_reset: Callable[[State], Any] | None = None
    tracked: State = ()
    track: Callable[[State, Any, float], State] = _unchanged
    parameters: Any = None
    form: Form = field(default=Form(), init=False)

    def __post_init__(self) -> None:
        settle = vars(self).update  # The fields are frozen once this method has filled them in.
        for name, least in (("n_actions", 1), ("draws", 0), ("horizon", 1)):
            settle({name: as_count(name, getattr(self, name), least)})
        for name, function in self.functions().items():
            checks.check_function(name, function)
        limits.check(self.n_actions, limits.ACTIONS, "actions", "Lower n_actions.")
        limits.check(self.draws, limits.DRAWS, "draws", "Lower draws.")
        self._check_declarations()
        self._bind_parameters()
        first = checks.call(self.reset, (0.5,) * self.draws)
        form = form_of(first) if checks.are_numbers(first) else Form(isinstance(first, np.ndarray))
        settle(tracked=tuple(map(float, self.tracked)), form=form)
        dimension = len(self.start())
        limits.check(dimension, limits.VARIABLES, "state variables", "Pack them into fewer.")
        if form.whole and not self._stays_whole():
            settle(form=form._replace(whole=False))
        names = tuple(self.state_names) or tuple(f"state_{i}" for i in range(dimension))
        if len(names) != dimension:
            raise InputError(f"state_names has {len(names)} names, but states have {dimension}.")
        settle(state_names=names)
        if self.bounds is not None and np.array(self.bounds, object).shape != (dimension, 2):
            raise InputError(f"bounds must be a (low, high) for each of {dimension} variables.")
        if self.model and self.legal:
            legal = [self.legal_flags(tuple(state)) for state in self.model.states.tolist()]
            settle(model=replace(self.model, legal=np.array(legal)))
        elif self.model and self.model.legal is not None:
            raise InputError("The model has legal actions, so the domain needs `legal` too.")
        if self.symmetry:
            check_symmetry(self.symmetry, self)

    def functions(self) -> dict[str, Callable[..., Any]]:
        optional = [name for name in ("legal", "sampling_reset") if getattr(self, name)]
        return {name: getattr(self, name) for name in ("reset", "step", "track", *optional)}

    @cached_property
    def built_in(self) -> bool:
        files = (checks.source_file(function) for function in self.functions().values())
        return not any(map(is_plugin, files))

    @cached_property
    def code(self) -> tuple[Any, ...]:
        """The functions that kernels hold."""
        return tuple(called(function, self.parameters) for function in self.functions().values())

    @cached_property
    def memo(self) -> Memo:
        """Its kernels."""
        return Memo()

    @property
    def masked(self) -> bool:
        """Whether the legal actions vary."""
        return self.legal is not None

    @property
    def action_labels(self) -> range:
        return range(self.n_actions)

    def reset_for(self, sampling: bool) -> Callable[[State], Any]:
        return self.sampling_reset if sampling and self.sampling_reset else self.reset

    # The methods below call the domain's functions in plain Python, and check their results. They
    # take and give states as tuples of floats.

    def start(self, u: State | None = None, *, sampling: bool = False) -> State:
        reset, u = self.reset_for(sampling), (0.5,) * self.draws if u is None else u
        state = checks.call(reset, u)
        if problem := self._misfit(state):
            raise checks.fault(reset, (u,), f"a state {problem}. It returned {state!r:.150}.")
        return tuple(map(float, state))

    def advance(self, state: State, action: int, u: State, t: int | None = None) -> Transition:
        """`step`. An error names the state, the action, and any step number `t`."""
        with at_step(t, self.form.show(state), action):
            result = checks.call(self.step, self.form.spell(state), action, u)
            if problem := self._bad_transition(result, len(state)):
                arguments = self.form.spell(state), action, u
                raise checks.fault(self.step, arguments, f"{problem}. It returned {result!r}.")
        return tuple(map(float, result[0])), float(result[1]), bool(result[2])

    def legal_flags(self, state: State) -> np.ndarray:
        """Whether each action is legal in a state that is not terminal."""
        if self.legal is None:
            return np.ones(self.n_actions, bool)
        given = self.form.spell(state)
        flags = [checks.call(self.legal, given, action) for action in range(self.n_actions)]
        for action, flag in enumerate(flags):
            if not checks.are_numbers((flag,)):
                problem = f"legal must return true or false, not {flag!r:.60}."
                raise checks.fault(self.legal, (given, action), problem)
        if not any(flags):
            problem = f"no action is legal in the state {given}. Let step terminate there."
            raise checks.fault(self.legal, (given, 0), problem)
        return np.array(flags, bool)

    def tracked_after(self, tracked: State, state: State, t: int) -> State:
        """`track`. A NaN stands for "none" only in a number that starts as NaN."""
        result = checks.call(self.track, tracked, self.form.spell(state), float(t))
        if not isinstance(result, tuple) or len(result) != len(self.tracked):
            problem = f"track must return a tuple like tracked, {self.tracked}."
        elif (np.isnan(np.array(result, float)) & ~np.isnan(self.tracked)).any():
            problem = f"track returned NaN, {result}, for the state {self.form.spell(state)}."
        else:
            return tuple(map(float, result))
        raise checks.fault(self.track, (tracked, self.form.spell(state), float(t)), problem)

    @cached_property
    def examples(self) -> list[State]:
        """A few states, met while trying every function in plain Python."""
        if self.built_in:
            return [self.start()]  # Built-in ones are tested already, and slow in plain Python.
        states = []
        for sampling, rng in self._trials():
            state = self.start(self._noise(rng), sampling=sampling)
            if len(state) != len(self.state_names):
                raise InputError(f"A reset gave {state}, not {len(self.state_names)} numbers.")
            for t in range(self._trial_steps):
                states.append(state)
                with at_step(None, self.form.show(state)):
                    self.tracked_after(self.tracked, state, t)
                    action = self._trial_action(state, t)
                following, _, terminated = self.advance(state, action, self._noise(rng))
                state = state if terminated else following
        return states

    def _stays_whole(self) -> bool:
        """A start such as (0, 0) looks whole, so it counts only if the next states are too."""
        for sampling, rng in self._trials():
            state = following = checks.call(self.reset_for(sampling), self._noise(rng))
            for t in range(self._trial_steps):
                if not checks.are_numbers(following) or not form_of(following).whole:
                    return False
                action = self._trial_action(state, t)
                with at_step(None, self.form.show(state), action):
                    u = self._noise(rng)
                    result = checks.call(self.step, self.form.spell(state), action, u)
                match result:
                    case following, _, terminated:
                        state = state if terminated else following
        return True

    def _trials(self) -> Iterator[tuple[bool, np.random.Generator]]:
        return ((sampling, np.random.default_rng(int(sampling))) for sampling in (False, True))

    @property
    def _trial_steps(self) -> int:
        return min(max(self.n_actions + 1, 4), 16)

    def _trial_action(self, state: State, t: int) -> int:
        actions = np.flatnonzero(self.legal_flags(state))
        return int(actions[t % len(actions)])

    def _noise(self, rng: np.random.Generator) -> State:
        return tuple(rng.random(self.draws).tolist())

    def _bad_transition(self, result: Any, length: int) -> str:
        """What keeps `result` from being a result of `step`, if anything."""
        if not isinstance(result, tuple) or len(result) != 3:
            return "step must return (next_state, reward, terminated)"
        if misfit := self._misfit(result[0], length):
            return f"the next state {misfit}"
        if not checks.are_numbers(result[1:]):
            return "the reward and the flag must be finite numbers, not NaN or infinite"
        if result[2] not in (0, 1):
            return "step must return (next_state, reward, terminated), the last true or false"
        return ""

    def _misfit(self, state: Any, length: int | None = None) -> str:
        """What keeps `state` from being a state of this domain, if anything."""
        if not isinstance(state, tuple | np.ndarray):
            return "must be a tuple, such as (x,), or a flat array"
        if isinstance(state, np.ndarray) != self.form.array:
            return f"must be {'an array' if self.form.array else 'a tuple'}, as reset's is"
        if not checks.are_numbers(state) or not len(state):
            return "must be flat, and hold finite numbers: not NaN, infinity or an array of flags"
        if length not in (None, len(state)):
            return f"must have length {length}, as reset's has"
        whole = [x for x in state if isinstance(x, int | np.integer)]
        if any(abs(int(x)) >= limits.WHOLE for x in whole):
            return "must hold whole numbers below 2**53, to be held exactly"
        if self.form.whole and any(x % 1 for x in state):
            return "must be whole, as the first ones were. For floats, let reset return floats"
        return ""

    def _bind_parameters(self) -> None:
        functions = self.functions() | {"return_bounds": self.return_bounds}
        values = [measure.value for measure in self.measures.values()]
        mirrors = [self.symmetry.state, self.symmetry.noise] if self.symmetry else []
        numbers = as_parameters(self.parameters, [*functions.values(), *values, *mirrors])
        if numbers is None:
            return
        fields = {name: bind(function, numbers) for name, function in functions.items()}
        fields["measures"] = {
            name: measure._replace(value=bind(measure.value, numbers))
            for name, measure in self.measures.items()
        }
        if self.symmetry:
            state, noise = (bind(function, numbers) for function in mirrors)
            fields["symmetry"] = replace(self.symmetry, state=state, noise=noise)
        vars(self).update(fields, parameters=numbers)

    def _check_declarations(self) -> None:
        check_types(model=(self.model, MDP), symmetry=(self.symmetry, Symmetry))
        measures = self.measures.values() if isinstance(self.measures, Mapping) else [None]
        if not all(isinstance(measure, Measure) for measure in measures):
            raise InputError("measures must be a dictionary of lb.Measure by column name.")
        if not isinstance(self.state_names, Iterable):
            raise InputError("state_names must be a list of names.")
        tracked = self.tracked if isinstance(self.tracked, Iterable) else [None]
        if not all(isinstance(x, Real | np.bool_) for x in tracked):
            raise InputError("tracked must be a tuple of numbers.")


def between(low: float, high: float, u: float) -> float:
    return low + (high - low) * u
