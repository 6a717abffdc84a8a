"""Many policies in one call, and Q by rollouts."""

import tracemalloc

import numpy as np
import pytest

import lspibench as lb

PENDULUM, CHAIN = lb.domains.pendulum(), lb.domains.chain(states=6)


def lean(state, parameters):
    return 2 if state[0] + parameters[0] * state[1] > 0 else 0


class Left:
    def act(self, states):
        return np.zeros(len(states), int)


def test_each_of_a_list_scores_as_in_a_call_of_its_own():
    rng, basis = np.random.default_rng(0), lb.bases.polynomial(1, dimension=2)
    policies = [lb.Policy(basis, rng.normal(size=(3, 3))) for _ in range(3)]
    policies += [lb.policies.rule(lean, [gain]) for gain in (0, 0.3)]
    policies += [lb.policies.random(), Left(), lb.policies.rule(lean, [-1]), policies[0]]
    options = {"rollouts": 9, "horizon": 40, "discount": 0.9, "epsilon": 0.1, "record": True}
    together = lb.evaluate(PENDULUM, policies, **options)
    assert len({scores.steps.sum() for scores in together}) > 5
    for policy, scores in zip(policies, together, strict=True):
        alone = lb.evaluate(PENDULUM, policy, **options)
        assert (scores.discounted == alone.discounted).all()
        assert (scores.samples.states == alone.samples.states).all()
    assert lb.evaluate(PENDULUM, []) == []


def test_a_later_policy_at_fault_is_explained_with_its_own_numbers():
    rules = [lb.policies.rule(lambda state, parameters: int(parameters[0]), [0])]
    rules.append(lb.policies.rule(rules[0], [7]))
    with pytest.raises(lb.InputError, match="illegal action 7"):
        lb.evaluate(PENDULUM, rules, 4, 5)
    with pytest.raises(lb.InputError, match=r"policy\[1\] must be"):
        lb.evaluate(PENDULUM, [rules[0], "left"])


@pytest.mark.parametrize("policy", [lambda state: 0, Left()], ids=["rule", "object"])
def test_action_values_are_the_models(policy):
    exact = CHAIN.model.q(CHAIN.model.values(np.zeros(6, int), 0.8), 0.8)
    q = lb.action_values(CHAIN, policy, CHAIN.model.states, 0.8, rollouts=4000, horizon=60)
    np.testing.assert_allclose(q, exact, atol=0.06)  # About four standard errors.


@pytest.mark.parametrize("compiled", [True, False])
def test_actions_share_their_noise_and_keep_to_the_legal_ones(compiled):
    def step(state, action, u):
        return (state[0] + 1,), action + 100 * lb.math.normal(u[0]), action == 2

    domain = lb.Domain(lambda u: (0,), step, 4, 1, legal=lambda s, a: a < 2 + (s[0] == 5))
    q = lb.action_values(domain, lambda s: 0, [0, 5], 0.5, 7, 4, compiled=compiled)
    np.testing.assert_allclose(q[:, 1] - q[:, 0], 1)
    assert (np.isinf(q) == [[0, 0, 1, 1], [0, 0, 0, 1]]).all()
    # An action that ends the episode gets only its first reward, as all do in a single step.
    one_step = lb.action_values(domain, lambda s: 0, [0, 5], 0.5, 7, 1, compiled=compiled)
    assert q[1, 2] == one_step[1, 2] != q[1, 0] + 2


def test_sampling_takes_memory_for_its_samples_and_not_for_the_horizon():
    def step(state, action, u):
        return (state[0] + 1,), 1.0, state[0] >= 2

    domain = lb.Domain(lambda u: (0,), step, 4000, legal=lambda state, action: action % 2 == 0)
    lb.evaluate(domain, lb.policies.random(), 2, record=True), lb.collect(domain, 1)  # To compile.
    tracemalloc.start()
    try:
        assert len(lb.collect(domain, 300)) == 900
        assert len(lb.evaluate(domain, lb.policies.random(), 300, record=True).samples) == 900
        assert tracemalloc.get_traced_memory()[1] < 16e6  # The samples' flags take 7.2 MB.
    finally:
        tracemalloc.stop()


def drifting(state, action, u):
    x = state[0] + 0.05 * (action - 1) + 0.2 * (u[0] - 0.5)
    return (x,), x, abs(x) > 1


def towards(state, parameters):
    return 0 if state[0] * parameters[0] > parameters[1] else 2


@pytest.mark.parametrize("kind", ["linear", "tiles", "rule"])
@pytest.mark.parametrize(("count", "rollouts"), [(9000, 1), (40, 7), (3, 300)])
def test_rollouts_keep_their_bits_in_whatever_lanes_they_run(kind, count, rollouts):
    """Lengths vary widely, so rollouts of every age and policy come to share the lanes."""
    domain = lb.Domain(
        lambda u: (u[0] - 0.5,), drifting, 3, 1, tracked=(0.0,), track=lambda k, s, t: (k[0] + t,)
    )
    rng = np.random.default_rng(0)
    if kind == "rule":
        policies = [lb.policies.rule(towards, row) for row in rng.normal(size=(count, 2))]
    else:
        basis = {"linear": lb.bases.polynomial, "tiles": lb.bases.tiles}[kind](2, bounds=[(-1, 1)])
        policies = [lb.Policy(basis, w) for w in rng.normal(size=(count, 3, basis.size))]
    options = {"rollouts": rollouts, "horizon": 200, "discount": 0.99, "epsilon": 0.6}
    together = lb.evaluate(domain, policies, **options)
    steps = np.concatenate([scores.steps for scores in together])
    assert steps.min() < 32 < 128 < steps.max()
    for n in (0, count // 2, count - 1):
        # Recording takes the steps again in another kernel, one rollout after another.
        alone, scores = lb.evaluate(domain, policies[n], **options, record=True), together[n]
        episodes = alone.samples.episodes
        np.testing.assert_array_equal(scores.steps, np.bincount(episodes))
        np.testing.assert_array_equal(scores.returns, np.bincount(episodes, alone.samples.rewards))
        np.testing.assert_array_equal(scores.tracked[0], scores.steps * (scores.steps - 1) / 2)
        few = lb.evaluate(domain, policies[n], **options | {"rollouts": min(rollouts, 100)})
        np.testing.assert_array_equal(scores.discounted[:100], few.discounted)


def test_a_users_measure_sees_one_policy_at_a_time():
    centred = lb.Measure(lambda scores: scores.returns - scores.returns.mean(), lb.Metric("Lead"))
    domain = lb.Domain(lambda u: (0.0,), drifting, 3, 1, measures={"lead": centred})
    rules = [lb.policies.rule(towards, [0, side]) for side in (-1, 1)]
    for scores in lb.evaluate(domain, rules, 5, 9):
        assert abs(scores.lead.sum()) < 1e-12 < abs(scores.returns.sum())


@pytest.mark.parametrize("rollouts", [5, 200])
def test_rollouts_that_outlast_a_call_of_the_kernel(rollouts):
    """Each counts down from a random start, so its length and its return have closed forms."""
    domain = lb.Domain(
        lambda u: (np.floor(200_000 * u[0]),), lambda s, a, u: ((s[0] - 1,), a, s[0] <= 0), 2, 1
    )
    rules = [lb.policies.rule(lambda state, parameters: int(state[0] < parameters[0]), [9.0])]
    rules += [lb.policies.rule(rules[0], [limit]) for limit in np.arange(1000 // rollouts) * 700]
    starts = lb.evaluate(domain, rules[0], rollouts, 1, record=True).samples.states[:, 0]
    steps = np.minimum(starts + 1, 150_000)
    for rule, scores in zip(rules, lb.evaluate(domain, rules, rollouts, 150_000), strict=True):
        np.testing.assert_array_equal(scores.steps, steps)
        paid = np.minimum(rule.parameters[0], starts + 1) - (starts + 1 - steps)
        np.testing.assert_array_equal(scores.returns, paid.clip(0))
