import numpy as np
import pytest

from lspibench.jit import packs
from lspibench.kernels import products
from lspibench.kernels.rows import Rows


def terms(size, rng):
    """Rows that are picked from two tables, with a block and a weight for each."""
    tables = np.zeros((2, 300, packs.padded(size)))
    tables[..., :size] = rng.normal(size=(2, 300, size))
    left, right = (Rows(table, rng.integers(300, size=501), 0) for table in tables)
    return left, right, rng.integers(3, size=501), rng.normal(size=501)


def by_numpy(left, right, block, weight, size):
    x, y = (rows.table[rows.places, :size] for rows in (left, right))
    return np.array([(x.T * weight * (block == b)) @ y for b in range(3)])


@pytest.mark.parametrize("size", [3, 20, 32])
@pytest.mark.parametrize("symmetric", [False, True])
def test_sums_have_the_same_bits_in_registers_of_any_width(size, symmetric, monkeypatch):
    left, right, block, weight = terms(size, np.random.default_rng(0))
    given = left, left if symmetric else right, block, weight
    sums = {places: products.blank(3, size, size) for places in (2, 4, 8)}
    for places, out in sums.items():
        monkeypatch.setattr(products, "vector_width", lambda places=places: places)
        products.accumulate(out, *given)
        np.testing.assert_array_equal(out, sums[2])
    np.testing.assert_allclose(sums[2][:, :size, :size], by_numpy(*given, size), 0, 1e-12)


@pytest.mark.parametrize("size", [129, 448, 451])
@pytest.mark.parametrize("kind", ["two sides", "symmetric", "symmetric with negative weights"])
def test_wide_sums(size, kind):
    left, right, block, weight = terms(size, np.random.default_rng(1))
    right = right if kind == "two sides" else left
    given = left, right, block, abs(weight) if kind == "symmetric" else weight
    products.accumulate(out := products.blank(3, size, size), *given)
    np.testing.assert_allclose(out[:, :size, :size], by_numpy(*given, size), 0, 1e-11)
