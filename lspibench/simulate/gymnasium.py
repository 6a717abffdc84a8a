"""Sampling and rollouts in a Gymnasium environment, at the speed of its own Python."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..core.environment import Environment, as_state
from ..core.policy import Policy
from ..kernels.features import FeatureMap
from .episodes import Plan
from .rollouts import FATE, RETURN, RUNNING, STATE, STEPS, TERMINATED

_TOGETHER = 32  # Rollouts that share one call of the policy.
_COLUMNS = ("states", "actions", "rewards", "next_states", "terminated", "episodes")


def sample(domain: Environment, plan: Plan) -> dict[str, Any]:
    """The columns of `Samples`. A truncated episode's last row is an ordinary one."""
    act = _actor(domain, plan.behaviour) if plan.behaviour else None

    def episode(number: int, key: np.uint64) -> Iterator[tuple[Any, ...]]:
        # Not the environment's own stream, with which the actions would be correlated.
        rng, state = np.random.default_rng([int(key), 1]), _reset(env, key)
        for _ in range(plan.horizon):
            action = int(rng.integers(domain.n_actions))
            if act and rng.random() >= plan.epsilon:
                action = int(act(state[None])[0])
            following, reward, terminated, truncated = _step(env, domain, action)
            yield state, action, reward, following, terminated, number
            if terminated or truncated:
                return
            state = following

    with domain.make() as env:
        rows = chain.from_iterable(map(episode, range(len(plan.keys)), plan.keys))
        columns = zip(*islice(rows, plan.steps), strict=True)
        return dict(zip(_COLUMNS, map(np.array, columns), strict=True))


def roll_out(domain: Environment, policy: Policy, keys: np.ndarray, horizon: int) -> np.ndarray:
    """As the rollout kernel, without the last states."""
    out, act = np.zeros((STATE, len(keys))), _actor(domain, policy)
    with ExitStack() as stack:
        envs = [stack.enter_context(domain.make()) for _ in keys[:_TOGETHER]]
        for base in range(0, len(keys), _TOGETHER):
            live = {i: _reset(envs[i], key) for i, key in enumerate(keys[base:][:_TOGETHER])}
            while live:
                for i, action in zip(list(live), act(np.array([*live.values()])), strict=True):
                    live[i], reward, terminated, truncated = _step(envs[i], domain, int(action))
                    score = out[:, base + i]
                    score[STEPS] += 1
                    score[RETURN] += reward
                    score[FATE] = TERMINATED if terminated else RUNNING
                    if terminated or truncated or score[STEPS] == horizon:
                        del live[i]
    return out


def _actor(domain: Environment, policy: Policy) -> Callable[[np.ndarray], np.ndarray]:
    features = FeatureMap(policy.basis, np.array(domain.examples), policy.n_actions)
    w = policy.contrasts()
    return lambda states: features.greedy(states, w)


def _reset(env: Any, key: np.uint64) -> np.ndarray:
    return as_state(env.reset(seed=int(key))[0])


def _step(env: Any, domain: Environment, action: int) -> tuple[np.ndarray, float, bool, bool]:
    observation, reward, terminated, truncated, _ = env.step(domain.first_action + action)
    state = as_state(observation)
    if not np.isfinite(state.sum() + reward):
        raise InputError(f"The environment gave the state {state} and the reward {reward}.")
    return state, float(reward), bool(terminated), bool(truncated)
