import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from boards import heaps, legal
from episode_logs import newest
from gymnasium.utils.env_checker import check_env

import lspibench as lb
from lspibench.domains.registration import DomainEnv
from lspibench.logs import write_samples


@pytest.mark.parametrize(
    ("name", "make", "sampling"),
    [
        ("CartPole-v1", lb.domains.cartpole, {"start": "box"}),
        ("MountainCar-v0", lb.domains.mountain_car, {"start": "box"}),
        ("Acrobot-v1", lambda: lb.domains.acrobot((3.14, 3.14, 12, 28)), {}),
    ],
)
def test_step_for_step(name, make, sampling):
    domain, env = make(), gym.make(name).unwrapped
    samples = lb.collect(domain, steps=3000, horizon=5, **sampling)
    assert samples.terminated.any()
    assert (domain.horizon, domain.n_actions) == (
        env.spec.max_episode_steps or gym.spec(name).max_episode_steps,
        env.action_space.n,
    )
    for i, s in enumerate(samples.states):
        env.reset(seed=0)
        env.state = np.r_[np.arctan2(s[[1, 3]], s[[0, 2]]), s[4:]] if len(s) == 6 else s
        _, reward, terminated, _, _ = env.step(int(samples.actions[i]))
        after = np.array(env.state, float)  # The observation is rounded to single precision.
        if len(s) == 6:
            after = np.r_[
                np.column_stack([np.cos(after[:2]), np.sin(after[:2])]).ravel(), after[2:]
            ]
        np.testing.assert_allclose(samples.next_states[i], after, atol=1e-8)
        assert (samples.rewards[i], samples.terminated[i]) == (reward, terminated)
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(500)])
    ours = np.array(
        [domain.start(u) for u in map(tuple, np.random.default_rng(0).random((500, 4)))]
    )
    np.testing.assert_allclose(
        [ours.min(0), ours.max(0)], [theirs.min(0), theirs.max(0)], atol=0.004
    )


@pytest.mark.parametrize("name", ["Bicycle", "Pendulum", "Chain"])
def test_our_environments(name):
    check_env(gym.make(f"lspibench.domains.registration:lspibench/{name}-v0").unwrapped)


def test_a_time_limit_is_not_terminal():
    domain = lb.domains.gymnasium("MountainCar-v0", {"max_episode_steps": 7})
    samples = lb.collect(domain, episodes=3)
    assert (len(samples), samples.terminated.sum()) == (21, 0)
    np.testing.assert_array_equal(lb.collect(domain, steps=10).states, samples.states[:10])
    scores = lb.evaluate(domain, lb.Policy(lb.bases.fourier(1, domain.bounds), np.ones((3, 4))), 40)
    assert (scores.steps == 7).all()
    assert not scores.terminated.any()
    assert lb.collect(lb.domains.gymnasium("CartPole-v1"), episodes=3).terminated.sum() == 3


def test_frozen_lake_reaches_the_optimal_value():
    P, R = np.zeros((16, 4, 16)), np.zeros((16, 4))
    for s, row in gym.make("FrozenLake-v1").unwrapped.P.items():
        for a, outcomes in row.items():
            for probability, following, reward, _ in outcomes:
                P[s, a, following] += probability
                R[s, a] += probability * reward
    model, domain = lb.MDP(P, R), lb.domains.gymnasium("FrozenLake-v1")
    optimal, chance = model.chain(model.solve(0.99)[0]), np.zeros(16)
    for _ in range(100):
        chance = optimal[1] + optimal[0] @ chance
    policy = lb.lspi(lb.collect(domain, steps=200_000), lb.bases.tabular(16), discount=0.99)
    assert policy.status == "converged"
    won = lb.evaluate(domain, policy, rollouts=2000).returns
    assert won.mean() == pytest.approx(chance[0], abs=3 * won.std() / len(won) ** 0.5)


class Camera(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 255, (8, 8, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        return np.zeros((8, 8, 3), np.uint8), {}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Pendulum-v1", "discrete.*ActionWrapper"),
        (Camera, "image.*ObservationWrapper"),
        ("CartPol-v1", "CartPole"),
    ],
)
def test_unsuitable_environments(name, message):
    with pytest.raises(ValueError, match=message):
        lb.domains.gymnasium(name)


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(ValueError, match=r"pip install.*gymnasium"):
        lb.domains.gymnasium("CartPole-v1")


class Strict(gym.Wrapper):
    """Fails on an action that the last mask ruled out."""

    def reset(self, **options):
        observation, self.info = super().reset(**options)
        return observation, self.info

    def step(self, action):
        assert self.info["action_mask"][action]
        *results, self.info = super().step(action)
        return *results, self.info


def test_taxi_takes_no_illegal_action(full):
    name = newest("Taxi")
    domain = lb.domains.gymnasium(lambda: Strict(gym.make(name)))
    samples = lb.collect(domain, steps=300_000 if full else 100_000)
    policy = lb.lspi(samples, lb.bases.tabular(500), discount=0.95)
    assert lb.evaluate(domain, policy, 1000 if full else 300).returns.mean() > 7


class Echo(gym.Env):
    """Pays its action, and seeds NumPy's older generator."""

    action_space = gym.spaces.Discrete(3, start=-1)

    def __init__(self, space=None, limit=None):
        self.observation_space, self.limit = space or gym.spaces.Discrete(3), limit

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(int(np.random.RandomState(seed).randint(100)))
        self.t, self.last = 0, self.observation_space.sample()
        return self.last, {}

    def step(self, action):
        self.t += 1
        return self.last, float(action), False, self.t == self.limit, {}


def test_actions_keep_their_own_numbers(tmp_path):
    samples = lb.collect(lb.domains.gymnasium(Echo), 5, 10)
    assert (np.array(samples.action_labels)[samples.actions] == samples.rewards).all()
    assert lb.lspi(samples, lb.bases.tabular(3), 0.5).action_labels == (-1, 0, 1)
    write_samples(samples, tmp_path / "log.csv")
    frame = pd.read_csv(tmp_path / "log.csv")
    assert (frame.action == frame.reward).all()


@pytest.mark.parametrize(
    ("space", "bounds"),
    [
        (gym.spaces.MultiBinary(2), [[0, 1]] * 2),
        (gym.spaces.Box(np.arange(4).reshape(2, 2), 9), [[0, 9], [1, 9], [2, 9], [3, 9]]),
        (
            gym.spaces.Dict([("z", gym.spaces.Discrete(2, start=5)), ("a", gym.spaces.Box(0, 1))]),
            [[5, 6], [0, 1]],
        ),
    ],
)
def test_observations_of_a_few_numbers(space, bounds):
    domain = lb.domains.gymnasium(lambda: Echo(space))
    assert domain.bounds == bounds
    states, (low, high) = lb.collect(domain, 20, 1).states, np.transpose(bounds)
    assert ((low <= states) & (states <= high)).all()


def test_the_horizon_wins_over_the_environments_limit():
    for made in ("MountainCar-v0", lambda: gym.make("MountainCar-v0")):
        domain = lb.domains.gymnasium(made)
        assert lb.evaluate(domain, lambda state: 1, 2).steps.tolist() == [200, 200]
        assert lb.evaluate(domain, lambda state: 1, 2, 500).steps.tolist() == [500, 500]
    assert len(lb.collect(domain, 1, 300, behaviour=lambda state: 1, epsilon=0)) == 300


def test_a_horizon_above_a_built_in_limit_is_refused():
    domain = lb.domains.gymnasium(lambda: Echo(limit=7))
    assert lb.evaluate(domain, lb.policies.random(), 2).steps.tolist() == [7, 7]
    with pytest.raises(lb.InputError, match=r"horizon is 50.*after 7 steps"):
        lb.evaluate(domain, lb.policies.random(), 2, 50)


def test_a_domains_legal_actions_reach_gymnasium_and_come_back():
    samples = lb.collect(lb.domains.gymnasium(lambda: DomainEnv(heaps())), 20)
    assert (samples.legal == [[legal(s, a) for a in range(4)] for s in samples.states]).all()
