"""A verdict rests on the rows that it speaks of: all of them, and no others."""

import json

import numpy as np
import pytest
from synthetic_runs import scores, write_run

import lspibench as lb
from lspibench.common.errors import InputError
from lspibench.report import compare, pictures, tables
from lspibench.report.claims import judge
from lspibench.report.findings import Findings, cautions
from lspibench.report.measures import Measures
from lspibench.report.spec import Claim, Figure, TableSpec
from lspibench.run_directory import read_run
from lspibench.studies.study import Outcome, Study

JITTER = np.linspace(-1, 1, 30)
A_BEATS_B = {"where": {"series": "a"}, "versus": {"series": "b"}, "above": 0}


def steps(level, series="a", **columns):
    return scores(level + JITTER, series, metric="steps", **columns)


def measured(directory, rows, **run):
    return Measures(read_run(write_run(directory, rows, **run)))


def judged(measures, **claim):
    return judge(measures, Claim(**{"text": "It is so.", "metric": "steps"} | claim))


def on_domain(series, domain):
    better = "higher" if domain == "balance" else "lower"
    return {
        "settings": {"domain": {"use": domain}},
        "bounds": {"steps": [0, 3000 if domain == "balance" else 1000]},
        "better": {"steps": better},
    }


def two_domains(good_balance=2900, good_race=100):
    """The series `good` balances for longer than `bad`, and ends the race sooner."""
    levels = {"good": (good_balance, good_race), "bad": (50, 900)}
    return [
        row
        for series, pair in levels.items()
        for domain, level in zip(("balance", "race"), pair, strict=True)
        for row in steps(level, series, domain=domain)
    ]


TWO_DOMAINS = {"swept": ["domain"], "curve": on_domain}


def test_each_domain_of_a_real_run_has_its_own_leader(tmp_path):
    suite = {
        "grid": {"seeds": 3, "sizes": [1]},
        "evaluation": {"rollouts": 8, "horizon": 200},
        "sweep": {"domain": [{"use": "cartpole"}, {"use": "mountain_car"}]},
        "series": {
            "left": {"policy": {"use": "constant", "action": 0}},
            "random": {"policy": {"use": "random"}},
        },
    }
    lb.run(suite, tmp_path, 1, quiet=True, report=False)
    *_, balancing, climbing = Findings(Measures(read_run(tmp_path))).opening()
    assert "random is the best of 2, for cartpole" in balancing.text
    assert "mountain_car" in climbing.text

    # Before curves recorded their own directions, the last curve's stood for all.
    record = json.loads((tmp_path / "run.json").read_text())
    record["metrics"]["steps"]["better"] = "lower"
    for curve in record["curves"]:
        del curve["better"], curve["labels"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    *_, balancing, _ = Findings(Measures(read_run(tmp_path))).opening()
    assert "random is the highest of 2, for cartpole" in balancing.text


def test_tables_take_each_curves_own_direction_and_range(tmp_path):
    report = {"levels": {"steps": 500}}
    measures = measured(tmp_path, two_domains(), **TWO_DOMAINS, report=report)
    sheet = tables.tabulate(measures, TableSpec(rows=["series", "domain"], best="series"))
    assert [row[0].text for row in sheet.rows if row[2].best] == ["good", "good"]
    assert sheet.rows[-1][2].estimate.high <= 1000
    across = tables.tabulate(measures, TableSpec(rows=["series", "domain"], best="domain"))
    assert not any(row[2].best for row in across.rows)
    reached = [(row[0].text, row[3].text) for row in tables.levels(measures).rows]
    assert reached == [("good", "100"), ("good", "100"), ("bad", "never"), ("bad", "never")]


def test_a_win_and_a_divergence_take_their_curves_direction(tmp_path):
    rows = [row | {"status": "converged"} for row in two_domains()]
    for row in rows[60:]:
        row |= {"status": "diverged", "steps": np.nan}
    measures = measured(tmp_path, rows, **TWO_DOMAINS)
    worst = measures.scores(TableSpec(where={"series": "bad"}), "steps", ["domain"])
    assert [cell.point("mean") for cell in worst.values()] == [0, 1000]
    wins = {"where": {"series": "good"}, "versus": {"series": "bad"}, "statistic": "wins"}
    assert judged(measures, **wins, each="domain", above=0.8).verdict == "reproduced"
    pooled = judged(measures, **wins, above=0.8)
    assert (pooled.verdict, "one at a time" in pooled.account) == ("not run", True)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"good_balance": 2000}, "regression"),
        ({"good_race": 200}, "regression"),
        ({"good_balance": 2990, "good_race": 50}, "no regression"),
    ],
)
def test_compare_takes_each_curves_own_direction(tmp_path, change, verdict):
    old = write_run(tmp_path / "old", two_domains(), **TWO_DOMAINS)
    new = write_run(tmp_path / "new", two_domains(**change), **TWO_DOMAINS)
    assert compare(old, new).verdict == verdict


def test_compare_does_not_judge_a_curve_whose_direction_has_turned(tmp_path):
    old = write_run(tmp_path / "old", steps(900), curve=lambda s: on_domain(s, "balance"))
    new = write_run(tmp_path / "new", steps(100), curve=lambda s: on_domain(s, "race"))
    assert compare(old, new).verdict == "cannot judge"


@pytest.mark.parametrize("key", ["round", "method"])
def test_a_gain_in_one_row_of_a_cell_does_not_hide_a_loss_in_another(tmp_path, key):
    def run(name, levels):
        rows = [row for n, level in enumerate(levels, 1) for row in steps(level, **{key: n})]
        return write_run(tmp_path / name, rows, row_keys=[key])

    assert compare(run("old", [6, 6, 100]), run("new", [100, 100, 6])).verdict == "regression"


def test_a_claim_on_a_growing_batch_is_about_its_last_round(tmp_path):
    rows = steps(2900, round=1) + steps(2900, round=2) + steps(6, round=3)
    measures = measured(tmp_path, rows, row_keys=["round"])
    assert judged(measures, at_least=1000).verdict == "not reproduced"
    assert (
        judged(measures, versus={"round": 1}, about=-2894, statistic="median").verdict
        == "reproduced"
    )
    for named in ({"pool": "mean"}, {"where": {"round": {"at_least": 1}}}):
        assert judged(measures, at_least=1000, **named).verdict == "reproduced"


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ({"each": "size"}, "inconclusive"),
        ({}, "inconclusive"),
        ({"last": "size"}, "inconclusive"),
        ({"where": {"size": {"at_least": 1}}}, "inconclusive"),
        ({"where": {"size": 100}}, "reproduced"),
        ({"each": "size", "at_least": 2950}, "not reproduced"),
        ({"at_least": 2950}, "inconclusive"),
    ],
)
def test_a_claim_is_not_settled_without_its_failed_cells(tmp_path, claim, verdict):
    measures = measured(tmp_path, steps(2000), failed=steps(0, size=200))
    assert judged(measures, **{"at_least": 30, "statistic": "median"} | claim).verdict == verdict


def test_failed_cells_of_a_baseline_count_and_tables_mention_them(tmp_path):
    baseline = steps(6, "b")
    measures = measured(tmp_path, steps(2900) + baseline[:25], failed=baseline[25:])
    assert judged(measures, **A_BEATS_B).verdict == "inconclusive"
    assert judged(measures, where={"series": "a"}, above=30).verdict == "reproduced"
    assert "leaves out 5 cells" in Findings(measures).table().caption


@pytest.mark.parametrize("column", ["size", "ridge", "method"])
@pytest.mark.parametrize("claim", [{}, {"each": "column"}, {"last": "column"}])
def test_a_learner_does_not_beat_itself_on_other_rows(tmp_path, column, claim):
    rows = steps(6, **{column: 1}) + steps(2900, **{column: 2}) + steps(6, "b", **{column: 1})
    run = {"ridge": {"swept": ["ridge"]}, "method": {"row_keys": ["method"]}}.get(column, {})
    claim = A_BEATS_B | dict.fromkeys(claim, column) | {"above": -1, "statistic": "median"}
    assert judged(measured(tmp_path, rows, **run), **claim).verdict in ("not run", "inconclusive")


def test_sides_may_differ_in_what_versus_names(tmp_path):
    measures = measured(tmp_path, steps(2900, size=300) + steps(6, "b", size=1))
    assert "say in `versus`" in judged(measures, **A_BEATS_B).account
    named = A_BEATS_B | {"versus": {"series": "b", "size": 1}}
    assert judged(measures, **named).verdict == "reproduced"


def test_a_given_policy_stands_for_any_size(tmp_path):
    def curve(series):
        return {"settings": {"policy": {"use": "random"}} if series == "b" else {}}

    measures = measured(tmp_path, steps(2900, size=300) + steps(6, "b", size=1), curve=curve)
    assert judged(measures, **A_BEATS_B).verdict == "reproduced"
    assert judged(measures, **A_BEATS_B, each="size").verdict == "reproduced"


def test_an_average_does_not_hide_an_exception_that_the_claim_does_not_name(tmp_path):
    measures = measured(tmp_path, steps(2900) + steps(6, "b"))
    found = judged(measures, at_least=1000)
    assert (found.verdict, "but not for b" in found.quantity) == ("inconclusive", True)
    assert judged(measures, at_least=1000, pool="mean").verdict == "reproduced"
    assert judged(measures, at_least=1000, each="series").verdict == "not reproduced"


def test_seeds_that_only_one_series_has_are_not_pooled(tmp_path):
    measures = measured(tmp_path, steps(1000) + steps(3, "b")[:10])
    (pooled,) = measures.scores(TableSpec(), "steps", []).values()
    assert pooled.values == pytest.approx(501.5 + JITTER[:10])


def test_a_pool_that_no_seed_completes_has_no_value(tmp_path):
    small, large = steps(10, size=100)[:2], steps(20, size=200)[:2]
    measures = measured(tmp_path, [small[0], large[1]], failed=[small[1], large[0]])
    assert judged(measures, above=0, pool="mean").verdict == "inconclusive"
    [[_, entry]] = tables.tabulate(measures, TableSpec(rows="series", metrics="steps")).rows
    assert entry.text == "n/a"


def test_a_figures_baseline_has_a_level_for_each_domain(tmp_path):
    measures = measured(tmp_path, two_domains(), **TWO_DOMAINS)

    def levels(**keys):
        figure = Figure(title="", y="steps", baselines="bad", **keys)
        header, *rows = pictures.picture(measures, figure, 1).data
        return [row[header.index("value")] for row in rows if "bad" in row]

    assert levels(panels="domain") == pytest.approx([50, 900])
    assert levels(where={"domain": "race"}) == pytest.approx([900])


class Trying(Study):
    """Two fits in each cell. A step of 1 is the best where it does not diverge, and 2 raises."""

    step: float = 0.0
    discount: float = 1.0

    def run(self, cell):
        assert self.step != 2
        if self.step == 1:
            return Outcome([{"error": 0.0}, {"error": np.nan, "status": "diverged"}])
        return Outcome([{"error": 5.0}, {"error": 7.0}])

    def metrics(self):
        return {"error": lb.Metric(f"Error at {self.discount}", better="lower")}


def tuned(directory, **tune):
    suite = {"study": Trying, "grid": {"seeds": 2, "sizes": [1]}, "tuning": {"metric": "error"}}
    return lb.run(suite | {"tune": tune}, directory, 1, quiet=True, report=False)


def test_tuning_counts_a_diverged_row(tmp_path):
    assert set(tuned(tmp_path, step=[1, 0]).frame["tuned.step"]) == {0}


def test_failed_cells_of_tuning_are_not_passed_over(tmp_path):
    tuned(tmp_path, step=[2, 0])
    assert "5 cells of tuning failed" in cautions(read_run(tmp_path).record)[0]
    assert compare(tmp_path, tmp_path).verdict == "cannot judge"


def test_tuning_does_not_rank_scores_that_mean_different_things(tmp_path):
    with pytest.raises(InputError, match=r"would rank Error at 0\.5 .* against Error at 0\.9"):
        tuned(tmp_path, discount=[0.5, 0.9])
