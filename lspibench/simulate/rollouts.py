"""The rollout kernel. It serves every domain and basis, with one lane for each rollout."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NoReturn

import numpy as np

from ..common.errors import InputError
from ..core.basis import Basis
from ..core.domain import Domain
from ..core.policy import Policy
from ..jit import kernel
from ..jit.primitives import each_lane, from_bits, load, store, table, to_bits
from ..kernels.features import LANES, PITCH, FeatureMap, make_choose
from .noise import make_noise

STEPS, RETURN, FATE, STATE = range(4)  # Rows of the result. What is tracked follows the state.
RUNNING, TERMINATED, FAULTY = 1.0, 0.0, -1.0
_STRETCH = 16  # Steps between sweeps for finished lanes.


def make_rollouts(domain: Domain, basis: Basis) -> Callable[..., None]:
    """`rollouts(contrasts, keys, horizon, out)` fills a column of `out` for each key."""
    reset, step, track, initial = domain.reset, domain.step, domain.track, domain.tracked
    choose, noise = make_choose(basis, domain.n_actions), make_noise(domain.draws)
    dimension, n_tracked, last_action = len(domain.state_names), len(initial), domain.n_actions - 1
    TRACKED = STATE + dimension
    OWNER, KEY, ACTION, CHECK, height = range(TRACKED + n_tracked, TRACKED + n_tracked + 5)

    def decide(i: int, z: np.ndarray, w: np.ndarray, t: int) -> None:
        state, running = load(z[STATE:, i], dimension), z[FATE, i] > 0
        tracked = load(z[TRACKED:, i], n_tracked)
        store(z[TRACKED:, i], track(tracked, state, float(t)) if running else tracked)
        z[STEPS, i] += 1.0 if running else 0.0
        action, z[CHECK, i] = choose(state, w)
        z[ACTION, i] = from_bits(action)

    def advance(i: int, z: np.ndarray, t: int) -> None:
        state, running = load(z[STATE:, i], dimension), z[FATE, i] > 0
        # The clamp lets LLVM drop the bounds checks of a plug-in's tables of actions.
        action = min(max(to_bits(z[ACTION, i]), 0), last_action)
        u = noise(np.uint64(to_bits(z[KEY, i])), t + 1, 0)
        following, reward, terminated = step(state, action, u)
        scratch = table(1, dimension)[0]
        store(scratch, following)
        check = z[CHECK, i] + reward
        for d in range(dimension):
            check += scratch[d]
        fate = (TERMINATED if terminated else RUNNING) if abs(check) < math.inf else FAULTY
        fate = fate if running else z[FATE, i]
        # A finished lane keeps its last live state: `step` may be undefined past the end.
        for d in range(dimension):
            z[STATE + d, i] = scratch[d] if fate > 0 else state[d]
        z[RETURN, i] += reward if running else 0.0
        z[FATE, i] = fate

    def begin(i: int, z: np.ndarray) -> None:
        z[STEPS, i], z[RETURN, i], z[FATE, i] = 0.0, 0.0, RUNNING
        store(z[STATE:, i], reset(noise(np.uint64(to_bits(z[KEY, i])), 0, 0)))
        store(z[TRACKED:, i], initial)

    def rollouts(w: np.ndarray, keys: np.ndarray, horizon: int, out: np.ndarray) -> None:
        z = table(height, PITCH)
        for base in range(0, keys.size, LANES):
            live, t = min(LANES, keys.size - base), 0
            for i in range(LANES):  # Spare lanes repeat the last rollout.
                owner = base + min(i, live - 1)
                z[OWNER, i], z[KEY, i] = owner, from_bits(keys[owner])
                begin(i, z)
            while live:
                for _ in range(min(_STRETCH, horizon - t)):
                    each_lane(decide, live, (z, w, t))
                    each_lane(advance, live, (z, t))
                    t += 1
                for i in range(live - 1, -1, -1):  # Retire the finished, and pack the rest.
                    if t >= horizon or z[FATE, i] != RUNNING:
                        live -= 1
                        for row in range(OWNER):
                            out[row, int(z[OWNER, i])] = z[row, i]
                        for row in range(height):
                            z[row, i] = z[row, live]

    return rollouts


def _prepared(domain: Domain, basis: Basis) -> Callable[..., None]:
    domain.verify()
    FeatureMap(basis, np.array(domain.examples))  # Which tries the basis.
    return kernel(make_rollouts(domain, basis))


_remembered = lru_cache(4)(_prepared)


def roll_out(domain: Domain, policy: Policy, keys: np.ndarray, horizon: int) -> np.ndarray:
    """The rows named above, with a column for each key."""
    out = np.empty((STATE + len(domain.state_names) + len(domain.tracked), len(keys)))
    # A plug-in may have been edited since the last call, so only built-in parts are remembered.
    prepare = _remembered if domain.built_in and policy.basis.recipe else _prepared
    rollouts, w = prepare(domain, policy.basis), policy.contrasts()
    # Python sees Ctrl-C only between calls.
    batch = LANES * max(1, 100_000 // horizon)
    for base in range(0, len(keys), batch):
        part = np.empty((len(out), len(keys[base : base + batch])))
        rollouts(w, keys[base : base + batch], horizon, part)
        out[:, base : base + batch] = part
    for i in np.flatnonzero(out[FATE] == FAULTY)[:1]:
        state = tuple(out[STATE:, i][: len(domain.state_names)].tolist())
        explain_failure(domain, policy, state, keys[i], int(out[STEPS, i]))
    return out


def explain_failure(
    domain: Domain, policy: Policy | None, state: tuple[float, ...], key: np.uint64, t: int
) -> NoReturn:
    """Take step `t` of an episode again in plain Python, to say which line made it not finite."""
    noise = make_noise(domain.draws)
    with np.errstate(over="ignore"):
        first, u = noise(key, 0, 0), noise(key, t, 0)
    for sampling in (False, True):
        domain.start(first, sampling=sampling)
    if policy:
        policy.basis.check(state)
    for action in range(domain.n_actions):
        domain.advance(state, action, u)
    raise InputError(f"Step {t} from the state {state} gave NaN or a number too large to hold.")
