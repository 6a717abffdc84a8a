import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lspibench.core.metrics import Metric
from lspibench.report.statistics import estimate
from lspibench.report.text import value_and_interval

SHARE = Metric("", (0, 1), "higher")
STEPS = Metric("", (0, 3000), "higher")
FREE = Metric("")


def covers(found, truth):
    return found.low <= truth <= found.high


@pytest.mark.parametrize("seeds", [20, 100])
@pytest.mark.parametrize("chance", [0.5, 0.9, 0.95, 0.99])
@pytest.mark.parametrize(("metric", "fail", "succeed"), [(SHARE, 0, 1), (STEPS, 6, 2990)])
def test_all_or_nothing_means_are_covered(seeds, chance, metric, fail, succeed):
    """The coverage is exact: a sum over every possible number of successes."""
    truth = fail + chance * (succeed - fail)
    coverage = sum(
        stats.binom.pmf(hits, seeds, chance)
        for hits in range(seeds + 1)
        if covers(estimate(np.where(np.arange(seeds) < hits, succeed, fail), "mean", metric), truth)
    )
    assert coverage >= 0.95


LAWS = {
    "normal": (FREE, 3, lambda rng, n: rng.normal(3, 2, n)),
    "exponential": (FREE, 1, lambda rng, n: rng.exponential(1, n)),
    "bounded": (SHARE, 0.7, lambda rng, n: rng.beta(7, 3, n)),
    "mostly perfect": (SHARE, 0.95, lambda rng, n: np.maximum(rng.random(n), rng.random(n) < 0.9)),
}


@pytest.mark.parametrize("seeds", [20, 100])
@pytest.mark.parametrize("law", LAWS)
def test_other_means_are_covered(law, seeds, full):
    metric, truth, draw = LAWS[law]
    rng, trials = np.random.default_rng(0), 4000 if full else 100
    hits = sum(covers(estimate(draw(rng, seeds), "mean", metric), truth) for _ in range(trials))
    print(f"coverage {hits / trials:.3f}")
    assert hits >= (0.92 * trials if full else stats.binom.ppf(0.01, trials, 0.92))


@pytest.mark.parametrize(("statistic", "truth"), [("median", np.log(2)), ("iqm", 0.738376)])
def test_robust_statistics_are_covered(statistic, truth, full):
    rng, trials = np.random.default_rng(0), 4000 if full else 100
    hits = sum(
        covers(estimate(rng.exponential(1, 20), statistic, FREE), truth) for _ in range(trials)
    )
    print(f"coverage {hits / trials:.3f}")
    assert hits >= (0.92 * trials if full else stats.binom.ppf(0.01, trials, 0.92))


@pytest.mark.parametrize(("gain", "loss"), [(0.01, 0), (0.05, 0.01), (0.3, 0.3), (0.6, 0.35)])
def test_paired_all_or_nothing_differences_are_covered(gain, loss):
    coverage = 0
    for gains in range(21):
        for losses in range(21 - gains):
            counts = [gains, losses, 20 - gains - losses]
            new, old = np.repeat([1.0, 0, 1], counts), np.repeat([0.0, 1, 1], counts)
            if covers(estimate(new, "mean", SHARE, old), gain - loss):
                coverage += stats.multinomial.pmf(counts, 20, [gain, loss, 1 - gain - loss])
    assert coverage >= 0.95


def test_twenty_successes_are_not_certain():
    found = estimate(np.ones(20), "mean", SHARE)
    assert (found.low, found.high) == pytest.approx((0.025 ** (1 / 20), 1))


def test_a_share_far_from_its_bounds_has_a_narrow_interval():
    found = estimate(np.linspace(0.67, 0.68, 10), "mean", SHARE)
    assert 0.67 < found.low < found.high < 0.68


@pytest.mark.parametrize("statistic", ["mean", "median", "iqm"])
def test_no_interval_is_shown_for_one_seed_or_with_no_width(statistic):
    one = estimate(np.ones(1), statistic, SHARE)
    assert np.isnan([one.low, one.high]).all()
    assert value_and_interval(estimate(np.ones(20), statistic, FREE)) == ("1", "")


def test_point_estimates():
    values = np.array([1.0, 2, 3, 4, 6, 7, 8, 100])
    found = {s: estimate(values, s, FREE).value for s in ("mean", "median", "iqm", "min", "max")}
    assert found == {"mean": 16.375, "median": 5, "iqm": 5, "min": 1, "max": 100}


def test_wins_follow_the_better_direction_and_halve_ties():
    new, old = np.array([1, 1, 2, np.inf, 5]), np.array([2, 2, 2, np.inf, 1])
    assert estimate(new, "wins", Metric("", better="lower"), old).value == pytest.approx(0.6)
    assert estimate(new, "wins", Metric("", better="higher"), old).value == pytest.approx(0.4)


def test_one_infinite_seed_makes_the_mean_infinite_but_not_the_median():
    values = np.array([1, 2, 3, 4, 5, 6, np.inf])
    assert estimate(values, "mean", FREE).value == np.inf
    assert estimate(values, "median", FREE).value == 4


@given(
    st.lists(st.floats(0, 1) | st.sampled_from([0.0, 1.0]), min_size=2, max_size=30),
    st.sampled_from(["mean", "median", "iqm"]),
)
def test_an_interval_holds_its_value_and_stays_in_bounds(values, statistic):
    value, low, high, _ = estimate(np.array(values), statistic, SHARE)
    assert np.isnan(low) or -1e-12 <= low <= value + 1e-12 <= high + 2e-12 <= 1 + 3e-12


def test_the_lowest_tenth():
    assert estimate(np.arange(20.0)[::-1], "lowest_tenth", FREE).value == 0.5
    assert estimate(np.array([3.0, 2.0]), "lowest_tenth", FREE).value == 2
