"""The package's own kernels are lowered by short cuts, which must compute what Python does."""

import math
from itertools import product
from pathlib import Path

import numpy as np
import pytest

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
