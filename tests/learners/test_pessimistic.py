import numpy as np

import lspibench as lb


def test_on_a_table_it_is_value_iteration_less_a_count_bonus():
    chain = lb.domains.chain()
    samples = lb.collect(chain, steps=300, behaviour=lb.policies.constant(0), epsilon=0.6)
    s, a, following = samples.states[:, 0].astype(int) - 1, samples.actions, samples.next_states
    counts, q = np.full((4, 2), 0.5), np.zeros((4, 2))
    np.add.at(counts, (s, a), 1)
    for _ in range(200):
        sums = np.zeros((4, 2))
        np.add.at(sums, (s, a), samples.rewards + 0.8 * q.max(1)[following[:, 0].astype(int) - 1])
        q = sums / counts - 2 * np.sqrt(np.mean(samples.rewards**2) / counts)
    table = lb.bases.tabular(bounds=chain.bounds)
    policy = lb.learners.pessimistic(samples, table, 0.8, bonus=2, ridge=0.5)
    np.testing.assert_allclose(policy.q([1, 2, 3, 4]), q, atol=2e-3)


def test_one_lucky_sample_does_not_outweigh_many():
    actions, rewards = [0] * 100 + [1], [1.0] * 100 + [1.5]
    samples = lb.Samples([0] * 101, actions, rewards, [0] * 101, [True] * 101)
    table = lb.bases.tabular(1)
    assert lb.learners.fitted_q(samples, table, 0.9).act([0]) == 1
    assert lb.learners.pessimistic(samples, table, 0.9).act([0]) == 0
