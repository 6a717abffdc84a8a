from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logged import BALANCER, CARTPOLE, Table, bandit, covers, slide, toy_log, walk

import lspibench as lb
from lspibench.exact.random_problems import garnet

METHODS = ["auto", "model", "lstdq", "wis", "dr"]


def test_a_deterministic_chain_has_its_closed_form():
    log = lb.Samples([0, 1, 2] * 50, [0] * 150, [1, 2, 4] * 50, [1, 2, 3] * 50, [0, 0, 1] * 50)
    for method in METHODS:
        for discount, value in [(0, 1), (0.5, 3), (1, 7)]:
            found = lb.estimate(log, Table([0] * 4), discount, method=method)
            assert (found.value, found.outside) == (pytest.approx(value), 0)
            assert np.ptp(found.interval) < 0.5


def test_the_model_of_a_table_is_the_counted_one():
    rng = np.random.default_rng(0)
    log, actions = walk(garnet(rng, 8, 2, 3), rng, 40, 30), rng.integers(2, size=8)
    here, there = log.states[:, 0].astype(int), log.next_states[:, 0].astype(int)
    counts, rewards = np.zeros((8, 2, 8)), np.zeros((8, 2))
    np.add.at(counts, (here, log.actions, there), 1)
    rewards[here, log.actions] = log.rewards
    counted = lb.MDP(counts / counts.sum(axis=2, keepdims=True), rewards)
    expected = counted.values(actions, 0.9)[here[::30]].mean()
    assert lb.estimate(log, Table(actions), 0.9).value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover_the_truth_on_random_problems(full, method):
    covered, widths = [], []
    for seed in range(200 if full else 20):
        rng = np.random.default_rng(seed)
        mdp, actions = garnet(rng, 10, 2, 3), rng.integers(2, size=10)
        found = lb.estimate(walk(mdp, rng, 300, 15), Table(actions), 0.6, method=method)
        covered.append(covers(found, mdp.values(actions, 0.6).mean()))
        widths.append(np.ptp(found.interval))
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) < (1 if method == "wis" else 0.7)  # The rewards allow a range of 5.


def test_importance_sampling_is_the_textbook_formula():
    rng = np.random.default_rng(1)
    actions, rewards = rng.integers(2, size=(400, 2)), rng.normal(size=(400, 2))
    chances = rng.uniform(0.2, 0.8, (400, 2))
    columns = [0, 1] * 400, actions.ravel(), rewards.ravel(), [1, 2] * 400, [0, 1] * 400
    log = lb.Samples(*columns, probabilities=chances.ravel())
    weights = np.cumprod((actions == [1, 0]) / chances, axis=1)
    expected = np.average(rewards, axis=0, weights=weights) @ [1, 0.9]
    assert lb.estimate(log, Table([1, 0, 0]), 0.9, method="wis").value == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("logged", [True, False])
def test_a_behaviour_that_depends_on_the_state_is_corrected_for(method, logged):
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 1, 4000)
    chance = 0.1 + 0.8 * x
    actions = rng.random(4000) < chance
    log = lb.Samples(x, actions, actions * x + rng.normal(0, 0.1, 4000), x, np.ones(4000))
    if logged:
        log = replace(log, probabilities=np.where(actions, chance, 1 - chance))
    found = lb.estimate(log, lambda state: 1, method=method)
    assert found.value == pytest.approx(0.5, abs=0.025)  # The rows that took it average 0.63.
    assert np.ptp(found.interval) < 0.1


def test_an_untried_action_spans_the_worst_and_the_best():
    log = lb.Samples([0, 1] * 50, [0, 0, 0, 1] * 25, [0, 1, 0, 3] * 25, [1, 2] * 50, [0, 1] * 50)
    found = lb.estimate(log, Table([1, 0, 0]), 0.5)
    assert (found.interval, found.outside) == ((0, 3), 1)


@given(st.integers(0, 1000), st.sampled_from(METHODS), st.sampled_from([0, 0.5, 0.9]))
def test_an_interval_never_leaves_what_the_rewards_allow(seed, method, discount):
    rng = np.random.default_rng(seed)
    log = walk(garnet(rng, 6, 3, 2), rng, int(rng.integers(5, 12)), int(rng.integers(1, 6)))
    found = lb.estimate(log, Table(rng.integers(3, size=6)), discount, method=method)
    totals = np.outer([1, 1 / (1 - discount)], log.rewards)
    low, high = found.interval
    assert totals.min() - 1e-9 <= low <= found.value <= high <= totals.max() + 1e-9


def test_stitched_rollouts_value_a_policy_that_balances_and_one_that_falls():
    log = lb.collect(CARTPOLE, steps=20_000, start="reset")
    falling = replace(BALANCER, weights=-BALANCER.weights)
    for policy in (BALANCER, falling):
        truth = lb.evaluate(CARTPOLE, policy, 400, 300, discount=0.9).discounted.mean()
        found = lb.estimate(log, policy, 0.9)
        assert covers(found, truth)
        assert np.ptp(found.interval) < 0.5


def test_the_interval_widens_where_the_policy_leaves_an_experts_data():
    log = lb.collect(CARTPOLE, steps=5000, start="reset", behaviour=BALANCER, epsilon=0.1)
    falling = replace(BALANCER, weights=-BALANCER.weights)
    found = lb.estimate(log, falling)
    assert found.outside > 0.5
    assert covers(found, lb.evaluate(CARTPOLE, falling, discount=0.95).discounted.mean())


def test_a_hole_in_a_dense_log_is_outside():
    x = np.random.default_rng(0).random(20_000)
    actions = (np.arange(20_000) % 2) * (np.abs(x - 0.5) > 0.2)
    found = lb.estimate(lb.Samples(x, actions, actions, x, np.ones(20_000)), lambda state: 1)
    assert found.outside == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("finite", [True, False])
def test_a_random_policy_is_valued_by_its_chances(finite):
    class Coin:
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def act(self, states):
            return (self.rng.random(len(states)) < 0.25).astype(int)

    log = bandit(0, 4000, finite)
    assert lb.estimate(log, Coin()).value == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize("finite", [True, False])
def test_a_policy_is_held_to_the_legal_actions(finite):
    log = bandit(0, 4000, finite)
    # Action 1, which pays 1, is legal where the state is under 0.5, and in a table half the time.
    allowed = log.states[:, 0] < 0.5 if not finite else np.arange(4000) % 2 == 0
    log = log[allowed | (log.actions == 0)]
    legal = np.column_stack([np.ones(len(log)), allowed[allowed | (bandit(0, 4000).actions == 0)]])
    log = replace(log, legal=legal, next_legal=legal)
    policy = lb.Policy(lb.bases.polynomial(0), [[0], [1]])
    assert lb.estimate(log, policy).value == pytest.approx(legal[:, 1].mean(), abs=0.08)


@pytest.mark.parametrize("finite", [True, False])
def test_weights_count(finite):
    log = bandit(0, 4000, finite)
    log = replace(log, weights=np.where(log.rewards > 1, 3.0, 1.0))
    expected = np.average(log.rewards, weights=log.weights * log.actions)
    assert lb.estimate(log, lambda state: 1).value == pytest.approx(expected, abs=0.08)


def test_a_policy_is_matched_to_the_log_by_names():
    def log(sizes, order):
        rows = [
            (size, 0, act, float((size == "big") == (act == "go")))
            for size in sizes
            for act in order
        ]
        frame = pd.DataFrame(rows * 30, columns=["size", "zero", "action", "reward"])
        names = ["size", "zero"] if order[0] == "go" else ["zero", "size"]
        states = frame.assign(size=frame["size"].map(sizes.index))[names]
        return lb.Samples(
            states,
            frame["action"].map(order.index),
            frame["reward"],
            states,
            np.ones(len(frame)),
            action_labels=order,
            state_names=names,
            state_labels=[sizes if name == "size" else () for name in names],
        )

    policy = lb.fit(log(["big", "small"], ["go", "wait"])).policy
    assert lb.estimate(log(["small", "big"], ["wait", "go"]), policy).value == pytest.approx(1)
    assert lb.estimate(log(["new", "big"], ["wait", "go"]), policy).outside == pytest.approx(0.5)
    with pytest.raises(lb.InputError, match="policy's actions are"):
        lb.estimate(log(["big", "small"], ["up", "down"]), policy)


def test_a_rule_answers_with_the_logs_own_numbers():
    log = replace(bandit(0, 2000), action_labels=(1, 2))
    assert lb.estimate(log, lambda state: 2).value == pytest.approx(1, abs=0.1)


def test_the_behaviour_is_valued_past_the_cuts_of_its_episodes():
    log = slide(0, episodes=600, steps=3)
    whole = slide(1, episodes=4000, steps=40)
    truth = np.mean(whole.rewards.reshape(-1, 40) @ 0.8 ** np.arange(40))
    assert covers(found := lb.estimate(log, None, 0.8), truth)
    assert np.ptp(found.interval) < 1
    assert lb.estimate(whole, None, 0.8).value == pytest.approx(truth, abs=1e-3)


def test_a_rare_goal_is_covered(full):
    covered = []
    for seed in range(100 if full else 10):
        log, mdp, starts = toy_log("FrozenLake", seed, 600, 100)
        best, values = mdp.solve(0.95)
        covered.append(covers(lb.estimate(log, Table(best)), starts @ values))
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("greedy", {}, "must be an lb.Policy"),
        (BALANCER, {}, "4 variables"),
        (Table([0]), {"method": "magic"}, "method"),
        (Table([0]), {"discount": 2}, "discount"),
        (Table([0]), {"time_limit": 2}, "no option of estimate"),
        (Table([7]), {}, "illegal action 7"),
    ],
)
def test_bad_input_is_refused(policy, options, message):
    with pytest.raises(lb.InputError, match=message):
        lb.estimate(bandit(0), policy, **options)
