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
    tracemalloc.start()
    try:
        assert len(lb.collect(domain, 300)) == 900
        assert tracemalloc.get_traced_memory()[1] < 200e6  # For the horizon it would be 2,100 MB.
    finally:
        tracemalloc.stop()
