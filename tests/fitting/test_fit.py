import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reference import CENTRES, DATA, assert_close, golden

import lspibench as lb
from lspibench.cli import main
from lspibench.fitting.choice import candidates
from lspibench.logs import write_samples

PENDULUM = DATA / "lspi" / "pendulum_rbf.csv"
CARTPOLE = lb.domains.cartpole()


@pytest.mark.parametrize("name", ["chain20_poly", "chain50_rbf", "pendulum_rbf"])
def test_reference_logs_give_the_reference_weights(name):
    _, basis, discount, iterates = golden(name)
    samples = lb.read_samples(DATA / "lspi" / f"{name}.csv")
    assert_close(lb.lspi(samples, basis, discount).weights, iterates[-1], 1e-6)


def test_every_format_gives_the_same_policy(tmp_path):
    samples, basis = lb.collect(lb.domains.pendulum(), episodes=100), lb.bases.radial(CENTRES)
    expected = lb.lspi(samples, basis, 0.95).weights
    for suffix in ("csv", "parquet", "jsonl", "npz"):
        write_samples(samples, tmp_path / f"log.{suffix}")
        weights = lb.lspi(lb.read_samples(tmp_path / f"log.{suffix}"), basis, 0.95).weights
        assert (weights == expected).all()


@pytest.mark.parametrize(
    ("domain", "sampling", "horizon", "least"),
    [
        (lb.domains.pendulum(), {"episodes": 1000, "horizon": 100}, 3000, 2800),
        (CARTPOLE, {"steps": 50_000, "start": "reset"}, 500, 475),
    ],
    ids=["pendulum", "cartpole"],
)
def test_the_defaults_control_from_random_play(full, domain, sampling, horizon, least):
    steps, trusted = [], []
    for seed in range(1000, 1040 if full else 1001):
        result = lb.fit(lb.collect(domain, seed=seed, **sampling))
        steps.append(lb.evaluate(domain, result.policy, 100, horizon, seed).steps.mean())
        trusted.append(not result.account.doubts)
    print(f"mean {np.mean(steps):.1f}, worst {min(steps):.1f}, supported {sum(trusted)}")
    assert np.mean(steps) >= least
    assert np.mean(trusted) >= 0.9


def test_an_experts_log_is_not_trusted():
    basis = lb.bases.polynomial(1, dimension=4)
    expert = lb.Policy(basis, [[0, 0, 0, 0, 0], [0, 0.1, 0.5, 10, 2]])
    samples = lb.collect(CARTPOLE, episodes=30, start="reset", behaviour=expert, epsilon=0.0)
    # Its episodes all reach the time limit, so a cost on the angle has to rank the actions.
    result = lb.fit(replace(samples, rewards=-np.abs(samples.next_states[:, 2])), basis)
    assert result.account.unsupported > 0.1
    assert result.verdict.startswith("Do not trust")


def bandit(seed, count=400):
    """One state and one step. Action 1 pays 1 on average, and action 0 nothing."""
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, size=count)
    return lb.Samples([0] * count, actions, rng.normal(actions), [0] * count, [True] * count)


def test_the_account_of_a_bandit(full):
    accounts = [lb.fit(bandit(seed)).account for seed in range(200 if full else 12)]
    low, high = np.transpose([account.interval for account in accounts])
    assert np.mean((low < 1) & (high > 1)) >= (0.9 if full else 0.75)
    assert np.mean(high - low) / 2 == pytest.approx(2.09 / 200**0.5, rel=0.15)
    assert np.mean([a.held_out_error for a in accounts]) == pytest.approx(1, abs=0.05)
    assert all(a.held_out_error > 0 and a.agreement == 1 and not a.doubts for a in accounts)


def test_a_large_log_is_resampled_in_part(monkeypatch):
    monkeypatch.setattr("lspibench.fitting.account._MOST_ROWS", 500)
    low, high = lb.fit(bandit(0, 20_000)).account.interval
    assert (high - low) / 2 == pytest.approx(2.09 / 10_000**0.5, rel=0.4)


def test_a_table_that_memorises_noise_is_not_trusted():
    rng, states = np.random.default_rng(0), np.repeat(np.arange(70), 4)
    samples = lb.Samples(states, [0, 1] * 140, rng.normal(size=280), states, [True] * 280)
    account = lb.fit(samples).account
    assert account.held_out_error > 1.5 * account.bellman_error
    assert account.doubts == ("it changes when the episodes are resampled",)


def test_a_time_limit_does_not_stop_the_bootstrap():
    log = pd.DataFrame({"s": 0, "a": ["stay", "idle"] * 20, "r": [1, 0] * 20, "sp": 0})
    log["done"] = log.index == 39
    result = lb.fit(log, discount=0.9, time_limit=40)
    assert result.account.value == pytest.approx(10)
    assert result.policy.action_labels[result.policy.act([0])[0]] == "stay"


@pytest.mark.parametrize(
    ("dimension", "count", "use", "sizes"),
    [
        (2, 5000, "fourier", [36, 25, 16]),
        (2, 60, "fourier", [9, 4]),
        (4, 5000, "fourier", [16]),
        (6, 5000, "polynomial", [28, 7]),
        (50, 5000, "polynomial", [51]),
    ],
)
def test_the_basis_suits_the_data(dimension, count, use, sizes):
    states = np.random.default_rng(0).normal(size=(count, dimension))
    actions = np.arange(count) % 2
    found = candidates(lb.Samples(states, actions, actions, states, actions))
    assert [(c.basis.recipe["use"], c.basis.size) for c in found] == [(use, n) for n in sizes]


def test_a_fit_that_does_not_converge_steps_down():
    def learner(samples, basis):
        status = "converged" if basis.size <= 25 else "cycling"
        return lb.Policy(lb.bases.radial(CENTRES), np.full((3, 10), basis.size), status=status)

    result = lb.fit(PENDULUM, learner=learner)
    assert result.policy.weights[0, 0] == 25
    assert "richer ones did not converge" in repr(result)


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lspibench", "fit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_the_command_with_a_given_basis(command, tmp_path):
    centres = f"basis.centres={json.dumps(CENTRES)}"
    code, out, _ = command(PENDULUM, "--out", tmp_path / "p", "--basis", "radial", "--set", centres)
    assert code == 0
    assert "1,475 transitions, 170 terminal" in out
    assert "rank 30 of 30" in out
    assert_close(lb.load_policy(tmp_path / "p").weights, golden("pendulum_rbf")[3][-1], 1e-6)


GOOD = "s,a,r,sp,terminal\n0,0,-1,1,0\n1,1,-1,2,1\n"


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ("", [], "it is empty"),
        (GOOD.replace("1,1,-1", "1,0.37,-1"), [], "row 3, column 'a'"),
        (
            GOOD.replace("2,1", "2,0"),
            [],
            "reward column is -1 in all 2 rows, and no row is terminal",
        ),
        (GOOD.replace("-1", "0"), [], "cannot rank actions"),
        (GOOD.replace("1,1,-1", "1,0,-1"), [], "action column is 0 in all 2 rows"),
        (GOOD.replace("terminal", "done"), [], "--time-limit"),
        (GOOD.replace("s,a", "\x1b[2J,a"), [], "\\x1b[2J"),
        (GOOD, ["--discount", "1.5"], "discount"),
        (GOOD, ["--basis", "furier"], "Did you mean 'fourier'"),
        (GOOD, ["--basis", "fourier", "--set", "basis.order=-1"], "order"),
        (GOOD, ["--set", "learner.rigde=1"], "Did you mean 'ridge'"),
        (GOOD, ["--set", "ridge=1"], "learner.NAME=VALUE"),
        (GOOD, ["--episode-end", "never"], "'terminal' or 'truncated'"),
    ],
)
def test_bad_input_leaves_the_policy_file_whole(command, tmp_path, log, options, message):
    (tmp_path / "log.csv").write_text(log)
    (tmp_path / "policy.json").write_text("old")
    code, _, error = command(tmp_path / "log.csv", "--out", tmp_path / "policy.json", *options)
    assert (code, (tmp_path / "policy.json").read_text()) == (2, "old")
    assert message in error
    assert "http" not in error


def test_the_log_is_never_overwritten(command, tmp_path):
    (log := tmp_path / "log.csv").write_text(GOOD)
    assert command(log, "--out", log)[0] == 2
    assert log.read_text() == GOOD


@pytest.mark.parametrize("simulated", [True, False])
def test_a_suite_learns_from_a_log(tmp_path, simulated):
    pd.read_csv(PENDULUM).rename(columns={"absorbing": "done"}).to_csv(tmp_path / "log.csv")
    (tmp_path / "logged.toml").write_text(
        f"""
        title = "From a log"
        basis = {{ use = "radial", centres = {json.dumps(CENTRES)} }}
        learner = {{ use = "lspi", discount = 0.95 }}
        sampling = {{ log = "log.csv", read = {{ time_limit = 100 }} }}
        grid = {{ seeds = 2, sizes = [40, {170 if simulated else 120}] }}
        """
        + 'domain = { use = "pendulum" }' * simulated
    )
    run = lb.run(tmp_path / "logged.toml", tmp_path / "run", jobs=1, report=False, quiet=True)
    assert run.frame["samples"][run.frame["size"] == 40].nunique() == 2
    assert ("steps" in run.frame) == simulated
    if simulated:
        assert_close(run.export()[0].weights, golden("pendulum_rbf")[3][-1], 1e-6)
