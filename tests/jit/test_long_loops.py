"""Loops that are too long to unroll take their turns in many lanes at once."""

import math
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from kernels import rollout_kernel
from reference import plugin_pendulum

import lspibench as lb
from lspibench.jit import kernel
from lspibench.jit.primitives import each_lane, table

LANES = 37
needs_avx2 = pytest.mark.skipif(not llvm.get_host_cpu_features().get("avx2"), reason="reads AVX2")


def over_lanes(function):
    def lane(i, z):
        z[1, i] += 1.0  # An effect before the loop must happen once.
        z[0, i] = function(z[0, i])

    def lanes(x, count):
        z = table(2, 48)
        for i in range(48):
            z[0, i], z[1, i] = x[i % LANES], 0.0
        each_lane(lane, count, (z,))
        for i in range(count):
            x[i] = z[0, i] * z[1, i]

    return kernel(lanes)


def chaos(x, turns):
    """One turn too many or too few gives another number altogether."""
    for _ in range(turns):
        x = 3.9 * x * (1 - x)
    return x


def tangle(x):
    """Lanes skip loops, leave them at different turns, and come back to them."""
    before, old, found = x, 0.0, False
    if x > 0.3:
        x = chaos(x, 100)
    for _ in range(70):
        x = chaos(x, int(100 * x))
    for turns in range(1000):
        x, old = 3.8 * x * (1 - x), old + turns * x
        found = found != (x > 0.9)
        if 0.5 < x < 0.51:
            break
    t = 0.0
    while t < 20 * before:
        t, x = t + 0.1 * x, 3.7 * x * (1 - x)
    return x + old + t + found


def test_every_lane_gets_the_bits_of_plain_python():
    compiled = over_lanes(tangle)
    starts = np.random.default_rng(0).uniform(0.05, 0.95, LANES)
    expected = [tangle(x) for x in starts.tolist()]
    for count in (0, 1, 2, 3, 16, 17, 33, LANES):
        x = starts.copy()
        compiled(x, count)
        assert x.tolist() == expected[:count] + starts[count:].tolist()


def countdown(x):
    total = 0.0
    for _ in range(1000):
        x -= 1.0
        total = min(total + 1 / x, 5.0)
    return total


def test_a_fault_at_one_turn_of_one_lane_is_raised():
    compiled = over_lanes(countdown)
    compiled(np.full(LANES, 1001.0), LANES)
    for turn in (1, 500, 1000):
        x = np.full(LANES, 0.5)
        x[20] = turn
        with pytest.raises(lb.InputError, match=r"1 / x.*ZeroDivisionError"):
            compiled(x, LANES)


def swing(state, torque):
    return state[1], torque - math.sin(state[0]) / (1 + state[1] ** 2)


@needs_avx2
def test_the_substeps_of_runge_kutta_are_packed():
    integrate = lb.math.runge_kutta(swing, 1.0, 500)
    code = over_lanes(lambda x: integrate((x, 0.0), 0.5)[0]).assembly(np.zeros(LANES), LANES)
    assert len(re.findall(r"vdivpd.*%[yz]mm", code)) >= 4
    assert "maskmov" not in code


def stops_in_time(x):
    """One more turn would divide by zero, or make a number too large for a whole one."""
    n = int(100 * x)
    for k in range(200):
        if k == n:
            break
        x = 0.5 * x + 1 / (n - k) + 1e-3 * (7 % (n - k))
    y = 1.0
    while y < 1e15:
        x, y = 0.5 * x + int(y) % 3, y * (3 + x)
    return x


def test_turns_past_the_end_of_a_loop_have_no_effect():
    x = np.random.default_rng(0).uniform(0.05, 0.95, LANES)
    expected = [stops_in_time(start) for start in x.tolist()]
    over_lanes(stops_in_time)(x, LANES)
    assert x.tolist() == expected


def test_spare_lanes_keep_up_when_a_race_changes_sides():
    def step(state, action, u):
        x, v = now_and_then(state[:2], action, u, (0.01,))[0]
        if action != state[2]:
            raise ValueError("This action is out of turn.")
        return (x, v, (state[2] + 1) % 7), 1.0, False

    domain = lb.Domain(lambda u: (0.1, 0.1, 0.0), step, 7, 2, legal=lambda s, a: a == s[2])
    assert (lb.evaluate(domain, lb.policies.random(), 3, 30_000).returns == 30_000).all()


def now_and_then(state, action, u, parameters):
    x, v = state
    if u[0] < parameters[0]:
        for _ in range(6):
            x, v = math.sin(x + v), math.cos(v * x)
    return (0.9 * x + 0.1 * u[1], v), x, False


@needs_avx2
def test_only_a_dear_branch_races_and_either_way_gives_the_same_bits():
    policy = lb.Policy(lb.bases.polynomial(1, dimension=2), np.ones((1, 3)))
    for chance in (0.01, 0.9):
        domain = lb.Domain(lambda u: (0.1, 0.1), now_and_then, 1, 2, parameters=[chance])
        scores = lb.evaluate(domain, policy, 19, 2000, record=True)
        totals = np.bincount(scores.samples.episodes, scores.samples.rewards)
        np.testing.assert_array_equal(scores.returns, totals)
    for stepped, races in ((domain, True), (plugin_pendulum(), False)):
        run, args = rollout_kernel(
            stepped, lb.Policy(policy.basis, np.ones((stepped.n_actions, 3)))
        )
        assert ("rdtsc" in run.assembly(*args)) == races
