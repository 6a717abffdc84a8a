import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lspibench import exact


def draw(seed):
    """A small connected chain with features, uneven weights, a discount and a lambda."""
    rng = np.random.default_rng(seed)
    n = rng.integers(3, 13)
    P, r = exact.garnet(rng, n, 1, rng.integers(2, 4), connected=True).chain(np.zeros(n, int))
    Phi, xi = rng.uniform(-1, 1, (n, rng.integers(1, n))), rng.dirichlet(np.ones(n))
    return P, r, Phi, xi, rng.choice([0.5, 0.9, 0.99]), rng.choice([0, 0.5, 0.9])


def violated(guarantee):
    return guarantee.error > guarantee.bound * (1 + 1e-9)


def check_all(seed):
    P, r, Phi, xi, discount, lam = draw(seed)
    mu, rng = exact.stationary(P), np.random.default_rng(seed)
    mdp = exact.garnet(rng, len(r), 3, 2)
    rough = mdp.solve(discount)[1] + rng.normal(size=len(r)) * 10 ** rng.uniform(-2, 1)
    sure = [
        exact.tsitsiklis_van_roy(P, r, Phi, mu, discount, lam),
        exact.tsitsiklis_van_roy(P, r, Phi, 7 * mu, discount, lam, sharp=True),
        exact.kolter(P, r, Phi, mu, discount),
        exact.williams_baird_greedy(mdp, rough, discount),
    ]
    for method in ("td", "br"):
        values = exact.project(P, r, Phi, xi, discount, method).values
        sure += [
            exact.williams_baird(P, r, values, discount),
            exact.munos(P, r, values, xi, discount),
        ]
    assert all(guarantee.condition and not violated(guarantee) for guarantee in sure)
    off_policy = exact.kolter(P, r, Phi, xi, discount)
    assert not (off_policy.condition and violated(off_policy))


@given(seed=st.integers(0, 2**32))
def test_no_guarantee_is_violated_where_its_condition_holds(seed):
    check_all(seed)


def test_no_violation_among_many_chains(full):
    for seed in range(10_000 if full else 100):
        check_all(seed)


def test_bounds_fail_without_their_conditions():
    plain, sharp, residual = [], [], []
    for P, r, Phi, xi, discount, lam in map(draw, range(300)):
        plain.append(exact.tsitsiklis_van_roy(P, r, Phi, xi, discount, lam))
        sharp.append(exact.tsitsiklis_van_roy(P, r, Phi, xi, discount, lam, sharp=True))
        munos = exact.munos(P, r, exact.project(P, r, Phi, xi, discount).values, xi, discount)
        residual.append(munos._replace(bound=munos.bound / np.sqrt((P / xi).max())))
    assert not any(guarantee.condition for guarantee in plain + sharp)
    assert 0.005 < np.mean([violated(guarantee) for guarantee in plain]) < 0.08
    assert 0.15 < np.mean([violated(guarantee) for guarantee in sharp]) < 0.35
    assert 0.15 < np.mean([violated(guarantee) for guarantee in residual]) < 0.35


def test_kolters_example_breaks_his_bound_only_without_its_condition():
    P, v = np.full((2, 2), 0.5), np.array([1, 1.05])
    chain = P, v - 0.99 * P @ v, [[1], [1.051]]
    for share, ratio, holds in [(0.5, 2.5249, True), (0.7, 700.78, False)]:
        guarantee = exact.kolter(*chain, [share, 1 - share], 0.99)
        best = exact.project(*chain, [share, 1 - share], 0.99, "best").error
        assert guarantee.error / best == pytest.approx(ratio, rel=1e-4)
        assert (guarantee.condition, violated(guarantee)) == (holds, not holds)


def test_kolters_condition_is_his_matrix_inequality():
    outcomes = set()
    for P, r, Phi, xi, discount, _ in map(draw, range(60)):
        A, B = Phi.T @ (xi[:, None] * Phi), Phi.T @ (xi[:, None] * P @ Phi)
        semidefinite = np.linalg.eigvalsh(np.block([[A, B], [B.T, A]]))[0] >= 0
        assert exact.kolter(P, r, Phi, xi, discount).condition == semidefinite
        outcomes.add(semidefinite)
    assert outcomes == {True, False}


def test_residual_bounds_are_attained_by_a_constant_offset():
    P, r, xi = np.full((3, 3), 1 / 3), np.array([1.0, 0, -1]), np.full(3, 1 / 3)
    assert exact.williams_baird(P, r, r + 2, 0.9)[:2] == pytest.approx((2, 2))
    assert exact.munos(P, r, r + 2, xi, 0.9)[:2] == pytest.approx((2, 2))


def test_no_promise_for_an_unweighted_state_or_an_absorbing_chain():
    P, r = [[0, 1], [0, 1]], [1, 0]
    assert exact.munos(P, r, [0, 0], [1, 0], 0.9)[1:] == (np.inf, False)
    assert exact.kolter(P, r, [[1], [2]], [0.5, 0.5], 0.9)[1:] == (np.inf, False)
