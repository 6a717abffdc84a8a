import numpy as np
import pandas as pd
import pytest

import lspibench as lb
from lspibench.learners.prediction import Estimate
from lspibench.studies.prediction import Prediction
from lspibench.studies.study import Cell

ON_CHAIN = {"domain": "chain", "basis": "tabular", "discount": 0.5}


def rows(study, size):
    return study.run(Cell(0, size, 0)).rows


def test_divergence_is_a_row():
    (row,) = rows(
        Prediction(problem="baird", learner={"use": "td", "step": 0.01, "decay": 0}), 20_000
    )
    assert (row["status"], row["diverged"]) == ("diverged", 1)


def test_single_samples_are_labelled_as_missing_the_bellman_residual():
    (row,) = rows(Prediction(problem="boyan", learner={"use": "brm", "double": False}), 20_000)
    assert "not BR" in row["limit"]
    assert row["distance"] < 0.01 < 1 < row["rmse"]


@pytest.mark.parametrize("same", [True, False])
def test_seeds_share_a_random_problem_only_on_request(same):
    study = Prediction(problem="garnet", learner={"use": "td", "step": 1e-15}, same_problem=same)
    first, second = (study.run(Cell(0, 5, seed)).rows[0]["rmse"] for seed in (0, 1))
    assert (first == pytest.approx(second)) == same


def test_tuning_picks_a_step_that_neither_stalls_nor_diverges(tmp_path):
    suite = {"study": "prediction", "problem": "boyan", "learner": "td"}
    suite |= {"grid": {"seeds": 1, "sizes": [3000]}, "tune": {"learner.step": [1e-4, 100, 0.1]}}
    lb.run(suite, out=tmp_path, jobs=1, report=False)
    (row,) = pd.read_csv(tmp_path / "results.csv").to_dict("records")
    assert (row["tuned.learner.step"], row["status"]) == (0.1, "ok")


def test_a_domain_with_a_target_of_its_own():
    leaning = {"use": "stochastic", "chances": [0.2, 0.8]}
    problem = ON_CHAIN | {"target": leaning, "behaviour": "random"}
    study = Prediction(problem=problem, learner="lstd")
    outcome = study.run(Cell(0, 50_000, 0))
    values = lb.domains.chain().model.values(np.tile([0.2, 0.8], (4, 1)), 0.5)
    gaps = outcome.arrays["weights"] - values
    assert np.abs(gaps).max() < 0.03
    assert outcome.rows[0]["rmse"] == pytest.approx(np.sqrt(np.mean(gaps**2)), rel=0.1)
    assert set(study.metrics()) - {"size"} < set(outcome.rows[0])


def test_closed_form_values_and_a_learner_of_ones_own():
    def constant(states, value):
        return np.full(len(states), value)

    def zero(walk):
        walk.rewards[:] = np.nan
        return Estimate([0] * walk.basis.size)

    cell, problem = Cell(0, 100, 0), ON_CHAIN | {"values": {"use": constant, "value": 3}}
    (row,) = Prediction(problem=problem, learner=zero).run(cell).rows
    assert (row["rmse"], row["limit"]) == (3, "none")
    assert Prediction(problem=problem, learner="lstd").run(cell).rows[0]["status"] == "ok"


def test_the_rows_of_the_cartpole_have_its_limits():
    problem = {"use": "linear_cartpole", "features": "impoverished", "on_policy": False}
    (row,) = rows(Prediction(problem=problem, learner="lstd"), 30_000)
    limits = [row[name] for name in ("first_rmse", "best_rmse", "limit_rmse")]
    assert limits == pytest.approx([6.094, 2.174, 2.736], abs=5e-4)
    assert row["rmse"] == pytest.approx(2.75, abs=0.25)


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (ON_CHAIN | {"discont": 1}, "problem.discont"),
        ({"domain": "chain", "discount": 0.5}, "problem.basis"),
        (ON_CHAIN | {"domain": {"use": "gymnasium", "id": "CartPole-v1"}}, "any state"),
        ({"use": "linear_cartpole", "features": "good"}, "problem.features"),
        ({"use": lambda rng: None}, "must return a Problem"),
    ],
)
def test_a_bad_problem_names_its_cause(problem, cause):
    suite = {"study": "prediction", "problem": problem, "learner": "lstd"}
    with pytest.raises(lb.InputError, match=cause):
        lb.run(suite | {"grid": {"seeds": 1, "sizes": [10]}}, dry_run=True)
