"""`fit` with no settings, against the truth. docs/fit.md has what `--full -s` prints."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from logged import BALANCER, CARTPOLE, covers, table_actions, toy_log, walk

import lspibench as lb
from lspibench.exact.random_problems import garnet

FIRST_SEED, FIRST_TABLE_SEED = 7000, 8000  # The design used none of these.
PENDULUM, CAR = lb.domains.pendulum(), lb.domains.mountain_car()
ACROBOT = lb.domains.acrobot(sampling_start=[1.5, 1.5, 2, 4])
EXPERT = {"start": "reset", "behaviour": BALANCER, "epsilon": 0.1}
# The domain, its sampling, the number of logs, and the least median return from its reset.
SIMULATED = {
    "pendulum": (PENDULUM, {"episodes": 1000, "horizon": 100}, 20, 0),
    "cartpole": (CARTPOLE, {"steps": 50_000, "start": "reset"}, 20, 475),
    "expert": (CARTPOLE, {"steps": 20_000, **EXPERT}, 20, 475),
    "mountain-car": (CAR, {"steps": 20_000, "start": "box"}, 20, -130),
    "acrobot": (ACROBOT, {"steps": 50_000, "horizon": 50}, 10, -150),
}


def judged(result, truth, behaviour, **more):
    better = result.account.outcome == "better"
    return {
        "covered": covers(result.account.estimate, truth),
        "width": np.ptp(result.account.interval),
        "better": better,
        "wrongly_better": better and truth <= behaviour,
        **more,
    }


def summary(name, rows):
    frame = pd.DataFrame(rows).astype(float)
    print(f"\n{name}, {len(frame)} logs\n{frame.agg(['mean', 'median', 'min', 'max']).round(3)}")
    assert frame["covered"].mean() >= 0.9
    assert frame["wrongly_better"].mean() <= 0.05
    return frame


@pytest.mark.parametrize("name", SIMULATED)
def test_simulators(full, name):
    if name != "pendulum" and not full:
        pytest.skip("takes ten seconds a log")
    domain, sampling, count, least = SIMULATED[name]
    start = sampling.get("start", "sampling")
    starts = lb.collect(domain, episodes=2000 if full else 200, horizon=1, start=start).states

    def value(policy, epsilon=0.0):
        options = {"discount": 0.95, "starts": starts, "epsilon": epsilon}
        return lb.evaluate(domain, policy, 1, 300, **options).discounted.mean()

    first = SimpleNamespace(act=lambda states: np.zeros(len(states), int))
    behaviour = value(sampling.get("behaviour", first), sampling.get("epsilon", 1.0))
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + (count if full else 1)):
        result = lb.fit(lb.collect(domain, seed=seed, **sampling))
        score = lb.evaluate(domain, result.policy, 50, seed=seed).returns.mean()
        rows.append(judged(result, value(result.policy), behaviour, score=score))
    frame = summary(name, rows)
    assert frame["score"].median() >= least
    if name in ("pendulum", "cartpole"):
        assert frame["better"].mean() >= 0.9
        assert frame["width"].max() < (0.1 if name == "pendulum" else 2)
    if name == "expert":
        assert not frame["better"].any()


@pytest.mark.parametrize(
    ("name", "discount", "episodes", "steps"),
    [
        ("treatment", 1, 1000, 3),
        ("prompts", 0.9, 25, 100),
        ("inventory", 0.9, 50, 100),
        ("maintenance", 0.9, 50, 100),
    ],
)
def test_noisy_domains(full, name, discount, episodes, steps):
    domain, rows = getattr(lb.domains, name)(), []

    def value(policy):
        return lb.evaluate(domain, policy, 10_000, 70, discount=discount).discounted.mean()

    behaviour = value(lb.policies.random())
    for seed in range(FIRST_SEED, FIRST_SEED + (40 if full else 1)):
        log = lb.collect(domain, episodes, steps, seed, start="reset")
        result = lb.fit(replace(log, probabilities=None), discount=discount)
        truth = value(result.policy)
        rows.append(judged(result, truth, behaviour, gain=truth - behaviour))
    frame = summary(name, rows)
    assert frame["gain"].min() > 0
    # Random play keeps a machine nearly new, so its log often cannot show what a worn one earns.
    if name != "maintenance":
        assert frame["better"].mean() >= 0.9


@pytest.mark.parametrize(
    ("name", "episodes", "steps", "least"), [("FrozenLake", 3000, 100, 0.6), ("Taxi", 500, 200, 7)]
)
def test_gymnasiums_tables(full, name, episodes, steps, least):
    rows = []
    for seed in range(FIRST_TABLE_SEED, FIRST_TABLE_SEED + (30 if full else 3)):
        log, mdp, starts = toy_log(name, seed, episodes, steps)
        result = lb.fit(log)
        actions = table_actions(result.policy, len(starts))
        random = np.full(mdp.rewards.shape, 1 / log.n_actions)
        values = (starts @ mdp.values(policy, 0.95) for policy in (actions, random))
        (chain, rewards), total = mdp.chain(actions), np.zeros(len(starts))
        for _ in range(steps):
            total = rewards + chain @ total
        rows.append(judged(result, *values, score=starts @ total))
    assert summary(name, rows)["score"].median() > least


@pytest.mark.parametrize("epsilon", [1.0, 0.5, 0.1])
def test_random_problems(full, epsilon):
    rows = []
    for seed in range(FIRST_TABLE_SEED, FIRST_TABLE_SEED + (40 if full else 2)):
        rng = np.random.default_rng(seed)
        mdp = garnet(rng, 50, 4, 4)
        chances = epsilon / 4 + (1 - epsilon) * np.eye(4)[mdp.solve(0.95)[0]]
        result = lb.fit(walk(mdp, rng, 100, 50, chances))
        policies = table_actions(result.policy, 50), chances
        truth, behaviour = (mdp.values(policy, 0.95).mean() for policy in policies)
        rows.append(judged(result, truth, behaviour, gain=truth - behaviour))
    assert summary(f"Garnet, epsilon {epsilon}", rows)["gain"].min() > 0


def test_the_shipped_suite_on_one_random_problem(tmp_path):
    suite = Path(__file__).parents[2] / "suites" / "off-policy.toml"
    options = {"only": ["garnet"], "seeds": 1, "jobs": 1, "report": False, "quiet": True}
    frame = lb.run(suite, tmp_path, **options).frame.set_index(["method", "epsilon"])
    assert (frame.loc["fit", "improvement"] > 0).all()
    assert frame.loc["model", "error"].max() < 0.5
    # Importance sampling suffers as the behaviour moves away from the policy.
    assert frame.loc[("wis", 1.0), "width"] > frame.loc[("wis", 0.1), "width"]
