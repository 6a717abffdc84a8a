"""Wherever a plug-in keeps an array, a kernel holds the very values that its fingerprint saw."""

import math
from collections import namedtuple
from types import ModuleType

import numba
import numpy as np
import pytest

from lspibench.jit import kernel
from lspibench.plugins.fingerprint import fingerprint, kernel_fingerprint

Pair = namedtuple("Pair", "first second")


def module(**attributes):
    made = ModuleType("tables")
    vars(made).update(attributes)
    return made


def in_a_global(table):
    exec("def read(i): return TABLE[i]", namespace := {"TABLE": table})
    return namespace["read"]


def in_a_default(table):
    def inner(i, *, kept=(0, table)):
        return kept[1][i]

    return lambda i: inner(i)


def in_nested_sequences(table):
    held = Pair(0.0, [(table, 1)])
    return lambda i: held.second[0][0][i]


def in_modules_that_import_each_other(table):
    outer = module(inner=module(TABLE=(table,)))
    outer.inner.outer = outer
    return lambda i: outer.inner.outer.inner.TABLE[0][i]


def in_a_module_that_is_passed_on(table):
    def size():  # It cannot be compiled, and only its name occurs in the kernel.
        with open("absent"):
            pass

    def inner(tables, i):
        return tables.TABLE[i % tables.TABLE.size]

    held = module(TABLE=table, size=size)
    return lambda i: inner(held, i)


def in_a_library(table):
    math.TABLE = table
    return lambda i: math.TABLE[i]


@pytest.mark.parametrize(
    "holding",
    [
        in_a_global,
        in_a_default,
        in_nested_sequences,
        in_modules_that_import_each_other,
        in_a_module_that_is_passed_on,
        in_a_library,
    ],
)
def test_a_kernel_follows_its_arrays_values_and_not_their_address(holding, monkeypatch):
    monkeypatch.setattr(math, "TABLE", None, raising=False)
    # Numba would keep the address of a strided array.
    first, second = (np.arange(8.0)[::2] for _ in range(2))
    assert kernel(holding(first))(1) == 2
    first[1] = 7
    assert kernel(holding(second))(1) == 2
    assert kernel(holding(first))(1) == 7


@pytest.mark.parametrize("identity", [fingerprint, kernel_fingerprint])
def test_the_types_that_njit_declares_count_and_its_earlier_calls_do_not(identity):
    def half(x):
        return x / 2

    lazy = numba.njit(half)
    before = identity(lazy)
    lazy(1.0)
    assert before == identity(lazy) != identity(numba.njit("float32(float32)")(half))
