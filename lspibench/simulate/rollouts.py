"""The rollout kernel. It serves every domain and compiled policy, with a lane for each rollout.

When a rollout ends, the next one takes its lane. So the lanes share a clock `t`, and each knows
when its own rollout began.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..bases.basis import Basis
from ..common.streams import delayed
from ..domains.domain import Domain
from ..jit import KernelError, packs
from ..jit.primitives import BLOCK, UNROLL, each_lane, fma, from_bits, store, table, to_bits
from ..kernels.choice import Choose
from ..kernels.lanes import LANES, PITCH
from ..policies.policy import Policy
from . import dynamics, stepwise
from .audit import Visits, audit, explain_failure, is_built_in
from .noise import EXPLORING_DRAWS, make_explore, make_noise
from .plan import EpisodePlan, Numbers, Totals, kept_kernel, numbers_of

# Rows of the table of lanes. NOISE and CHANCE are the rollout's key, delayed until it BEGAN. The
# state is followed by what the domain tracks, then by the state before the last step, if that is
# kept, and then by the lane's own weights or parameters.
BEGAN, RETURN, DISCOUNTED, FATE, NUMBER, POWER, NOISE, CHANCE, ACTION, CHECK, STATE = range(11)
# The totals of a rollout are the rows before NUMBER and what it tracked. In place of BEGAN, they
# have the number of steps.
STEPS = BEGAN
# The values of the row FATE. FAULTY is NaN, so it must be tested with `isnan`.
RUNNING, CUT, TERMINATED, VACANT, FAULTY = 0.0, 1.0, 2.0, 3.0, math.nan
# Below this, the discount's power is taken as 0. It would soon be subnormal, and arithmetic on such
# numbers is slow.
_NEGLIGIBLE = 1e-280
# The audit is given the last step of _ENDED long rollouts of each fate, and a step at each of the
# times 1, 2, 4 and so on, which are at most _TIMED.
_ENDED, _TIMED = 4, 40
_HELD = 4096  # The longest array of `Numbers` that is copied to the stack, which is small.
# Each lane may have weights of its own, up to _LANE_WEIGHTS. If they are many, only FEW_LANES are
# used, so that all stay in the first cache. Fewer rollouts than that leave the processor waiting.
_LANE_WEIGHTS, FEW_LANES = 256, 32
# After this time, a call of the kernel begins no rollout. Python sees Ctrl-C only between calls.
_STEPS_PER_CALL = 100_000


class Settings(NamedTuple):
    """The arguments of the kernel that all its calls share.

    Each policy has a rollout for each of the `keys`, and rollouts are numbered policy by policy.
    `starts` has a row for each key, or none.
    """

    numbers: Numbers
    keys: np.ndarray
    starts: np.ndarray
    horizon: int
    epsilon: float
    discount: float


class Variant(NamedTuple):
    """What a kernel is compiled for.

    A `single` rollout is quicker in scalar code. A `watched` one keeps the state before each step,
    for the audit and for the explanation of a fault. That makes it up to a tenth slower.
    `held` has the length of each of the `Numbers` that it copies to its stack, and otherwise 0.
    `mixed` is that of the weights if each lane has its own, and otherwise 0.
    """

    exploring: bool = False
    discounting: bool = False
    single: bool = False
    watched: bool = False
    held: tuple[int, ...] = (0, 0, 0)
    mixed: int = 0


def make_rollouts(domain: Domain, variant: Variant, choose: Choose) -> Callable[..., int]:
    """`rollouts(settings, first, totals, seen)` fills columns of `totals`, from `first` on.

    It returns the next column to fill. If the rollouts are watched, `seen` gets steps to audit.
    After a fault it returns -1, and the last row of `seen` has the step that was at fault.
    """
    reset, step = dynamics.make_begin(domain, "reset"), dynamics.make_step(domain)
    mask, track = dynamics.make_mask(domain), dynamics.make_track(domain)
    draws, explore = domain.draws, make_explore(domain.n_actions, domain.masked)
    noise = make_noise(draws)
    dimension, n_actions, initial = len(domain.state_names), domain.n_actions, domain.tracked
    exploring, discounting, single, watched, (n_weights, n_own, n_domain), lane_weights = variant
    TRACKED, width = STATE + dimension, STATE + dimension + len(initial)
    # Unless it is watched, a step overwrites the state that it starts from.
    BEFORE, kept = (width, dimension) if watched else (STATE, 0)
    WEIGHTS = width + kept
    height = WEIGHTS + lane_weights
    for_lanes: Callable[..., bool] = _first_lane if single else each_lane
    lanes, block = (1, 1) if single else (_lanes(lane_weights), BLOCK)
    pitch = PITCH if lanes == LANES else lanes
    # A plug-in's step may be undefined for the action of a lane that is at fault.
    guarded = domain.masked

    def decide(i: int, z: np.ndarray, w: Any, own: Any, p: Any, t: int, epsilon: float) -> None:
        """Choose the action of lane i. `own` is the basis's parameters, and `p` the domain's."""
        state, legal = z[STATE:, i], table(1, n_actions)[0]
        check = track(z[TRACKED:, i], state, t - z[BEGAN, i], p) + mask(state, legal, p)
        if lane_weights > UNROLL:
            action, chosen = choose(state, z[WEIGHTS:, i], own, legal)
        elif lane_weights:
            mine = table(1, lane_weights)[0]  # A rule takes its parameters end to end.
            for k in range(lane_weights):
                mine[k] = z[WEIGHTS + k, i]
            action, chosen = choose(state, mine, own, legal)
        else:
            action, chosen = choose(state, w, own, legal)
        if exploring:
            action = explore(np.uint64(to_bits(z[CHANCE, i])), t + 1, action, legal, epsilon)[0]
        z[ACTION, i], z[CHECK, i] = from_bits(action), check + chosen

    def advance(i: int, z: np.ndarray, p: Any, t: int, latest: float, discount: float) -> None:
        """Take the step of lane i. A rollout that began at `latest` has then run out of time."""
        for d in range(kept):
            z[BEFORE + d, i] = z[STATE + d, i]
        if guarded and not abs(z[CHECK, i]) < math.inf:
            z[FATE, i] = FAULTY
            return
        # The clamp lets LLVM drop the bounds checks of a plug-in's tables of actions.
        action = min(max(to_bits(z[ACTION, i]), 0), n_actions - 1)
        u = noise(np.uint64(to_bits(z[NOISE, i])), t + 1, 0)
        reward, terminated, check = step(z[BEFORE:, i], action, u, z[STATE:, i], p)
        fate = TERMINATED if terminated else CUT if z[BEGAN, i] == latest else RUNNING
        # 0 times a check is 0 if the check is finite and NaN if not, so this sets FAULTY without a
        # branch.
        z[FATE, i] = fma(0.0, z[CHECK, i] + check, fate)
        z[RETURN, i] += reward
        if discounting:
            power = z[POWER, i]
            z[DISCOUNTED, i] += power * reward
            z[POWER, i] = power * discount if power > _NEGLIGIBLE else 0.0

    def begin(i: int, z: np.ndarray, t: int, key: Any, starts: Any, row: int, p: Any) -> None:
        z[BEGAN, i], z[RETURN, i], z[DISCOUNTED, i], z[POWER, i], z[ACTION, i] = t, 0, 0, 1, 0
        z[NOISE, i] = from_bits(delayed(key, t * draws))
        z[CHANCE, i] = from_bits(delayed(key, t * EXPLORING_DRAWS))
        store(z[TRACKED:, i], initial)
        if len(starts):
            for d in range(dimension):
                z[STATE + d, i] = starts[row, d]
        else:
            reset(key, starts, z[STATE:, i], p)
        check = 0.0
        for d in range(dimension):
            check += 0.0 * z[STATE + d, i]
        for d in range(kept):
            z[BEFORE + d, i] = z[STATE + d, i]
        z[FATE, i] = check + RUNNING

    def spare(live: int) -> range:
        """The lanes that fill the last block. They repeat lane 0, so that `step` is defined."""
        return range(live, -(-live // block) * block)

    def note(i: int, z: np.ndarray, steps: float, row: np.ndarray) -> None:
        """Copy a lane to a row of `seen`, with the state from which its last step was taken."""
        for k in range(width):
            row[k] = z[k, i]
        for d in range(kept):
            row[STATE + d] = z[BEFORE + d, i]
        row[STEPS] = steps

    def finish(i: int, z: np.ndarray, t: int, totals: np.ndarray, seen: np.ndarray) -> None:
        number, steps = np.uint64(z[NUMBER, i]), t - z[BEGAN, i]
        for k in range(NUMBER):
            totals[k, number] = steps if k == STEPS else z[k, i]
        for k in range(width - TRACKED):
            totals[NUMBER + k, number] = z[TRACKED + k, i]
        if watched:
            slot = _TIMED + int(z[FATE, i] - CUT) * _ENDED + int(z[NUMBER, i]) % _ENDED
            if steps > seen[slot, STEPS]:
                note(i, z, steps, seen[slot])

    def some_finished(z: np.ndarray, live: int) -> bool:
        fates = packs.load_part(z, FATE * pitch, block)
        for i in range(block, live, block):
            fates = packs.either(fates, packs.load_part(z, FATE * pitch + i, block))
        return packs.total(fates) != RUNNING

    def rollouts(settings: Any, first: int, totals: np.ndarray, seen: np.ndarray) -> int:
        (weights, own, p), keys, starts, horizon, epsilon, discount = settings
        # For a plain 0, Numba would compile each function that is passed `t` twice.
        z, t, slot = table(height, pitch), int(np.int64(0)), 0
        policy, key = divmod(first, len(keys))
        # LLVM knows that no step changes these copies, so it spreads a number over a vector once
        # and not in every step. It also knows that every lane may read them, even under an `if`.
        if n_domain:
            p, given = table(1, n_domain)[0], p
            _copy(given, p)
        if n_own:
            own, given = table(1, n_own)[0], own
            _copy(given, own)
        while first < totals.shape[1] and t < _STEPS_PER_CALL:
            w, end = weights[policy], totals.shape[1] if lane_weights else (policy + 1) * len(keys)
            if n_weights:
                w, given = table(1, n_weights)[0], w
                _copy(given, w)
            live, stale = min(lanes, end - first), True
            for lane in range(lanes):
                z[FATE, lane] = VACANT
            while True:
                if stale or some_finished(z, live):
                    for base in range((live - 1) // block * block, -1, -block):
                        if packs.total(packs.load_part(z, FATE * pitch + base, block)) == RUNNING:
                            continue
                        for lane in range(min(base + block, live) - 1, base - 1, -1):
                            i: Any = np.uint64(lane)
                            while z[FATE, i] != RUNNING:
                                if math.isnan(z[FATE, i]):
                                    note(i, z, t - z[BEGAN, i], seen[-1])
                                    return -1
                                if z[FATE, i] != VACANT:
                                    finish(i, z, t, totals, seen)
                                if first == end or t >= _STEPS_PER_CALL:
                                    live -= 1
                                    for k in range(height):
                                        z[k, i] = z[k, np.uint64(live)]
                                    break
                                begin(i, z, t, keys[key], starts, key, p)
                                for k in range(lane_weights):
                                    z[WEIGHTS + k, i] = weights[policy, k]
                                z[NUMBER, i], first, key = first, first + 1, key + 1
                                if key == len(keys):
                                    policy, key = policy + 1, 0
                    if live == 0:
                        break
                    for j in spare(live):
                        for k in range(height):
                            z[k, np.uint64(j)] = z[k, 0]
                stale = for_lanes(decide, live, (z, w, own, p, t, epsilon))
                # A policy that runs as scalar code has left the spare lanes without an action, but
                # a vectorised step will read them.
                for j in spare(live):
                    z[ACTION, j], z[CHECK, j] = z[ACTION, 0], z[CHECK, 0]
                latest = float(t + 1 - horizon)
                stale |= for_lanes(advance, live, (z, p, t, latest, discount))
                t += 1
                if watched and t == 1 << slot:
                    i = np.uint64(slot % live)
                    note(i, z, t - z[BEGAN, i], seen[slot])
                    slot += 1
        return first

    return rollouts


def _lanes(lane_weights: int) -> int:
    return FEW_LANES if lane_weights > UNROLL else LANES


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(target)):
        target[k] = source[k]


def _first_lane(body: Callable[..., None], count: int, args: tuple[Any, ...]) -> bool:
    body(0, *args)
    return False


def roll_out(
    domain: Domain, plan: EpisodePlan, policies: Sequence[Any], watched: bool = False
) -> Totals:
    """The plan's rollouts under each of some policies that share a kernel, policy by policy.

    Built-in parts need no audit, so they are `watched` only in a second run, after a fault.
    """
    plan, numbers = plan._replace(policy=policies[0]), numbers_of(domain, policies)
    variant = _variant(plan, numbers, watched or not is_built_in(domain, plan.policy))
    run, audits = kept_kernel(domain, plan, variant, partial(make_rollouts, domain, variant))
    starts = np.empty((0, 2)) if plan.starts is None else plan.starts
    settings = Settings(numbers, plan.keys, starts, plan.horizon, plan.chance, plan.discount or 0.0)
    count, first, n_tracked = len(plan.keys) * len(policies), 0, len(domain.tracked)
    totals = np.zeros((NUMBER + n_tracked, count))
    seen = np.zeros((_TIMED + 2 * _ENDED + 1, STATE + len(domain.state_names) + n_tracked))
    while 0 <= first < count:
        try:
            first = run(settings, first, totals, seen)
        except KernelError:
            # A kernel knows the line of an error. This adds the step and the state.
            under_way = np.flatnonzero(totals[STEPS] == 0)[:LANES]
            for own, _, keys in _by_policy(plan, policies, under_way):
                stepwise.roll_out(domain, own.part(keys))
            raise
    if first < 0 and not variant.watched:
        return roll_out(domain, plan, policies, watched=True)
    if first < 0:
        own, visits = next(_visits(domain, plan, policies, seen[-1:]))
        explain_failure(domain, own, *(column[0] for column in visits))
    steps = totals[STEPS].astype(np.int64)
    if variant.watched and audits.are_due(count, longest := int(steps.max())):
        # A rule is asked only in states that it met itself. Elsewhere its action may not be legal.
        for own, visits in _visits(domain, plan, policies, seen[seen[:, STEPS] > 0]):
            audit(domain, own, visits)
        audits.passed(count, longest)
    terminated = totals[FATE] == TERMINATED
    return Totals(steps, totals[RETURN], totals[DISCOUNTED], terminated, totals[NUMBER:])


def fits_in_lanes(basis: Basis, n_actions: int) -> bool:
    """Whether each lane can have its own weights for this basis."""
    n_weights = basis.blocks(n_actions) * packs.padded(basis.size) + packs.padded(n_actions)
    is_narrow = basis.size <= UNROLL and not (basis.active or basis.together or basis.batched)
    return is_narrow and n_weights <= _LANE_WEIGHTS


def _variant(plan: EpisodePlan, numbers: Numbers, watched: bool) -> Variant:
    """Policies share the lanes if one alone would not fill them, and their numbers are few."""
    n_weights, n_own, n_domain = (array.shape[-1] for array in numbers)
    policy, is_few = plan.policy, len(numbers.w) > 1 and len(plan.keys) < _lanes(n_weights)
    if isinstance(policy, Policy):
        mixed = n_weights if is_few and fits_in_lanes(policy.basis, policy.n_actions) else 0
    else:
        mixed = n_weights if is_few and n_weights <= UNROLL else 0
    held = tuple(n if n <= _HELD else 0 for n in (n_weights - mixed, n_own, n_domain))
    single = len(plan.keys) == 1 and not mixed
    return Variant(plan.chance > 0, plan.discount is not None, single, watched, held, mixed)


def _by_policy(
    plan: EpisodePlan, policies: Sequence[Any], numbers: np.ndarray
) -> Iterator[tuple[EpisodePlan, np.ndarray, np.ndarray]]:
    """For each policy among these rollouts: its plan, which of them are its own, and their keys."""
    owners, keys = np.divmod(numbers, len(plan.keys))
    for owner in np.unique(owners):
        yield plan._replace(policy=policies[owner]), owners == owner, keys[owners == owner]


def _visits(
    domain: Domain, plan: EpisodePlan, policies: Sequence[Any], seen: np.ndarray
) -> Iterator[tuple[EpisodePlan, Any]]:
    """The steps in some rows of `seen`, policy by policy."""
    for own, rows, keys in _by_policy(plan, policies, seen[:, NUMBER].astype(np.int64)):
        states, tracked = np.hsplit(seen[rows, STATE:], [len(domain.state_names)])
        actions, times = seen[rows, ACTION].view(np.int64), seen[rows, STEPS].astype(np.int64)
        yield own, Visits(states.copy(), actions, plan.keys[keys], times, tracked.copy())
