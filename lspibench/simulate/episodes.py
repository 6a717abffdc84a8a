"""The sampling kernel. It serves every domain and compiled policy."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..common import limits
from ..domains.domain import Domain
from ..jit import KernelError
from ..jit.primitives import table
from ..kernels.choice import Choose, no_choice
from . import dynamics, stepwise
from .audit import audit_samples, explain_failure
from .columns import Columns, check_samples
from .noise import SECOND, make_explore, make_noise
from .plan import EpisodePlan, kept_kernel, numbers_of

# The buffers hold at first about this many bytes, or a row for each episode. From the episodes that
# fit, the number of all the rows is estimated, with a margin. So memory follows what episodes
# yield, and not their time limit.
_FIRST_BYTES, _MARGIN = 2**20, 1.25
# The first few episodes may be far longer than the rest, so each that has ended allows the buffers
# to grow only this many times.
_GROWTH = 8
_ROWS_PER_CALL = 2**20  # Python can see Ctrl-C only between calls of the kernel.


class _Columns(NamedTuple):
    """Columns of `Samples`. One that is not wanted holds no numbers."""

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    terminated: np.ndarray
    episodes: np.ndarray
    probabilities: np.ndarray
    legal: np.ndarray
    next_legal: np.ndarray
    second_states: np.ndarray
    second_terminated: np.ndarray
    second_legal: np.ndarray


def _blank(domain: Domain, count: int, doubled: bool) -> _Columns:
    dimension, flags = len(domain.state_names), domain.n_actions if domain.masked else 0
    doubles = count if doubled else 0
    return _Columns(
        states=np.empty((count, dimension)),
        actions=np.empty(count, np.int64),
        rewards=np.empty(count),
        next_states=np.empty((count, dimension)),
        terminated=np.empty(count, bool),
        episodes=np.empty(count, np.int64),
        probabilities=np.empty(count),
        legal=np.empty((count, flags), bool),
        next_legal=np.empty((count, flags), bool),
        second_states=np.empty((doubles, dimension)),
        second_terminated=np.empty(doubles, bool),
        second_legal=np.empty((doubles, flags), bool),
    )


def _make_episodes(domain: Domain, plan: EpisodePlan, choose: Choose) -> Callable[..., Any]:
    begin, step = dynamics.make_begin(domain, plan.start), dynamics.make_step(domain)
    mask = dynamics.make_mask(domain)
    explore = make_explore(domain.n_actions, domain.masked, choose is no_choice)
    noise, dimension, doubled = make_noise(domain.draws), len(domain.state_names), plan.doubled
    n_actions, n_flags = domain.n_actions, domain.n_actions if domain.masked else 0

    # States are held in columns and flags as floats, just as in rollouts. Both kernels can then
    # share one compilation of the step and of the policy.
    def flag(state: np.ndarray, flags: np.ndarray, out: np.ndarray, n: int, p: Any) -> float:
        check = mask(state, flags, p)
        for a in range(n_flags):
            out[n, a] = flags[a] != 0
        return check

    def keep(state: np.ndarray, out: np.ndarray, n: int) -> float:
        check = 0.0
        for d in range(dimension):
            out[n, d] = state[d]
            check += state[d]
        return check

    def succeed(z: np.ndarray, action: int, u: Any, p: Any, out: Any, n: int) -> float:
        """Write a successor's state, end and flags. Returns its reward, or NaN after a fault."""
        (states, ends, legal), following = out, z[:, 1]
        reward, ends[n], check = step(z[:, 0], action, u, following, p)
        keep(following, states, n)
        for a in range(n_flags if ends[n] else 0):
            legal[n, a] = True
        if math.isfinite(check) and not ends[n]:
            check = flag(following, table(1, n_actions)[0], legal, n, p)
        return reward if math.isfinite(check) else math.nan

    def episodes(
        keys: np.ndarray, settings: Any, out: _Columns, n: int, episode: int, t: int
    ) -> tuple[int, int, int, bool]:
        """Fill `out` from row `n`, going on from step `t` of `episode`.

        Returns the row, the episode and the step that it got to, and whether all went well.
        """
        horizon, box, starts, (weights, own, p), epsilon = settings
        w, z, legal = weights[0], table(dimension, 2), table(1, n_actions)[0]
        here, following = z[:, 0], z[:, 1]
        for d in range(dimension):
            here[d] = out.next_states[n - 1, d] if t else 0.0
        stop = min(len(out.rewards), n + _ROWS_PER_CALL)
        while n < stop and episode < keys.size:
            key = keys[episode]
            if t == 0 and len(starts):
                for d in range(dimension):
                    here[d] = starts[episode, d]
            elif t == 0:
                begin(key, box, here, p)
            t, out.actions[n] = t + 1, 0
            check = keep(here, out.states, n)
            if not math.isfinite(check) or math.isnan(flag(here, legal, out.legal, n, p)):
                return n, episode, t, False
            chosen, check = choose(here, w, own, legal)
            if not math.isfinite(check):
                return n, episode, t, False
            action, out.probabilities[n] = explore(key, t, chosen, legal, epsilon)
            out.actions[n], out.episodes[n] = action, episode
            if doubled:
                second = out.second_states, out.second_terminated, out.second_legal
                if math.isnan(succeed(z, action, noise(key, t, SECOND), p, second, n)):
                    return n, episode, t, False
            first = out.next_states, out.terminated, out.next_legal
            out.rewards[n] = reward = succeed(z, action, noise(key, t, 0), p, first, n)
            if math.isnan(reward):
                return n, episode, t, False
            for d in range(dimension):
                here[d] = following[d]
            if out.terminated[n] or t == horizon:
                episode, t = episode + 1, 0
            n += 1
        return n, episode, t, True

    return episodes


def sample(domain: Domain, plan: EpisodePlan) -> Columns:
    """The columns of `Samples`."""
    variant = plan.start, plan.doubled
    episodes, audits = kept_kernel(domain, plan, variant, partial(_make_episodes, domain, plan))
    starts = np.empty((0, 2)) if plan.starts is None else plan.starts
    settings = plan.horizon, plan.box, starts, numbers_of(domain, [plan.policy]), plan.chance
    dimension, total = len(domain.state_names), len(plan.keys)
    row_bytes = 16 * dimension + 2 * domain.n_actions * domain.masked
    out = _blank(domain, min(plan.steps, max(total, _FIRST_BYTES // row_bytes)), plan.doubled)
    n = episode = t = 0
    while n < plan.steps and episode < total:
        if n == len(out.rewards):
            check_samples(n + 1)
            growth = min(_MARGIN * total / episode, _GROWTH * episode) if episode else _GROWTH
            rows = min(math.ceil(growth * n), plan.steps, limits.SAMPLES)
            out = _enlarged(out, _blank(domain, rows, plan.doubled))
        try:
            n, episode, t, sound = episodes(plan.keys, settings, out, n, episode, t)
        except KernelError:
            # A kernel knows the line of an error. This adds the step, the state and the action.
            stepwise.sample(domain, plan.part(slice(episode, None)))
            raise
        if not sound:
            explain_failure(domain, plan, out.states[n], int(out.actions[n]), plan.keys[episode], t)
    columns = {name: column for name, column in out._asdict().items() if column.size}
    for column in columns.values():
        # This gives back the rest of the memory without a copy. No view of the array is alive.
        column.resize(n, *column.shape[1:], refcheck=False)
    audit_samples(domain, plan, columns, audits)
    return columns


def _enlarged(full: _Columns, larger: _Columns) -> _Columns:
    for source, target in zip(full, larger, strict=True):
        target[: len(source)] = source
    return larger
