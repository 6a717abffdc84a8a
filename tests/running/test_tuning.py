import json

import numpy as np
import pandas as pd
import pytest

import lspibench as lb

MODELS = """
import math

import numpy as np


def peak(cell, at: float = 0.0, lift: float = 0.0):
    return lift - abs(at - cell.size)


def luck(cell, ticket: int = 0):
    return np.random.default_rng(cell.stream(0, ticket)).normal()


def fragile(cell, level: float = 0.0):
    if level == 3:
        raise RuntimeError("too high")
    return math.nan if level == 2 and cell.seed % 2 else level


def spiky(cell, spike: bool = False):
    return (100 if cell.seed % 5 == 0 else -1) if spike else 0
"""
PEAK = 'model = { use = "models.py:peak" }\ntuning = { metric = "value", seeds = 2 }\n'


def tuned(bench, model, lists, tuning=""):
    body = f'model = {{ use = "models.py:{model}" }}\ntune = {{ {lists} }}\n'
    return bench.write(f'{body}tuning = {{ metric = "value" {tuning} }}', models=MODELS)


def scores(bench):
    return pd.read_csv(bench.out / "tables" / "tuning.csv")


def test_each_size_gets_its_best_combination(bench):
    tuned(bench, "peak", '"model.at" = [0, 1, 2, 3], model.lift = [5, 0]')
    run = bench.run(report=True)
    assert run.expected == run.computed == 2 * (8 * 5 + 3)
    assert run.frame["tuned.model.at"].tolist() == run.frame["size"].tolist() == [1] * 3 + [2] * 3
    assert set(run.frame.value) == {5}
    table = scores(bench)
    expected = table["tuned.model.lift"] - abs(table["tuned.model.at"] - table["size"])
    assert table.value.tolist() == expected.tolist()
    assert table.chosen.tolist() == (expected == 5).tolist()
    curves = json.loads((bench.out / "run.json").read_text())["curves"]
    assert [(c["sizes"], c["settings"]["model"]["at"]) for c in curves] == [([1], 1), ([2], 2)]


def test_the_luck_of_tuning_is_not_reported(bench):
    tuned(bench, "luck", f'"model.ticket" = {list(range(50))}', ", seeds = 20")
    frame = bench.run(seeds=20, sizes=[1]).frame
    best = scores(bench).query("chosen == 1").value
    assert best.mean() == pytest.approx(scores(bench).groupby("candidate").value.mean().max())
    assert not np.isin(frame.value.round(9), scores(bench).value.round(9)).any()
    # They are the very cells of the chosen setting without tuning.
    fixed = {"model.ticket": int(frame["tuned.model.ticket"][0])}
    plain = bench.run(seeds=20, sizes=[1], settings=fixed)
    assert (plain.computed, plain.expected) == (0, 20)
    assert plain.frame.value.tolist() == frame.value.tolist()
    assert not (bench.out / "tables" / "tuning.csv").exists()


def test_tuning_cells_are_stored_and_shared_among_workers(bench):
    assert tuned(bench, "peak", '"model.at" = [0, 1]').run().computed == 26
    tuned(bench, "peak", '"model.at" = [0, 1, 2]')
    assert bench.run(dry_run=True).expected == 36
    assert bench.run().computed == 10 + 3  # The new value's trials, and the size that it wins.
    assert bench.run().computed == 0
    assert bench.run(recompute=True).computed == 36
    bench.run("two", jobs=2)
    assert bench.csv("two") == bench.csv()


def test_failed_and_undefined_scores_are_the_worst(bench):
    run = tuned(bench, "fragile", '"model.level" = [3, 2, 1, 0]').run()
    assert set(run.frame.value) == {1}
    assert run.expected - run.done == len(run.failures) == 10
    assert all(each["tuning"] and each["sweep"] == {"model.level": 3} for each in run.failures)
    assert set(tuned(bench, "fragile", '"model.level" = [3, 2]').run().frame.value.dropna()) == {2}


@pytest.mark.parametrize(("statistic", "spike"), [("mean", "true"), ("median", "false")])
def test_the_statistic(bench, statistic, spike):
    tuned(bench, "spiky", '"model.spike" = [true, false]', f', statistic = "{statistic}"').run()
    assert set(scores(bench).query("chosen == 1").candidate) == {f"model.spike={spike}"}


def test_a_series_replaces_or_clears_the_suites_lists(bench):
    series = '[series]\nsame = {}\nother.tune = { "model.lift" = [1, 2] }\nnone.tune = {}\n'
    swept = 'swept.sweep = { "model.lift" = [7, 8] }'
    bench.write(PEAK + 'tune = { "model.at" = [0, 1] }\n' + series + swept, models=MODELS)
    frame = bench.run(sizes=[1], seeds=1).frame
    assert frame.value.tolist() == [0, 1, -1, 7, 8]
    assert bench.run(sizes=[1], seeds=1, settings={"tune": {}}).expected == 5


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (PEAK + "tune = [0.1, 1]", 'tune: Must name each setting.*"learner.step"'),
        (PEAK + "tune.model.lft = [1]", "from tune.*Did you mean 'lift'"),
        (PEAK + "tune.model.at = [1, 1]", "lists a value twice"),
        (PEAK + "tune.model.at = []", "at least 1"),
        (PEAK + "tune.grid.seeds = [1]", "cannot be tuned"),
        (PEAK + "tune.model.at = [1]\nsweep.model.at = [2]", "both swept and tuned"),
        (PEAK.replace("value", "size") + "tune.model.at = [1]", "no metric with a better"),
        (PEAK.replace("2", "10000000") + "tune.model.at = [1]", "past the limit"),
        ('model = "line"\ntune.model.slope = [1]', "tuning.metric: Missing. Choose from: value"),
    ],
)
def test_bad_tuning_is_refused(bench, body, message):
    with pytest.raises(lb.InputError, match=message):
        bench.write(body, models=MODELS).run()


def test_control_is_tuned_by_its_last_round_and_exports_the_choice(tmp_path):
    def push(samples, previous, late: bool = False):
        """On the chain, going right from the two left states and left from the others is best."""
        good = late == (previous is not None)
        weights = np.array([[0, 0, 1, 1], [1, 1, 0, 0]]) * (1 if good else -1)
        return lb.Policy(lb.bases.tabular(bounds=lb.domains.chain().bounds), weights)

    suite = {
        "domain": "chain",
        "learner": push,
        "tune": {"learner.late": [False, True]},
        "sampling": {"rounds": 2},
        "evaluation": {"rollouts": 5, "horizon": 20},
        "grid": {"seeds": 1, "sizes": [10]},
        "series": {"learnt": {}, "random": {"policy": "random"}},
    }
    run = lb.run(suite, tmp_path, 1, report=False, quiet=True)
    assert run.expected == run.done == 12
    assert run.export("learnt")[0].act(lb.domains.chain().model.states).tolist() == [1, 1, 0, 0]


def test_the_report_shows_the_choice_its_rivals_and_an_edge(bench):
    tuned(bench, "peak", '"model.at" = [0.25, 0.5, 1, 1.5]')
    bench.run(report=True)
    table = bench.out / "csv/table-3.csv"
    rows = pd.read_csv(table).fillna("")
    assert rows["Choice"].tolist() == ["model.at = 1", "model.at = 1.5"]
    assert rows["Choice (note)"].tolist() == ["", "at the edge for model.at"]
    scored = rows[["Its score", "Runner-up", "Worst"]].to_numpy().tolist()
    assert scored == [[0, -0.5, -0.75], [-0.5, -1, -1.75]]
    assert "Figure 2. Value by model.at" in (bench.out / "report.md").read_text()


@pytest.mark.parametrize(
    ("model", "lists", "row"),
    [
        ("spiky", '"model.spike" = [false, true]', "| model.spike = true | 19.2 | 0 ("),
        ("fragile", '"model.level" = [1, 2, 3]', r"| 1 | \-∞ (model.level = 2) | \-∞ ("),
    ],
)
def test_the_report_shows_candidates_that_are_words_or_that_failed(bench, model, lists, row):
    tuned(bench, model, lists)
    bench.run(report=True, sizes=[1], seeds=1)
    assert row in (bench.out / "report.md").read_text()
