"""The rollout kernel. It serves every domain and compiled policy, with a lane for each rollout."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..core.basis import Basis
from ..core.domain import Domain
from ..core.policy import Policy
from ..jit import Kernel, kernel
from ..jit.primitives import copy_if, each_lane, from_bits, store, table, to_bits
from ..kernels.choice import Choose, make_greedy
from ..kernels.features import FeatureMap
from ..kernels.lanes import LANES, PITCH
from . import dynamics
from .audit import Visits, audit, explain_failure
from .noise import make_explore, make_noise
from .plan import EpisodePlan, Totals, for_kernels

# Rows of the table of lanes. What the domain tracks follows the state.
STEPS, RETURN, DISCOUNTED, FATE, OWNER, KEY, ACTION, CHECK, STATE = range(9)
RUNNING, TERMINATED, FAULTY = 1.0, 0.0, -1.0
_STRETCH = 16  # Steps between sweeps for finished lanes.
_NEGLIGIBLE = 1e-280  # A weight of a reward that went on shrinking would be subnormal, and slow.
# The audit sees a lane at steps 1, 2, 4 and so on, one at the horizon, and a few as they end.
_TIMED, _ENDED = 36, 4


class Settings(NamedTuple):
    """The arguments of the kernel that all its calls share."""

    w: np.ndarray
    horizon: int
    epsilon: float
    discount: float


def make_rollouts(
    domain: Domain, choose: Choose, exploring: bool = False, discounting: bool = False
) -> Callable[..., None]:
    """`rollouts(settings, keys, starts, out, seen)` fills a column of `out` for each of the keys.

    `starts` has a row for each key, or none. `seen` gets columns to audit.
    """
    reset, step = dynamics.make_begin(domain, "reset"), dynamics.make_step(domain)
    mask, track = dynamics.make_mask(domain), dynamics.make_track(domain)
    noise, explore = make_noise(domain.draws), make_explore(domain.n_actions, domain.masked)
    dimension, n_actions, initial = len(domain.state_names), domain.n_actions, domain.tracked
    TRACKED, height = STATE + dimension, STATE + dimension + len(initial)
    # A plug-in's step may be undefined for the action of a lane that is at fault.
    guarded = domain.masked

    def decide(i: int, z: np.ndarray, w: np.ndarray, t: int, epsilon: float) -> None:
        state, running, legal = z[STATE:, i], z[FATE, i] > 0, table(1, n_actions)[0]
        check = track(z[TRACKED:, i], state, t, running) + mask(state, legal)
        action, chosen = choose(state, w, legal)
        if exploring:
            action = explore(np.uint64(to_bits(z[KEY, i])), t + 1, action, legal, epsilon)[0]
        z[STEPS, i] += 1.0 if running else 0.0
        z[ACTION, i], z[CHECK, i] = from_bits(action), check + chosen

    def advance(i: int, z: np.ndarray, t: int, weight: float) -> None:
        running, following = z[FATE, i] > 0, table(1, dimension)[0]
        if guarded and not abs(z[CHECK, i]) < math.inf:
            z[FATE, i] = FAULTY if running else z[FATE, i]
            return
        # The clamp lets LLVM drop the bounds checks of a plug-in's tables of actions.
        action = min(max(to_bits(z[ACTION, i]), 0), n_actions - 1)
        u = noise(np.uint64(to_bits(z[KEY, i])), t + 1, 0)
        reward, terminated, check = step(z[STATE:, i], action, u, following)
        sound = abs(z[CHECK, i] + check) < math.inf
        fate = (TERMINATED if terminated else RUNNING) if sound else FAULTY
        fate = fate if running else z[FATE, i]
        # A finished lane keeps its last live state: `step` may be undefined past the end.
        copy_if(fate > 0, z[STATE:, i], following, dimension)
        z[RETURN, i] += reward if running else 0.0
        if discounting:
            z[DISCOUNTED, i] += weight * reward if running else 0.0
        z[FATE, i] = fate

    def begin(i: int, z: np.ndarray, key: Any, starts: np.ndarray, owner: int) -> None:
        z[STEPS, i], z[RETURN, i], z[DISCOUNTED, i], z[FATE, i] = 0.0, 0.0, 0.0, RUNNING
        z[OWNER, i], z[KEY, i] = owner, from_bits(key)
        store(z[TRACKED:, i], initial)
        if len(starts):
            for d in range(dimension):
                z[STATE + d, i] = starts[owner, d]
        else:
            reset(key, starts, z[STATE:, i])
        for d in range(dimension):
            z[FATE, i] = z[FATE, i] if math.isfinite(z[STATE + d, i]) else FAULTY

    def copy(source: np.ndarray, i: int, target: np.ndarray, j: int) -> None:
        for row in range(len(target)):
            target[row, j] = source[row, i]

    def rollouts(
        settings: Any, keys: np.ndarray, starts: np.ndarray, out: np.ndarray, seen: np.ndarray
    ) -> None:
        (w, horizon, epsilon, discount), z = settings, table(height, PITCH)
        for base in range(0, keys.size, LANES):
            live, t, weight, due, slot = min(LANES, keys.size - base), 0, 1.0, 1, 0
            for i in range(LANES):  # Spare lanes repeat the last rollout.
                owner = base + min(i, live - 1)
                begin(i, z, keys[owner], starts, owner)
            while live:
                for _ in range(min(_STRETCH, horizon - t)):
                    each_lane(decide, live, (z, w, t, epsilon))
                    if t + 1 == due:
                        copy(z, slot % live, seen, slot)
                        due, slot = min(2 * due, horizon), slot + 1
                    each_lane(advance, live, (z, t, weight))
                    t, weight = t + 1, weight * discount if weight > _NEGLIGIBLE else 0.0
                for i in range(live - 1, -1, -1):  # Retire the finished, and pack the rest.
                    if t >= horizon or z[FATE, i] != RUNNING:
                        live -= 1
                        copy(z, i, out, int(z[OWNER, i]))
                        for row in range(height):
                            z[row, i] = z[row, live]

    return rollouts


def roll_out(domain: Domain, plan: EpisodePlan) -> Totals:
    policy, choose, w = for_kernels(domain, plan)
    rollouts = _kernel(domain, plan, choose)
    settings = Settings(w, plan.horizon, plan.chance, plan.discount or 0.0)
    count, tracked = len(plan.keys), STATE + len(domain.state_names)
    height = tracked + len(domain.tracked)
    totals, seen = np.empty((OWNER + len(domain.tracked), count)), np.zeros((height, _TIMED))
    firsts = np.empty((0, 2)) if plan.starts is None else plan.starts
    batch = LANES * max(1, min(100_000 // plan.horizon, 64))  # Python sees Ctrl-C between calls.
    for base in range(0, count, batch):
        part = slice(base, base + batch)
        keys, starts = plan.keys[part], firsts[part]
        out = np.empty((height, len(keys)))
        rollouts(settings, keys, starts, out, seen)
        faulty = out[FATE] == FAULTY
        if faulty.any():
            visits: Any = _visits(out[:, faulty], tracked)
            explain_failure(domain, plan, policy, *(column[0] for column in visits))
        totals[:OWNER, part], totals[OWNER:, part] = out[:OWNER], out[tracked:]
    ended = out[:, out[FATE] == TERMINATED]
    ended = ended[:, np.argsort(ended[STEPS])[-_ENDED:]]
    audit(domain, plan, policy, _visits(np.hstack([seen[:, seen[STEPS] > 0], ended]), tracked))
    steps, terminated = totals[STEPS].astype(np.int64), totals[FATE] == TERMINATED
    return Totals(steps, totals[RETURN], totals[DISCOUNTED], terminated, totals[OWNER:])


def _kernel(domain: Domain, plan: EpisodePlan, choose: Choose) -> Kernel:
    """Hashing a kernel's code takes milliseconds, so built-in parts keep theirs between calls.

    A plug-in may have been edited since the last call.
    """
    options = plan.chance > 0, plan.discount is not None
    if domain.built_in and isinstance(plan.policy, Policy) and plan.policy.basis.recipe:
        return _built_in_kernel(domain, plan.policy.basis, *options)
    return kernel(make_rollouts(domain, choose, *options))


@lru_cache(4)
def _built_in_kernel(domain: Domain, basis: Basis, exploring: bool, discounting: bool) -> Kernel:
    features = FeatureMap(basis, np.array(domain.examples), np.zeros(1, np.int64))
    greedy = make_greedy(features, domain.n_actions, domain.masked)
    return kernel(make_rollouts(domain, greedy, exploring, discounting))


def _visits(lanes: np.ndarray, tracked: int) -> Visits:
    """The step that each of these columns was about to take, or took last."""
    return Visits(
        lanes[STATE:tracked].T.copy(),
        lanes[ACTION].copy().view(np.int64),
        lanes[KEY].copy().view(np.uint64),
        lanes[STEPS].astype(np.int64),
        lanes[tracked:].T.copy(),
    )
