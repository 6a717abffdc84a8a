import os
import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from reference import CENTRES, plugin_pendulum

import lspibench as lb
from lspibench.jit import kernel
from lspibench.jit.primitives import fma
from lspibench.plugins.fingerprint import fingerprint
from lspibench.simulate.rollouts import make_rollouts

FEATURES = llvm.get_host_cpu_features()


def plugin_bumps():
    """Its loops must be unrolled, and its bounds checks dropped, for the lanes to vectorise."""
    centres = np.array(CENTRES)

    def features(state, out):
        out[0] = 1.0
        for j in range(len(centres)):
            squared = 0.0
            for d in range(len(state)):
                squared += (state[d] - centres[j, d]) ** 2
            out[j + 1] = np.exp(-squared / 2)

    return lb.Basis(features, 10)


@pytest.mark.skipif(not FEATURES.get("avx2"), reason="reads x86 vector code")
@pytest.mark.parametrize(
    ("domain", "basis"),
    [
        (lb.domains.bicycle(), lb.bases.bicycle()),
        (lb.domains.pendulum("gaussian"), lb.bases.radial(CENTRES)),
        (plugin_pendulum(), plugin_bumps()),
    ],
    ids=["bicycle", "pendulum", "plug-in"],
)
def test_lane_loops_are_packed(domain, basis):
    policy = lb.Policy(basis, np.zeros((domain.n_actions, basis.size)))
    args = policy.contrasts(), np.zeros(1, np.uint64), 1, np.zeros((20, 1))
    code = kernel(make_rollouts(domain, basis)).assembly(*args)
    register = "zmm" if FEATURES.get("avx512f") else "ymm"
    packed = len(re.findall(rf"vfn?m(?:add|sub)\d+pd.*%{register}", code))
    # Only the reset is scalar. Either lane loop, left scalar, has more than this by itself.
    assert len(re.findall(r"vfn?m(?:add|sub)\d+sd", code)) < 20 < 200 < packed
    assert not re.search(r"[$\s](a?sin|a?cos|a?tan2?|exp|log|pow|fma)\b", code)


def test_fma_rounds_once():
    x = 1 + 2.0**-30
    assert x * x - (1 + 2.0**-29) == 0
    assert fma(x, x, -(1 + 2.0**-29)) == kernel(lambda x: fma(x, x, -(1 + 2.0**-29)))(x) == 2.0**-60


PROGRAM = """
import helper
from lspibench.jit import compiler, kernel
result = kernel(lambda x: helper.scaled(x))(1.0)
print(result, sum(len(d.stats.cache_hits) for d in compiler._dispatchers.values()))
"""


def test_the_disk_cache_is_never_stale(tmp_path):
    def run(helper):
        (tmp_path / "helper.py").write_text(helper + "\ndef scaled(x):\n    return GAIN[0] * x\n")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert run("GAIN = (2,)") == "2.0 0"
    assert run("# A comment moves the lines.\nGAIN = (2,)") == "2.0 1"
    assert run("GAIN = (3,)") == "3.0 0"
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert run("GAIN = (3,)") == "3.0 0"


def test_an_edit_within_a_process_is_seen():
    table = np.array([1.0])
    policy = lb.Policy(lb.Basis(lambda state, out: out.fill(table[0]), 1), [[1.0]])
    assert policy.q([0]) == 1
    table[0] = 2
    assert policy.q([0]) == 2


def defined(source):
    exec(source, namespace := {"__name__": "notebook"})
    return fingerprint(namespace["f"])


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda: {}",
        "f = lambda x={}: x",
        "def f(*, x={}): return x",
        "g = lambda: {}\nf = lambda: g()",
        "f = (lambda x: lambda: x)({})",
        "settings = dict(a=[{}])\nf = lambda: settings['a']",
        "import numpy\na = numpy.full(5000, 0.0)\na[2500] = {}\nf = lambda: a",
        "import numba\ng = numba.njit(lambda: {})\nf = lambda: g()",
        "import functools\ng = functools.cache(lambda: {})\nf = lambda: g()",
        "import functools\nf = functools.partial(max, {})",
        "class C:\n    def m(self): return {}\nf = lambda: C().m()",
        "class C:\n    @staticmethod\n    def _m(): return {}\nf = lambda: C._m()",
        "class C:\n    _gain = {}\nf = lambda: C._gain",
        "class C: pass\nc = C()\nc.x = {}\nf = lambda: c.x",
        "import types\nm = types.ModuleType('m')\nm.K = {}\ng = lambda c: c.K\nf = lambda: g(m)",
        "class C: pass\nf = C()\nf.__wrapped__, f.gain = max, {}",
        "def f(n): return f(n - 1) if n else {}",
        "import contextlib\n@contextlib.contextmanager\ndef g(): yield {}\nf = lambda: g()",
    ],
)
def test_fingerprints_see_every_kind_of_edit(source):
    assert (
        defined(source.format(1)) == defined("\n" + source.format(1)) != defined(source.format(2))
    )
