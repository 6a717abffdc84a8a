"""Tasks, extended suites, mixtures of behaviours, added series and the leaderboard."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import lspibench as lb
from lspibench.running.suite import load

BASE = """
domain = { use = "chain" }
basis = { use = "tabular" }
discount = 0.8
grid = { seeds = 3, sizes = [20, 200] }
evaluation = { rollouts = 4, horizon = 10 }

[series.lspi]
learner = "lspi"

[series.left]
policy = "rules.py:left"

[tasks.short]
reference = [2, 8]

[tasks.long]
extends = "short"
discount = 0.9
evaluation = { horizon = 1000 }
reference = [100, 900]
"""
RULES = "def left():\n    return lambda state: 0\n"
MINE = """
import lspibench as lb

def learn(samples, basis, discount=0.1):
    return lb.lspi_plus(samples, basis, discount), {"passed": discount}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/suite.toml").write_text(BASE)
    (tmp_path / "base/rules.py").write_text(RULES)
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)


def run(suite="base/suite.toml", report=False, **options):
    return lb.run(suite, "out", 1, report=report, quiet=True, **options)


def table(title):
    """A table of the report, as its rows of CSV."""
    number = Path("out/report.md").read_text().split(f". {title}\n")[0].rpartition(" ")[2]
    return list(csv.DictReader(Path(f"out/csv/table-{number}.csv").read_text().splitlines()))


def test_returns_are_normalised_by_their_task():
    frame = run().frame
    low, high = np.where(frame["task"] == "short", [[2], [8]], [[100], [900]])
    np.testing.assert_allclose(frame["normalised"], (frame["return"] - low) / (high - low))
    assert len(frame) == 24
    again = run(settings={"tasks.long.reference": [0, 1000]}, only="long")
    assert again.computed == 0
    np.testing.assert_allclose(again.frame["normalised"], again.frame["return"] / 1000)
    assert again.export("lspi", at={"task": "long"})[0].discount == 0.9


def test_an_added_series_is_all_that_is_computed():
    run()
    result = run(settings={"series.mine.learner": "mine.py:learn"}, report=True)
    assert result.computed == 12
    frame = result.frame
    passed = frame[frame["series"] == "mine"].groupby("task")["passed"].mean()
    assert passed.to_dict() == pytest.approx({"short": 0.8, "long": 0.9})

    means = frame[frame["size"] == 200].groupby("series")["normalised"].mean()
    board = {row["Series"]: row for row in table("Leaderboard")}
    assert {name: float(row["Mean"]) for name, row in board.items()} == pytest.approx(dict(means))
    assert list(board)[-1] == "left"
    assert float(board["mine"]["CPU ms per fit"]) > 0
    assert board["left"]["CPU ms per fit"] == ""
    assert not any("seconds" in column for column in frame)
    assert [row["left"] for row in table("Probability of improvement")] == ["1", "1", ""]


def test_a_series_that_fails_on_a_task_is_not_ranked():
    Path("mine.py").write_text(MINE.replace("return", "assert discount < 0.9\n    return"))
    run(settings={"series.mine.learner": "mine.py:learn"}, report=True)
    assert [row["Series"] for row in table("Leaderboard")] == ["lspi", "left"]
    assert "Not ranked, for lack of results: mine." in Path("out/report.md").read_text()


def test_an_extended_suite_keeps_its_own_paths():
    run()
    Path("more.toml").write_text(
        'extends = "base/suite.toml"\ngrid.seeds = 2\n[series.mine]\nlearner = "mine.py:learn"\n'
        "[series.lspi]\nlearner.discount = 0.5\n"
    )
    result = run("more.toml")
    assert result.done == result.expected == 24
    assert result.export("lspi", at={"task": "long"})[0].discount == 0.5
    assert len(load({"extends": "cartpole"}).curves) == 2


@pytest.mark.parametrize("by", ["task", "domain.states"])
def test_raw_returns_are_never_pooled_over_tasks(by):
    suite = {
        "domain": "chain",
        "policy": "random",
        "grid": {"seeds": 3, "sizes": [1]},
        "tasks": {"a": {}, "b": {"domain": {"states": 6}}} if by == "task" else {},
        "sweep": {} if by == "task" else {by: [4, 6]},
    }
    claim = {"text": "It earns.", "metric": "return", "above": -1, "interval": "student"}
    run(suite | {"claims": [claim, claim | {"each": [by]}]}, report=True)
    pooled, apart = csv.DictReader(Path("out/claims.csv").read_text().splitlines())
    assert (pooled["verdict"], apart["verdict"]) == ("not run", "reproduced")
    assert "different tasks" in pooled["basis"]


def test_a_mixture_gives_each_behaviour_its_share():
    parts = [
        {"policy": {"use": "constant", "action": 1}, "share": 3, "horizon": 5},
        "rules.py:left",
    ]
    Path("base/suite.toml").write_text("sampling.epsilon = 0\n" + BASE)
    Path("rules.py").write_text(RULES)
    result = run(settings={"sampling.behaviour": parts}, only=["lspi", "short"])
    samples = lb.running.export("out")[1]
    assert samples.actions.tolist() == [1] * 150 + [0] * 50
    assert np.bincount(samples.episodes).tolist() == [5] * 30 + [50]
    assert not result.failures
    assert "../rules.py:left" in json.dumps(json.loads(Path("out/run.json").read_text())["curves"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"series.lpsi.learner.ridge": 1}, "no series 'lpsi'"),
        ({"tasks.lnog.discount": 0.5}, "no task 'lnog'"),
        ({"tasks.long.dicsount": 0.5}, "tasks.long.dicsount: Unknown key"),
        ({"tasks.long.discount": 2}, "tasks.long.discount"),
        ({"tasks.long.reference": [3, 3]}, "tasks.long.reference: Must be .low, high."),
        ({"tasks.short.extends": "long"}, "no earlier task 'long'"),
        ({"sampling.behaviour": [{"policy": "random", "share": 0}]}, r"behaviour\[0\].share"),
        ({"sampling.behaviour": []}, "sampling.behaviour"),
        ({"extends": "cartpole"}, "cannot be overridden"),
    ],
)
def test_bad_settings(changes, message):
    with pytest.raises(lb.InputError, match=message):
        load("base/suite.toml", changes)


@pytest.mark.parametrize(
    ("name", "message"),
    [('"more.toml"', "in turn"), ('"cartpoel"', "cartpole"), ("3", "name or the path")],
)
def test_a_bad_base(name, message):
    Path("more.toml").write_text(f"extends = {name}")
    with pytest.raises(lb.InputError, match=message):
        load("more.toml")
