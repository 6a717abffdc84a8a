import numpy as np
import pytest
from scipy import stats
from synthetic_runs import learning, scores, write_run

from lspibench.common.errors import InputError
from lspibench.report import compare
from lspibench.report.comparison import adjusted_p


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
            write_run(tmp_path / str(side), learning(root=2 * trial + side)) for side in (0, 1)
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


def test_what_cannot_be_compared_is_said(tmp_path):
    old = write_run(tmp_path / "old", scores([1, 2]) + scores([1, 2], "gone"))
    notes = " ".join(compare(old, write_run(tmp_path / "new", scores([8, 9]), missing=3)).notes)
    assert all(words in notes for words in ("unfinished", "only one run has", "Too few seeds"))
    with pytest.raises(InputError, match="in common"):
        compare(old, write_run(tmp_path / "other", scores([1, 2], size=7)))
