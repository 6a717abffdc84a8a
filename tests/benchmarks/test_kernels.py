"""Each kernel against the reference workload. `track.py` compares these with a baseline."""

import numpy as np
import pytest
from racing import problem

import lspibench as lb
from lspibench.exact.chains import compare
from lspibench.learners.design import Design
from lspibench.studies.random_chain import RandomChain
from lspibench.studies.study import Cell

pytestmark = pytest.mark.usefixtures("only_in_full")


@pytest.fixture(scope="module")
def rides():
    """Few enough to stay in the cache, whose speed depends less on the neighbours."""
    return lb.collect(lb.domains.bicycle(), 500, 20)


@pytest.mark.parametrize(
    "name", ["bicycle", "pendulum", "chain", "cartpole", "mountain_car", "acrobot"]
)
def test_rollouts(tracked, name):
    domain, policy = problem(name)
    rollouts = 8192 if name in ("chain", "cartpole", "mountain_car") else 2048
    tracked(lambda: lb.evaluate(domain, policy, rollouts, 500))


def test_sampling(tracked):
    domain = lb.domains.bicycle()
    tracked(lambda: lb.collect(domain, 5000, 20))


def test_lstdq(tracked, rides):
    design = Design(rides, lb.bases.bicycle())
    weights = problem("bicycle")[1].weights
    tracked(lambda: design.outer(design.taken, design.greedy(weights)))


def test_lspi(tracked, rides):
    basis = lb.bases.bicycle()
    tracked(lambda: lb.lspi(rides, basis, 0.8, 1e-6))


def test_replay(tracked, rides):
    basis = lb.bases.bicycle()
    tracked(lambda: lb.q_learning(rides, basis, 0.8, 50, 0.1, normalise=True))


def test_projections(tracked):
    cell = RandomChain(draws=20).draw(Cell(0, 20, 0), 10)
    assert np.isfinite(compare(*cell)[0]).any()
    tracked(lambda: compare(*cell))
