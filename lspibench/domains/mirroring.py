"""Checking that a domain's declared symmetry holds."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from ..common.errors import InputError
from ..core.simulator import State
from ..core.symmetry import Symmetry
from ..plugins import checks
from ..plugins.fingerprint import fingerprint
from ..plugins.origin import is_plugin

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


def check_symmetry(symmetry: Symmetry, domain: Dynamics) -> None:
    """Refuse the symmetry unless it holds along random episodes of the domain."""
    checks.check_function("symmetry: state", symmetry.state)
    if (key := fingerprint((symmetry, domain.functions()))) in _holding:
        return
    if sorted(symmetry.actions) != list(range(domain.n_actions)):
        raise InputError(f"symmetry: actions must list each of {domain.n_actions} actions once.")
    noises = (
        [symmetry.noise] if symmetry.noise else [lambda u: u, lambda u: tuple(1 - x for x in u)]
    )
    built_in = domain.built_in and not is_plugin(checks.source_file(symmetry.state))
    episodes = _BUILT_IN_EPISODES if built_in else _EPISODES
    if not any(
        all(error <= symmetry.tolerance for error, _ in errors(symmetry, domain, noise, episodes))
        for noise in noises
    ):
        error, where = min(max(errors(symmetry, domain, noise, episodes)) for noise in noises)
        raise InputError(
            f"The declared symmetry does not hold: {where}, which is off by {error:.2g}, past "
            f"the tolerance of {symmetry.tolerance:g}."
        )
    _holding.add(key)


def errors(
    symmetry: Symmetry, domain: Dynamics, noise: Callable[[State], State], episodes: int
) -> Iterator[tuple[float, str]]:
    """For each step of some random episodes, how far the image is off."""
    rng = np.random.default_rng(0)
    for episode in range(episodes):
        state = domain.start(tuple(rng.random(domain.draws).tolist()), sampling=episode % 2 == 0)
        for _ in range(_STEPS):
            legal, mirrored = domain.legal_flags(state), _image(symmetry, domain, state)
            if (domain.legal_flags(mirrored)[list(symmetry.actions)] != legal).any():
                yield math.inf, f"the image of the state {state} has other legal actions"
                return
            action = int(np.flatnonzero(legal)[rng.integers(legal.sum())])
            u = tuple(rng.random(domain.draws).tolist())
            after, reward, ended = domain.advance(state, action, u)
            image = domain.advance(mirrored, symmetry.actions[action], noise(u))
            expected = (*_image(symmetry, domain, after), reward, ended)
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


def _image(symmetry: Symmetry, domain: Dynamics, state: State) -> State:
    image = checks.call(symmetry.state, domain.form.spell(state))
    if not checks.are_numbers(image) or len(image) != len(state):
        problem = f"the image must be a state, not {image!r}."
        raise checks.fault(symmetry.state, (domain.form.spell(state),), problem)
    return tuple(map(float, image))
