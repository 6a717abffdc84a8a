"""The sampling kernel."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..common import limits
from ..common.streams import uniform
from ..core.domain import Domain, State, between
from ..core.policy import Policy
from ..jit import kernel
from ..jit.primitives import load, store
from ..kernels.features import make_choose
from .noise import BEHAVIOUR, BOX, SECOND, make_noise
from .rollouts import explain_failure

_CHUNK = 2**18  # Samples per call, so that memory follows what episodes yield, not their limit.


class Plan(NamedTuple):
    """How to sample. At most `steps` transitions come from one episode per key."""

    keys: np.ndarray
    steps: int
    horizon: int
    start: str
    box: np.ndarray
    behaviour: Policy | None
    epsilon: float
    doubled: bool


def _no_choice(state: State, w: np.ndarray) -> tuple[int, float]:
    return 0, 0.0


def _make_episodes(domain: Domain, plan: Plan) -> Callable[..., Any]:
    step, noise, n_actions = domain.step, make_noise(domain.draws), domain.n_actions
    dimension, doubled = len(domain.state_names), plan.doubled
    choose = make_choose(plan.behaviour.basis, n_actions) if plan.behaviour else _no_choice
    reset = (domain.sampling_reset if plan.start == "sampling" else None) or domain.reset

    def from_reset(key: np.uint64, box: np.ndarray, out: np.ndarray) -> None:
        store(out, reset(noise(key, 0, 0)))

    def from_box(key: np.uint64, box: np.ndarray, out: np.ndarray) -> None:
        for d in range(dimension):
            out[d] = between(box[d, 0], box[d, 1], uniform(key, BOX + d))

    begin = from_box if plan.start == "box" else from_reset

    def episodes(
        keys: np.ndarray, settings: Any, columns: Any, here: np.ndarray, episode: int, t: int
    ) -> tuple[int, int, int, bool]:
        """Fill `columns`, going on from step `t` of `episode` in the state `here`."""
        horizon, box, w, epsilon = settings
        states, actions, rewards, following, terminated, numbers, second, second_ended = columns
        for n in range(len(rewards)):
            if episode == keys.size:
                return n, episode, t, True
            key = keys[episode]
            if t == 0:
                begin(key, box, here)
            t += 1
            state, check = load(here, dimension), 0.0
            action = int(n_actions * uniform(key, BEHAVIOUR + 2 * t))
            if uniform(key, BEHAVIOUR + 2 * t + 1) >= epsilon:
                action, check = choose(state, w)
            after, rewards[n], terminated[n] = step(state, action, noise(key, t, 0))
            store(states[n], state)
            store(following[n], after)
            actions[n], numbers[n] = action, episode
            for d in range(dimension):
                check += following[n, d]
            if not math.isfinite(check + rewards[n]):
                return n, episode, t, False
            if doubled:
                other, _, second_ended[n] = step(state, action, noise(key, t, SECOND))
                store(second[n], other)
            store(here, after)
            if terminated[n] or t == horizon:
                episode, t = episode + 1, 0
        return len(rewards), episode, t, True

    return episodes


def sample(domain: Domain, plan: Plan) -> dict[str, Any]:
    """The columns of `Samples`."""
    domain.verify()
    example = domain.examples[0]
    if plan.behaviour:
        plan.behaviour.basis.check(example)
    episodes, here = kernel(_make_episodes(domain, plan)), np.empty(len(example))
    w = plan.behaviour.contrasts() if plan.behaviour else np.empty(0)
    settings = plan.horizon, plan.box, w, plan.epsilon if plan.behaviour else 1.0
    chunks: list[dict[str, np.ndarray]] = []
    episode, t, left = 0, 0, plan.steps
    while left and episode < len(plan.keys):
        n = min(left, _CHUNK)
        doubles = n * plan.doubled
        columns = {
            "states": np.empty((n, len(here))),
            "actions": np.empty(n, np.int64),
            "rewards": np.empty(n),
            "next_states": np.empty((n, len(here))),
            "terminated": np.empty(n, bool),
            "episodes": np.empty(n, np.int64),
            "second_states": np.empty((doubles, len(here))),
            "second_terminated": np.empty(doubles, bool),
        }
        n, episode, t, sound = episodes(plan.keys, settings, (*columns.values(),), here, episode, t)
        if not sound:
            explain_failure(domain, plan.behaviour, tuple(here.tolist()), plan.keys[episode], t)
        chunks.append({name: column[:n] for name, column in columns.items() if len(column)})
        left -= n
        check_samples(plan.steps - left)
    if len(chunks) == 1:
        return chunks[0]
    return {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in list(chunks[0])}


def check_samples(count: int) -> None:
    limits.check(count, limits.SAMPLES, "samples", "Lower the size or the sampling horizon.")
