"""lspi-plus on samples whose actions are not random."""

from dataclasses import replace

import numpy as np
import pytest
from reference import CENTRES, assert_close

import lspibench as lb
from lspibench.learners.behaviour import is_random
from lspibench.learners.design import Design


def balance(state):
    return int(3 * state[0] + state[1] > -0.5) + int(3 * state[0] + state[1] > 0.5)


def test_it_follows_an_expert_that_never_fails():
    pendulum, basis = lb.domains.pendulum(), lb.bases.radial(CENTRES)
    samples = lb.collect(pendulum, steps=2000, horizon=50, behaviour=balance, epsilon=0)
    assert not samples.rewards.any()  # So Q is 0 for every action, and says nothing.
    assert lb.evaluate(pendulum, lb.lspi(samples, basis, 0.95), 20, 300).success.mean() == 0
    assert lb.evaluate(pendulum, lb.lspi_plus(samples, basis, 0.95), 20, 300).success.mean() == 1


def decisions(count=4000, masks=False):
    """The behaviour prefers action 1 where it is bad. Action 2 is never good."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, count)
    choices = np.where(masks & (x < -0.8), 2, 3)
    actions = np.where(rng.random(count) < 0.4, rng.integers(choices), x < 0)
    rewards = np.choose(actions, [0 * x, x, 0 * x - 1]) + 0.3 * rng.normal(size=count)
    legal = np.arange(3) < choices[:, None] if masks else None
    return lb.Samples(x, actions, rewards, x, x < 2, legal=legal, next_legal=legal)


def pairs(state, action, out):
    out[0], out[1], out[2] = state[0] * (action == 1), 1.0 * (action == 1), 1.0 * (action == 2)


BASES = {
    "blocks": lb.bases.polynomial(1, dimension=1),
    "tiles": lb.bases.tiles(4, 2, bounds=[(-1, 1)]),
    "general": lb.Basis(pairs, 3, n_actions=3),
    "known": lb.Basis(pairs, 3, n_actions=3, known={2: -1.0}),
}


@pytest.mark.parametrize("kind", BASES)
@pytest.mark.parametrize(("masks", "discount"), [(False, 0.9), (True, 1.0)])
def test_it_leaves_a_behaviour_that_the_samples_refute(kind, masks, discount):
    samples, basis = decisions(masks=masks), BASES[kind]
    weighted = replace(samples, weights=np.arange(len(samples)) % 3)
    assert lb.learners.cloning(weighted, basis).act([[-0.6], [0.6]]).tolist() == [1, 0]
    policy = lb.lspi_plus(weighted, basis, discount)
    assert policy.act([[-0.6], [0.6]]).tolist() == [0, 1]
    assert all(policy.weights[0, feature] == value for feature, value in basis.known.items())


def test_it_keeps_the_value_of_an_optimal_behaviour_where_lspi_loses_it():
    chain = lb.domains.chain(50)
    basis, (best, values) = lb.bases.radial(grid=10, bounds=chain.bounds), chain.model.solve(0.9)
    shares = []
    for seed in range(5):
        samples = lb.collect(
            chain, 100, 50, seed, behaviour=lambda state: best[int(state[0]) - 1], epsilon=0.1
        )
        actions = (f(samples, basis, 0.9).act(chain.model.states) for f in (lb.lspi, lb.lspi_plus))
        shares.append([chain.model.values(a, 0.9).mean() / values.mean() for a in actions])
    plain, plus = np.mean(shares, axis=0)
    assert plain < 0.5 < 0.9 < plus


def test_units_do_not_matter():
    shop = lb.domains.inventory()
    samples = lb.collect(shop, 20, behaviour=lambda state: 2 * int(state[0] < 8), epsilon=0.2)
    plain, scaled = (
        lb.lspi_plus(
            replace(samples, rewards=samples.rewards * unit),
            lb.bases.polynomial(2, dimension=2, scale=unit),
            0.9,
        ).q(samples.states)
        for unit in (1.0, 1024.0)
    )
    assert_close(scaled / 1024, plain, 1e-4)


@pytest.mark.parametrize("domain", [lb.domains.inventory(), lb.domains.cartpole()])
def test_random_actions_are_told_from_a_preference(domain):
    basis, rows = lb.bases.polynomial(2, domain.bounds), np.arange(2000)
    for seed in range(20):
        assert is_random(Design(lb.collect(domain, steps=2000, seed=seed), basis), rows)
    leaning = lb.collect(domain, steps=2000, behaviour=lb.policies.constant(0), epsilon=0.6)
    assert not is_random(Design(leaning, basis), rows)


@pytest.mark.parametrize("seed", range(3))
def test_q_is_the_value_of_the_policy_and_leaves_out_the_anchor(tmp_path, seed):
    """The behaviour takes action 1 mostly where x > 0.3, and the basis misses a wave."""
    rng, basis = np.random.default_rng(seed), BASES["blocks"]
    x, following = rng.uniform(-1, 1, (2, 2000))
    actions = 1 * (rng.random(2000) < 1 / (1 + np.exp(-25 * (x - 0.3))))
    samples = lb.Samples(x, actions, actions * x + 0.5 * np.sin(20 * x), following, 0 * actions)
    lb.lspi_plus(samples, basis, 0.5).save(tmp_path / "policy.json")
    policy = lb.load_policy(tmp_path / "policy.json")

    def phi(states, actions):
        return (np.eye(2)[actions][..., None] * basis(states)[:, None]).reshape(-1, 4)

    here, there = phi(x, actions), phi(following, chosen := policy.act(following))
    weights = np.linalg.solve(here.T @ (here - 0.5 * there), here.T @ samples.rewards)
    assert (policy.q(following).argmax(axis=1) == chosen).all()
    assert policy.q(following).max(axis=1) == pytest.approx(there @ weights, abs=0.05)
    errors = samples.rewards + (0.5 * there - here) @ weights
    assert policy.bellman_errors(samples, 0.5) == pytest.approx(errors, abs=0.1)
    with_anchor = replace(policy, anchor=None).q(following).max(axis=1)
    assert np.abs(with_anchor - there @ weights).max() > 0.2  # So the anchor matters here.
