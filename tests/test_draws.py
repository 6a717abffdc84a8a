"""The draws of `lb.math` are SciPy's quantiles, in plain Python and in vector code."""

import numpy as np
import pytest
from scipy import stats

import lspibench as lb
from lspibench.jit import kernel

RANDOM = np.random.default_rng(0).random(20_000)
TAILS = 10.0 ** -np.linspace(1, 15, 200)
CHANCES = np.array([0.2, 0.0, 0.5, 0.3, 0.0])


def both_ways(draw, u):
    """The compiled draws for all of `u`, after checking some of them against plain Python."""

    def each(u, out):
        for i in range(len(u)):
            out[i] = draw(u[i])

    kernel(each)(u, out := np.empty(len(u)))
    np.testing.assert_allclose(out[::37], [draw(x) for x in u[::37].tolist()], rtol=1e-14)
    return out


def test_normal_and_exponential():
    u = np.concatenate([RANDOM, TAILS, 1 - TAILS])
    np.testing.assert_allclose(both_ways(lb.math.normal, u), stats.norm.ppf(u), rtol=1e-14)
    np.testing.assert_allclose(both_ways(lb.math.exponential, u), stats.expon.ppf(u), atol=1e-14)
    ends = np.array([0.0, 1.0])
    assert np.isfinite(
        [both_ways(lb.math.normal, ends), both_ways(lb.math.exponential, ends)]
    ).all()


def test_poisson_at_any_mean():
    def each(u, means, out):
        for i in range(len(u)):
            out[i] = lb.math.poisson(u[i], means[i])

    rng = np.random.default_rng(1)
    u = np.concatenate([RANDOM, TAILS[:100], 1 - TAILS[:100]])
    # Beyond a mean of 1e5, SciPy's own far tails are inexact.
    for means in (10 ** rng.uniform(-3, 5, len(u)), rng.uniform(0, 150, len(u)), 0 * u):
        kernel(each)(u, means, out := np.empty(len(u)))
        np.testing.assert_array_equal(out, stats.poisson.ppf(u, means))
        plain = [*map(lb.math.poisson, u[::97].tolist(), means[::97].tolist())]
        assert plain == out[::97].tolist()
        assert {type(count) for count in plain} == {int}


@pytest.mark.parametrize("chances", [CHANCES, (0.2, 0, 0.5, 0.3, 0), CHANCES.tolist()], ids=type)
def test_categorical(chances):
    drawn = both_ways(lambda u: lb.math.categorical(u, chances), np.append(RANDOM, [0.0, 1.0]))
    expected = np.searchsorted(CHANCES.cumsum(), RANDOM, side="right")
    np.testing.assert_array_equal(drawn, [*expected, 0, 3])


def drawing(draw):
    def step(state, action, u):
        return (state[0] + 1,), 1.0 * draw(state[0], u[0]), False

    return lb.Domain(lambda u: (0.0,), step, n_actions=1, draws=1)


def test_the_draws_vectorise():
    def draw(t, u):
        counts = lb.math.poisson(u, t) + lb.math.categorical(u, (0.1, 0.9))
        return counts + lb.math.categorical(u, CHANCES) + lb.math.normal(u) + lb.math.exponential(u)

    assert lb.vectorisation(drawing(draw))


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("draw", "problem"),
    [
        (lambda t, u: lb.math.poisson(u, 29.5 - t), "mean of poisson"),
        (lambda t, u: lb.math.categorical(u, (0.5, 0.5 if t < 30 else 0.4)), "add up to 1"),
    ],
)
def test_a_late_bad_argument_is_an_error(draw, problem, compiled):
    with pytest.raises(lb.InputError, match=rf"{problem}.*\nAt step 31, state \(30.0,\), action 0"):
        lb.evaluate(drawing(draw), lb.policies.random(), 20, 50, compiled=compiled)


@pytest.mark.parametrize(
    "draw", [lambda t, u: np.random.default_rng().poisson(5), lambda t, u: stats.norm.ppf(u)]
)
def test_other_libraries_are_refused_with_the_draws_to_use(draw):
    with pytest.raises(
        lb.InputError, match=r"lb\.math\.normal, exponential, poisson or categorical"
    ):
        lb.evaluate(drawing(draw), lb.policies.random(), 2, 2)
