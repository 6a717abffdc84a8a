"""A stored policy exports under any later release, and nothing that differs passes for it."""

import json
import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import DATA, assert_close

import lspibench as lb
from lspibench.cli import main
from lspibench.run_directory import read_run
from lspibench.running import export, identity
from lspibench.running.exporting import find_cell

TRUTH = np.load(DATA / "runs" / "control-format-1" / "exported.npz")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(DATA / "runs" / "control-format-1", tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")
    return tmp_path / "copy"


@pytest.fixture
def command(monkeypatch, capsys):
    def call(*words):
        monkeypatch.setattr(sys, "argv", ["lspibench", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, capsys.readouterr().err

    return call


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def assert_is_the_stored(policy, series):
    assert_close(policy.q(TRUTH[f"{series}_states"]), TRUTH[f"{series}_q"], 1e-12)


@pytest.mark.parametrize("series", ["tiles", "own", "lake"])
def test_a_run_of_the_first_release_exports(folder, command, series):
    policy, samples = export("run", series, seed=1)
    assert_is_the_stored(policy, series)
    row = read_run(folder / "run").frame.query("series == @series and seed == 1").iloc[0]
    assert (policy.iterations, policy.status) == (row["iterations"], row["status"])
    assert command("export", "run", "--series", series, "--seed", "1", "--policy", "p.json")[0] == 0
    assert_is_the_stored(lb.load_policy("p.json", policy.basis), series)
    written, stored = (
        json.loads((folder / name).read_text()) for name in ("p.json", f"{series}.json")
    )
    assert all(written[key] == stored[key] for key in stored.keys() - {"format", "basis"})
    np.testing.assert_array_equal(samples.rewards, TRUTH[f"{series}_rewards"])


@pytest.mark.parametrize("series", ["tiles", "lake"])
def test_a_policy_file_of_the_first_release_loads(folder, series):
    assert_is_the_stored(lb.load_policy(f"{series}.json"), series)


def test_a_run_of_the_first_release_reports(folder, command):
    assert command("report", "run")[0] == 0
    assert all(name in (folder / "run" / "report.md").read_text() for name in ("tiles", "lake"))


def test_old_weights_are_not_given_another_basis(folder):
    edit(folder / "own.py", "1.0, state[0], state[1]", "1.0, state[1], -state[0]")
    with pytest.raises(lb.InputError, match="no longer give its results"):
        export("run", "own")


def test_the_basis_of_an_old_gymnasium_run_is_checked(tmp_path):
    folder = shutil.copytree(DATA / "runs" / "gymnasium-format-1", tmp_path / "copy")
    stored = json.loads((folder / "policy.json").read_text())["weights"]
    assert export(folder / "run")[0].weights.tolist() == stored
    edit(folder / "own.py", "state[2], state[3]", "state[3], state[2]")
    with pytest.raises(lb.InputError, match="no longer give its results"):
        export(folder / "run")


@pytest.fixture
def second(tmp_path, monkeypatch):
    """A run and its policy files, from the release whose policy format was 2."""
    monkeypatch.chdir(shutil.copytree(DATA / "runs" / "control-policy-format-2", tmp_path / "copy"))
    return np.load("exported.npz")


@pytest.mark.parametrize(
    ("series", "factory"), [("own", "bowl"), ("joined", "joined"), ("tuned", "")]
)
def test_a_run_and_policy_files_of_format_2_open(second, command, series, factory):
    basis = runpy.run_path("own.py")[factory]() if factory else None
    assert command("export", "run", "--series", series, "--seed", "1", "--policy", "p.json")[0] == 0
    policies = [lb.load_policy(name, basis) for name in (f"{series}.json", "p.json")]
    policy, samples = export("run", series, seed=1)
    stored = json.loads(Path(f"{series}.json").read_text())
    for found in (*policies, policy):
        assert_close(found.q(second["states"]), second[f"{series}_q"], 1e-12)
        assert (found.status, found.iterations) == (stored["status"], stored["iterations"])
    if series != "joined":  # A later round's samples depend on the learner as it is today.
        np.testing.assert_array_equal(samples.rewards, second[f"{series}_rewards"])


def test_a_run_of_format_2_policies_reports_as_it_did(second, command):
    before = pd.read_csv("run/claims.csv", dtype=str)
    assert command("report", "run")[0] == 0
    after = pd.read_csv("run/claims.csv", dtype=str)
    same = ["claim", "expected", "verdict"]
    pd.testing.assert_frame_equal(after[same], before[same])
    assert all(old in new for old, new in zip(before["measured"], after["measured"], strict=True))
    assert "What tuning chose" in Path("run/report.md").read_text()


@pytest.mark.parametrize("series", ["own", "joined"])
def test_a_stored_policy_of_format_2_is_not_given_an_edited_basis(second, series):
    edit(Path("own.py"), "def joined", "UNUSED = 1\ndef joined")
    assert_close(export("run", series, seed=1)[0].q(second["states"]), second[f"{series}_q"], 1e-12)
    edit(Path("own.py"), "state[0], state[1]", "-state[0], -state[1]")
    with pytest.raises(lb.InputError, match="no longer gives its results"):
        export("run", series, seed=1)


def test_a_stored_policy_knows_its_plug_in_basis(second):
    run = lb.run("suite.toml", "new", 1, only="own", seeds=1, report=False, quiet=True)
    edit(Path("own.py"), "def joined", "UNUSED = 1\ndef joined")
    assert (export("new")[0].weights == run.export()[0].weights).all()
    edit(Path("own.py"), "width=0.5", "width=0.51")
    with pytest.raises(lb.InputError, match="other code or settings"):
        export("new")


SUITE = """
domain = { use = "plug.py:domain" }
basis = { use = "polynomial", degree = 1, dimension = 2 }
learner = { use = "lspi", discount = 0.9 }
grid = { seeds = 1, sizes = [20] }
evaluation = { rollouts = 5, horizon = 20 }
[series.linear]
[series.rule]
learner = { use = "plug.py:rule" }
[series.smuggled]
learner = { use = "plug.py:smuggled" }
[series.random]
policy = { use = "random" }
"""
PLUG_IN = """
import lspibench as lb

def domain():
    return lb.domains.pendulum(start=0.2)

def rule(samples):
    return lambda state: 2 if state[0] > 0 else 0

def smuggled(samples, basis):
    mean = samples.states.mean()
    def features(state, out):
        out[0] = state[0] - mean
    return lb.Policy(lb.Basis(features, 1), [[-1], [0], [1]])
"""


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "suite.toml").write_text(SUITE)
    (tmp_path / "plug.py").write_text(PLUG_IN)
    run = lb.run("suite.toml", "run", jobs=1, report=False, quiet=True)
    assert not run.failures
    return run


def test_a_change_of_the_package_keeps_the_export(stored, monkeypatch):
    monkeypatch.setattr(identity, "package", lambda: "a later release")
    policy, samples = export("run", "linear")
    expected = lb.lspi(lb.collect(lb.domains.pendulum(), 20), policy.basis, 0.9)
    assert (policy.weights == expected.weights).all()
    assert repr(policy) == repr(expected)
    assert len(samples) == stored.frame["samples"][0]


def test_changed_samples_are_refused_and_the_policy_is_not(stored, tmp_path, command):
    expected = export("run", "linear")[0]
    edit(tmp_path / "plug.py", "start=0.2", "start=0.2000001")
    words = "export", "run", "--series", "linear"
    status, message = command(*words, "--samples", "s.csv")
    assert status == 2
    assert "cannot be drawn again identically" in " ".join(message.split())
    assert not (tmp_path / "s.csv").exists()
    (tmp_path / "plug.py").unlink()
    assert command(*words, "--policy", "p.json")[0] == 0
    assert (lb.load_policy("p.json").weights == expected.weights).all()


def test_a_policy_that_no_file_can_hold_says_so(stored, tmp_path, command):
    for series in ("rule", "smuggled", "random"):
        status, message = command("export", "run", "--series", series, "--policy", "p.json")
        assert status == 2
        assert "cannot be written to a file" in message
    assert not (tmp_path / "p.json").exists()
    assert command("export", "run", "--series", "rule", "--samples", "s.csv")[0] == 0
    assert export("run", "rule")[0]((1.0, 0.0)) == 2
    edit(tmp_path / "plug.py", "state[0] > 0", "state[0] < 0")
    with pytest.raises(lb.InputError, match="scores differently"):
        export("run", "rule")


def test_old_weights_are_refused_if_their_scores_would_fit_any_basis(tmp_path):
    """With a horizon of 1, every policy scores the same."""
    folder = shutil.copytree(DATA / "runs" / "gymnasium-format-1", tmp_path / "copy")
    edit(folder / "own.py", "state[2], state[3]", "state[3], state[2]")
    edit(folder / "run" / "run.json", '"horizon": 100', '"horizon": 1')
    cell = find_cell(folder / "run", None, None, 0, {}, {})
    row = cell.row | {"steps": 1.0, "return": 1.0, "status": "capped"}
    with pytest.raises(lb.InputError, match="nothing shows that its basis is unchanged"):
        replace(cell, row=row).policy()
