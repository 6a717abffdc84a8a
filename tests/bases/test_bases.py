import json
from itertools import product

import numpy as np
import pytest
from reference import CENTRES

import lspibench as lb

BOUNDS = [(-1, 3), (0, 10)]
STATES = np.random.default_rng(0).uniform((-2, -1), (4, 11), (300, 2))
UNIT = (STATES - (-1, 0)) / (4, 10)


def bumps(states, centres, sigma):
    squared = (((states[:, None] - centres) / sigma) ** 2).sum(axis=2)
    return np.column_stack([np.ones(len(states)), np.exp(-squared / 2)])


def cosines(*orders):
    return np.cos(np.pi * UNIT @ np.array([*product(*(range(n + 1) for n in orders))]).T)


def monomials(x, y, degree):
    return np.column_stack([x ** (n - k) * y**k for n in range(degree + 1) for k in range(n + 1)])


SCATTERED = np.random.default_rng(1).normal(size=(150, 2))
GRID = np.array([*product(np.linspace(0, 1, 3), np.linspace(0, 1, 5))])
CASES = {
    "separable": (lb.bases.radial(CENTRES, 1.5), bumps(STATES, CENTRES, 1.5)),
    "wide": (lb.bases.radial(SCATTERED), bumps(STATES, SCATTERED, 1)),
    "grid": (lb.bases.radial(grid=[3, 5], bounds=BOUNDS), bumps(UNIT, GRID, (0.5, 0.25))),
    "fourier": (lb.bases.fourier([2, 1], BOUNDS), cosines(2, 1)),
    "wide fourier": (lb.bases.fourier(9, BOUNDS), cosines(9, 9)),
    "polynomial": (lb.bases.polynomial(3, BOUNDS), monomials(*(2 * UNIT - 1).T, 3)),
    "concatenated": (
        lb.bases.concatenate(
            [lb.bases.polynomial(1, dimension=2), {"use": "fourier", "order": 1}], BOUNDS
        ),
        np.hstack([monomials(*STATES.T, 1), cosines(1, 1)]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_features_and_actions(name):
    basis, expected = CASES[name]
    np.testing.assert_allclose(basis(STATES), expected, rtol=1e-12, atol=1e-13)
    basis.features(tuple(STATES[0]), plain := np.empty(basis.size))
    np.testing.assert_allclose(plain, expected[0], rtol=1e-12, atol=1e-13)
    weights = np.random.default_rng(2).normal(size=(3, basis.size))
    again = lb.bases.from_recipe(json.loads(json.dumps(basis.recipe)))
    np.testing.assert_array_equal(
        lb.Policy(again, weights).act(STATES), (expected @ weights.T).argmax(1)
    )


def test_tiles():
    cell = np.clip(np.floor(UNIT * (4, 2)), 0, (3, 1)) @ (2, 1)
    np.testing.assert_array_equal(
        lb.bases.tiles([4, 2], bounds=BOUNDS)(STATES), np.eye(8)[cell.astype(int)]
    )
    tilings = lb.bases.tiles(5, 4, BOUNDS)(STATES).reshape(-1, 4, 25)
    assert (tilings.sum(axis=2) == 1).all()
    assert len({tuple(tiling.argmax(1)) for tiling in tilings.swapaxes(0, 1)}) == 4


def test_tabular():
    table = lb.bases.tabular(bounds=[(1, 2), (0, 2)])
    np.testing.assert_array_equal(table([*product((1, 2), (0, 1, 2))]), np.eye(6))
    with pytest.raises(ValueError, match="outside the tabular basis"):
        table([(1, 0), (3, 0)])
    np.testing.assert_array_equal(lb.bases.tabular([7, 0.5])([0.5, 7, 8]), [[0, 1], [1, 0], [0, 0]])


def test_lists_and_arrays_agree_and_blocks_are_disjoint():
    basis = lb.bases.radial(CENTRES)
    weights = np.zeros(30)
    weights[[0, 10, 20]] = 1, 2, 3
    policy = lb.Policy(basis, weights.reshape(3, 10))
    assert policy.q([0, 0]).tolist() == policy.q(np.zeros((1, 2))).tolist() == [[1, 2, 3]]


def test_ties_go_to_the_lowest_action():
    basis = lb.bases.radial(CENTRES)
    assert not lb.Policy(basis, np.zeros((3, 10))).act(STATES).any()
    assert (lb.Policy(basis, np.outer([0, 1, 1], np.ones(10))).act(STATES) == 1).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lb.bases.radial(grid=10, bounds=[(0, 1)] * 6), "1,000,001 features.*Lower grid"),
        (lambda: lb.bases.fourier(10**9, [(0, 1)] * 50), "Lower order"),
        (lambda: lb.bases.polynomial(10**9, dimension=10**9), "Lower degree"),
        (lambda: lb.bases.fourier(3), "needs bounds"),
        (lambda: lb.bases.fourier(3, [(1, 0)]), "low, high"),
        (lambda: lb.bases.radial(CENTRES, sigma=0), "sigma"),
        (lambda: lb.bases.radial(CENTRES, sigm=1), "Did you mean 'sigma'"),
        (lambda: lb.bases.radial([[0, 1], [2]]), "equal length"),
        (lambda: lb.bases.radial(CENTRES)([[1.0]]), "dimension 2.*dimension 1"),
        (lambda: lb.bases.radial(CENTRES)([[0, 0], [np.nan, 0]]), "not finite"),
        (lambda: lb.Policy(lb.bases.radial(CENTRES), np.zeros(30)), "a row of 10"),
        (lambda: lb.Policy(lb.bases.polynomial(0), [[np.nan]]), "finite"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_logarithmic_maps_its_bounds_too():
    basis = lb.bases.logarithmic({"use": "polynomial", "degree": 2}, bounds=[(0.01, 100)])
    np.testing.assert_allclose(basis([0.01, 10]), [[1, -1, 1], [1, 0.5, 0.25]])
    with pytest.raises(lb.InputError, match="logarithmic"):
        basis([-1.0])
