"""A plug-in's fault gives a short message that quotes its line."""

import math
from fractions import Fraction

import numpy as np
import pytest
from reference import drift, quadratic

import lspibench as lb

PRICES = np.arange(50.0)


def too_long(state, action, u):
    return (state[0], 0.0), 0.0, False


def no_flag(state, action, u):
    return state, 0.0


def late_nan(state, action, u):
    root = np.sqrt(100 - state[0])
    return (state[0] + 1 + 0 * root,), 0.0, False


def late_index(state, action, u):
    price = PRICES[int(state[0])]
    return (state[0] + 1,), price, False


def not_compilable(state, action, u):
    half = float(Fraction(1, 2))
    return (state[0] + half,), 0.0, False


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def recursive(state, action, u):
    return state, factorial(action), False


def late_raise(state, action, u):
    if state[0] > 100:
        raise RuntimeError("too far")
    return (state[0] + 1,), 0.0, False


def computed_message(state, action, u):
    if state[0] > 100:
        raise ValueError(f"at {int(state[0])}")
    return (state[0] + 1,), 0.0, False


def counter(step):
    return lb.Domain(lambda u: (0.0,), step, n_actions=2)


def message_of(call):
    with pytest.raises(lb.InputError) as caught:
        call()
    assert len(str(caught.value)) < 450
    assert str(caught.value).startswith("test_plugins.py, line ")
    return str(caught.value)


@pytest.mark.parametrize(
    ("step", "line", "cause"),
    [
        (too_long, "return (state[0], 0.0)", "length 1"),
        (no_flag, "return state, 0.0", "terminated"),
        (late_nan, "root = np.sqrt", "NaN"),
        (late_index, "price = PRICES", "out of bounds"),
        (not_compilable, "half = float", "Fraction"),
        (recursive, "def factorial", "recursive"),
        (computed_message, "raise ValueError", "ValueError"),
        (late_raise, "raise RuntimeError", "too far"),
    ],
)
def test_faulty_domains(step, line, cause):
    domain, policy = counter(step), lb.Policy(quadratic(), np.zeros((2, 3)))
    for call in (lambda: lb.collect(domain, 1, 200), lambda: lb.evaluate(domain, policy, 3, 200)):
        message = message_of(call)
        assert line in message
        assert cause in message


def unwritten(state, out):
    out[0] = 1.0


def late_unwritten(state, out):
    out[0] = 1.0
    if state[0] < 100:
        out[1] = 0.0


def past_the_end(state, out):
    out[:] = 0.0
    out[int(state[0] / 50)] = 1.0


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (unwritten, "out[1] of 2 features is never written"),
        (late_unwritten, "never written"),
        (past_the_end, "out of bounds"),
    ],
)
def test_faulty_bases(features, cause):
    domain, basis = counter(lambda s, a, u: ((s[0] + 1,), 1.0, False)), lb.Basis(features, 2)
    assert cause in message_of(lambda: lb.lspi(lb.collect(domain, 1, 200), basis, 0.5))
    assert cause in message_of(lambda: lb.evaluate(domain, lb.Policy(basis, np.eye(2)), 1, 200))


def test_a_finished_lane_takes_no_step_past_the_end():
    def step(state, action, u):
        x = state[0] + math.ceil(3 * u[0])
        return (x,), PRICES[int(state[0])], x >= 50

    domain = lb.Domain(lambda u: (0,), step, n_actions=1, draws=1)
    assert lb.evaluate(domain, lb.Policy(quadratic(), np.zeros((1, 3))), 40).terminated.all()


def test_everyday_python_compiles(capfd):
    forces, settings = [-1, 1.0], {"gain": 2.0}
    gain = settings["gain"]

    def step(state, action, u):
        vector = np.exp(np.array([state[0], 0.0]))
        x = math.log(vector[0])
        while x > 3:
            x -= 1
        for _ in range(1000):
            x += forces[action] * gain / 1000
        print("stepped")
        return (x,), math.tanh(x) + np.sin(1e22), False

    samples = lb.collect(counter(step), 1, 3)
    x = samples.states[:, 0]
    expected = x - np.maximum(np.ceil(x - 3), 0) + 4.0 * samples.actions - 2
    np.testing.assert_allclose(samples.next_states[:, 0], expected, atol=1e-9)
    np.testing.assert_allclose(samples.rewards, np.tanh(expected) - 0.8522008497671888)
    assert not capfd.readouterr().err


def negative_power(state, action, u):
    return (state[0] + 1,), 2 ** (100 - int(state[0]) if state[0] > 100 else 0), False


def wraps_round(state, action, u):
    return state, (int(state[0]) + 2**62) * 8 % 1000003, False


def own_randomness(state, action, u):
    return state, np.random.normal() if state[0] > 5 else 0.0, False  # noqa: NPY002


def swapped(state, action, u):
    return state, False, -1.0


def starred(state, action, u):
    x, *_ = state
    return (x,), 0.0, False


def counting():
    count = 0

    def step(state, action, u):
        nonlocal count
        count += 1
        return state, 0.0, count > 1000

    return step


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (negative_power, "negative power"),
        (wraps_round, "64 bits"),
        (own_randomness, "own random numbers"),
        (swapped, "true or false"),
        (starred, "cannot be compiled"),
        (counting(), "outer variable"),
    ],
)
def test_code_that_would_change_its_meaning(step, cause):
    assert cause in message_of(lambda: lb.collect(counter(step), 1, 200))


def test_a_method_is_refused():
    with pytest.raises(ValueError, match="plain function"):
        counter(Fraction(1).limit_denominator)


def test_a_kernel_keeps_its_own_copy_of_an_array():
    def paying(rewards):
        return counter(lambda state, action, u: (state, np.clip(rewards[0], -9, 9), False))

    first = np.ones(4)[::2]
    assert lb.collect(paying(first), 1, 1).rewards == 1
    first[:] = 5
    assert lb.collect(paying(np.ones(4)[::2]), 1, 1).rewards == 1


def test_a_fitted_policy_knows_its_states():
    policy = lb.lspi(lb.collect(drift(), 50, 20), quadratic(), 0.9)
    assert policy.act([-0.5, 0.5]).tolist() == [2, 0]
    with pytest.raises(ValueError, match="2 variables, not 1"):
        policy.q([[1, 2]])
