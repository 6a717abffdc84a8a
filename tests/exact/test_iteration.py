import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

import lspibench as lb
from lspibench import exact

QUADRATIC = np.vander(np.arange(1.0, 5), 3, increasing=True)
RIGHT = [1, 1, 1, 1]


def chain(n, rewarded):
    left, right = (
        np.eye(n)[np.maximum(np.arange(n) - 1, 0)],
        np.eye(n)[np.minimum(np.arange(n) + 1, n - 1)],
    )
    transitions = np.stack([0.9 * left + 0.1 * right, 0.1 * left + 0.9 * right], axis=1)
    return exact.MDP(transitions, np.tile(np.isin(np.arange(1, n + 1), rewarded), (2, 1)).T)


def spelt(run):
    return ["".join("LR"[action] for action in policy) for policy in run.policies]


def test_stationary_weights_make_the_four_state_chain_oscillate():
    run = exact.iterate(chain(4, [2, 3]), QUADRATIC, exact.stationary, RIGHT, 0.9)
    assert (spelt(run), run.period, run.status) == (["RRRR", "LLLL", "RRRR"], 2, "cycling")
    assert run.weights[0] == pytest.approx([2.993503, 0.264557, -0.192714], abs=1e-6)
    values = [3.065346, 2.751761, 2.052748, 0.968308]
    assert QUADRATIC @ run.weights[0] == pytest.approx(values, abs=1e-6)
    assert QUADRATIC @ run.weights[1] == pytest.approx(values[::-1], abs=1e-6)


def test_uniform_weights_do_not():
    run = exact.iterate(chain(4, [2, 3]), QUADRATIC, np.ones(4), RIGHT, 0.9)
    assert (spelt(run), run.status) == (["RRRR", "RLLL", "RRLL", "RRLL"], "converged")
    assert run.weights[-1] == pytest.approx([6.1, 2.5, -0.5])


def test_a_cap_is_reported():
    run = exact.iterate(chain(4, [2, 3]), QUADRATIC, np.ones(4), RIGHT, 0.9, iterations=1)
    assert (len(run.weights), run.period, run.status) == (1, 0, "capped")


def test_a_singular_system_stops_the_iteration():
    mdp = exact.MDP([[[0, 1]], [[0, 1]]], [[1], [0]])
    assert exact.iterate(mdp, [[1], [2]], [1, 1], [0, 0], 5 / 6).status == "singular"


@pytest.mark.parametrize(("method", "left", "policies"), [("td", 10, 6), ("br", 17, 3)])
def test_projections_of_q_on_the_twenty_state_chain(method, left, policies):
    features = exact.per_action(np.vander(np.arange(1, 21) / 2, 5), 2)
    run = exact.iterate(chain(20, [1, 20]), features, np.ones(20), np.zeros(20, int), 0.9, method)
    assert (spelt(run)[-1], len(run.policies)) == ("L" * left + "R" * (20 - left), policies)


@pytest.mark.parametrize("method", ["td", "br", "best"])
def test_a_full_basis_gives_exact_policy_iteration(method):
    mdp = exact.garnet(np.random.default_rng(0), 12, 3, 2)
    for features in (np.eye(12), exact.per_action(np.eye(12), 3)):
        run = exact.iterate(mdp, features, np.ones(12), np.zeros(12, int), 0.95, method)
        assert run.status == "converged"
        assert mdp.values(run.policies[-1], 0.95) == pytest.approx(mdp.solve(0.95)[1])


@pytest.mark.parametrize("first", [[1, 1, 1], [0, 0, 0, 2], [0, 0, 0, -1], [0.5] * 4])
def test_a_bad_policy_is_named(first):
    with pytest.raises(lb.InputError, match="policy"):
        exact.iterate(chain(4, [2, 3]), QUADRATIC, np.ones(4), first, 0.9)


def test_garnet_has_its_branching_and_gives_up_on_the_impossible():
    rng = np.random.default_rng(0)
    assert (np.count_nonzero(exact.garnet(rng, 9, 4, 3).transitions, axis=2) == 3).all()
    assert (
        exact.stationary(exact.garnet(rng, 30, 1, 3, connected=True).transitions[:, 0]).min()
        > 1e-12
    )
    with pytest.raises(lb.InputError, match="Raise branching"):
        exact.garnet(rng, 30, 1, 1, connected=True)


@given(st.integers(0, 2**32), st.integers(2, 60), st.integers(0, 20))
def test_a_stationary_distribution_needs_one_closed_class(seed, size, transient):
    rng = np.random.default_rng(seed)
    flows = rng.random((size, size)) ** 8
    flows += flows.T  # A reversible chain is in each state in proportion to its flows.

    def shuffled(*classes):
        P = block_diag(*classes, np.zeros((transient, transient)))
        P[len(P) - transient :] = rng.random((transient, len(P)))
        order = rng.permutation(len(P))
        return (P / P.sum(axis=1, keepdims=True))[np.ix_(order, order)], order

    P, order = shuffled(flows)
    expected = np.append(flows.sum(axis=1) / flows.sum(), np.zeros(transient))[order]
    np.testing.assert_allclose(lb.exact.stationary(P), expected, 0, 1e-9)
    with pytest.raises(lb.InputError, match="closed classes"):
        lb.exact.stationary(shuffled(flows, rng.random((3, 3)))[0])
