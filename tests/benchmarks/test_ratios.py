"""Ours against plain implementations of the same work, and against itself at other sizes."""

import numpy as np
import pytest
from racing import problem, scalar_bicycle, scalar_pendulum
from reference import assert_close, dense_lspi, plugin_pendulum

import lspibench as lb
from lspibench.common import streams


@pytest.mark.parametrize(
    ("name", "scalar", "rollouts"),
    [("bicycle", scalar_bicycle, 128), ("pendulum", scalar_pendulum, 1000)],
)
def test_rollouts_against_a_scalar_loop(versus, record, full, name, scalar, rollouts):
    domain, policy = problem(name)
    keys = streams.keys(0, streams.Purpose.EVALUATION, rollouts)
    # Rollouts are chaotic, so the two agree only early on. A random policy makes some fall.
    for weights in (policy.weights, np.random.default_rng(0).normal(size=policy.weights.shape)):
        early = lb.evaluate(domain, lb.Policy(policy.basis, weights), rollouts, 40).returns
        np.testing.assert_allclose(early, scalar(weights, keys, 40), atol=1e-9)
    horizon = domain.horizon if full else 10
    assert not lb.evaluate(domain, policy, rollouts, horizon).terminated.any()
    ours, theirs = versus(
        lambda: lb.evaluate(domain, policy, rollouts, horizon),
        lambda: scalar(policy.weights, keys[: rollouts // 32], horizon),
        seconds=4,
    )
    ratio = theirs / (rollouts // 32) / (ours / rollouts)
    record(f"Speed of {name} rollouts over a scalar Numba loop with libm", ratio)


@pytest.mark.usefixtures("only_in_full")
def test_a_plugin_against_the_built_in_pendulum(versus, record):
    (domain, policy), plugin = problem("pendulum"), plugin_pendulum()
    theirs, ours = versus(
        *(lambda d=d: lb.evaluate(d, policy, 1000, 3000) for d in (plugin, domain))
    )
    record("Time of a plug-in pendulum with `math.sin` over the built-in one", theirs / ours)


@pytest.mark.usefixtures("only_in_full")
def test_time_per_radial_feature(versus, record):
    rng = np.random.default_rng(0)
    still = lb.Domain(lambda u: u, lambda state, action, u: (u, 0.0, False), n_actions=3, draws=2)

    def rollouts(size):
        policy = lb.Policy(lb.bases.radial(rng.random((size - 1, 2))), rng.normal(size=(3, size)))
        return lambda: lb.evaluate(still, policy, 128, 200_000 // size)

    times = versus(*map(rollouts, (10, 100, 1000)))
    for size, time in zip((100, 1000), times[1:], strict=True):
        record(f"Time per feature at {size} radial features over that at 10", time / times[0])


def test_lspi_against_dense_numpy(versus, record, full):
    samples, basis = lb.collect(lb.domains.bicycle(), 5000 if full else 200, 20), lb.bases.bicycle()
    fits = lambda: lb.lspi(samples, basis, 0.8, 1e-6), lambda: dense_lspi(samples, basis, 0.8, 1e-6)
    assert_close(fits[0]().history, fits[1](), 1e-6)
    ours, theirs = versus(*fits)
    record("Speed of an LSPI fit on the bicycle over dense NumPy", theirs / ours)


@pytest.mark.parametrize(
    ("name", "episodes", "discount"), [("pendulum", 200, 0.95), ("bicycle", 1000, 0.8)]
)
@pytest.mark.usefixtures("only_in_full")
def test_the_cost_of_lspi_plus(versus, record, name, episodes, discount):
    domain, basis = problem(name)[0], problem(name)[1].basis
    sets = [lb.collect(domain, episodes, 20, seed) for seed in range(5)]
    plus, plain = versus(
        *(lambda f=f: [f(s, basis, discount) for s in sets] for f in (lb.lspi_plus, lb.lspi))
    )
    record(f"Time of an lspi-plus fit over an LSPI fit, on the {name}", plus / plain)


@pytest.mark.usefixtures("only_in_full")
def test_ten_times_the_samples(versus, record):
    domain, policy = problem("bicycle")

    def fit(episodes):
        # The number of iterations varies with the sample set, so it is fixed.
        return lambda: lb.lspi(
            lb.collect(domain, episodes, 20), policy.basis, 0.8, max_iterations=4
        )

    small, large = versus(*map(fit, (5000, 50_000)))
    record("Time to collect and fit 1,000,000 samples over 100,000", large / small)


@pytest.mark.usefixtures("only_in_full")
def test_ten_times_the_rollouts(versus, record):
    (domain, policy), horizon = problem("pendulum"), 1000
    small, large = versus(
        *(lambda n=n: lb.evaluate(domain, policy, n, horizon) for n in (1000, 10_000))
    )
    record("Time of 10,000 rollouts over 1000", large / small)
