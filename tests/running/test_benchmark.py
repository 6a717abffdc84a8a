"""The shipped benchmark's fixed parts still mean what they say."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lspibench as lb
from lspibench.running.suite import load

SUITE = Path(__file__).parents[2] / "suites/benchmark"
RESULTS = pd.read_csv(Path(__file__).parents[2] / "reports/benchmark/results.csv")
DOMAINS = sorted({task.rpartition("-")[0] for task in RESULTS["task"]})


@pytest.mark.parametrize("name", DOMAINS)
def test_random_play_scores_0_and_the_expert_1(name):
    (curve,) = load("benchmark", only=["lspi", f"{name}-expert"]).curves
    domain = curve.study.build()[0]

    def score(policy):
        rows = [curve.study.evaluation.means(domain, [policy], seed)[0] for seed in range(10)]
        return np.mean([curve.normalised(row)["normalised"] for row in rows])

    assert score(lb.policies.random()) == pytest.approx(0, abs=0.05)
    assert score(lb.load_policy(SUITE / f"{name}-expert.json")) == pytest.approx(1, abs=0.05)
    assert 0.3 < score(lb.load_policy(SUITE / f"{name}-mediocre.json")) < 0.7
    rows, (low, high) = RESULTS[RESULTS["task"].str.startswith(name)], curve.reference
    np.testing.assert_allclose(rows["normalised"], (rows["return"] - low) / (high - low))


def test_every_task_separates_some_learners():
    for task, rows in RESULTS.groupby("task"):
        scores = rows.pivot_table("normalised", "seed", "series")
        gaps = scores[scores.mean().idxmax()] - scores[scores.mean().idxmin()]
        assert gaps.mean() > 3 * gaps.sem(), task
