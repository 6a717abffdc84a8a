"""The shipped suites' claims, judged on small real runs."""

import pandas as pd
import pytest

import lspibench as lb
from lspibench.report import compare
from lspibench.report.claims import judge
from lspibench.report.measures import Measures
from lspibench.run_directory import read_run

HEADLINE = "LSPI balances for about 2850 steps"
BROKEN = """
from dataclasses import replace

import lspibench as lb


def upside_down(samples, basis, discount: float):
    policy = lb.lspi(samples, basis, discount)
    return replace(policy, weights=-policy.weights)
"""


def verdicts(run):
    measures = Measures(read_run(run.directory))
    return pd.Series({claim.text: judge(measures, claim) for claim in measures.claims})


def about(judgements, words):
    (judgement,) = judgements.filter(like=words)
    return judgement


def pendulum(out, seeds, sizes, settings=None, only=("lspi",)):
    settings = {"evaluation.rollouts": 8} | (settings or {})
    grid = {"seeds": seeds, "sizes": sizes, "only": only}
    return lb.run("pendulum", out, 1, **grid, settings=settings, report=False, quiet=True)


def test_a_small_grid_refutes_six_steps_and_decides_little_else(tmp_path):
    found = verdicts(pendulum(tmp_path, 20, [50]))
    six = about(found, "six steps")
    assert six.verdict == "not reproduced"
    assert float(six.measured.split()[0]) == pytest.approx(8.6, abs=0.6)
    assert about(found, HEADLINE).verdict == "not run"


def test_a_broken_learner_turns_the_verdicts(tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    learner = {"use": f"{tmp_path / 'broken.py'}:upside_down", "discount": 0.95}
    sound = verdicts(pendulum(tmp_path / "sound", 60, [1000]))
    broken = verdicts(pendulum(tmp_path / "broken", 60, [1000], {"series.lspi.learner": learner}))
    assert about(sound, HEADLINE).verdict == "reproduced"
    assert about(broken, HEADLINE).verdict == "not reproduced"
    assert about(broken, "LSPI's worst policy").verdict == "not reproduced"


def test_the_bellman_residual_does_converge_with_the_radial_basis(tmp_path):
    grid = {"seeds": 8, "sizes": [10_000], "only": ["radial", "radial-br"]}
    found = verdicts(lb.run("chain", tmp_path, 1, **grid, report=False, quiet=True))
    assert about(found, "does not converge with the radial").verdict == "not reproduced"
    assert about(found, "radial basis, the Bellman residual loses more").verdict == "reproduced"


def test_compare_catches_a_ridge_of_one(tmp_path):
    old = pendulum(tmp_path / "old", 20, [100, 200])
    new = pendulum(tmp_path / "new", 20, [100, 200], {"series.lspi.learner.ridge": 1.0})
    assert compare(old.directory, new.directory).regressed
    assert not compare(new.directory, old.directory).regressed
