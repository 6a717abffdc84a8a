"""The rollout kernel. It serves every domain and compiled policy, with a lane for each rollout."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..domains.domain import Domain
from ..jit import KernelError, packs
from ..jit.primitives import BLOCK, UNROLL, each_lane, fma, from_bits, store, table, to_bits
from ..kernels.choice import Choose
from ..kernels.lanes import LANES, PITCH
from ..policies.policy import Policy
from . import dynamics, stepwise
from .audit import Visits, audit, explain_failure, is_built_in
from .noise import make_explore, make_noise
from .plan import EpisodePlan, Numbers, Totals, kept_kernel, numbers_of

# Rows of the table of lanes. The state is followed by what the domain tracks, then by the
# state before the last step, if that is kept, and then by the lane's own weights or parameters.
STEPS, RETURN, DISCOUNTED, FATE, OWNER, KEY, ACTION, CHECK, STATE = range(9)
# The values of the row FATE. FAULTY is NaN, so it must be tested with `isnan`.
RUNNING, TERMINATED, FAULTY = 0.0, 1.0, math.nan
# Below this, the discount's power is taken as 0. It would soon be subnormal, and arithmetic on such
# numbers is slow.
_NEGLIGIBLE = 1e-280
# The audit is given one lane at steps 1, 2, 4 and so on up to the horizon, which takes at most
# _TIMED rows. It also gets the last step of _ENDED rollouts that terminated.
_TIMED, _ENDED = 36, 4
_HELD = 4096  # The longest array of `Numbers` that is copied to the stack, which is small.
# Each lane may have weights of its own, up to _LANE_WEIGHTS. If they are many, fewer lanes are
# used, so that all stay in the first cache.
_LANE_WEIGHTS, _FEW_LANES = 256, 32
# Rollouts run in batches. Those of a batch all pause at _FIRST_PAUSE steps, and then at _PAUSES
# times as many, again and again, so that the survivors can fill the lanes.
_BATCH, _FIRST_PAUSE, _PAUSES = 64 * LANES, 32, 4
_STEPS_PER_CALL = 100_000  # Of each lane. Python can see Ctrl-C only between calls of the kernel.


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
    `mixed` has that of the weights and of the policy's parameters, if each lane has its own.
    """

    exploring: bool = False
    discounting: bool = False
    single: bool = False
    watched: bool = False
    held: tuple[int, ...] = (0, 0, 0)
    mixed: tuple[int, ...] = (0, 0)


def make_rollouts(domain: Domain, variant: Variant, choose: Choose) -> Callable[..., None]:
    """`rollouts(settings, first, running, start, stop, out, seen)` runs from one step to another.

    Row r of `out` is for rollout number `first` + r, and `running` lists the rows to work on.
    If the rollouts are watched, `seen` gets rows to audit, and the row of one that has ended has
    the state from which its last step was taken.
    """
    reset, step = dynamics.make_begin(domain, "reset"), dynamics.make_step(domain)
    mask, track = dynamics.make_mask(domain), dynamics.make_track(domain)
    noise, explore = make_noise(domain.draws), make_explore(domain.n_actions, domain.masked)
    dimension, n_actions, initial = len(domain.state_names), domain.n_actions, domain.tracked
    exploring, discounting, single, watched, (n_weights, n_own, n_domain), mixed = variant
    (lane_weights, lane_own), is_mixed = mixed, any(mixed)
    TRACKED, width = STATE + dimension, STATE + dimension + len(initial)
    # Unless it is watched, a step overwrites the state that it starts from.
    BEFORE, kept = (width, dimension) if watched else (STATE, 0)
    WEIGHTS = width + kept
    height = WEIGHTS + lane_weights + lane_own
    for_lanes: Callable[..., bool] = _first_lane if single else each_lane
    lanes, pitch, block = (1, 1, 1) if single else (LANES, PITCH, BLOCK)
    if lane_weights > UNROLL:
        lanes = pitch = _FEW_LANES
    # A plug-in's step may be undefined for the action of a lane that is at fault.
    guarded = domain.masked

    def decide(i: int, z: np.ndarray, w: Any, own: Any, p: Any, t: int, epsilon: float) -> None:
        """Choose the action of lane i. `own` is the policy's parameters, and `p` the domain's."""
        state, legal = z[STATE:, i], table(1, n_actions)[0]
        check = track(z[TRACKED:, i], state, t, p) + mask(state, legal, p)
        if lane_weights:
            action, chosen = choose(state, z[WEIGHTS:, i], own, legal)
        elif lane_own:
            mine = table(1, lane_own)[0]
            for k in range(lane_own):
                mine[k] = z[WEIGHTS + k, i]
            action, chosen = choose(state, w, mine, legal)
        else:
            action, chosen = choose(state, w, own, legal)
        if exploring:
            action = explore(np.uint64(to_bits(z[KEY, i])), t + 1, action, legal, epsilon)[0]
        z[ACTION, i], z[CHECK, i] = from_bits(action), check + chosen

    def advance(i: int, z: np.ndarray, p: np.ndarray, t: int, weight: float) -> None:
        for d in range(kept):
            z[BEFORE + d, i] = z[STATE + d, i]
        if guarded and not abs(z[CHECK, i]) < math.inf:
            z[FATE, i] = FAULTY
            return
        # The clamp lets LLVM drop the bounds checks of a plug-in's tables of actions.
        action = min(max(to_bits(z[ACTION, i]), 0), n_actions - 1)
        u = noise(np.uint64(to_bits(z[KEY, i])), t + 1, 0)
        reward, terminated, check = step(z[BEFORE:, i], action, u, z[STATE:, i], p)
        # 0 times a check is 0 if the check is finite and NaN if not, so this sets FAULTY without a
        # branch.
        z[FATE, i] = fma(0.0, z[CHECK, i] + check, TERMINATED if terminated else RUNNING)
        z[RETURN, i] += reward
        if discounting:
            z[DISCOUNTED, i] += weight * reward

    def begin(i: int, z: np.ndarray, key: Any, starts: np.ndarray, row: int, p: Any) -> None:
        z[RETURN, i], z[DISCOUNTED, i], z[FATE, i] = 0.0, 0.0, RUNNING
        z[KEY, i], z[ACTION, i] = from_bits(key), 0.0
        store(z[TRACKED:, i], initial)
        if len(starts):
            for d in range(dimension):
                z[STATE + d, i] = starts[row, d]
        else:
            reset(key, starts, z[STATE:, i], p)
        for d in range(kept):
            z[BEFORE + d, i] = z[STATE + d, i]
        for d in range(dimension):
            z[FATE, i] = z[FATE, i] if math.isfinite(z[STATE + d, i]) else FAULTY

    def spare(live: int) -> range:
        """The lanes that fill the last block. They repeat lane 0, so that `step` is defined."""
        return range(live, -(-live // block) * block)

    def retire(z: np.ndarray, live: int, t: int, stop: int, horizon: int, out: np.ndarray) -> int:
        """Move the rollouts that end or pause to `out`, pack the rest, and count them."""
        for i in range(live - 1, -1, -1):
            if t == stop or z[FATE, i] != RUNNING:
                live, row = live - 1, out[int(z[OWNER, i])]
                _copy(z[:, i], row)
                row[STEPS] = t
                if t == horizon or z[FATE, i] != RUNNING:
                    for d in range(kept):
                        row[STATE + d] = z[BEFORE + d, i]
                for k in range(height if i < live else 0):
                    z[k, np.uint64(i)] = z[k, np.uint64(live)]
        for i in spare(live):  # They take the action of lane 0, so any weights will do.
            for k in range(WEIGHTS + lane_own):
                z[k, np.uint64(i)] = z[k, 0]
        return live

    def some_finished(z: np.ndarray, live: int) -> bool:
        fates = packs.load_part(z, FATE * pitch, block)
        for i in range(block, live, block):
            fates = packs.either(fates, packs.load_part(z, FATE * pitch + i, block))
        return packs.total(fates) != RUNNING

    def rollouts(
        settings: Any, first: int, running: np.ndarray, start: int, stop: int, out: Any, seen: Any
    ) -> None:
        (weights, owns, p), keys, starts, horizon, epsilon, discount = settings
        z, done, first_weight, first_due, first_slot = table(height, pitch), 0, 1.0, 1, 0
        for k in range(WEIGHTS, WEIGHTS + lane_weights):
            for i in range(lanes):
                z[k, i] = 0.0
        for _ in range(start if discounting else 0):
            first_weight = first_weight * discount if first_weight > _NEGLIGIBLE else 0.0
        while first_due <= start:
            first_due, first_slot = min(2 * first_due, horizon), first_slot + 1
        # LLVM knows that no step changes these copies, so it spreads a number over a vector once
        # and not in every step. It also knows that every lane may read them, even under an `if`.
        if n_domain:
            p, given = table(1, n_domain)[0], p
            _copy(given, p)
        while done < len(running):
            # For a plain 0, Numba would compile each function that is passed `live` twice.
            live, policy = int(np.int64(0)), (first + running[done]) // len(keys)
            w, own = weights[min(policy, len(weights) - 1)], owns[min(policy, len(owns) - 1)]
            if n_weights:
                w, given = table(1, n_weights)[0], w
                _copy(given, w)
            if n_own:
                own, given = table(1, n_own)[0], own
                _copy(given, own)
            while live < lanes and done < len(running):
                row = running[done]
                its_policy, number = divmod(first + row, len(keys))
                if its_policy != policy and not is_mixed:
                    break
                if start:
                    for k in range(width):
                        z[k, live] = out[row, k]
                else:
                    begin(live, z, keys[number], starts, number, p)
                for k in range(lane_weights):
                    z[WEIGHTS + k, live] = weights[its_policy, k]
                for k in range(lane_own):
                    z[WEIGHTS + k, live] = owns[its_policy, k]
                z[OWNER, live], live, done = row, live + 1, done + 1
            t, weight, due, slot, stale = start, first_weight, first_due, first_slot, True
            while True:
                if stale or t == stop or some_finished(z, live):
                    live = retire(z, live, t, stop, horizon, out)
                    if live == 0:
                        break
                stale = for_lanes(decide, live, (z, w, own, p, t, epsilon))
                # A policy that runs as scalar code has left the spare lanes without an action, but
                # a vectorised step will read them.
                for i in spare(live):
                    z[ACTION, i], z[CHECK, i] = z[ACTION, 0], z[CHECK, 0]
                if watched and t + 1 == due:
                    for k in range(width):
                        seen[slot, k] = z[k, np.uint64(slot % live)]
                    seen[slot, STEPS] = due
                    due, slot = min(2 * due, horizon), slot + 1
                stale |= for_lanes(advance, live, (z, p, t, weight))
                t, weight = t + 1, weight * discount if weight > _NEGLIGIBLE else 0.0

    return rollouts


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
    count, tracked = len(plan.keys) * len(policies), STATE + len(domain.state_names)
    width = tracked + len(domain.tracked)
    totals, longest = np.empty((OWNER + len(domain.tracked), count)), -1.0
    for first in range(0, count, _BATCH):
        part = slice(first, first + _BATCH)
        out, seen = np.empty((min(count - first, _BATCH), width)), np.zeros((_TIMED, width))
        try:
            faulty = _run_batch(partial(run, settings, first), plan, any(variant.mixed), out, seen)
        except KernelError:
            _alone(domain, plan, policies)
            stepwise.roll_out(
                domain, plan.part(part)
            )  # It adds the step and the state to the error.
            raise
        if len(faulty):
            _alone(domain, plan, policies)
            if not variant.watched:
                return roll_out(domain, plan, policies, watched=True)
            visits: Any = _visits(out[faulty], tracked)
            explain_failure(domain, plan, *(column[0] for column in visits))
        totals[:OWNER, part], totals[OWNER:, part] = out.T[:OWNER], out.T[tracked:]
        if variant.watched and (steps := totals[STEPS, part].max()) > longest:
            longest, audited = steps, (first, out, seen)
    if variant.watched and audits.are_due(count, int(longest)):
        _audit_batch(domain, plan, policies, *audited)
        audits.passed(count, int(longest))
    steps, terminated = totals[STEPS].astype(np.int64), totals[FATE] == TERMINATED
    return Totals(steps, totals[RETURN], totals[DISCOUNTED], terminated, totals[OWNER:])


def _variant(plan: EpisodePlan, numbers: Numbers, watched: bool) -> Variant:
    """Policies share the lanes if one alone would not fill them, and their numbers are few."""
    n_weights, n_own, n_domain = (array.shape[-1] for array in numbers)
    if isinstance(plan.policy, Policy):
        basis = plan.policy.basis
        in_lanes = not (basis.active or basis.together) and basis.size <= UNROLL
        can_mix, mixed = (
            in_lanes and len(numbers.w) > 1 and n_weights <= _LANE_WEIGHTS,
            (n_weights, 0),
        )
    else:
        can_mix, mixed = len(numbers.of_policies) > 1 and n_own <= UNROLL, (0, n_own)
    if not can_mix or len(plan.keys) >= LANES:
        mixed = 0, 0
    shared = n_weights - mixed[0], n_own - mixed[1], n_domain
    held = tuple(length if length <= _HELD else 0 for length in shared)
    single = len(plan.keys) == 1 and not any(mixed)
    return Variant(plan.chance > 0, plan.discount is not None, single, watched, held, mixed)


def _run_batch(
    run: Callable[..., None], plan: EpisodePlan, mixed: bool, out: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Fill `out`, unless some of its rows turn out faulty. Returns the indices of those."""
    running, t = np.arange(len(out)), 0
    while True:
        pauses = len(running) > _FEW_LANES and (mixed or len(plan.keys) > LANES)
        stop = min(max(_PAUSES * t, _FIRST_PAUSE), plan.horizon) if pauses else plan.horizon
        length = LANES * max(_STEPS_PER_CALL // (stop - t), 1)
        for begin in range(0, len(running), length):
            run(running[begin : begin + length], t, stop, out, seen)
        fates = out[:, FATE]
        faulty, running, t = np.isnan(fates).nonzero()[0], (fates == RUNNING).nonzero()[0], stop
        if len(faulty) or not len(running) or t == plan.horizon:
            return faulty


def _alone(domain: Domain, plan: EpisodePlan, policies: Sequence[Any]) -> None:
    """If there are several policies, run each by itself, so that the one at fault explains it."""
    for policy in policies if len(policies) > 1 else ():
        roll_out(domain, plan, [policy])


def _audit_batch(
    domain: Domain, plan: EpisodePlan, policies: Sequence[Any], first: int, out: Any, seen: Any
) -> None:
    ended = out[out[:, FATE] == TERMINATED]
    rows = np.vstack([seen[seen[:, STEPS] > 0], ended[np.argsort(ended[:, STEPS])[-_ENDED:]]])
    # A rule is asked only in states that it met itself. Elsewhere its action may not be legal.
    owners = (first + rows[:, OWNER].astype(np.int64)) // len(plan.keys)
    for owner in np.unique(owners):
        visits = _visits(rows[owners == owner], STATE + len(domain.state_names))
        audit(domain, plan._replace(policy=policies[owner]), visits)


def _visits(rows: np.ndarray, tracked: int) -> Visits:
    """The step that each of these rollouts was about to take, or took last."""
    return Visits(
        rows[:, STATE:tracked].copy(),
        rows[:, ACTION].copy().view(np.int64),
        rows[:, KEY].copy().view(np.uint64),
        rows[:, STEPS].astype(np.int64),
        rows[:, tracked:].copy(),
    )
