import math

import numpy as np
import pytest

import lspibench as lb


def spring(state, stiffness):
    return state[1], -stiffness * state[0], 1


@pytest.mark.parametrize("substeps", [1, 7])
def test_a_linear_system_follows_its_taylor_polynomial_of_degree_four(substeps):
    generator = np.array([[0, 1], [-4, 0]]) / substeps
    one = sum(np.linalg.matrix_power(generator, k) / math.factorial(k) for k in range(5))
    expected = *np.linalg.matrix_power(one, substeps)[:, 0], 1.0
    integrate = lb.math.runge_kutta(spring, 1.0, substeps)
    assert integrate((1, 0, 0), 4.0) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(("dt", "substeps"), [(0, 1), (math.nan, 1), (1, 0), (1, 2.5)])
def test_bad_settings_are_refused(dt, substeps):
    with pytest.raises(lb.InputError, match=r"dt|substeps"):
        lb.math.runge_kutta(spring, dt, substeps)


@pytest.mark.parametrize("rates", [(1.0,), [1.0, 2.0], np.ones(2)])
def test_rates_that_do_not_fit_the_state_are_refused(rates):
    integrate = lb.math.runge_kutta(lambda state, control: rates, 0.1)

    def step(state, action, u):
        return integrate(state, 0.0), 0.0, False

    with pytest.raises(lb.InputError, match=r"return integrate.*tuples of one length"):
        lb.collect(lb.Domain(lambda u: (0.5, 0.5), step, n_actions=2), 1)
