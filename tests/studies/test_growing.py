import numpy as np
import pytest
from reference import CENTRES

import lspibench as lb

PENDULUM, BASIS = lb.domains.pendulum(), lb.bases.radial(CENTRES)
SUITE = {
    "domain": "pendulum",
    "basis": {"use": "radial", "centres": CENTRES},
    "learner": {"use": "lspi", "discount": 0.95},
    "sampling": {"rounds": 3, "horizon": 30, "epsilon": 0.3},
    "evaluation": {"rollouts": 10, "horizon": 100},
    "grid": {"seeds": 1, "sizes": [20]},
}


def lspi(samples):
    return lb.lspi(samples, BASIS, 0.95)


def run(folder, settings=None, **changes):
    done = lb.run(SUITE | changes, folder, 1, settings=settings, report=False, quiet=True)
    assert not done.failures
    return done


class Always:
    def __init__(self, action):
        self.action = action

    def act(self, states):
        return np.full(len(states), self.action)


def next_action(samples, previous):
    return Always(0 if previous is None else previous.action + 1)


def test_each_round_follows_the_policy_before_it():
    first, second, third = lb.grow(PENDULUM, next_action, 3, steps=3000, epsilon=0.3, keep="new")
    np.testing.assert_array_equal(first.samples.states, lb.collect(PENDULUM, steps=3000).states)
    assert np.mean(second.samples.actions == 0) == pytest.approx(0.8, abs=0.03)
    assert np.mean(third.samples.actions == 1) == pytest.approx(0.8, abs=0.03)
    assert (third.number, len(third.samples), third.collected) == (3, 3000, 9000)


def test_rounds_are_kept_apart_and_have_new_random_numbers():
    *_, last = lb.grow(PENDULUM, lambda samples: lb.policies.random(), 4, 5)
    firsts = np.unique(last.samples.episodes, return_index=True)[1]
    assert len(np.unique(last.samples.states[firsts], axis=0)) == 20
    assert len(last.samples) == last.collected


@pytest.mark.parametrize("keep", ["all", "new"])
def test_a_suite_has_the_rounds_of_grow(tmp_path, keep):
    done = run(tmp_path, {"sampling.keep": keep}, seed=4)
    rounds = list(lb.grow(PENDULUM, lspi, 3, 20, 30, seed=4, epsilon=0.3, keep=keep))
    expected = [[each.number, len(each.samples), each.collected] for each in rounds]
    assert done.frame[["round", "samples", "collected"]].to_numpy().tolist() == expected
    policy, samples = done.export()
    np.testing.assert_allclose(policy.weights, rounds[-1].policy.weights, rtol=1e-6)
    np.testing.assert_array_equal(samples.states, rounds[-1].samples.states)


def test_a_learner_sees_the_behaviour_and_a_new_seed_each_round(tmp_path):
    def learner(samples, previous, seed):
        return next_action(samples, previous), {"before": previous.action, "drawn": seed}

    sampling = {"rounds": 2, "behaviour": {"use": Always, "action": 0}}
    done = run(tmp_path, learner=learner, sampling=sampling)
    assert done.frame.before.tolist() == [0, 1]
    assert done.frame.drawn.nunique() == 2
    assert done.export()[0].action == 2


def test_without_rounds_a_learner_is_not_handed_the_behaviour(tmp_path):
    sampling = {"rounds": None, "behaviour": {"use": Always, "action": 1}}
    assert run(tmp_path, learner=next_action, sampling=sampling).export()[0].action == 0


def test_a_baseline_stands_beside_every_round(tmp_path):
    series = {"once": {"sampling": {"rounds": None}}, "random": {"policy": "random"}, "grown": {}}
    frame = run(tmp_path, series=series).frame.set_index("series")
    assert frame["round"]["random"].tolist() == frame["round"]["grown"].tolist() == [1, 2, 3]
    assert frame.steps["random"].nunique() == 1
    assert frame.steps["once"] == frame.steps["grown"].iloc[0]


def test_bad_rounds_are_refused(tmp_path):
    with pytest.raises(lb.InputError, match="no 'rounds'"):
        run(tmp_path, sampling={"keep": "new"})
    with pytest.raises(lb.InputError, match="Did you mean 'epsilon'"):
        lb.grow(PENDULUM, lspi, 2, 5, epsilom=0.2)
