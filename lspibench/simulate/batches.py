"""A domain's functions, called from Python on many states at once."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..common.compiling import is_compiling
from ..common.errors import at_step
from ..domains.domain import Domain
from ..jit import Kernel, KernelError, kernel
from ..kernels.passing import flat
from ..plugins.checks import Audits
from . import dynamics
from .noise import make_noise, noise_in_python


class Outcomes(NamedTuple):
    """What follows from a state and an action, for each of several."""

    next_states: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray


class Batches:
    """The compiled functions. Each method takes a row for each episode, and the step's number `t`.

    A result that is not valid shows as a NaN in its row.
    """

    def __init__(self, domain: Domain, start: str) -> None:
        self.domain, self.start, self._p = domain, start, flat(domain.parameters)
        self.audits = Audits()  # Of the episodes that Python steps with these kernels.
        self._begin, self._step, self._mask, self._track = map(kernel, _loops(domain, start))

    def begin(self, keys: np.ndarray, box: np.ndarray) -> np.ndarray:
        states = np.empty((len(keys), len(self.domain.state_names)))
        self._begin(keys, box, states, self._p)
        return states

    def step(
        self, states: np.ndarray, actions: np.ndarray, keys: np.ndarray, t: Any, offset: int = 0
    ) -> Outcomes:
        count = len(states)
        out = Outcomes(np.empty(states.shape), np.empty(count), np.empty(count, bool))
        self._call(self._step, t, states, actions, keys, *out, offset=offset)
        return out

    def mask(self, states: np.ndarray, t: Any) -> np.ndarray | None:
        """The legal actions, or None if they do not vary. A faulty row has none."""
        if not self.domain.masked:
            return None
        legal = np.empty((len(states), self.domain.n_actions), bool)
        self._call(self._mask, t, states, None, legal)
        return legal

    def track(self, tracked: np.ndarray, states: np.ndarray, t: Any) -> np.ndarray:
        """Update `tracked` in place, and flag the rows that are faulty, which stay as they were."""
        faulty = np.zeros(len(states), bool)
        self._call(self._track, t, states, None, tracked.copy(), tracked, faulty)
        return faulty

    def _call(
        self, run: Kernel, t: Any, states: np.ndarray, actions: Any, *others: Any, offset: int = 0
    ) -> None:
        """Call a kernel on all rows. If it raises, call it on each, to name the one at fault.

        Its first argument is what the rows share: the parameters, and the `offset` of the noise.
        """
        times = np.empty(len(states), np.int64)
        times[:] = t
        columns = (times, states, *others) if actions is None else (times, states, actions, *others)
        try:
            run((self._p, offset), *columns)
        except KernelError:
            for i, state in enumerate(states):
                action = None if actions is None else actions[i]
                with at_step(times[i], self.domain.form.show(state), action):
                    run((self._p, offset), *(column[i : i + 1] for column in columns))
            raise


def batches_of(domain: Domain, start: str) -> Batches:
    """The domain's functions, compiled unless they are being debugged."""
    if not is_compiling():
        return PlainBatches(domain, start)
    return domain.memo.get(start, domain.code, lambda: Batches(domain, start))


class PlainBatches(Batches):
    """The same in plain Python, with the same random numbers. A faulty row raises at once."""

    def begin(self, keys: np.ndarray, box: np.ndarray) -> np.ndarray:
        if self.start == "box":  # No function of the user's is called.
            return super().begin(keys, box)
        draws = (noise_in_python(self.domain.draws, key, 0) for key in keys)
        return np.array([self.domain.start(u, sampling=self.start == "sampling") for u in draws])

    def step(
        self, states: np.ndarray, actions: np.ndarray, keys: np.ndarray, t: Any, offset: int = 0
    ) -> Outcomes:
        domain = self.domain
        transitions = [
            domain.advance(state, action, noise_in_python(domain.draws, key, t, offset), t)
            for state, action, key in zip(states.tolist(), actions.tolist(), keys, strict=True)
        ]
        return Outcomes(*map(np.array, zip(*transitions, strict=True)))

    def mask(self, states: np.ndarray, t: Any) -> np.ndarray | None:
        if not self.domain.masked:
            return None
        legal = np.empty((len(states), self.domain.n_actions), bool)
        for i, state in enumerate(states.tolist()):
            with at_step(t, self.domain.form.show(state)):
                legal[i] = self.domain.legal_flags(state)
        return legal

    def track(self, tracked: np.ndarray, states: np.ndarray, t: Any) -> np.ndarray:
        for i, state in enumerate(states.tolist()):
            with at_step(t, self.domain.form.show(state)):
                tracked[i] = self.domain.tracked_after(tuple(tracked[i].tolist()), state, t - 1)
        return np.zeros(len(states), bool)


def _loops(domain: Domain, start: str) -> tuple[Callable[..., None], ...]:
    """Each of the domain's functions in a loop over rows."""
    begin, step = dynamics.make_begin(domain, start), dynamics.make_step(domain)
    mask, track = dynamics.make_mask(domain), dynamics.make_track(domain)
    noise = make_noise(domain.draws)

    def begins(keys: np.ndarray, box: np.ndarray, out: np.ndarray, p: np.ndarray) -> None:
        for i in range(len(keys)):
            begin(keys[i], box, out[i], p)

    def steps(
        shared: Any,
        t: np.ndarray,
        states: np.ndarray,
        actions: np.ndarray,
        keys: np.ndarray,
        following: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
    ) -> None:
        p, offset = shared
        for i in range(len(states)):
            u = noise(keys[i], t[i], offset)
            reward, terminated[i], check = step(states[i], actions[i], u, following[i], p)
            rewards[i] = reward if math.isfinite(check) else math.nan

    def masks(shared: Any, t: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(states)):
            mask(states[i], out[i], shared[0])

    def tracks(shared: Any, t: Any, states: Any, before: Any, tracked: Any, faulty: Any) -> None:
        for i in range(len(states)):
            for k in range(before.shape[1]):  # So that a second call gives the same result.
                tracked[i, k] = before[i, k]
            faulty[i] = math.isnan(track(tracked[i], states[i], t[i] - 1.0, shared[0]))

    return begins, steps, masks, tracks
