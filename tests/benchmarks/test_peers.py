"""Other tools beside ours: the same work on the same single core, with answers that must agree."""

import gymnasium as gym
import numpy as np
import pytest
from racing import problem
from reference import CENTRES, assert_close

import lspibench as lb
from lspibench.common import streams
from lspibench.simulate.noise import make_noise

ROLLOUTS, HORIZON = 1000, 500


@pytest.fixture(scope="module")
def cartpole():
    """Our rollouts, their start states, and a policy under which they end at many times."""
    domain, policy = problem("cartpole")
    keys, noise = streams.keys(0, streams.Purpose.EVALUATION, ROLLOUTS), make_noise(domain.draws)
    with np.errstate(over="ignore"):
        starts = np.array([domain.reset(noise(key, 0, 0)) for key in keys])

    def ours(weights):
        return lb.evaluate(domain, lb.Policy(policy.basis, weights), ROLLOUTS, HORIZON).steps

    poor = np.array([[0, 0, 0, 0, 0], [0, 0, 0, 1.0, 0]])
    assert len(set(ours(poor))) > 10
    assert (ours(policy.weights) == HORIZON).all()
    return ours, starts, poor, policy.weights


def test_gymnasium(versus, record, cartpole):
    ours, starts, poor, good = cartpole
    env = gym.make_vec("CartPole-v1", ROLLOUTS, vectorization_mode="vector_entry_point")

    def theirs(weights):
        env.reset(seed=0)
        env.unwrapped.state, states = starts.T.copy(), starts
        steps, alive = np.zeros(ROLLOUTS), np.ones(ROLLOUTS, bool)
        for _ in range(HORIZON):
            states, _, ended, _, _ = env.step(
                (states @ (weights[1] - weights[0])[1:] > 0).astype(int)
            )
            steps += alive
            alive &= ~ended
        return steps

    for weights in (poor, good):
        np.testing.assert_array_equal(theirs(weights), ours(weights))
    us, them = versus(lambda: ours(good), lambda: theirs(good))
    record("Speed of CartPole rollouts over Gymnasium's vector environment", them / us)


@pytest.fixture(params=["single", "double"])
def precision(request):
    with pytest.importorskip("jax").enable_x64(request.param == "double"):
        yield request.param


def test_gymnax(versus, record, cartpole, precision):
    gymnax, jax = pytest.importorskip("gymnax"), pytest.importorskip("jax")
    ours, starts, poor, good = cartpole
    env, settings = gymnax.make("CartPole-v1")
    key = jax.random.key(0)
    first = env.reset_env(key, settings)[1]

    def ride(start, contrast, unroll):
        def step(carry, _):
            observation, state, steps, alive = carry
            action = (observation @ contrast > 0).astype(int)
            observation, state, _, done, *_ = env.step_env(key, state, action, settings)
            return (observation, state, steps + alive, alive & ~done), None

        state = first.replace(**dict(zip(("x", "x_dot", "theta", "theta_dot"), start, strict=True)))
        return jax.lax.scan(step, (start, state, 0, True), length=HORIZON, unroll=unroll)[0][2]

    def compiled(unroll):
        run = jax.jit(jax.vmap(lambda start, contrast: ride(start, contrast, unroll), (0, None)))
        return lambda weights: np.asarray(run(starts, (weights[1] - weights[0])[1:]))

    forms = [compiled(unroll) for unroll in (1, 2, 4)]
    for form in forms:
        assert np.mean(form(poor) == ours(poor)) > 0.99  # Rounding may end a few apart.
        np.testing.assert_array_equal(form(good), ours(good))
    us, *them = versus(lambda: ours(good), *(lambda form=form: form(good) for form in forms))
    record(f"Speed of CartPole rollouts over gymnax, in {precision} precision", min(them) / us)


def test_mushroom(versus, record):
    pytest.importorskip("mushroom_rl")
    from mushroom_rl.algorithms.value import LSPI
    from mushroom_rl.environments import CartPole
    from mushroom_rl.features import Features
    from mushroom_rl.features.basis import GaussianRBF, PolynomialBasis
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.dataset import arrays_as_dataset
    from mushroom_rl.utils.parameters import Parameter

    samples, basis = lb.collect(lb.domains.pendulum(), 1000, 100), lb.bases.radial(CENTRES)
    # It bootstraps from terminal states, so the two solve one problem only where there are none.
    samples.terminated[:] = False
    columns = samples.states, samples.actions[:, None], samples.rewards, samples.next_states
    dataset = arrays_as_dataset(*columns, samples.terminated, samples.terminated)
    bumps = [GaussianRBF(np.array(centre), np.array([2.0])) for centre in CENTRES]
    shapes = {"input_shape": (10,), "output_shape": (3,), "n_actions": 3}

    def theirs():
        features = Features(basis_list=[PolynomialBasis(), *bumps])
        greedy, info = EpsGreedy(Parameter(0.0)), CartPole().info
        agent = LSPI(info, greedy, features=features, approximator_params=shapes, epsilon=1e-5)
        agent.fit(dataset)
        return agent.approximator.get_weights()

    policy = lb.lspi(samples, basis, 0.95)
    assert policy.status == "converged"  # Or it would never stop.
    assert_close(policy.weights.ravel(), theirs(), 1e-6)
    us, them = versus(lambda: lb.lspi(samples, basis, 0.95), theirs, seconds=6)
    record("Speed of an LSPI fit on the pendulum over MushroomRL", them / us)
