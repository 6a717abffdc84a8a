"""The rollout kernel. It serves every domain and compiled policy, with a lane for each rollout."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..bases.basis import Basis
from ..domains.domain import Domain
from ..jit import Kernel, kernel, packs
from ..jit.primitives import BLOCK, each_lane, fma, from_bits, store, table, to_bits
from ..kernels.choice import Choose, make_greedy
from ..kernels.features import FeatureMap
from ..kernels.lanes import LANES, PITCH
from ..policies.policy import Policy
from . import dynamics
from .audit import Visits, audit, explain_failure
from .noise import make_explore, make_noise
from .plan import EpisodePlan, Numbers, Totals, for_kernels, numbers_of
from .stepwise import replayed_on_error

# Rows of the table of lanes. The state is followed by what the domain tracks, and then by the
# state before the last step, if that is kept.
STEPS, RETURN, DISCOUNTED, FATE, OWNER, KEY, ACTION, CHECK, STATE = range(9)
# The values of the row FATE. FAULTY is NaN, so it must be tested with `isnan`.
RUNNING, TERMINATED, FAULTY = 0.0, 1.0, math.nan
# Below this, the discount's power is taken as 0. It would soon be subnormal, and arithmetic on such
# numbers is slow.
_NEGLIGIBLE = 1e-280
# The audit is given one lane at steps 1, 2, 4 and so on up to the horizon, which takes at most
# _TIMED columns. It also gets the last step of _ENDED rollouts that terminated.
_TIMED, _ENDED = 36, 4
_HELD = 4096  # The longest array of `Numbers` that is copied to the stack, which is small.


class Settings(NamedTuple):
    """The arguments of the kernel that all its calls share."""

    numbers: Numbers
    horizon: int
    epsilon: float
    discount: float


class Variant(NamedTuple):
    """What a kernel is compiled for.

    A `single` rollout is quicker in scalar code. A `watched` one keeps the state before each step,
    for the audit and for the explanation of a fault. That makes it up to a tenth slower.
    `held` has the length of each of the `Numbers` that it copies to its stack, and otherwise 0.
    """

    exploring: bool = False
    discounting: bool = False
    single: bool = False
    watched: bool = False
    held: tuple[int, ...] = (0, 0, 0)


def make_rollouts(domain: Domain, choose: Choose, variant: Variant) -> Callable[..., None]:
    """`rollouts(settings, keys, starts, out, seen)` fills a column of `out` for each of the keys.

    `starts` has a row for each key, or none. `seen` gets columns to audit. If the rollouts are
    watched, a column of `out` has the state from which the last step was taken.
    """
    reset, step = dynamics.make_begin(domain, "reset"), dynamics.make_step(domain)
    mask, track = dynamics.make_mask(domain), dynamics.make_track(domain)
    noise, explore = make_noise(domain.draws), make_explore(domain.n_actions, domain.masked)
    dimension, n_actions, initial = len(domain.state_names), domain.n_actions, domain.tracked
    exploring, discounting, single, watched, (n_weights, n_own, n_domain) = variant
    TRACKED = STATE + dimension
    # Unless it is watched, a step overwrites the state that it starts from.
    BEFORE, kept = (TRACKED + len(initial), dimension) if watched else (STATE, 0)
    height = TRACKED + len(initial) + kept
    for_lanes: Callable[..., None] = _first_lane if single else each_lane
    lanes, pitch, block = (1, 1, 1) if single else (LANES, PITCH, BLOCK)
    # A plug-in's step may be undefined for the action of a lane that is at fault.
    guarded = domain.masked

    def decide(i: int, z: np.ndarray, w: Any, own: Any, p: Any, t: int, epsilon: float) -> None:
        """Choose the action of lane i. `own` is the policy's parameters, and `p` the domain's."""
        state, legal = z[STATE:, i], table(1, n_actions)[0]
        check = track(z[TRACKED:, i], state, t, p) + mask(state, legal, p)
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

    def begin(i: int, z: np.ndarray, key: Any, starts: np.ndarray, owner: int, p: Any) -> None:
        z[RETURN, i], z[DISCOUNTED, i], z[FATE, i] = 0.0, 0.0, RUNNING
        z[OWNER, i], z[KEY, i], z[ACTION, i] = owner, from_bits(key), 0.0
        store(z[TRACKED:, i], initial)
        if len(starts):
            for d in range(dimension):
                z[STATE + d, i] = starts[owner, d]
        else:
            reset(key, starts, z[STATE:, i], p)
        for d in range(kept):
            z[BEFORE + d, i] = z[STATE + d, i]
        for d in range(dimension):
            z[FATE, i] = z[FATE, i] if math.isfinite(z[STATE + d, i]) else FAULTY

    def copy(source: np.ndarray, i: int, target: np.ndarray, j: int) -> None:
        for row in range(len(target)):
            target[row, j] = source[row, i]

    def spare(live: int) -> range:
        """The lanes that fill the last block. They repeat lane 0, so that `step` is defined."""
        return range(live, -(-live // block) * block)

    def retire(z: np.ndarray, live: int, t: int, everyone: bool, out: np.ndarray) -> int:
        """Move the finished rollouts to `out`, pack the rest, and count them."""
        for i in range(live - 1, -1, -1):
            if everyone or z[FATE, i] != RUNNING:
                live, owner = live - 1, int(z[OWNER, i])
                copy(z, i, out, owner)
                out[STEPS, owner] = t
                for d in range(kept):
                    out[STATE + d, owner] = z[BEFORE + d, i]
                copy(z, live, z, i)
        for i in spare(live):
            copy(z, 0, z, i)
        return live

    def some_finished(z: np.ndarray, live: int) -> bool:
        fates = packs.load_part(z, FATE * pitch, block)
        for i in range(block, live, block):
            fates = packs.either(fates, packs.load_part(z, FATE * pitch + i, block))
        return packs.total(fates) != RUNNING

    def rollouts(
        settings: Any, keys: np.ndarray, starts: np.ndarray, out: np.ndarray, seen: np.ndarray
    ) -> None:
        ((w, own, p), horizon, epsilon, discount), z = settings, table(height, pitch)
        # LLVM knows that nothing changes these copies, so it spreads a number over a vector once
        # and not in every step. It also knows that every lane may read them, even under an `if`.
        if n_weights:
            w, given = table(1, n_weights)[0], w
            _copy(given, w)
        if n_own:
            own, given = table(1, n_own)[0], own
            _copy(given, own)
        if n_domain:
            p, given = table(1, n_domain)[0], p
            _copy(given, p)
        for base in range(0, keys.size, lanes):
            live, t, weight, due, slot = min(lanes, keys.size - base), 0, 1.0, 1, 0
            for i in range(live):
                begin(i, z, keys[base + i], starts, base + i, p)
            while True:
                if t == 0 or t == horizon or some_finished(z, live):
                    live = retire(z, live, t, t == horizon, out)
                    if live == 0:
                        break
                for_lanes(decide, live, (z, w, own, p, t, epsilon))
                # A policy that runs as scalar code has left the spare lanes without an action, but
                # a vectorised step will read them.
                for i in spare(live):
                    z[ACTION, i], z[CHECK, i] = z[ACTION, 0], z[CHECK, 0]
                if t + 1 == due:
                    copy(z, slot % live, seen, slot)
                    seen[STEPS, slot] = due
                    due, slot = min(2 * due, horizon), slot + 1
                for_lanes(advance, live, (z, p, t, weight))
                t, weight = t + 1, weight * discount if weight > _NEGLIGIBLE else 0.0

    return rollouts


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(target)):
        target[k] = source[k]


def _first_lane(body: Callable[..., None], count: int, args: tuple[Any, ...]) -> None:
    body(0, *args)


class Rollouts:
    """The rollouts of a plan, compiled once for its policy and for any other of the same code.

    Built-in parts need no audit, so they are `watched` only in a second run, after a fault.
    """

    def __init__(self, domain: Domain, plan: EpisodePlan, watched: bool = False) -> None:
        self.domain, self.plan = domain, plan
        self.policy, choose, numbers = for_kernels(domain, plan)
        basis = plan.policy.basis if isinstance(plan.policy, Policy) else None
        built_in = domain.built_in and basis is not None and basis.built_in
        self.watched = self._needs_audit = watched or not built_in
        held = tuple(array.size if array.size <= _HELD else 0 for array in numbers)
        single, discounting = len(plan.keys) == 1, plan.discount is not None
        variant = Variant(plan.chance > 0, discounting, single, self.watched, held)
        if built_in:
            self._kernel = _built_in_kernel(domain, basis, variant)
        else:
            self._kernel = kernel(make_rollouts(domain, choose, variant))

    def run(self, policy: Any) -> Totals:
        """The totals under `policy`. Only the first run is audited, as the code is shared."""
        domain, plan = self.domain, self.plan._replace(policy=policy)
        numbers = numbers_of(domain, policy)
        settings = Settings(numbers, plan.horizon, plan.chance, plan.discount or 0.0)
        count, tracked = len(plan.keys), STATE + len(domain.state_names)
        height = tracked + len(domain.tracked)
        totals, seen = np.empty((OWNER + len(domain.tracked), count)), np.zeros((height, _TIMED))
        firsts = np.empty((0, 2)) if plan.starts is None else plan.starts
        # Each call of the kernel is kept short, because Python can see Ctrl-C only between calls.
        batch = LANES * max(1, min(100_000 // plan.horizon, 64))
        for base in range(0, count, batch):
            part = slice(base, base + batch)
            keys, starts = plan.keys[part], firsts[part]
            out = np.empty((height, len(keys)))
            with replayed_on_error(domain, plan.part(part)):
                self._kernel(settings, keys, starts, out, seen)
            if (faulty := np.isnan(out[FATE])).any():
                if not self.watched or policy is not self.plan.policy:
                    return Rollouts(domain, plan, watched=True).run(policy)  # It will explain.
                visits: Any = _visits(out[:, faulty], tracked)
                explain_failure(domain, plan, self.policy, *(column[0] for column in visits))
            totals[:OWNER, part], totals[OWNER:, part] = out[:OWNER], out[tracked:]
        if self._needs_audit:
            ended = out[:, out[FATE] == TERMINATED]
            ended = ended[:, np.argsort(ended[STEPS])[-_ENDED:]]
            visits = _visits(np.hstack([seen[:, seen[STEPS] > 0], ended]), tracked)
            audit(domain, plan, self.policy, visits)
            self._needs_audit = False
        steps, terminated = totals[STEPS].astype(np.int64), totals[FATE] == TERMINATED
        return Totals(steps, totals[RETURN], totals[DISCOUNTED], terminated, totals[OWNER:])


@lru_cache(4)
def _built_in_kernel(domain: Domain, basis: Basis, variant: Variant) -> Kernel:
    """Hashing a kernel's code takes milliseconds, so built-in parts keep theirs between calls.

    A plug-in may have been edited since the last call.
    """
    features = FeatureMap(basis, np.array(domain.examples), np.zeros(1, np.int64))
    greedy = make_greedy(features, domain.n_actions, domain.masked)
    return kernel(make_rollouts(domain, greedy, variant))


def _visits(lanes: np.ndarray, tracked: int) -> Visits:
    """The step that each of these columns was about to take, or took last."""
    return Visits(
        lanes[STATE:tracked].T.copy(),
        lanes[ACTION].copy().view(np.int64),
        lanes[KEY].copy().view(np.uint64),
        lanes[STEPS].astype(np.int64),
        lanes[tracked:].T.copy(),
    )
