import math

import numpy as np
import pytest

from lspibench import math as ours
from lspibench.jit import kernel

SPECIAL = np.array(
    [
        0.0,
        -0.0,
        0.5,
        1,
        -1,
        2,
        5e-324,
        1e-310,
        709.7,
        710,
        -745,
        -800,
        1.7e308,
        np.inf,
        -np.inf,
        np.nan,
    ]
)


def compiled(function):
    def apply(x, y):
        out = np.empty_like(x)
        for i in range(x.size):
            out[i] = function(x[i], y[i])
        return out

    return kernel(apply)


def spread(seed, low, high, count=100_000):
    rng = np.random.default_rng(seed)
    return rng.choice([-1.0, 1.0], count) * 2 ** rng.uniform(low, high, count)


@pytest.mark.parametrize(
    ("name", "high"),
    [
        ("sin", 40),
        ("cos", 40),
        ("tan", 40),
        ("asin", 0),
        ("acos", 0),
        ("atan", 1023),
        ("exp", 9.4),
        ("log", 1023),
    ],
)
def test_matches_libm(name, high):
    truth = getattr(np, name)
    run = compiled(lambda x, y: truth(x))
    x = np.concatenate([spread(0, -1074, high), spread(1, -4, min(high, 4)), SPECIAL])
    with np.errstate(all="ignore"):
        expected, got = truth(x), run(x, x)
    huge = (abs(x) > 2**40) & (name in ("sin", "cos", "tan"))
    np.testing.assert_allclose(got[~huge], expected[~huge], rtol=1e-15, atol=5e-324)
    np.testing.assert_allclose(got[huge], expected[huge], rtol=1e-11)
    zero = expected == 0
    assert (np.signbit(got[zero]) == np.signbit(expected[zero])).all()


def test_atan2_matches_libm():
    grid = [axis.ravel() for axis in np.meshgrid(SPECIAL, SPECIAL)]
    y, x = (
        np.concatenate([spread(i, -9, 9), spread(i, -1074, 1023)[::-1], grid[i]]) for i in (0, 1)
    )
    got = compiled(lambda y, x: np.arctan2(y, x))(y, x)
    np.testing.assert_allclose(got, np.arctan2(y, x), rtol=1e-15, atol=1e-323)


def test_any_angle_is_reduced_exactly():
    x = spread(2, 39, 1023.9)
    np.testing.assert_allclose(
        compiled(lambda x, y: np.sin(x))(x, x), np.sin(x), rtol=0, atol=2e-15
    )


@pytest.mark.parametrize(
    ("function", "limit"), [(ours.sincos_near, 1.4), (ours.sincos_fast, 2.0**40)]
)
def test_bounded_forms_are_right_or_nan(function, limit):
    run = compiled(lambda x, y: function(x)[0] if y else function(x)[1])
    x = np.linspace(-limit, limit, 10_001)
    np.testing.assert_allclose(run(x, np.ones_like(x)), np.sin(x), rtol=0, atol=4e-16)
    np.testing.assert_allclose(run(x, np.zeros_like(x)), np.cos(x), rtol=0, atol=4e-16)
    beyond = np.array([limit * 1.001, -np.inf, np.nan])
    assert np.isnan([run(beyond, np.ones(3)), run(beyond, np.zeros(3))]).all()


@pytest.mark.parametrize("name", ["sin", "cos", "tan", "asin", "acos", "atan", "exp", "log"])
def test_plain_python_agrees_with_libm(name):
    x = np.concatenate([spread(3, -6, 6, 200), SPECIAL[abs(SPECIAL) != 1.7e308]])
    with np.errstate(all="ignore"):
        got, expected = [getattr(ours, name)(float(v)) for v in x], getattr(np, name)(x)
    np.testing.assert_allclose(got, expected, rtol=1e-15, atol=5e-324)


def test_arrays_keep_numpys_functions():
    x = np.linspace(0, 1, 5)
    np.testing.assert_allclose(
        kernel(lambda x: np.exp(x) + math.sin(1))(x), np.exp(x) + math.sin(1)
    )
