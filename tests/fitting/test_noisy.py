"""Logs with noise, stages or missing overlap, whose true values follow from how they are made."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logged import Table, bandit, covers, walk

import lspibench as lb
from lspibench.exact.random_problems import garnet
from lspibench.fitting.doubly_robust import doubly_robust
from lspibench.fitting.evidence import Evidence
from lspibench.fitting.inference import Scores
from lspibench.fitting.target import Target
from lspibench.learners.episodes import Episodes
from lspibench.policies.provenance import Provenance

METHODS = ["auto", "model", "lstdq", "wis", "dr"]


def from_steps(steps, ends=True):
    """Episodes of equal length from the states, actions, rewards and next states of each step."""
    count = len(steps[0][1])
    columns = [np.stack(each, axis=1) for each in zip(*steps, strict=True)]
    columns = [each.reshape(count * len(steps), *each.shape[2:]) for each in columns]
    terminated = np.tile(np.arange(len(steps)) == len(steps) - 1, count) & ends
    return lb.Samples(*columns, terminated, episodes=np.arange(count).repeat(len(steps)))


def investing(seed, noise, count=600):
    """Four steps. Action 1 costs 2.5 and adds 1 to the state, which each step pays.

    So it gains 0.5 at the first step, and loses later. Random play is worth 6 / 2 - 5 = -2.
    """
    rng = np.random.default_rng(seed)
    x, steps = noise * rng.normal(size=count), []
    for _ in range(4):
        action = rng.integers(2, size=count)
        following = x + action + noise * rng.normal(size=count)
        steps.append((x, action, x - 2.5 * action, following))
        x = following
    return from_steps(steps)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_fixed_end_makes_the_step_part_of_the_state(tmp_path, noise):
    log = investing(0, noise)
    result = lb.fit(log, discount=1)
    assert "the step is part of the state" in result.samples.reading[-1]
    result.policy.save(tmp_path / "policy.json")
    policy = lb.load_policy(tmp_path / "policy.json")
    assert policy.act([[0, 0], [1, 1], [1, 2], [1, 3]]).tolist() == [1, 0, 0, 0]
    with pytest.raises(lb.InputError, match="variables"):
        policy.act([[0]])
    assert covers(result.account.estimate, 0.5)
    assert covers(result.account.behaviour, -2)
    assert covers(lb.estimate(investing(1, noise), policy, 1), 0.5)
    assert covers(lb.estimate(log, lambda state: 1, 1), 6 - 10)


def test_episodes_that_were_cut_before_the_fixed_end_are_valued_to_it():
    log = investing(0, 0.3, 2000)
    cut = (log.episodes % 2 == 0) & (np.arange(len(log)) % 4 == 3)
    assert covers(lb.estimate(replace(log, rewards=log.rewards + 10)[~cut], None, 1), 38)


def test_backward_induction_is_a_regression_for_each_step(tmp_path):
    log, basis = investing(0, 0.3), lb.bases.polynomial(1, dimension=1)
    policy = lb.learners.backward(log, basis, 0.9)
    weights = np.zeros((2, 2))
    for step in (3, 2, 1, 0):
        part = log[step::4]
        targets = part.rewards + 0.9 * (basis(part.next_states) @ weights.T).max(axis=1)
        rows = [part.actions == action for action in (0, 1)]
        phi = basis(part.states)
        weights = np.array([np.linalg.lstsq(phi[own], targets[own])[0] for own in rows])
        np.testing.assert_allclose(policy.q([[0.5, step]]), [weights @ [1, 0.5]])
    policy.save(tmp_path / "policy.json")
    assert (lb.load_policy(tmp_path / "policy.json").q([[0, 2]]) == policy.q([[0, 2]])).all()
    with pytest.raises(lb.InputError, match="fixed number of steps"):
        lb.learners.backward(replace(log, terminated=0 * log.terminated), basis, 0.9)


def test_backward_never_takes_an_action_that_a_stage_lacks():
    log = investing(0, 0.3)
    log.actions[3::4], log.rewards[3::4] = 1, -5
    policy = lb.learners.backward(log, lb.bases.polynomial(1, dimension=1), 1)
    assert policy.act([[0, 3]]).tolist() == [1]


@given(st.integers(0, 10_000), st.floats(0.05, 0.6))
def test_a_random_end_is_not_taken_for_a_fixed_one(seed, chance):
    lengths = np.random.default_rng(seed).geometric(chance, 200)
    ends = np.isin(np.arange(lengths.sum()), lengths.cumsum() - 1)
    assert Episodes(lb.Samples(*[0 * ends] * 4, ends)).fixed_length is None


@pytest.mark.parametrize("method", [*METHODS, lambda target: target.samples.rewards])
@pytest.mark.parametrize("logged", [True, False])
def test_every_estimator_sees_missing_overlap(method, logged):
    """Action 1 is taken just where x > 0. It pays 1 there, and -1 elsewhere."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    chances = np.ones(2000) if logged else None
    log = lb.Samples(x, x > 0, rng.normal(x > 0), x, np.ones(2000), probabilities=chances)
    found = lb.estimate(log, lambda state: 1, method=method)
    assert covers(found, 0)
    assert found.outside == pytest.approx(0.5, abs=0.1)


def test_finished_episodes_are_no_evidence_on_later_steps():
    """Action 0 ends an episode with chance 0.1, and each step pays 1."""
    covered = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        actions, ends = rng.integers(2, size=3000), rng.random(3000) < 0.1
        log = lb.Samples(0 * actions, actions, np.ones(3000), 0 * actions, ends)
        covered.append(covers(lb.estimate(log, Table([0]), method="wis"), 1 / (1 - 0.95 * 0.9)))
    assert all(covered)


@pytest.mark.parametrize("finite", [True, False])
def test_a_stochastic_policy_is_valued_by_its_own_chances(finite):
    log = replace(bandit(0, 2000, finite), probabilities=np.full(2000, 0.5))
    policy = lb.policies.stochastic([0.75, 0.25])
    expected = np.average(log.rewards, weights=np.where(log.actions, 0.25, 0.75))
    assert lb.estimate(log, policy, method="wis").value == pytest.approx(expected)
    assert lb.estimate(log, policy).value == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("finite", [True, False])
def test_a_policy_knows_the_log_that_it_was_learnt_from(tmp_path, finite):
    log, other = (bandit(seed, 1000, finite, gain=0) for seed in (0, 1))
    result = lb.fit(log)
    result.policy.save(tmp_path / "policy.json")
    policy = lb.load_policy(tmp_path / "policy.json")
    shuffled = log[np.random.default_rng(0).permutation(1000)]
    assert lb.estimate(log, policy) == lb.estimate(shuffled, policy) == result.account.estimate
    assert lb.estimate(other, policy) != result.account.estimate
    for rows, options in [
        (log, {"method": "wis"}),
        (log, {"discount": 0.5}),
        (log, {"against": Table([0])}),
        (log[300:700], {}),
        (shuffled[:100], {}),
        (replace(log, weights=1 + log.actions), {}),
        (lb.Samples.concat([other, log]), {}),
        (lb.Samples.concat([other[:500], shuffled[:300]]), {}),
    ]:
        with pytest.raises(lb.InputError, match="learnt from rows of this log"):
            lb.estimate(rows, policy, **options)


def clicks(rng):
    """A table in which every row recurs: 50 states, four actions, and rewards of 0 or 1."""
    states, rewards = rng.integers(50, size=2000), rng.random(2000) < 0.3
    return lb.Samples(states, rng.integers(4, size=2000), rewards, states, np.ones(2000))


def walks(rng):
    return walk(garnet(np.random.default_rng(0), 50, 4, 4), rng, 100, 20)


@pytest.mark.parametrize("make", [clicks, walks])
@given(st.integers(0, 10_000))
def test_a_part_of_a_table_is_told_from_another_log_with_the_same_rows(make, seed):
    rng = np.random.default_rng(seed)
    log, other = make(rng), make(rng)
    known, blocks = Provenance.of(log), rng.permutation(np.arange(2000).reshape(-1, 20))
    assert known.overlaps(log[rng.permutation(2000)[:1500]])
    assert known.overlaps(log[blocks[:30].ravel()])
    assert known.overlaps(lb.Samples.concat([other[:1000], log[blocks[:50].ravel()]]))
    assert not known.overlaps(other)
    assert not known.overlaps(other[:300])


@given(st.integers(0, 10_000))
def test_a_few_shared_measurements_give_an_overlap_away(seed):
    log, other = bandit(seed, 500, finite=False), bandit(seed + 10_001, 5000, finite=False)
    assert Provenance.of(log).overlaps(lb.Samples.concat([other, log[:80:10]]))
    assert not Provenance.of(log).overlaps(other)


def test_a_shuffled_fifth_of_a_large_table_is_known():
    def clicked(count):
        states, (actions, rewards) = (
            rng.integers(1000, size=count),
            rng.integers(2, size=(2, count)),
        )
        return lb.Samples(states, actions, rewards, states, np.ones(count))

    rng = np.random.default_rng(0)
    for log, other in [(clicked(20_000), clicked(20_000)) for _ in range(5)]:
        known, part = Provenance.of(log), log[rng.permutation(20_000)[:4000]]
        assert known.overlaps(lb.Samples.concat([other[:16_000], part]))
        assert not known.overlaps(other)


def test_a_part_that_lacks_a_label_is_known():
    rng = np.random.default_rng(0)
    states, actions = rng.integers(3, size=300), rng.integers(2, size=300)
    columns = actions, rng.normal(size=300), states, np.ones(300)
    log = lb.Samples(states, *columns, state_labels=[["ash", "birch", "cedar"]])
    part = log[states > 0]
    part = replace(part, states=part.states - 1, state_labels=[["birch", "cedar"]])
    assert Provenance.of(log).overlaps(part)


def test_a_variable_that_matters_too_little_to_be_selected_still_counts():
    """The outcome has a deviation of 50, and each of three doses adds only 8 to it.

    An eighth of the 240 patients got every dose, so their mean has a standard error of 9.1. An
    estimator that pools them with the others has a narrow interval about a wrong value.
    """
    found = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, steps = np.column_stack([np.zeros(240), rng.normal(size=(240, 4))]), []
        for step in range(3):
            action = rng.integers(2, size=240)
            following = x + np.outer(action, [1, 0, 0, 0, 0])
            outcome = rng.normal(8 * following[:, 0] + 18 * x[:, 1], 50)
            steps.append((x, action, outcome * (step == 2), following))
            x = following
        found.append(lb.estimate(from_steps(steps), lambda state: 1, 1))
    assert np.mean([np.ptp(each.interval) for each in found]) == pytest.approx(4 * 9.1, rel=0.2)
    assert np.mean([each.value for each in found]) == pytest.approx(24, abs=9.1)


def test_a_rare_large_gain_widens_only_the_upper_end():
    """Rewards are skewed upwards, so what the log may have missed can only raise their mean."""
    rng = np.random.default_rng(0)
    x, actions, rewards = rng.random(400), rng.integers(2, size=400), rng.lognormal(0, 1.5, 400)
    found = lb.estimate(lb.Samples(x, actions, rewards, x, np.ones(400)), lambda state: 1)
    below, above = np.abs(np.array(found.interval) - found.value)
    assert below == pytest.approx(2 * pd.Series(rewards[actions == 1]).sem(), rel=0.35)
    assert above > 1.3 * below


def test_a_rare_action_needs_more_evidence_in_a_rare_state():
    """Action 1 is taken in a tenth of the rows, and gains x, which is mostly near 0."""
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=4000), rng.random(4000) < 0.1
    log = lb.Samples(x, actions, rng.normal(actions * x), x, np.ones(4000))
    learnt = Evidence(log, 0.9).selection.learn(np.arange(4000))
    states = [[0.0], [2.5]]
    usual, rare = -learnt.policy.anchor @ learnt.policy.basis(states).T
    assert learnt.policy.q(states).max(axis=1)[1] == pytest.approx(2.5, abs=0.3)
    assert usual == pytest.approx([0, 0], abs=1e-9)
    # A regression on the 400 rows of action 1 has a standard error of 2.5 / sqrt(400) at x = 2.5.
    assert rare[1] == pytest.approx(0.75 * np.log(9) * 2.5 / 20, rel=0.3)
    assert rare[0] < rare[1] / 2


def test_luck_in_the_rewards_of_a_control_log_is_allowed_for():
    log = lb.collect(lb.domains.cartpole(), steps=3000, start="reset")
    account = lb.fit(replace(log, rewards=np.random.default_rng(0).normal(size=3000))).account
    assert account.log.is_control
    assert covers(account.estimate, 0)


@pytest.mark.parametrize(("rows", "discount", "steps"), [(8, 0.9, 10), (600, 1, 1000)])
def test_a_tiny_log_or_an_endless_total_gets_no_false_interval(rows, discount, steps):
    """Action 1 pays 1 more than action 0, and no episode ends."""
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(rows + 1, 3)), np.arange(rows) % 2
    episodes = np.arange(rows) // 10
    log = lb.Samples(x[:-1], actions, rng.normal(actions), x[1:], 0 * actions, episodes=episodes)
    assert covers(lb.estimate(log, lambda state: 1, discount), steps)


def wearing(episodes, steps, rng):
    """Wear grows by one step with chance 0.5, and costs 0.01 a unit. Replacing costs 50."""
    x, rows = np.zeros(episodes), []
    for _ in range(steps):
        action = rng.random(episodes) < 0.002 * x
        following = np.where(action, 0, x + (rng.random(episodes) < 0.5))
        rows.append((x, action, np.where(action, -50, -0.01 * x), following))
        x = following
    return from_steps(rows, ends=False)


def test_a_state_beyond_the_logged_ones_is_worth_about_as_much_as_those():
    account = lb.fit(wearing(40, 40, np.random.default_rng(0))).account
    assert covers(account.estimate, -0.01 * 0.5 * 0.95 / 0.05**2)  # Of never replacing.
    assert np.ptp(account.interval) < 3  # The rewards allow a range of 1,000.


def test_a_proximal_effect_over_all_states():
    """A prompt adds x, which is 0 at the first step and then 1 on average."""
    rng = np.random.default_rng(0)
    x, steps = np.zeros(40), []
    for _ in range(50):
        action, following = rng.integers(2, size=40), rng.normal(1, 1, 40)
        steps.append((x, action, rng.normal(action * x), following))
        x = following
    log, asked = from_steps(steps, ends=False), {"over": "states", "against": lambda state: 0}
    for method in ("auto", "wis"):
        effect = lb.estimate(log, lambda state: 1, 0, method=method, **asked)
        assert covers(effect, 0.98)
        assert np.ptp(effect.interval) < 0.4


def test_an_estimator_of_ones_own_gets_a_t_interval():
    def weighted(target):
        return target.ratios * target.samples.rewards

    log = replace(bandit(0, 2000), probabilities=np.full(2000, 0.5))
    scores = 2 * log.actions * log.rewards
    found = lb.estimate(log, lambda state: 1, method=weighted)
    margin = 1.96 * pd.Series(scores).sem()
    assert found.interval == pytest.approx(scores.mean() + np.array([-margin, margin]), abs=1e-3)
    with pytest.raises(lb.InputError, match="a score for each episode"):
        lb.estimate(log, lambda state: 1, method=lambda target: [1, 2])


@given(st.integers(0, 1000))
def test_a_paired_difference_loses_what_the_scores_share(seed):
    shared, own = np.random.default_rng(seed).normal(size=(2, 50))
    difference = Scores(100 * shared + own) - Scores(100 * shared)
    assert difference.interval == pytest.approx(Scores(own).interval)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_the_variable_that_matters_is_found_among_twenty_in_any_units(unit):
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(3000, 20)), rng.integers(2, size=3000)
    rewards = rng.normal(x[:, 3] + actions * x[:, 7])
    log = lb.Samples(x / unit, actions, unit * rewards, x / unit, np.ones(3000))
    account = lb.fit(log).account
    assert next(iter(account.depends_on)) == "state_7"
    assert sum(account.depends_on.values()) < 0.65  # That variable alone changes half the actions.
    assert covers(account.estimate, unit / np.sqrt(2 * np.pi))
    policy = lb.learners.lspi_ard(log, 0.9)
    assert np.mean(policy.act(x / unit) == (x[:, 7] > 0)) > 0.95


def test_a_large_log_is_used_in_part(monkeypatch):
    monkeypatch.setattr("lspibench.fitting.evidence._NOISY_ROWS", 1200)
    result = lb.fit(investing(0, 0.3, 3000), discount=1)
    assert "A random 1,200 rows" in result.samples.reading[-1]
    assert covers(result.account.estimate, 0.5)


def test_importance_sampling_uses_every_row_of_a_large_log(monkeypatch):
    monkeypatch.setattr("lspibench.fitting.evidence._NOISY_ROWS", 1000)
    log = replace(bandit(0, 9000, finite=False), probabilities=np.full(9000, 0.5))
    found, modelled = (lb.estimate(log, lambda state: 1, method=m) for m in ("wis", "auto"))
    assert found.value == pytest.approx(log.rewards[log.actions == 1].mean())
    assert np.ptp(modelled.interval) == pytest.approx(4 / np.sqrt(500), rel=0.15)
    assert covers(lb.estimate(log, lambda state: 1, against=lambda state: 0), 1)


def test_the_advice_on_more_episodes_is_enough():
    advised = []
    for seed in range(12):
        verdict = lb.fit(bandit(seed, 200, gain=0.3)).verdict
        if "times the episodes" in verdict:
            times = int(verdict.split("about ")[1].split()[0])
            advised.append(lb.fit(bandit(100 + seed, 200 * times, gain=0.3)).account.outcome)
    assert len(advised) >= 4
    assert advised.count("better") >= 0.7 * len(advised)


def test_rollouts_are_stitched_only_where_steps_are_nearly_deterministic():
    domains = lb.domains.pendulum(), lb.domains.inventory(), lb.domains.prompts()
    kinds = [Evidence(lb.collect(each, steps=2000, horizon=50), 0.9).is_control for each in domains]
    assert kinds == [True, False, False]


def test_the_trials_have_their_closed_forms():
    """Never treating loses half of each stage's mean benefit, and never prompting earns 0.25."""
    never, last = lb.policies.constant(0), np.sqrt(2 / np.pi) - 0.8
    scores = lb.evaluate(lb.domains.treatment(), never, 40_000)
    assert scores.returns.mean() == pytest.approx(5 - (0.2 * 0.8**2 + last) / 2, abs=0.02)
    scores = lb.evaluate(lb.domains.prompts(), never, 2000)
    assert scores.returns.mean() == pytest.approx(25, abs=1.5)


@pytest.mark.parametrize("rows", [60, 1000, 4000])
@pytest.mark.parametrize("name", ["lspi", "lspi_plus", "fitted_q", "q_learning", "pessimistic"])
def test_a_learners_policy_is_not_valued_by_its_own_samples(tmp_path, name, rows):
    def noise(seed):
        rng = np.random.default_rng(seed)
        states, actions = rng.integers(5, size=rows + 1), rng.integers(2, size=rows)
        columns = states[:-1], actions, rng.normal(size=rows), states[1:], np.zeros(rows, bool)
        return lb.Samples(*columns, episodes=np.arange(rows) // 10)

    policy = getattr(lb.learners, name)(samples=noise(0), basis=lb.bases.tabular(5), discount=0.5)
    policy.save(tmp_path / "policy.json")
    for each in (policy, lb.load_policy(tmp_path / "policy.json")):
        with pytest.raises(lb.InputError, match="looks too good"):
            lb.estimate(noise(0), each, 0.5)
    assert abs(lb.estimate(noise(1), policy, 0.5).value) < 20 / rows**0.5


def test_a_learners_policy_knows_a_long_log_in_another_order():
    domain, basis = lb.domains.prompts(), lb.bases.polynomial(1, [(-4, 4)] * 6)
    log = lb.collect(domain, episodes=200, horizon=30)
    policy = lb.lspi(log, basis, 0.5)
    with pytest.raises(lb.InputError, match="looks too good"):
        lb.estimate(log[np.random.default_rng(0).permutation(len(log))], policy, 0.5)
    assert not policy.learnt_from.overlaps(lb.collect(domain, episodes=200, horizon=30, seed=1))


def test_a_policy_that_a_suite_fits_with_other_sizes_knows_its_samples(tmp_path):
    suite = {
        "domain": "pendulum",
        "basis": {"use": "polynomial", "degree": 1},
        "learner": {"use": "q_learning", "discount": 0.9},
        "grid": {"seeds": 1, "sizes": [20, 40]},
        "evaluation": {"rollouts": 1, "horizon": 5},
    }
    run = lb.run(suite, tmp_path, jobs=1, report=False, quiet=True)
    policy, samples = run.export(size=20, seed=0)
    with pytest.raises(lb.InputError, match="looks too good"):
        lb.estimate(samples, policy, 0.9)


def test_a_rare_end_counts_in_full():
    """Each customer pays a fee of their own at each step, and leaves with a chance of 3%."""
    errors = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        sizes, fees = rng.geometric(0.03, 500), rng.uniform(1, 2, 500)
        episodes = np.arange(500).repeat(sizes.clip(max=8))
        x, ends = fees[episodes], np.diff(episodes, append=-1) * (sizes[episodes] <= 8) != 0
        actions = rng.integers(2, size=len(x))
        log = lb.Samples(x, actions, rng.normal(x), x, ends, episodes=episodes)
        found = doubly_robust(Target(Evidence(log, 0.97), lb.policies.constant(1)))
        errors.append(found.value * (1 - 0.97**2) / fees.mean() - 1)
    assert abs(np.mean(errors)) < 0.075  # That is three standard errors.
