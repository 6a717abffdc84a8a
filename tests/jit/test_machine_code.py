"""Losing vectorisation is silent, so these tests read the machine code.

Each override of Numba's internals in `jit/loops.py`, `jit/libraries.py` and `jit/x86.py` has a test
here that fails without it.
"""

import math
import os
import re
import subprocess
import sys

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from kernels import over_lanes
from reference import CENTRES, plugin_pendulum

import lspibench as lb
from lspibench.jit import Kernel, kernel
from lspibench.jit.cloning import Cloner
from lspibench.jit.passes import IS_LEGACY
from lspibench.jit.primitives import table

pytestmark = pytest.mark.skipif(not llvm.get_host_cpu_features().get("avx2"), reason="reads AVX2")
BOX = [(-1.5, 1.5), (-6, 6)]


class Compiled(BaseException):
    """Carries the machine code out of `evaluate`."""


def rollout_code(domain, basis, monkeypatch):
    call = Kernel.__call__

    def intercept(self, *args):
        if self.__wrapped__.__name__ == "rollouts":
            raise Compiled(self.assembly(*args))
        return call(self, *args)

    monkeypatch.setattr(Kernel, "__call__", intercept)
    with pytest.raises(Compiled) as caught:
        lb.evaluate(domain, lb.Policy(basis, np.zeros((domain.n_actions, basis.size))))
    return caught.value.args[0]


def multiply_adds(code):
    """How many work on whole vectors, and how many on one number."""
    packed = re.findall(r"vfn?m(?:add|sub)\d+pd.*%[yz]mm", code)
    return len(packed), len(re.findall(r"vfn?m(?:add|sub)\d+sd", code))


def plugin_bumps(centres):
    """Its loops must be unrolled, and its bounds checks dropped, for the lanes to vectorise."""

    def features(state, out):
        out[0] = 1.0
        for j in range(len(centres)):
            squared = 0.0
            for d in range(len(state)):
                squared += (state[d] - centres[j, d]) ** 2
            out[j + 1] = math.exp(-squared / 2)

    return lb.Basis(features, len(centres) + 1)


@pytest.mark.parametrize(
    ("domain", "basis"),
    [
        (lb.domains.bicycle(), lb.bases.bicycle()),
        (lb.domains.pendulum("gaussian"), lb.bases.fourier(5, BOX)),
        (lb.domains.pendulum("gaussian"), lb.bases.radial(grid=7, bounds=BOX)),
        (plugin_pendulum(), plugin_bumps(np.array(CENTRES))),
    ],
    ids=["bicycle", "36 Fourier features", "50 radial features", "plug-in"],
)
def test_lane_loops_are_packed(domain, basis, monkeypatch):
    """Without the hint to unroll, each but the bicycle has over 140 scalar multiply-adds."""
    code = rollout_code(domain, basis, monkeypatch)
    packed, scalar = multiply_adds(code)
    assert scalar < 20 < 200 < packed  # Only the reset is scalar.
    assert not re.search(r"[$\s](a?sin|a?cos|a?tan2?|exp|log|pow|fma)\b", code)
    # Without the second round of inlining, each sine is a call of a vector variant.
    assert not re.search(r"(\$|call\w*\s+)beyond\w+_[248]\b", code)


def test_a_wide_plugin_is_packed_along_its_features():
    features = plugin_bumps(np.random.default_rng(0).normal(size=(199, 2))).features

    def total(state):
        out = table(1, 200)[0]
        features(state, out)
        return out[int(state[0])]

    packed, _ = multiply_adds(kernel(total).assembly((0.0, 0.0)))
    assert packed >= 14  # Those of one exponential.


def test_whole_numbers_and_their_guards_are_packed():
    def tile(x):
        k = int(x) * int(x / 2) - 3 * round(x) + 1
        if k > 4:
            shift = k >> 1
        elif k <= 4:
            shift = k << 2
        return math.exp(x) / shift

    packed, scalar = multiply_adds(over_lanes(tile).assembly(np.zeros(32)))
    assert scalar == 0 < packed


def test_what_cannot_be_packed_is_not_copied():
    def halvings(x):
        while x > 1:
            x = math.exp(math.log(x) - 0.7)
        return x

    def repeated(x):
        for _ in range(60):
            x = halvings(x + 3)
        return x

    one = multiply_adds(kernel(halvings).assembly(1.0))[1]
    assert multiply_adds(over_lanes(repeated).assembly(np.zeros(32)))[1] <= 3 * one


def test_a_callee_is_neither_optimised_nor_assembled_alone():
    """Doing both doubles the time that 36 Fourier features take to compile."""

    def outer(x):
        return math.sin(x)

    kernel(outer).assembly(1.0)
    (result,) = Cloner().clone(outer).overloads.values()
    assert re.search(r"call .*sin_", result.library.get_llvm_str())
    assert not result.library.get_pointer_to_function(result.fndesc.mangled_name)


FOR_INTEL = """
import numpy as np
from lspibench.jit import kernel
FORCES = np.arange(8.0) ** 2
def push(actions, out):
    for i in range(len(out)):
        out[i] = 3.0 * FORCES[actions[i] & 7] + 1.0
push.__code__ = push.__code__.replace(co_filename=kernel.__code__.co_filename)  # No bounds checks.
print(kernel(push).assembly(np.zeros(1, int), np.zeros(1)))
"""


@pytest.mark.skipif(IS_LEGACY, reason="LLVM 14 cannot be told to avoid gathers with AVX-512")
def test_avx512_is_used_in_full_and_without_gathers():
    features = "+avx,+avx2,+fma,+avx512f,+avx512dq,+avx512vl,+avx512bw"
    environment = os.environ | {"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": features}
    code = subprocess.check_output([sys.executable, "-c", FOR_INTEL], env=environment, text=True)
    assert re.search(r"vmulpd.*%zmm", code)
    assert "gather" not in code


FOR_ZEN = """
import lspibench as lb
def step(state, action, u):
    x = state[0]
    for _ in range(100):
        x += 0.01 * (action - x)
    return (x,), -x, False
print(lb.vectorisation(lb.Domain(lambda u: (u[0],), step, n_actions=2, draws=1)))
"""


def test_a_long_loop_vectorises_where_llvm_likes_to_unroll(tmp_path):
    """For Zen 3, LLVM 14 would unroll these turns before the step could be split at them."""
    (tmp_path / "mine.py").write_text(FOR_ZEN)
    environment = os.environ | {"NUMBA_CPU_NAME": "znver3"}
    said = subprocess.check_output([sys.executable, tmp_path / "mine.py"], env=environment)
    assert b"are vectorised" in said


def test_only_a_function_that_owns_an_array_counts_references():
    def borrower(x):
        z = table(2, 2)[1]
        z[1:][0] = x[0][0]
        return z[1]

    def owner(x):
        return (x + 1.0)[0][0]

    for function, counts in ((borrower, False), (owner, True)):
        assert kernel(function)(np.ones((2, 2))) == function(np.ones((2, 2)))
        clone = Cloner().clone(function)
        clone.compile((numba.float64[:, ::1],))
        (result,) = clone.overloads.values()
        assert ("@NRT_decref" in result.library.get_llvm_str()) == counts
