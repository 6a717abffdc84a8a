import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lspibench.core.metrics import NON_NEGATIVE, Metric
from lspibench.report.statistics import Scores, Summary, estimate
from lspibench.report.text import entry, value_and_interval

SHARE = Metric("", (0, 1), "higher")
STEPS = Metric("", (0, 3000), "higher")
RIDE = Metric("", (0, 72000), "higher")
ERROR = Metric("", NON_NEGATIVE, "lower")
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
    print(f"coverage {coverage:.3f}")
    assert coverage >= 0.95


def rarely(chance, rare, usual):
    """Scores near `usual`, but for a rare one."""
    return lambda rng, n: np.where(
        rng.random(n) < chance, rare, usual + rng.uniform(-0.02, 0.02, n)
    )


def short_rides(rng, n):
    return rng.normal(114, 20, n)


# Each is a metric, the true mean, and how to draw scores or the two sides of a pair.
LAWS = {
    "95% near 0.6, else 0": (SHARE, 0.57, rarely(0.05, 0, 0.6)),
    "97% near 0.05, else 1": (SHARE, 0.0785, rarely(0.03, 1, 0.05)),
    "90% at 1, else uniform": (
        SHARE,
        0.95,
        lambda rng, n: np.maximum(rng.random(n), rng.random(n) < 0.9),
    ),
    "beta": (SHARE, 0.7, lambda rng, n: rng.beta(7, 3, n)),
    "short rides of 5,800": (Metric("", (0, 5800)), 114, short_rides),
    "short rides of 72,000": (RIDE, 114, short_rides),
    "paired, 100 gained": (
        RIDE,
        100,
        lambda rng, n: (short_rides(rng, n) + 100, short_rides(rng, n)),
    ),
    "paired, one side rarely 0": (
        SHARE,
        0.07,
        lambda rng, n: (rarely(0.05, 0, 0.6)(rng, n), rng.beta(50, 50, n)),
    ),
    "paired, rare ends on both sides": (
        SHARE,
        0.0785 - 0.57,
        lambda rng, n: (rarely(0.03, 1, 0.05)(rng, n), rarely(0.05, 0, 0.6)(rng, n)),
    ),
    "exponential, no ceiling": (ERROR, 1, lambda rng, n: rng.exponential(1, n)),
    "log-normal, no ceiling": (ERROR, np.exp(0.5), lambda rng, n: rng.lognormal(0, 1, n)),
    "normal, no bounds": (FREE, 3, lambda rng, n: rng.normal(3, 2, n)),
}


def assert_covered(draw, statistic, metric, truth, seeds, full):
    """At least 0.93 between two bounds. No interval can promise that on an open side."""
    rng, trials, hits = np.random.default_rng(0), 2000 if full else 40, 0
    for _ in range(trials):
        values, *baseline = np.atleast_2d(draw(rng, seeds))
        hits += covers(estimate(values, statistic, metric, *baseline), truth)
    print(f"coverage {hits / trials:.3f}")
    least = 0.93 if np.isfinite(metric.bounds or np.inf).all() else 0.9
    assert hits >= (least * trials if full else stats.binom.ppf(0.01, trials, least))


@pytest.mark.parametrize("seeds", [20, 100])
@pytest.mark.parametrize("law", LAWS)
def test_other_means_are_covered(law, seeds, full):
    metric, truth, draw = LAWS[law]
    assert_covered(draw, "mean", metric, truth, seeds, full)


@pytest.mark.parametrize("seeds", [20, 100])
@pytest.mark.parametrize(
    ("statistic", "metric", "truth", "draw"),
    [
        ("median", ERROR, np.log(2), lambda rng, n: rng.exponential(1, n)),
        ("iqm", ERROR, 0.738376, lambda rng, n: rng.exponential(1, n)),
        ("iqm", SHARE, 0.98, lambda rng, n: 1.0 * (rng.random(n) < 0.74)),
    ],
)
def test_robust_statistics_are_covered(statistic, metric, truth, draw, seeds, full):
    assert_covered(draw, statistic, metric, truth, seeds, full)


@pytest.mark.parametrize(("hits", "seeds"), [(0, 2), (3, 7), (19, 20), (1, 100), (150, 1000)])
def test_successes_get_the_interval_of_clopper_and_pearson(hits, seeds):
    found = estimate(1.0 * (np.arange(seeds) < hits), "mean", SHARE)
    assert found[1:3] == pytest.approx(stats.binomtest(hits, seeds).proportion_ci(), abs=1e-9)


def test_the_ends_are_quantiles_of_a_mean_with_random_weights():
    rng = np.random.default_rng(0)
    values, weights = rng.beta(2, 5, 12), rng.dirichlet(np.ones(13), 200_000)
    ends = [np.quantile(weights @ [*values, end], level) for end, level in ((0, 0.025), (1, 0.975))]
    assert estimate(values, "mean", SHARE)[1:3] == pytest.approx(ends, abs=0.002)


def test_an_interval_grows_smoothly_with_the_horizon():
    values, horizons = short_rides(np.random.default_rng(0), 100), np.geomspace(200, 72000, 60)
    ends = np.array([estimate(values, "mean", Metric("", (0, h)))[1:3] for h in horizons])
    assert np.ptp(ends[:, 0]) < 1e-9
    growth = ends[1:, 1] / ends[:-1, 1]
    assert ((growth > 1) & (growth < horizons[1] / horizons[0])).all()


def test_many_seeds_get_close_to_the_normal_interval():
    values = np.random.default_rng(0).beta(2, 2, 4321)
    _, low, high, _ = estimate(values, "mean", SHARE)
    assert (low, high) == pytest.approx(
        stats.norm.interval(0.95, values.mean(), stats.sem(values)), abs=0.002
    )


def test_named_intervals_are_scipys():
    values = np.random.default_rng(0).normal(5, 1, 15)
    mean, iqm = (estimate(values, name, FREE, interval="student") for name in ("mean", "iqm"))
    assert mean[1:3] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert iqm[1:3] == pytest.approx(stats.mstats.trimmed_mean_ci(values, (0.25, 0.25)))
    median = stats.quantile_test(values).confidence_interval()
    assert estimate(values, "median", FREE)[1:3] == tuple(median)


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


def test_a_mean_that_unseen_outcomes_dominate_has_the_median_beside_it():
    def remark(values, metric):
        return entry(Scores(metric, np.arange(len(values)), values), "mean").remark

    assert remark(np.append(np.arange(105.0, 123), 1000), RIDE) == "median 114"
    assert remark(np.arange(105.0, 124), RIDE) == ""  # It would only repeat the mean.
    assert remark(np.append(np.arange(105.0, 123), 1000), Metric("", (100, 1000))) == ""
    assert remark(np.zeros(20), SHARE) == ""


@pytest.mark.parametrize("statistic", ["mean", "median", "iqm"])
def test_no_interval_is_shown_for_one_seed_or_for_equal_ones_without_bounds(statistic):
    one = estimate(np.ones(1), statistic, SHARE)
    assert np.isnan([one.low, one.high]).all()
    assert entry(Scores(FREE, np.arange(20), np.ones(20)), statistic)[:2] == ("1", "")


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ((1.02e7, 3880692.0, 1.65e7), ("1.02e+07", "[3.88e+06, 1.65e+07]")),
        ((2e-7, 0, 1e-6), ("2.00e-07", "[0, 1.00e-06]")),
        ((1.0001e9, 1.0000e9, 1.0002e9), ("1.00010e+09", "[1.00000e+09, 1.00020e+09]")),
        ((0.96, 0.9012, 0.9891), ("0.960", "[0.901, 0.989]")),
        ((9.0, 1.0, np.inf), ("9", "[1, ∞]")),
    ],
)
def test_a_cell_has_one_number_format(numbers, shown):
    assert value_and_interval(Summary(*numbers)) == shown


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
    st.sampled_from([SHARE, ERROR]),
    st.sampled_from(["gaffke", "student", "bootstrap"]),
)
def test_an_interval_holds_its_value_and_stays_in_bounds(values, statistic, metric, interval):
    value, low, high, _ = estimate(np.array(values), statistic, metric, interval=interval)
    assert np.isnan(low) or 0 <= low <= value <= high <= metric.bounds[1]


def test_the_lowest_tenth():
    assert estimate(np.arange(20.0)[::-1], "lowest_tenth", FREE).value == 0.5
    assert estimate(np.array([3.0, 2.0]), "lowest_tenth", FREE).value == 2
