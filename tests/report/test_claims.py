import numpy as np
import pytest
from pydantic import ValidationError
from synthetic_runs import scores, write_run

from lspibench.common.errors import InputError
from lspibench.report.claims import judge
from lspibench.report.measures import Measures
from lspibench.report.spec import Claim, ReportSpec, check_names
from lspibench.run_directory import read_run

NEAR_TEN = np.linspace(9, 11, 20)


@pytest.fixture
def judged(tmp_path):
    def judged(rows, run=None, **claim):
        measures = Measures(read_run(write_run(tmp_path, rows, **run or {})))
        return judge(measures, Claim(**{"text": "It is so.", "metric": "error"} | claim))

    return judged


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ({"about": 10}, "reproduced"),
        ({"about": 11}, "inconclusive"),
        ({"about": 12}, "not reproduced"),
        ({"at_least": 9.5}, "reproduced"),
        ({"at_least": 10}, "inconclusive"),
        ({"at_most": 9.5}, "not reproduced"),
        ({"above": 5, "below": 9}, "not reproduced"),
        ({"statistic": "min", "at_least": 9, "seeds": 20}, "reproduced"),
        ({"statistic": "min", "above": 9, "seeds": 20}, "not reproduced"),
        ({"statistic": "min", "at_least": 9, "seeds": 100}, "inconclusive"),
        ({"statistic": "min", "at_least": 10, "seeds": 100}, "not reproduced"),
        ({"statistic": "max", "at_least": 11, "seeds": 100}, "reproduced"),
        ({"statistic": "max", "at_least": 12, "seeds": 100}, "inconclusive"),
        ({"share": {"at_least": 9.1}, "above": 0.5}, "reproduced"),
        ({"share": {"at_least": 9.1}, "above": 0.9}, "inconclusive"),
        ({"about": 10, "where": {"size": 5000}}, "not run"),
        ({"about": 10, "where": {"size": [100, 5000]}}, "not run"),
        ({"about": 10, "where": {"size": {"at_least": 100}}}, "reproduced"),
        ({"about": 10, "where": {"series": "other"}}, "not run"),
        ({"about": 10, "where": {"sise": 100}}, "not run"),
        ({"about": 10, "table": "paths"}, "not run"),
    ],
)
def test_verdicts(judged, claim, verdict):
    assert judged(scores(NEAR_TEN), **claim).verdict == verdict


def test_one_seed_decides_only_an_exact_claim(judged):
    assert judged(scores([10]), about=10).verdict == "inconclusive"
    assert judged(scores([10]), about=10, exact=True).verdict == "reproduced"
    assert judged(scores([10]), about=20, exact=True).verdict == "not reproduced"


def test_pairing_finds_what_the_spread_between_seeds_hides(judged):
    rows = scores(100 * NEAR_TEN) + scores((100 * NEAR_TEN + NEAR_TEN / 10), "br")[::-1]
    found = judged(rows, where={"series": "br"}, versus={"series": "lspi"}, about=1)
    assert (found.verdict, found.measured[:4]) == ("reproduced", "1.00")


def test_a_baseline_without_the_sweep_stands_for_each_of_its_values(judged):
    rows = scores(NEAR_TEN - 1, lam=0.1) + scores(NEAR_TEN - 3, lam=0.9)
    rows += scores(NEAR_TEN + np.tile([-0.1, 0.1], 10), "br")
    claim = {"run": {"swept": ["lam"]}, "versus": {"series": "br"}}
    assert judged(rows, **claim, where={"lam": 0.9}, about=-3).verdict == "reproduced"
    found = judged(rows, **claim, where={"series": "lspi"}, each="lam", below=-2)
    assert found.verdict == "not reproduced"
    assert "lam = 0.1, the least favourable of 2" in found.account


def test_rows_are_pooled_within_a_seed_first(judged):
    """Fifty rows of each of three seeds are three observations."""
    rows = [row for k in range(50) for row in scores([1 + k, 2 + k, 6 + k], k=k)]
    found = judged(rows, {"row_keys": ["k"]}, pool="min", above=0)
    assert (found.verdict, found.measured) == ("inconclusive", "3.0 [-3.6, 9.6]")
    assert found.account == (
        "Error: the mean over 3 seeds. A seed's score is its lowest over k (0 to 49)."
    )


def test_a_seed_that_lacks_some_of_its_cells_is_not_pooled(judged):
    rows = scores([1] * 10, size=100) + scores([3] * 6, size=200)
    found = judged(rows, {"missing": 4}, statistic="median", about=2)
    assert (found.verdict, found.measured, found.entry.estimate.seeds) == ("inconclusive", "2", 6)


def test_a_diverged_row_counts_and_an_undefined_one_is_declared(judged):
    rows = scores(NEAR_TEN, status="converged")
    rows[0]["error"] = np.nan
    assert "over 19 seeds. It is undefined for 1 other seed" in judged(rows, about=10).account
    rows[0]["status"] = "diverged"
    found = judged(rows, about=10)
    assert (found.verdict, found.measured) == ("not reproduced", "∞")


def test_each_series_has_its_own_bounds(judged):
    """Twenty rollouts that all last a short horizon are twenty successes, and no more."""
    rows = scores([100] * 20, "short", metric="steps") + scores([9] * 20, metric="steps")
    run = {"bounds": {"short": {"steps": [0, 100]}, "lspi": {"steps": [0, 3000]}}}
    found = judged(rows, run, metric="steps", where={"series": "short"}, about=100)
    assert (found.verdict, found.measured) == ("inconclusive", "100 [83, 100]")


def test_a_value_that_every_seed_gives_is_judged_as_a_fact(judged):
    def on_samples(seeds, expected):
        return judged(scores([10] * seeds, metric="samples"), metric="samples", about=expected)

    found = on_samples(6, 10)
    assert (found.verdict, found.measured, found.entry.remark) == ("reproduced", "10", "every seed")
    assert on_samples(6, 12).verdict == "not reproduced"
    assert on_samples(5, 10).verdict == "inconclusive"


def test_a_score_that_six_seeds_share_is_no_fact(judged):
    """A learner that fails on three seeds in ten passes six in a row one time in eight."""
    found = judged(scores([10] * 6), about=10)
    assert (found.verdict, found.entry.remark) == ("inconclusive", "every seed so far")


@pytest.mark.parametrize(
    ("given", "steps", "errors", "measured"),
    [
        (True, 1500, [1, 1, 1], "1,500"),
        (False, 1500, [1, 1, 1], "1,500 [439, 2,561]"),  # A learner may fail on the next seed.
        (True, 1500, [1, 1, 2], "1,500 [439, 2,561]"),  # Another score shows that there is noise.
        (True, 3000, [0, 0, 0], "3,000 [877, 3,000]"),  # So may there be in three successes.
    ],
)
def test_only_a_deterministic_baseline_has_no_interval(judged, given, steps, errors, measured):
    """The ends are Clopper and Pearson's: 0.025 ** (1 / 3) of the way from each bound."""
    run = {
        "curve": lambda _: {"settings": {"policy": {"use": "constant"}} if given else {}},
        "bounds": {"lspi": {"steps": [0, 3000], "error": [0, None]}},
    }
    assert judged(scores(errors, steps=steps), run, metric="steps", above=0).measured == measured


@pytest.mark.parametrize(
    ("claim", "measured"),
    [
        ({"statistic": "max", "at_most": 0}, "2 of 10 seeds above 0 (highest 1)"),
        ({"statistic": "max", "below": 1}, "1 of 10 seeds at least 1 (highest 1)"),
        ({"statistic": "max", "at_least": 0.5}, "2 of 10 seeds at least 0.5 (highest 1)"),
        ({"statistic": "min", "at_least": 0.5}, "8 of 10 seeds below 0.5 (lowest 0)"),
        ({"statistic": "min", "below": 1}, "9 of 10 seeds below 1 (lowest 0)"),
    ],
)
def test_a_claim_on_an_extreme_counts_the_seeds_that_decide_it(judged, claim, measured):
    assert judged(scores([0] * 8 + [0.5, 1]), **claim).measured == measured


def test_a_paired_median_says_when_its_sign_is_not_that_of_the_medians(judged):
    rows = scores([1, 5, 6], "new") + scores([2, 0, 7])
    sides = {"where": {"series": "new"}, "versus": {"series": "lspi"}}
    found = judged(rows, **sides, statistic="median", above=0)
    assert found.measured == "-1"
    assert "median of the paired differences" in found.account
    assert "are 5 for new, against 2 for lspi. A paired median need not" in found.account


def test_an_interval_is_chosen_by_name(judged):
    rows, claim = scores(100 * NEAR_TEN, metric="steps"), {"metric": "steps", "about": 1000}
    assert judged(rows, **claim).verdict == "inconclusive"
    assert judged(rows, **claim, interval="bootstrap").verdict == "reproduced"
    found = judged(rows, {"report": {"interval": "student"}}, **claim)
    assert (found.verdict, found.measured) == ("reproduced", "1,000 [971, 1,029]")
    assert "Student's" in found.account


def test_a_claim_that_fails_says_what_was_measured(judged):
    rows = [r for size in (1, 2, 3, 4) for r in scores([0, 0, size == 3], size=size)]
    rows = [row | {"error": int(row["error"])} for row in rows]
    run = {"report": {"labels": {"lspi": "Least squares"}}}
    found = judged(rows, run, where={"series": "lspi"}, pool="max", statistic="max", at_most=0)
    assert found.account == (
        "Error: the highest over 3 seeds. For Least squares. "
        "A seed's score is its highest over Training episodes (1 to 4)."
    )


def test_a_comparison_gives_both_sides_and_the_seeds_that_gained(judged):
    rows = scores(NEAR_TEN + 100, "new", metric="steps") + scores(NEAR_TEN, metric="steps")
    found = judged(
        rows, metric="steps", where={"series": "new"}, versus={"series": "lspi"}, above=0
    )
    assert found.verdict == "inconclusive"
    assert found.entry.remark == "better in 20 of 20 seeds"
    assert "The means are 110 for new, against 10.0 for lspi." in found.account


def test_a_finding_is_measured_in_the_run_that_it_names(tmp_path):
    measures = Measures(read_run(write_run(tmp_path / "this", scores(NEAR_TEN))))
    claim = Claim(text="", metric="error", run="that", about=20)
    assert judge(measures, claim).verdict == "not run"
    write_run(tmp_path / "that", scores(2 * NEAR_TEN))
    assert judge(measures, claim).verdict == "reproduced"
    with pytest.raises(ValidationError):
        Claim(text="", metric="error", run="../that", about=20)


def test_a_claim_must_be_able_to_fail():
    with pytest.raises(ValidationError, match="at_least"):
        Claim(text="It is so.", metric="error")


def test_misspelt_names_are_found_before_the_run():
    claim = Claim(text="", metric="steps", about=1, where={"series": "lpsi"})
    with pytest.raises(InputError, match=r"claims: .* series 'lpsi'. Did you mean 'lspi'"):
        check_names(ReportSpec(), [claim], ["steps"], ["lspi"])
    with pytest.raises(InputError, match=r"report.headline: .* Did you mean 'steps'"):
        check_names(ReportSpec(headline="stpes"), [], ["steps"], ["lspi"])
