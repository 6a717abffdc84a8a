"""`fit` with no settings: time against the size of the log, and a table against quantities."""

import time

import numpy as np
import pytest

import lspibench as lb

pytestmark = pytest.mark.usefixtures("only_in_full")


def table(rows):
    """Random steps among 2,000 states, with four actions of four successors each."""
    rng = np.random.default_rng(0)
    successors, rewards = rng.integers(2000, size=(2000, 4, 4)), rng.normal(size=(2000, 4))
    states, actions, draws = (rng.integers(count, size=rows) for count in (2000, 4, 4))
    following = successors[states, actions, draws]
    return lb.Samples(states, actions, rewards[states, actions], following, np.zeros(rows))


def cartpole(rows):
    return lb.collect(lb.domains.cartpole(), steps=rows, start="reset")


def seconds(log):
    start = time.process_time()
    assert lb.fit(log).candidates
    return time.process_time() - start


def test_default_fits(benchmark, record):
    rows = 100_000
    for log in (table, cartpole):
        seconds(log(rows))  # Compiles.
    small, large = benchmark.pedantic(lambda: [seconds(table(n)) for n in (rows, 10 * rows)])
    few, many = (seconds(cartpole(n)) for n in (rows, 10 * rows))
    record("Seconds for a default `fit` of 100,000 CartPole rows", few)
    record("Time of a default `fit` of CartPole: 1,000,000 rows over 100,000", many / few)
    record("Seconds for a default `fit` of 100,000 rows of a table of 2,000 states", small)
    record("Time of a default `fit` of that table: 1,000,000 rows over 100,000", large / small)
