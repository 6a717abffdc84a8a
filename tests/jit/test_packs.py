import numpy as np

from lspibench.jit import kernel, packs


def arithmetic(x, out):
    a, b = packs.load(x, 0), packs.load(x, 8)
    c = packs.fma(a, 2.0, b) / (1 + packs.sqrt(packs.abs(b))) - a * b
    c += -packs.splat(3)
    packs.store(out, 0, packs.select_less(a, 0.0, c, packs.maximum(a, b) * packs.minimum(a, b)))
    return packs.total(a), packs.largest(b)


def test_packs_compute_what_numpy_does():
    a, b = x = np.random.default_rng(0).normal(size=(2, 8))
    expected = np.where(a < 0, (2 * a + b) / (1 + abs(b) ** 0.5) - a * b - 3, a * b)
    for run in (arithmetic, kernel(arithmetic)):
        out = packs.zeros(8)
        np.testing.assert_allclose(run(x, out), (a.sum(), b.max()))
        np.testing.assert_allclose(out, expected)
        assert out.ctypes.data % 64 == 0
