import numpy as np
import pytest

from lspibench.jit import packs
from lspibench.kernels import products


@pytest.mark.parametrize("share", [1.0, 0.1], ids=["dense", "mostly zeros"])
def test_sums_have_the_same_bits_in_registers_of_any_width(share, monkeypatch):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, 501, 24)) * (rng.random((2, 501, 24)) < share)
    block, weight = rng.integers(3, size=501), rng.random(501)
    sums = {places: packs.zeros(3, 20, 24) for places in (2, 4, 8)}
    for places, out in sums.items():
        monkeypatch.setattr(products, "vector_width", lambda places=places: places)
        products.accumulate(out, left, right, block, weight)
        np.testing.assert_array_equal(out, sums[2])
    expected = np.einsum("ib,i,ij,ik->bjk", np.eye(3)[block], weight, left[:, :20], right)
    np.testing.assert_allclose(sums[2], expected, rtol=0, atol=1e-12)
