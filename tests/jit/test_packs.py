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


def joined(flags, out):
    packs.store(out, 0, packs.either(packs.load(flags, 0), packs.load(flags, 8)))


def test_either_keeps_the_flags_of_both():
    flags = np.array([[0, 1, 0, 1, np.nan, 0, 1, np.nan], [0, 0, 1, 1, 0, np.nan, np.nan, np.nan]])
    for run in (joined, kernel(joined)):
        run(flags, out := packs.zeros(8))
        np.testing.assert_array_equal(out, [0, 1, 1, 1, *[np.nan] * 4])


def bitwise(n, out):
    a, b = packs.load(n, 0), packs.load(n, 8)
    mixed = ((a & ~b) | (a >> 3 ^ 1 << (b & 7))) + 2 * packs.abs(-packs.maximum(a - b, -5))
    packs.store(out, 0, packs.as_floats(mixed))
    packs.store(out, 8, packs.as_floats(100 * packs.bit_count(a) + packs.bit_length(a)))
    return packs.any_set(a & 4), packs.any_set(a & packs.whole(1 << 24))


def test_packs_of_whole_numbers_compute_what_python_does():
    first, second = [0, 1, 2, 5, 255, 256, 2**23, 2**24 - 1], [3, 0, 9, 70, 1, 2**20, 6, 7]
    mixed = [
        ((a & ~b) | (a >> 3 ^ 1 << (b & 7))) + 2 * abs(max(a - b, -5))
        for a, b in zip(first, second, strict=True)
    ]
    for run in (bitwise, kernel(bitwise)):
        out = packs.zeros(16)
        assert run(np.array(first + second, np.int32), out) == (True, False)
        assert out.tolist() == [*mixed, 0, 101, 102, 203, 808, 109, 124, 2424]
