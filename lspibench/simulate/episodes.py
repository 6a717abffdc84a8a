"""The sampling kernel. It serves every domain and compiled policy."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..domains.domain import Domain
from ..jit import kernel
from ..jit.primitives import table
from ..kernels.choice import Choose
from . import dynamics
from .audit import audit_samples, explain_failure
from .columns import check_samples, join
from .noise import SECOND, make_explore, make_noise
from .plan import EpisodePlan, for_kernels
from .stepwise import replayed_on_error

# The size of the buffers of one call, so that memory follows what episodes yield, not their limit.
_CHUNK_BYTES = 2**26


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
        actions=np.zeros(count, np.int64),
        rewards=np.empty(count),
        next_states=np.empty((count, dimension)),
        terminated=np.empty(count, bool),
        episodes=np.empty(count, np.int64),
        probabilities=np.empty(count),
        legal=np.empty((count, flags), bool),
        next_legal=np.ones((count, flags), bool),
        second_states=np.empty((doubles, dimension)),
        second_terminated=np.empty(doubles, bool),
        second_legal=np.ones((doubles, flags), bool),
    )


def _make_episodes(domain: Domain, plan: EpisodePlan, choose: Choose) -> Callable[..., Any]:
    begin, step = dynamics.make_begin(domain, plan.start), dynamics.make_step(domain)
    mask, explore = dynamics.make_mask(domain), make_explore(domain.n_actions, domain.masked)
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

    def episodes(
        keys: np.ndarray, settings: Any, out: _Columns, z: np.ndarray, episode: int, t: int
    ) -> tuple[int, int, int, bool]:
        """Fill `out`, going on from step `t` of `episode` in the state `z[:, 0]`.

        Returns the number of rows filled, where it got to, and whether all went well.
        """
        horizon, box, starts, (w, own, p), epsilon = settings
        here, following, legal = z[:, 0], z[:, 1], table(1, n_actions)[0]
        for n in range(len(out.rewards)):
            if episode == keys.size:
                return n, episode, t, True
            key = keys[episode]
            if t == 0 and len(starts):
                for d in range(dimension):
                    here[d] = starts[episode, d]
            elif t == 0:
                begin(key, box, here, p)
            t += 1
            check = keep(here, out.states, n)
            if not math.isfinite(check) or math.isnan(flag(here, legal, out.legal, n, p)):
                return n, episode, t, False
            chosen, check = choose(here, w, own, legal)
            if not math.isfinite(check):
                return n, episode, t, False
            action, out.probabilities[n] = explore(key, t, chosen, legal, epsilon)
            out.actions[n], out.episodes[n] = action, episode
            if doubled:
                _, ended, check = step(here, action, noise(key, t, SECOND), following, p)
                if math.isfinite(check) and not ended:
                    check = flag(following, legal, out.second_legal, n, p)
                if not math.isfinite(check):
                    return n, episode, t, False
                keep(following, out.second_states, n)
                out.second_terminated[n] = ended
            out.rewards[n], terminated, check = step(here, action, noise(key, t, 0), following, p)
            if math.isfinite(check) and not terminated:
                check = flag(following, legal, out.next_legal, n, p)
            if not math.isfinite(check):
                return n, episode, t, False
            keep(following, out.next_states, n)
            out.terminated[n] = terminated
            for d in range(dimension):
                here[d] = following[d]
            if terminated or t == horizon:
                episode, t = episode + 1, 0
        return len(out.rewards), episode, t, True

    return episodes


def sample(domain: Domain, plan: EpisodePlan) -> dict[str, Any]:
    """The columns of `Samples`."""
    policy, choose, numbers = for_kernels(domain, plan)
    episodes = kernel(_make_episodes(domain, plan, choose))
    starts = np.empty((0, 2)) if plan.starts is None else plan.starts
    settings = plan.horizon, plan.box, starts, numbers, plan.chance
    z = np.empty((len(domain.state_names), 2))
    chunks: list[dict[str, np.ndarray]] = []
    episode, t, left = 0, 0, plan.steps
    rows = _CHUNK_BYTES // sum(column.nbytes for column in _blank(domain, 1, plan.doubled))
    while left and episode < len(plan.keys):
        out = _blank(domain, min(left, rows), plan.doubled)
        with replayed_on_error(domain, plan.part(slice(episode, None))):
            count, episode, t, sound = episodes(plan.keys, settings, out, z, episode, t)
        if not sound:
            action = int(out.actions[count])
            explain_failure(domain, plan, policy, z[:, 0].copy(), action, plan.keys[episode], t)
        chunks.append({name: part[:count] for name, part in out._asdict().items() if part.size})
        left -= count
        check_samples(plan.steps - left)
    columns = join(chunks)
    audit_samples(domain, plan, policy, columns)
    return columns
