"""A domain's compiled functions, called from Python on many states at once."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.domain import Domain
from ..jit import kernel
from . import dynamics
from .noise import make_noise


class Outcomes(NamedTuple):
    """What follows from a state and an action, for each of several."""

    next_states: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray


class Batches:
    """Each method has a row for each episode. A fault of the domain shows as a NaN in that row."""

    def __init__(self, domain: Domain, start: str) -> None:
        self.domain = domain
        begin, step = dynamics.make_begin(domain, start), dynamics.make_step(domain)
        mask, track = dynamics.make_mask(domain), dynamics.make_track(domain)
        self._begin, self._step = kernel(_make_begins(begin)), kernel(_make_steps(step, domain))
        self._mask, self._track = kernel(_make_masks(mask)), kernel(_make_tracks(track))

    def begin(self, keys: np.ndarray, box: np.ndarray) -> np.ndarray:
        states = np.empty((len(keys), len(self.domain.state_names)))
        self._begin(keys, box, states)
        return states

    def step(
        self, states: np.ndarray, actions: np.ndarray, keys: np.ndarray, t: Any, offset: int = 0
    ) -> Outcomes:
        count = len(states)
        out = Outcomes(np.empty(states.shape), np.empty(count), np.empty(count, bool))
        self._step(states, actions, keys, np.full(count, t), offset, *out)
        return out

    def mask(self, states: np.ndarray) -> np.ndarray | None:
        """The legal actions, or None if they do not vary. A faulty row has none."""
        if not self.domain.masked:
            return None
        legal = np.empty((len(states), self.domain.n_actions), bool)
        self._mask(states, legal)
        return legal

    def track(self, tracked: np.ndarray, states: np.ndarray, t: Any) -> np.ndarray:
        """Update `tracked` in place, and flag the rows that are faulty, which stay as they were."""
        faulty = np.zeros(len(states), bool)
        if self.domain.tracked:
            self._track(tracked, states, np.full(len(states), t), faulty)
        return faulty


def _make_begins(begin: Callable[..., None]) -> Callable[..., None]:
    def begins(keys: np.ndarray, box: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(keys)):
            begin(keys[i], box, out[i])

    return begins


def _make_steps(step: Callable[..., Any], domain: Domain) -> Callable[..., None]:
    noise = make_noise(domain.draws)

    def steps(
        states: np.ndarray,
        actions: np.ndarray,
        keys: np.ndarray,
        t: np.ndarray,
        offset: int,
        following: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
    ) -> None:
        for i in range(len(states)):
            u = noise(keys[i], t[i], offset)
            reward, terminated[i], check = step(states[i], actions[i], u, following[i])
            rewards[i] = reward if math.isfinite(check) else math.nan

    return steps


def _make_masks(mask: Callable[..., float]) -> Callable[..., None]:
    def masks(states: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(states)):
            mask(states[i], out[i])

    return masks


def _make_tracks(track: Callable[..., float]) -> Callable[..., None]:
    def tracks(tracked: np.ndarray, states: np.ndarray, t: np.ndarray, faulty: np.ndarray) -> None:
        for i in range(len(states)):
            faulty[i] = math.isnan(track(tracked[i], states[i], t[i]))

    return tracks
