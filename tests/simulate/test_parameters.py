"""Numbers that are passed as `parameters` give what constants give, and compile nothing new."""

import math
from dataclasses import replace

import numpy as np
import pytest

import lspibench as lb
from lspibench.jit import compiler

BOX = np.array([(-1.5, 1.5), (-6, 6)])
STATES = np.random.default_rng(0).uniform(*BOX.T, (50, 2))


def reset(u, parameters):
    return (parameters[0] * (u[0] - 0.5),)


def step(state, action, u, drag=0.9, parameters=None):
    x = drag * state[0] + parameters[1] * (u[0] - 0.5)
    if action != 1:
        x += parameters[2] * (action - 1)
    return (x,), -x * x, abs(x) > 1


def legal(state, action, *, parameters):
    return action == 1 or abs(state[0]) > parameters[3]


def track(tracked, state, t, parameters):
    return (tracked[0] + (abs(state[0]) < parameters[3]),)


def drift(numbers):
    mirror = lb.Symmetry(lambda state, parameters: (-state[0] + 0 * parameters[0],), (2, 1, 0))
    near = lb.Measure(lambda scores, parameters: scores.tracked[0] * parameters[0], lb.Metric("x"))
    more = {"legal": legal, "tracked": (0.0,), "track": track, "measures": {"near": near}}
    return lb.Domain(reset, step, 3, 1, parameters=numbers, symmetry=mirror, **more)


def bumps(state, out, parameters):
    for j in range(len(parameters)):
        out[j] = math.exp(-parameters[j, 1] * (state[0] - parameters[j, 0]) ** 2)


def threshold(state, parameters):
    return 1 if abs(state[0]) <= parameters[0] else 0 if state[0] > 0 else 2


def compiles_nothing(work, first, second):
    work(first)
    known = len(compiler._dispatchers)
    result = work(second)
    assert len(compiler._dispatchers) == known
    return result


def test_a_domain_a_basis_and_a_rule():
    def work(scale):
        domain = drift(scale * np.array([1, 0.2, 0.1, 0.05]))
        basis = lb.Basis(bumps, 3, parameters=scale * np.array([(-1, 1), (0, 1), (1, 1)]))
        rule = lb.policies.rule(threshold, parameters=[0.1 * scale])
        policy = lb.lspi_plus(lb.collect(domain, 50, 20, behaviour=rule, epsilon=0.5), basis, 0.9)
        return domain, policy, rule, [lb.evaluate(domain, p, 20, 30) for p in (policy, rule)]

    domain, *policies, scores = compiles_nothing(work, 1, 1.25)
    np.testing.assert_allclose(
        policies[0].basis([[0.5]])[0], np.exp(-1.25 * (0.5 - np.array([-1.25, 0, 1.25])) ** 2)
    )
    assert domain.step((0.0,), 2, (0.5,))[0] == (0.125,)
    for policy, fast in zip(policies, scores, strict=True):
        plain = lb.evaluate(domain, policy, 20, 30, compiled=False)
        np.testing.assert_allclose(fast.returns, plain.returns)
        assert (fast.near == 1.25 * plain.tracked[0]).all()
    assert lb.vectorisation(replace(domain, legal=None), policies[0])


BUILT_INS = {
    "centres": lambda k: lb.bases.radial(k * STATES[:7], sigma=k),
    "grid": lambda k: lb.bases.radial(grid=3, sigma=k, bounds=k * BOX),
    "fourier": lambda k: lb.bases.fourier(2, k * BOX),
    "polynomial": lambda k: lb.bases.polynomial(2, k * BOX),
    "tiles": lambda k: lb.bases.tiles(4, 3, k * BOX),
    "listed": lambda k: lb.bases.tabular(STATES[int(k) :][:9], other=True),
    "joined": lambda k: lb.bases.concatenate(
        [{"use": "tiles", "tiles": 3}, {"use": "fourier", "order": 1}], k * BOX
    ),
}


@pytest.mark.parametrize("name", BUILT_INS)
def test_a_built_in_basis_with_other_numbers(name):
    make = BUILT_INS[name]
    phi = compiles_nothing(lambda k: make(k)(STATES), 1, 2.5)
    assert (phi != make(1)(STATES)).any()
    # Its function can still be called by itself, as in a user's own basis.
    basis = make(2.5)
    inner = basis.features
    dense, sparse = (lambda s, out: inner(s, out)), (lambda s, at, out: inner(s, at, out))
    own = lb.Basis(sparse if basis.active else dense, basis.size, active=basis.active)
    np.testing.assert_array_equal(own(STATES), phi)


def test_parameters_are_copied_and_cannot_be_written():
    numbers = np.array([(0.0, 1.0)])
    basis = lb.Basis(bumps, 1, parameters=numbers)
    numbers[0, 0] = 5
    assert basis([[0.0]]) == 1
    assert replace(basis, parameters=numbers)([[5.0]]) == 1
    with pytest.raises(lb.InputError, match="read-only"):
        lb.Basis(lambda state, out, parameters: parameters.fill(1), 1, parameters=[0])([[0.0]])


def test_parameters_that_would_be_ignored_or_overrun_are_refused():
    with pytest.raises(lb.InputError, match="no function takes them"):
        lb.policies.rule(lambda state, params=(1,): 0, parameters=[2])
    with pytest.raises(lb.InputError, match="have shape"):
        replace(BUILT_INS["fourier"](1), parameters=[1])
    late = lb.policies.rule(lambda state, parameters: int(parameters[int(state[0])]), [0] * 20)
    counter = lb.Domain(lambda u: (0.0,), lambda s, a, u: ((s[0] + 1,), 0.0, False), 1)
    with pytest.raises(lb.InputError, match="out of bounds"):
        lb.evaluate(counter, late, 2, 30)
