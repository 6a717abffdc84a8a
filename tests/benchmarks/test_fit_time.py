"""`fit` with no settings: time against the size of the log, and a table against quantities."""

import time

import numpy as np

import lspibench as lb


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


def test_default_fits(benchmark, record, full):
    rows = 100_000 if full else 2000
    small, large = benchmark.pedantic(lambda: [seconds(table(n)) for n in (rows, 10 * rows)])
    record(
        "Default `fit` of a table: time of 1,000,000 rows over 100,000", large / small, "at most 10"
    )
    if full:
        _, few, many = (
            seconds(cartpole(n)) for n in (rows, rows, 10 * rows)
        )  # The first compiles.
        record("Seconds for a default `fit` of 100,000 CartPole rows", few, "at most 20")
        record("The same for 1,000,000 rows, over that", many / few, "at most 10")
        record("The same for a table of 2,000 states, over that", small / few, "at most 1")
