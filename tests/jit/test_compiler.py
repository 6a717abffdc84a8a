import os
import runpy
import subprocess
import sys

import numpy as np
import pytest

import lspibench as lb
from lspibench.jit import cache, compiler, kernel
from lspibench.jit.primitives import fma
from lspibench.plugins.fingerprint import fingerprint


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


def test_a_cached_kernel_quotes_the_line_as_it_is_now(tmp_path):
    for name, blank_lines in (("first.py", 0), ("moved.py", 3)):
        (tmp_path / name).write_text("def f(x):\n" + "\n" * blank_lines + "    return 1 / x")
        with pytest.raises(lb.InputError, match=f"{name}, line {2 + blank_lines}"):
            kernel(runpy.run_path(str(tmp_path / name))["f"])(0.0)


def test_the_cache_drops_only_its_oldest_kernels(tmp_path):
    names = ["compiler.cpython-312.pyc", "compiler.a.nbi", "compiler.b.1.nbc", "compiler.c.1.nbc"]
    for age, name in enumerate(names):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (age, age))
    os.utime(tmp_path / names[1], (9, 1))  # Written early, and read last.
    cache.prune(tmp_path, 250)
    assert {file.name for file in tmp_path.iterdir()} == {*names} - {"compiler.b.1.nbc"}


def test_a_long_compilation_says_so(monkeypatch, caplog):
    kernel(lambda x: x + 1).assembly(1.0)
    assert not caplog.text
    monkeypatch.setattr(compiler, "_PATIENCE", 0.001)
    kernel(lambda x: x + 2).assembly(1.0)
    assert caplog.text.count("Still compiling") == 1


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
