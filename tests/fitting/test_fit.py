import json
import logging
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from logged import BALANCER, CARTPOLE, bandit, covers
from reference import CENTRES, DATA, assert_close, golden

import lspibench as lb
from lspibench.cli import main
from lspibench.fitting.control import smooth_bases
from lspibench.fitting.evidence import Evidence
from lspibench.logs import write_samples

PENDULUM = DATA / "lspi" / "pendulum_rbf.csv"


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


def test_an_experts_log_gives_a_policy_that_does_as_the_expert_did():
    log = lb.collect(CARTPOLE, steps=5000, start="reset", behaviour=BALANCER, epsilon=0.1)
    assert not log.terminated.any()
    result = lb.fit(log)
    assert lb.evaluate(CARTPOLE, result.policy).steps.mean() >= 475
    assert result.learner == "imitation of the log"
    assert result.verdict.startswith("Not shown to be better")


def test_candidates_do_not_advise_the_user(caplog):
    def failing(samples, basis):
        logging.getLogger("lspibench").warning("Lower the discount.")
        return lb.Policy(basis, np.zeros((2, basis.size)))

    log = lb.collect(CARTPOLE, steps=300, start="reset")
    lb.fit(log, learner=failing, discount=0.5)
    assert not caplog.records
    failing(log, BALANCER.basis)
    assert caplog.records


def test_the_value_of_a_bandit(full):
    accounts = [lb.fit(bandit(seed)).account for seed in range(200 if full else 12)]
    assert np.mean([covers(account.estimate, 1) for account in accounts]) >= 0.9
    assert np.mean([np.ptp(account.interval) for account in accounts]) < 0.45
    assert all(account.outcome == "better" and not account.doubts for account in accounts)
    assert accounts[0].held_out_error == pytest.approx(1, abs=0.15)
    assert accounts[0].agreement == 1


@pytest.mark.parametrize("finite", [True, False])
def test_luck_is_not_taken_for_value(full, finite):
    """Every action is worth 0, and the table's luckiest look worth about 0.5."""
    accounts = []
    for seed in range(60 if full else 12 if finite else 3):
        rng = np.random.default_rng(seed)
        states = rng.integers(50, size=800) if finite else rng.random((800, 2))
        log = lb.Samples(states, rng.integers(4, size=800), rng.normal(size=800), states, [1] * 800)
        accounts.append(lb.fit(log).account)
    assert abs(np.mean([account.value for account in accounts])) < (0.1 if finite else 0.2)
    assert np.mean([covers(account.estimate, 0) for account in accounts]) >= 0.9
    assert np.mean([account.outcome == "better" for account in accounts]) <= 0.05


# Action 1 was never tried in state 0, and every logged step has a cost.
COSTS = lb.Samples(*np.transpose([[0, 0, -1, 1, 0], [1, 0, -2, 2, 1], [1, 1, -5, 2, 1]] * 30))


@pytest.mark.parametrize("given", [{}, {"learner": "lspi"}, {"basis": "tabular"}])
def test_an_untried_action_does_not_win_by_its_zero(given):
    result = lb.fit(COSTS, discount=0.5, **given)
    assert result.policy.act([0, 1]).tolist() == [0, 0]
    assert result.policy.q([0])[0, 0] == pytest.approx(-2)
    assert result.account.value == pytest.approx(-2)


def test_an_action_is_not_taken_where_it_was_never_tried():
    """Action 1 gains on the left, where it was tried, and its gain grows towards the right."""
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    actions = (x < 0.4) & (rng.random(3000) < 0.3)
    result = lb.fit(lb.Samples(x, actions, actions * (0.5 + x) - 1, x, np.ones(3000)))
    assert result.policy.act([0.1, 0.3, 0.7, 0.9]).tolist() == [1, 1, 0, 0]
    assert result.account.outcome == "better"


def test_a_rare_lucky_action_does_not_displace_the_usual_one():
    rng = np.random.default_rng(0)
    states, actions = np.repeat(np.arange(100), 42), np.tile([1] * 40 + [0] * 2, 100)
    log = lb.Samples(states, actions, rng.normal(0.2 * actions), states, np.ones(4200))
    assert np.mean(lb.fit(log).policy.weights.argmax(axis=0)) > 0.9  # Greedy has 0.6.


def test_ids_get_a_table_at_any_size_and_others_the_usual_action(tmp_path):
    rng = np.random.default_rng(0)
    ids, best = rng.permutation(10**6)[:3000], rng.integers(3, size=3000)
    which, actions = np.repeat(np.arange(3000), 4), np.tile([0, 1, 2, 2], 3000)
    log = lb.Samples(ids[which], actions, actions == best[which], ids[which], np.ones(12_000))
    lb.fit(log).policy.save(tmp_path / "policy.json")
    policy = lb.load_policy(tmp_path / "policy.json")
    assert (policy.act(ids) == best).all()
    with pytest.warns(UserWarning, match="not in the policy's table"):
        assert policy.act([-5]).tolist() == [2]


def test_mixed_states(tmp_path):
    rng = np.random.default_rng(0)
    x, kind, actions = rng.random(2000), rng.integers(3, size=2000), rng.integers(2, size=2000)
    states, rewards = np.column_stack([kind, x]), actions * (x - 0.5) * np.array([1, -1, 1])[kind]
    labels = [["ash", "birch", "cedar"], []]
    result = lb.fit(lb.Samples(states, actions, rewards, states, [1] * 2000, state_labels=labels))
    assert covers(result.account.estimate, 0.125)
    result.policy.save(tmp_path / "policy.json")
    asked = [[label, x] for label in labels[0] for x in (0.2, 0.8)]
    assert lb.load_policy(tmp_path / "policy.json").act(asked).tolist() == [0, 1, 1, 0, 0, 1]


def test_a_next_state_is_worth_only_what_is_legal_there():
    """Action 0 leads to a door that pays 10 but is mostly locked, and action 1 pays 4."""
    both, locked = [1, 1], [1, 0]
    rows = [([0, 0, 0, 1, 0], both, both), ([1, 1, 10, 2, 1], both, both)]
    rows += [([0, 0, 0, 1, 0], both, locked), ([1, 0, 0, 2, 1], locked, both)] * 4
    rows += [([0, 1, 4, 2, 1], both, both)] * 5
    steps, legal, next_legal = zip(*rows * 40, strict=True)
    log = lb.Samples(*np.transpose(steps), legal=legal, next_legal=next_legal)
    assert lb.fit(log, discount=1).policy.q([0])[0] == pytest.approx([2, 4])


def test_ties_cast_no_doubt():
    """Actions 0 and 1 are both worth 1, and action 2 is worth 0."""
    rng = np.random.default_rng(0)
    states, actions = rng.integers(10, size=(2, 3000)) % [[10], [3]]
    result = lb.fit(lb.Samples(states, actions, rng.normal(actions < 2), states, np.ones(3000)))
    assert result.verdict == "Better than the logged behaviour."
    assert covers(result.account.estimate, 1)


def test_a_poor_given_basis_is_called_worse():
    states, actions = np.tile([0, 1], 500), np.tile([0, 1] * 9 + [1, 0], 50)
    log = lb.Samples(states, actions, states == actions, states, np.ones(1000))
    result = lb.fit(log, lb.bases.polynomial(0))
    assert result.verdict.startswith("Worse")
    assert "Leave out the basis" in result.verdict
    assert covers(result.account.difference, 0.5 - 0.9)


def test_a_large_log_is_modelled_in_part(monkeypatch):
    log = lb.collect(CARTPOLE, steps=20_000, start="reset")
    whole = lb.estimate(log, BALANCER)
    monkeypatch.setattr("lspibench.fitting.stitched.MODEL_ROWS", 1000)
    part = lb.estimate(log, BALANCER)
    assert covers(part, 20)
    assert np.ptp(part.interval) > np.ptp(whole.interval)


def test_a_time_limit_does_not_stop_the_bootstrap():
    log = pd.DataFrame({"s": 0, "a": ["stay", "idle"] * 20, "r": [1, 0] * 20, "sp": 0})
    log["done"] = log.index == 39
    result = lb.fit(log, discount=0.9, time_limit=40)
    assert result.account.value == pytest.approx(10)
    assert result.policy.action_labels[result.policy.act([0])[0]] == "stay"


@pytest.mark.parametrize(
    ("dimension", "count", "sizes"),
    [
        (2, 5000, [36, 16, 100, 6, 3]),
        (2, 60, [9, 4, 6, 3]),
        (6, 5000, [64, 28, 7]),
    ],
)
def test_the_bases_suit_the_data(dimension, count, sizes):
    states, actions = np.random.default_rng(0).normal(size=(count, dimension)), np.arange(count) % 2
    found = smooth_bases(
        Evidence(lb.Samples(states, actions, actions, states, actions), 0.9), count
    )
    assert [basis.size for basis in found.values()] == sizes


@pytest.mark.parametrize(
    ("columns", "finite", "categorical"),
    [
        ([50], True, [0]),
        ([10**9], False, [0]),
        ([4, 30], True, [1, 0]),
        ([2] * 20, False, [0] * 20),
        ([3, 0], False, [1, 0]),
    ],
)
def test_the_kind_of_states(columns, finite, categorical):
    """Each column has so many whole values, or is a fraction."""
    rng = np.random.default_rng(0)
    states = np.transpose([rng.integers(n, size=1000) if n else rng.random(1000) for n in columns])
    log = Evidence(lb.Samples(states, [0] * 1000, [0] * 1000, states, [1] * 1000), 0.9)
    assert (log.finite, log.categorical.tolist()) == (finite, categorical)


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments, name="fit"):
        monkeypatch.setattr(sys, "argv", ["lspibench", name, *map(str, arguments)])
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


def test_the_commands_and_the_page(command, tmp_path):
    log, policy, page = tmp_path / "log.csv", tmp_path / "policy.json", tmp_path / "fit.html"
    write_samples(replace(bandit(0), action_labels=("<b>wait", "$go$")), log)
    code, out, _ = command(log, "--out", policy, "--report", page)
    assert code == 0
    assert "Better than the logged behaviour" in out
    html = page.read_text()
    assert html.count("<img") == 4
    assert "&lt;b&gt;wait" in html
    assert "<b>wait" not in html

    code, out, _ = command(log, policy, name="estimate")
    assert code == 0
    assert repr(lb.estimate(log, lb.load_policy(policy))) in out
    assert "Better than the logged behaviour" in out
    (tmp_path / "mine.py").write_text("def make():\n    return lambda state: 0\n")
    assert "Worse" in command(log, f"{tmp_path}/mine.py:make", "--method", "dr", name="estimate")[1]
    for wrong in ([log, log], [log, tmp_path / "mine.py"], [log, policy, "--method", "x"]):
        assert command(*wrong, name="estimate")[0] == 2
    assert command(log, "--out", page, "--report", page)[0] == 2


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
        (GOOD, ["--episode-end", "never"], "terminal, truncated"),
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
    if not simulated:  # The only reward is the -1 of a fall, and random play is worth -0.7.
        assert (run.frame["start_value"][run.frame["size"] == 120] > -0.3).all()
    if simulated:
        assert_close(run.export()[0].weights, golden("pendulum_rbf")[3][-1], 1e-6)
