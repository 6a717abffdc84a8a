"""The package's own kernels are lowered by short cuts, which must compute what Python does."""

import math
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

import lspibench
from lspibench.jit import kernel

ENDS = range(-7, 8)


def own_kernel(function):
    """Compile a function as if it were in one of the package's files."""
    file = str(Path(lspibench.__file__).with_name("math.py"))
    function.__code__ = function.__code__.replace(co_filename=file)
    return kernel(function)


def test_ranges():
    def digest(start, stop, step):
        total = 0
        for i in range(start, stop, step):
            for j in range(i):
                total = (total * 31 + j) % 1009
            total = total * 3 + i
        return total

    compiled = own_kernel(digest)
    for case in product(ENDS, ENDS, (-3, -1, 1, 2, 20)):
        assert compiled(*case) == digest(*case), case


@pytest.mark.parametrize("arrange", [np.array, np.asfortranarray, lambda x: x[::-1, :, ::2]])
def test_views(arrange):
    def digest(x, start, stop, k):
        total = 0.0
        for view in (x[start:stop, :, k], x[k, start:, :stop], x[:, k][start:stop]):
            total = total * 7 + view.size + len(view)
            for i in range(view.shape[0]):
                for j in range(view.shape[1]):
                    total = (total * 3 + view[i][j]) % 1009
        return total

    def uniform(x, start, stop, k):
        block = x[start:stop]
        total = float(block.size)
        for i in range(len(block)):
            total = (total * 3 + block[i, k, k] + block[i][k][-1]) % 1009
        return total

    x = arrange(np.arange(120.0).reshape(5, 4, 6))
    for function in (digest, uniform):
        compiled = own_kernel(function)
        for case in product(ENDS, ENDS, (-3, 0, 2)):
            assert compiled(x, *case) == function(x, *case), case


def test_int_min_and_max():
    def extremes(a, b):
        return float(min(a, b)), float(max(a, b))

    def whole(x):
        return int(x), int(x > 0), min(int(x), 2)

    compiled = own_kernel(extremes)
    for a, b in product((-0.0, 0.0, 1.5, -math.inf, math.nan, -2, 3), repeat=2):
        assert repr(compiled(a, b)) == repr(extremes(a, b)), (a, b)
    compiled = own_kernel(whole)
    for x in (-2.9, -0.5, 0.0, 2.9, 2.0**53):
        assert compiled(x) == whole(x)


def test_arithmetic_on_numbers_of_several_types():
    def results(n, x):
        return n // 3 + n % 3, n / 2 - x, (n << 2) ^ 5, 2 * x**2, x % 1.5, n < x, n <= 1, n == 2.0

    compiled = own_kernel(results)
    for case in product(ENDS, (-2.25, 0.0, 2.0)):
        assert compiled(*case) == results(*case), case


def test_an_error_passes_through_every_caller():
    def inner(n):
        if n < 0:
            raise ValueError("below zero")
        return n

    def middle(n):
        return inner(n) + 1

    def outer(n):
        return middle(n) + 1

    own_kernel(inner), own_kernel(middle)
    compiled = own_kernel(outer)
    assert compiled(3) == 5
    with pytest.raises(lspibench.InputError, match="below zero"):
        compiled(-1)


def test_arrays_that_a_kernel_makes_are_freed():
    def make(n):
        return np.ones(n)

    def total(n):
        result = 0.0
        for size in range(n):
            result += make(size)[1:].sum()
        return result

    own_kernel(make)
    compiled = own_kernel(total)
    assert compiled(1) == 0
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats()
        assert compiled(5) == 6
        after = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert after.alloc - before.alloc == after.free - before.free >= 5
