"""Short calls: one state, one step, many policies with few rollouts each, and a rare branch."""

import math

import numba
import numpy as np
import pytest
from matrix import calls
from racing import problem
from reference import plugin_pendulum

import lspibench as lb

pytestmark = pytest.mark.usefixtures("only_in_full")
REPEATS = 200  # Of a call that is too short for the clock.


def repeated(function):
    return lambda: [function() for _ in range(REPEATS)]


@pytest.mark.parametrize("name", ["small", "wide", "plug-in", "table"])
def test_one_state(name, versus, record):
    policy, state, plain = calls.problem(calls.CASES[name], 1)
    np.testing.assert_allclose(policy.q(state), plain())
    ours, numpy = versus(
        repeated(lambda: policy.act(state)), repeated(lambda: plain().argmax(axis=1)), seconds=1
    )
    basis = {"plug-in": "a plug-in basis", "table": "a table of 1,000,000 states"}.get(
        name, f"{policy.basis.size} radial features"
    )
    record(f"Microseconds for `act` on one state, with {basis}", 1e6 * ours / REPEATS)
    record(
        f"Microseconds for NumPy's best action in one state, with {basis}", 1e6 * numpy / REPEATS
    )


def test_the_shortest_calls(versus, record):
    (built_in, policy), plug_in = problem("pendulum"), plugin_pendulum()
    ours, theirs, sampling = versus(
        repeated(lambda: lb.evaluate(built_in, policy, 1, 1)),
        repeated(lambda: lb.evaluate(plug_in, policy, 1, 1)),
        repeated(lambda: lb.collect(built_in, 1, 1)),
        seconds=1,
    )
    record("Microseconds for the shortest `evaluate`", 1e6 * ours / REPEATS)
    record("Microseconds for the shortest `collect`", 1e6 * sampling / REPEATS)
    record("Time of a plug-in's shortest `evaluate` over a built-in's", theirs / ours)


@pytest.mark.parametrize(("rollouts", "horizon"), [(1, 3000), (10, 300), (20, 1000)])
def test_many_policies(rollouts, horizon, versus, record):
    """A generation of a search: policies round a good one, of which some fall."""
    domain, good = problem("pendulum")
    noise = np.random.default_rng(0).normal(0, 0.003, (1500, *good.weights.shape))
    policies = [lb.Policy(good.basis, good.weights * (1 + each)) for each in noise]
    steps = sum(each.steps.sum() for each in lb.evaluate(domain, policies, rollouts, horizon))
    assert 0.1 < steps / (1500 * rollouts * horizon) < 0.95
    count = steps // horizon
    assert lb.evaluate(domain, good, count, horizon).steps.mean() > 0.99 * horizon
    many, one = versus(
        lambda: lb.evaluate(domain, policies, rollouts, horizon),
        lambda: lb.evaluate(domain, good, count, horizon),
        seconds=1,
    )
    what = f"1,500 policies at `rollouts={rollouts}, horizon={horizon}`"
    record(f"Time of {what}, over as many steps of one policy", many / one)


@pytest.mark.parametrize("rollouts", [1, 10, 100])
@pytest.mark.parametrize("generation", ["first", "late"])
def test_many_policies_that_end_early(generation, rollouts, versus, record):
    """A search on CartPole. Its first policies last about 20 steps, and late ones about 300."""
    domain, basis = lb.domains.cartpole(), lb.bases.polynomial(1, dimension=4)
    good = lb.Policy(basis, [[0, 0, 0, 0, 0], [0, 0.1, 0.5, 10, 2]])
    noise = np.random.default_rng(0).normal(size=(1500, 2, 5))
    weights = noise if generation == "first" else good.weights + noise * [0.1, 1, 1, 3, 1]
    policies = [lb.Policy(basis, w) for w in weights]
    steps = sum(each.steps.sum() for each in lb.evaluate(domain, policies, rollouts))
    count = steps // domain.horizon
    assert lb.evaluate(domain, good, count).steps.min() == domain.horizon
    many, one = versus(
        lambda: lb.evaluate(domain, policies, rollouts),
        lambda: lb.evaluate(domain, good, count),
        seconds=0.5,
    )
    what = f"a {generation} generation of 1,500 CartPole policies at `rollouts={rollouts}`"
    record(f"Time of {what}, over as many steps of one policy", many / one)


def now_and_then(state, action, u):
    x, v = state
    if u[0] < 0.01:
        for _ in range(30):
            x = math.sin(x + v) + 0.1 * math.exp(-x * x)
            v = math.cos(v * x)
    return (0.9 * x + 0.1 * u[1], v), x, False


@pytest.mark.parametrize("rollouts", [3, 100])
def test_a_dear_and_rare_branch(rollouts, versus, record):
    step, horizon = numba.njit(now_and_then), 10**6 // rollouts

    @numba.njit
    def scalar(rng):
        total = 0.0
        for _ in range(rollouts):
            state = 0.1, 0.1
            for _ in range(horizon):
                state, reward, _ = step(state, 0, (rng.random(), rng.random()))
                total += reward
        return total / rollouts

    def evaluate():
        return lb.evaluate(domain, lb.policies.random(), rollouts, horizon).returns.mean()

    rng = np.random.default_rng(0)
    domain = lb.Domain(lambda u: (0.1, 0.1), now_and_then, 1, 2)
    assert evaluate() == pytest.approx(scalar(rng), rel=0.01)
    ours, theirs = versus(evaluate, lambda: scalar(rng), seconds=1)
    record(
        f"Time of {rollouts} rollouts with a dear, rare branch over a scalar loop", ours / theirs
    )
