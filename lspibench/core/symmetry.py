"""A mirror image under which a domain's dynamics and rewards stay the same."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from ..common.errors import InputError
from ..plugins import checks
from ..plugins.fingerprint import fingerprint
from ..plugins.origin import is_plugin

State = tuple[float, ...]
_EPISODES, _STEPS = 12, 25  # The random episodes along which a symmetry is checked.
# A built-in symmetry is checked in full by the tests. One episode shows whether it has been
# combined with a domain that it does not belong to.
_BUILT_IN_EPISODES = 1
_holding: set[str] = set()  # The fingerprints of the pairs of symmetry and domain that passed.


class Dynamics(Protocol):
    """What a symmetry is checked against: the parts of a `Domain` that step it in plain Python."""

    @property
    def n_actions(self) -> int: ...
    @property
    def draws(self) -> int: ...
    @property
    def built_in(self) -> bool: ...
    @property
    def state_names(self) -> Sequence[str]: ...
    @property
    def form(self) -> Any: ...
    def functions(self) -> object: ...
    def start(self, u: Any, *, sampling: bool) -> Any: ...
    def legal_flags(self, state: Any) -> np.ndarray: ...
    def advance(self, state: Any, action: int, u: Any) -> Any: ...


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
        checks.check_function("symmetry: state", self.state)
        if not np.iterable(self.actions) or not all(isinstance(a, Integral) for a in self.actions):
            raise InputError("symmetry: actions must list the image of each action.")
        if not isinstance(self.tolerance, Real) or not callable(self.noise or self.state):
            raise InputError("symmetry: tolerance must be a number, and noise a function.")

    def check(self, domain: Dynamics) -> None:
        """Refuse the symmetry unless it holds along random episodes of the domain."""
        if (key := fingerprint((self, domain.functions()))) in _holding:
            return
        if sorted(self.actions) != list(range(domain.n_actions)):
            raise InputError(
                f"symmetry: actions must list each of {domain.n_actions} actions once."
            )
        noises = [self.noise] if self.noise else [lambda u: u, lambda u: tuple(1 - x for x in u)]
        built_in = domain.built_in and not is_plugin(checks.source_file(self.state))
        episodes = _BUILT_IN_EPISODES if built_in else _EPISODES
        if not any(
            all(error <= self.tolerance for error, _ in self.errors(domain, noise, episodes))
            for noise in noises
        ):
            error, where = min(max(self.errors(domain, noise, episodes)) for noise in noises)
            raise InputError(
                f"The declared symmetry does not hold: {where}, which is off by {error:.2g}, past "
                f"the tolerance of {self.tolerance:g}."
            )
        _holding.add(key)

    def errors(
        self, domain: Dynamics, noise: Callable[[State], State], episodes: int
    ) -> Iterator[tuple[float, str]]:
        """For each step of some random episodes, how far the image is off."""
        rng = np.random.default_rng(0)
        for episode in range(episodes):
            state = domain.start(
                tuple(rng.random(domain.draws).tolist()), sampling=episode % 2 == 0
            )
            for _ in range(_STEPS):
                legal, mirrored = domain.legal_flags(state), self._image(domain, state)
                if (domain.legal_flags(mirrored)[list(self.actions)] != legal).any():
                    yield math.inf, f"the image of the state {state} has other legal actions"
                    return
                action = int(np.flatnonzero(legal)[rng.integers(legal.sum())])
                u = tuple(rng.random(domain.draws).tolist())
                after, reward, ended = domain.advance(state, action, u)
                image = domain.advance(mirrored, self.actions[action], noise(u))
                expected = (*self._image(domain, after), reward, ended)
                got = (*image[0], *image[1:])
                off = np.abs(np.subtract(got, expected)) / np.maximum(np.abs(expected), 1)
                names, j = (*domain.state_names, "reward", "terminated"), int(off.argmax())
                yield (
                    float(off[j]),
                    f"from the image of the state {state} and action {action}, {names[j]} comes "
                    f"out as {got[j]:.6g} in place of {expected[j]:.6g}",
                )
                if ended:
                    break
                state = after

    def _image(self, domain: Dynamics, state: State) -> State:
        image = checks.call(self.state, domain.form.spell(state))
        if not checks.are_numbers(image) or len(image) != len(state):
            problem = f"the image must be a state, not {image!r}."
            raise checks.fault(self.state, (domain.form.spell(state),), problem)
        return tuple(map(float, image))
