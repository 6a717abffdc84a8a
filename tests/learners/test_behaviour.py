"""The model of the behaviour, and cloning."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import lspibench as lb
from lspibench.learners.behaviour import softmax_regression

TRUE = np.array([[0.0, 0.0, 0.0], [0.5, 2.0, -1.0], [-0.5, -1.0, 1.5]])


def logged(count, masks=False):
    rng = np.random.default_rng(0)
    states = rng.uniform(-1, 1, (count, 2))
    phi = np.column_stack([np.ones(count), states])
    legal = rng.random((count, 3)) < ([1, 0.5, 0.7] if masks else 1)
    chances = softmax(np.where(legal, phi @ TRUE.T, -np.inf), axis=1)
    actions = (chances.cumsum(axis=1) < rng.random((count, 1))).sum(axis=1)
    zeros = np.zeros(count)
    samples = lb.Samples(states, actions, zeros, states, zeros, legal=legal, next_legal=legal)
    return samples, phi, chances


@pytest.mark.parametrize("masks", [False, True])
def test_it_recovers_the_chances_in_any_units(masks):
    samples, phi, chances = logged(20_000, masks)
    phi = np.column_stack([phi, phi[:, 1], 0 * phi[:, 1]]) * [1, 1e-8, 1e8, 1, 1]
    logits = phi @ softmax_regression(phi, samples).T
    found = softmax(np.where(samples.legal, logits, -np.inf), axis=1)
    assert abs(found - chances).max() < 0.04


def test_a_weight_counts_as_repeats():
    samples, phi, _ = logged(300)
    times = 1 + 3 * (samples.actions == 1)
    rows = np.repeat(np.arange(300), times)
    weighted = softmax_regression(phi, replace(samples, weights=times), prior=0)
    np.testing.assert_allclose(weighted, softmax_regression(phi[rows], samples[rows], 0), atol=1e-3)


def test_cloning_takes_the_commonest_action_of_a_table():
    chain = lb.domains.chain()
    samples = lb.collect(chain, steps=500, behaviour=lambda state: int(state[0] < 3), epsilon=0.5)
    policy = lb.learners.cloning(samples, lb.bases.tabular(bounds=chain.bounds))
    assert policy.act(chain.model.states).tolist() == [1, 1, 0, 0]


def test_cloning_with_a_general_basis():
    def features(state, action, out):
        for a in range(3):
            out[3 * a] = 1.0 * (a == action)
            out[3 * a + 1], out[3 * a + 2] = state[0] * (a == action), state[1] * (a == action)

    samples, _, chances = logged(20_000, masks=True)
    policy = lb.learners.cloning(samples, lb.Basis(features, 9, n_actions=3))
    assert abs(softmax(policy.q(samples.states, samples.legal), axis=1) - chances).max() < 0.04
