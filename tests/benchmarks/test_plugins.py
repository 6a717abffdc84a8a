"""Users' own simulators: long loops, and the time of compiling."""

import numba
import numpy as np
import pytest

import lspibench as lb

pytestmark = pytest.mark.usefixtures("only_in_full")
START = (163573.0, 5.0, 11945.0, 46.0, 63919.0, 24.0)
STARTS = np.outer(np.linspace(0.9, 1.1, 128), START)
H = 0.005


def rates(s, e1, e2):
    t1, t2, i1, i2, v, e = s
    a, b, i = (1 - e1) * 8e-7 * v * t1, (1 - 0.34 * e1) * 1e-4 * v * t2, i1 + i2
    return (
        1e4 - 0.01 * t1 - a,
        31.98 - 0.01 * t2 - b,
        a - 0.7 * i1 - 1e-5 * e * i1,
        b - 0.7 * i2 - 1e-5 * e * i2,
        (1 - e2) * 70 * i - 13 * v - a - b,
        1 + 0.3 * i / (i + 100) * e - 0.25 * i / (i + 500) * e - 0.1 * e,
    )


def euler(substeps, rates):
    def step(s, action, u):
        for _ in range(substeps):
            d = rates(s, 0.7 * (action & 1), 0.3 * (action >> 1))
            s = (
                s[0] + H * d[0],
                s[1] + H * d[1],
                s[2] + H * d[2],
                s[3] + H * d[3],
                s[4] + H * d[4],
                s[5] + H * d[5],
            )
        return s, s[5], False

    return step


def rule(state):
    return 3 if state[4] > 1e4 else 0


def infection(substeps):
    return lb.Domain(lambda u: START, euler(substeps, rates), n_actions=4)


def scalar_loop(substeps):
    step, choose = numba.njit(euler(substeps, numba.njit(rates))), numba.njit(rule)

    @numba.njit
    def returns(starts, horizon):
        totals = np.zeros(len(starts))
        for n, row in enumerate(starts):
            state = row[0], row[1], row[2], row[3], row[4], row[5]
            for _ in range(horizon):
                state, reward, _ = step(state, choose(state), ())
                totals[n] += reward
        return totals

    return returns


def test_a_long_loop_against_a_scalar_one(versus, record):
    domain, loop, horizon = infection(1000), scalar_loop(1000), 500

    def evaluate():
        return lb.evaluate(domain, rule, 1, horizon, starts=STARTS).returns

    assert np.array_equal(evaluate(), loop(STARTS, horizon))
    ours, scalar = versus(evaluate, lambda: loop(STARTS, horizon))
    record("Speed of 128 rollouts of a plug-in of 1000 substeps over a scalar loop", scalar / ours)


def test_one_rollout_against_a_scalar_loop(versus, record):
    domain, loop, horizon = infection(1000), scalar_loop(1000), 20_000

    def evaluate():
        return lb.evaluate(domain, rule, 1, horizon, starts=STARTS[:1]).returns

    assert np.array_equal(evaluate(), loop(STARTS[:1], horizon))
    ours, scalar = versus(evaluate, lambda: loop(STARTS[:1], horizon))
    record("Time of one rollout of a plug-in of 1000 substeps over a scalar loop", ours / scalar)


def test_the_time_of_a_turn_has_no_cliff(versus, record):
    def rollouts(substeps):
        domain = infection(substeps)
        return lambda: lb.evaluate(domain, rule, 1, 50 * 65 * 40 // substeps, starts=STARTS)

    unrolled, long = versus(rollouts(50), rollouts(65))
    record("Time of a plug-in's substep in a loop of 65, over one in a loop of 50", long / unrolled)
