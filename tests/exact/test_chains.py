import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lspibench as lb
from lspibench.exact.chains import compare

DISCOUNTS = np.array([0.0, 0.9, 0.999])


@given(n=st.integers(2, 40), count=st.integers(1, 9), data=st.data())
def test_lanes_agree_with_one_projection_at_a_time(n, count, data):
    k, rng = data.draw(st.integers(1, n - 1)), np.random.default_rng([n, count])
    Phi, xi = rng.uniform(-1, 1, (count, n, k)), rng.random((count, n))
    advance, r = rng.random((2, n)), rng.uniform(-1, 1, (2, n))
    errors, bounds = compare(Phi * 1e-90, xi, advance, r * 1e200, DISCOUNTS)
    for d, method, chain, space in np.ndindex(errors.shape):
        moving = advance[chain, :-1]
        P = np.diag(np.append(1 - moving, 1)) + np.diag(moving, 1)
        fit = lb.project(P, r[chain], Phi[space], xi[space], DISCOUNTS[d], ("td", "br")[method])
        assert errors[d, method, chain, space] == pytest.approx(
            fit.error / fit.best_error, rel=1e-7
        )
        assert bounds[d, method, chain, space] == pytest.approx(fit.bound, rel=1e-7)


def test_a_singular_lane_is_infinite_and_spoils_no_other():
    Phi, ones = np.array([[[1.0], [2.0]], [[1.0], [4.0]]]), np.ones((2, 2))
    errors, bounds = compare(Phi, ones, ones[:1], np.array([[1.0, 0.0]]), np.array([5 / 6]))
    assert np.isinf(errors).ravel().tolist() == [True, False, False, False]
    assert errors == pytest.approx(bounds)  # The bound is attained when k = n - 1.
