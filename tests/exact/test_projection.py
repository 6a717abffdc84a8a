import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lspibench as lb

GOLDEN = json.loads((Path(__file__).parents[1] / "data/projections/projections.json").read_text())
METHODS = {
    "best": {"method": "best"},
    "td": {},
    "br": {"method": "br"},
    "td_lambda": {"lam": GOLDEN["lambda"]},
}


def problem(seed, n=6, k=3):
    rng = np.random.default_rng(seed)
    return {
        "P": rng.dirichlet(np.ones(n), n),
        "r": rng.normal(size=n),
        "Phi": rng.normal(size=(n, k)),
        "xi": rng.dirichlet(np.ones(n)),
        "discount": 0.9,
    }


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("case", GOLDEN["problems"], ids=lambda case: case["name"])
def test_matches_fifty_digit_reference(case, name):
    got = lb.project(*(case[key] for key in ("P", "r", "Phi", "xi", "gamma")), **METHODS[name])
    if name == "td" and case["td_singular"]:
        assert (got.status, got.error, got.bound) == ("singular", np.inf, np.inf)
        assert np.isnan(got.weights).all()
        return
    assert got.status == "ok"
    largest_value = np.abs(np.array(case["expected"]["v"], float)).max()
    checks = {f"w_{name}": got.weights, f"e_{name}": got.error, "e_best": got.best_error}
    if name != "best":
        checks[f"bound_{name}"] = got.bound
    for key, value in checks.items():
        expected = np.array(case["expected"][key], float)
        scale = max(np.abs(expected).max(), largest_value if key.startswith("e_") else 0)
        assert np.abs(value - expected).max() <= case["rtol"][key] * scale, key


@pytest.mark.parametrize("unweighted", [0, 2])
@given(seed=st.integers(0, 10**6))
def test_each_method_is_the_textbook_formula_with_its_X(seed, unweighted):
    given = problem(seed, n=8)
    P, r, Phi, xi, discount = given.values()
    xi[:unweighted] = 0
    L, weighted = np.eye(8) - discount * P, xi[:, None] * Phi
    mine = np.random.default_rng(seed).normal(size=Phi.shape)
    for settings, X in [
        ({}, weighted),
        ({"method": "br"}, xi[:, None] * (L @ Phi)),
        ({"lam": 0.7}, np.linalg.solve((np.eye(8) - 0.7 * discount * P).T, weighted)),
        ({"method": "best"}, np.linalg.solve(L.T, weighted)),
        ({"lam": 1.0}, np.linalg.solve(L.T, weighted)),
        ({"X": mine}, mine),
    ]:
        got = lb.project(**given, **settings)
        weights = np.linalg.solve(X.T @ L @ Phi, X.T @ r)
        assert got.weights == pytest.approx(weights, rel=1e-7)
        assert got.error == pytest.approx(
            np.sqrt(xi @ (np.linalg.solve(L, r) - Phi @ weights) ** 2)
        )
        assert got.error <= got.bound * got.best_error * (1 + 1e-9)


def test_rescaling_features_changes_no_value():
    given = problem(0)
    rescaled = given | {"Phi": given["Phi"] * [1e-150, 1, 1e150]}
    for settings in METHODS.values():
        expected = lb.project(**given, **settings).values
        assert lb.project(**rescaled, **settings).values == pytest.approx(expected, rel=1e-10)


def test_td_has_a_pole_in_the_two_state_chain():
    chain = [[0, 1], [0, 1]], [1, 0], [[1], [2]], [0.5, 0.5]
    assert lb.project(*chain, 5 / 6).status == "singular"
    assert lb.project(*chain, 5 / 6, "br").status == "ok"
    assert lb.project(*chain, 0.9).bound == pytest.approx(6.823672)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"P": np.full((6, 6), 0.2)}, r"sum of P\[0\] is 1.2.*sum to 1"),
        ({"P": 2 * np.eye(6) - np.eye(6)[::-1]}, "negative"),
        ({"P": np.ones((6, 5)) / 5}, "shape.*square"),
        ({"P": [[1], [0, 1]]}, "rectangular"),
        ({"P": np.broadcast_to(0.0, (10**6, 10**6))}, "past the limit"),
        ({"xi": [1, 1, -1, 1, 1, 1]}, r"xi\[2\] is -1.*negative"),
        ({"xi": np.zeros(6)}, "zero"),
        ({"xi": [1, 1, 0, 0, 0, 0]}, "dependent on the states of positive weight"),
        ({"r": [0, np.nan, 0, 0, 0, 0]}, r"r\[1\] is nan"),
        ({"r": np.ones(5)}, r"r has shape \(5,\)"),
        ({"r": np.ones(6) * 1j}, "real numbers"),
        ({"Phi": np.ones((3, 6))}, "Phi has shape"),
        ({"Phi": np.ones((6, 2))}, "dependent.*rank 1"),
        ({"Phi": np.zeros((6, 1))}, "dependent.*rank 0"),
        ({"Phi": np.eye(6, 7) + 1}, "dependent.*rank 6"),
        ({"discount": 1}, "discount"),
        ({"discount": np.nan}, "discount"),
        ({"lam": 1.5}, "lam"),
        ({"method": "bset"}, "Did you mean 'best'"),
        ({"method": "br", "lam": 0.5}, "lam is for"),
        ({"method": "br", "X": np.eye(6, 3)}, "neither"),
        ({"X": np.ones((6, 3))}, "X are linearly dependent"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(lb.InputError, match=cause):
        lb.project(**problem(0) | change)
