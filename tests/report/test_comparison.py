from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from synthetic_runs import learning, scores, write_run

from lspibench.common.errors import InputError
from lspibench.report import compare
from lspibench.report.claims import judge
from lspibench.report.comparison import adjusted_p
from lspibench.report.measures import Measures
from lspibench.report.spec import Claim
from lspibench.run_directory import read_run

REPORTS = Path(__file__).parents[2] / "reports"


def test_one_comparison_is_the_exact_permutation_test():
    losses = np.random.default_rng(0).normal(0.5, 1, (1, 10))
    exact = stats.permutation_test(
        (losses[0],), np.mean, permutation_type="samples", alternative="greater"
    )
    assert adjusted_p(losses)[0] == pytest.approx(exact.pvalue)


def test_false_alarms_stay_rare_among_many_comparisons(tmp_path, full):
    trials, alarms = 1000 if full else 20, 0
    for trial in range(trials):
        old, new = (
            write_run(tmp_path / str(side), learning(root=2 * trial + side), seed=side)
            for side in (0, 1)
        )
        alarms += compare(old, new).regressed
    print(f"false alarms {alarms / trials:.3f}")
    assert alarms <= stats.binom.ppf(0.99, trials, 0.05)


@pytest.mark.parametrize(
    ("change", "regressed"),
    [(1.0, True), (np.inf, True), (np.nan, True), (-1.0, False), (0.0, False), (1e-12, False)],
)
def test_only_a_change_for_the_worse_exits_with_1(tmp_path, command, change, regressed):
    errors = 100 * np.arange(1.0, 9)
    old = write_run(tmp_path / "old", scores(errors))
    new = write_run(tmp_path / "new", scores(errors + change), seed=7)
    status, printed = command("compare", old, new)
    assert status == regressed
    assert ("No regression" in printed) != regressed
    assert ["seed", "0", "7"] in [line.split() for line in printed.splitlines()]


def judged(tmp_path, old, new, common=False, **run):
    return compare(
        write_run(tmp_path / "old", old), write_run(tmp_path / "new", new, **run), common=common
    )


NOISE = np.random.default_rng(0).normal(10, 1, (2, 100))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([8] * 4, [300] * 4, "cannot judge"),
        ([1, 2, 3], [0, 0, 9], "cannot judge"),
        ([1], [1.001], "cannot judge"),
        ([1], [1], "no regression"),
        ([1e-16], [3e-16], "no regression"),
        ([2, 3], [1, 3], "no regression"),
        ([8] * 5, [300] * 5, "regression"),
        ([8] * 100, [300] * 3 + [8] * 97, "cannot judge"),
        (NOISE[0], NOISE[1], "no regression"),
        (NOISE[0], [np.inf] * 7 + [*NOISE[1, 7:]], "regression"),
        (NOISE[0], [np.nan] * 7 + [*NOISE[1, 7:]], "regression"),
        (NOISE[0], [np.inf] * 2 + [*NOISE[1, 2:]], "cannot judge"),
        ([np.inf] * 7 + [*NOISE[0, 7:]], NOISE[1], "no regression"),
    ],
)
def test_a_gate_that_cannot_judge_does_not_pass(tmp_path, command, old, new, verdict):
    assert judged(tmp_path, scores(old), scores(new)).verdict == verdict
    status, printed = command("compare", tmp_path / "old", tmp_path / "new")
    assert status == (verdict != "no regression")
    assert printed.splitlines()[-1].startswith(verdict.capitalize())


def test_divergence_counts_though_the_scores_do_not_show_it(tmp_path):
    old = learning(seeds=100)
    new = [row | {"seed": (row["seed"] + 1) % 100} for row in old]  # The same means.
    assert judged(tmp_path, old, new, seed=1).verdict == "no regression"
    for row in new:
        if (row["series"], row["size"]) == ("lspi", 400) and row["seed"] < 7:
            row["status"] = "diverged"
    assert judged(tmp_path, old, new, seed=1).verdict == "regression"


def test_a_fall_on_every_seed_is_not_lost_among_many_comparisons(tmp_path):
    sizes, rng = range(1, 41), np.random.default_rng(0)
    old, new = ([r for s in sizes for r in scores(rng.random(6), size=s)] for _ in range(2))
    for row, loss in zip(new, [1, 2, 4, 8, 16, 300], strict=False):
        row["error"] += loss
    assert judged(tmp_path, old, new, seed=1).regressed


def test_a_change_has_the_interval_that_a_claim_would(tmp_path):
    old, new = (scores(100 + 10 * side, metric="steps") for side in NOISE)
    change = judged(tmp_path, old, new).sheets[0].rows[0][5].estimate
    both = write_run(tmp_path / "both", old + [row | {"series": "new"} for row in new])
    pair = {"where": {"series": "new"}, "versus": {"series": "lspi"}}
    claim = Claim(text="", metric="steps", above=0, **pair)
    assert change == judge(Measures(read_run(both)), claim).entry.estimate


def test_crashed_cells_do_not_pass(tmp_path):
    outcome = judged(tmp_path, scores(range(20)), scores(range(10)), missing=10)
    assert outcome.verdict == "cannot judge"
    assert "10 of 20 cells missing" in outcome.notes[0]
    assert compare(tmp_path / "new", tmp_path / "old").regressed


def test_what_only_one_run_has_is_named(tmp_path):
    one, both = scores([1, 2]), scores([1, 2]) + scores([1, 2], "gone")
    outcome = judged(tmp_path, both, one)
    assert outcome.regressed
    assert "error of gone at 100" in outcome.notes[0]
    assert not judged(tmp_path, both, one, common=True).regressed
    assert not judged(tmp_path, one, both).regressed
    with pytest.raises(InputError, match="in common"):
        judged(tmp_path, one, scores([1, 2], size=7))


def test_the_first_line_says_whether_paired_runs_are_identical(tmp_path, command):
    old, new = learning(seeds=5), learning(seeds=5)
    judged(tmp_path, old, new)
    printed = command("compare", tmp_path / "old", tmp_path / "new")[1]
    assert printed.startswith("The runs are identical in the 30 rows")
    new[3]["status"] = "cycled"
    assert "differ in 1 of the 30 rows" in judged(tmp_path, old, new).pairing


@pytest.mark.parametrize("name", ["two-state", "chain", "garnet-lambda"])
def test_a_shipped_run_is_identical_to_itself(name):
    outcome = compare(REPORTS / name, REPORTS / name)
    assert not outcome.regressed
    assert "identical" in outcome.pairing
