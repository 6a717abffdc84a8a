import ctypes
import runpy
import sys

import numpy as np
import pytest

import lspibench as lb
from lspibench.plugins.fingerprint import fingerprint, identify, kernel_fingerprint
from lspibench.plugins.inputs import package_digest
from lspibench.plugins.origin import Origin, origin, origin_of

BASIS = """import lspibench as lb
def features(state, out):
    out[0] = {}
basis = lb.Basis(features, 1)
"""


def test_each_kind_of_code_is_told_apart():
    kinds = [origin_of(value) for value in (lb.Basis, np.ndarray, runpy, pytest.Item, lambda: 0)]
    assert kinds == [Origin.LSPIBENCH, *[Origin.RUNTIME] * 2, Origin.INSTALLED, Origin.OWN]


@pytest.mark.parametrize("name", ["numpy", "numba", "lspibench", "site-packages", "statistics"])
def test_a_plug_in_is_one_whatever_its_folder_is_called(tmp_path, name):
    path = tmp_path / name / "mine.py"
    path.parent.mkdir()

    def load(expression):
        path.write_text(BASIS.format(expression))
        return runpy.run_path(str(path), run_name=f"{name}.mine")["basis"]

    for identity in (fingerprint, kernel_fingerprint):
        assert identity(load("1.0").features) != identity(load("2.0").features)
    with pytest.raises(lb.InputError, match=r"mine\.py, line 3"):
        load("state[5]")([0.0])


def test_a_distribution_on_the_path_is_installed_and_its_neighbour_is_not(tmp_path, monkeypatch):
    (tmp_path / "gadget").mkdir()
    (tmp_path / "gadget-1.dist-info").mkdir()
    (tmp_path / "gadget-1.dist-info" / "RECORD").write_text("gadget/__init__.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    digests = set()
    for level in (1, 2):  # Reinstalled, with the same version.
        (tmp_path / "gadget" / "inner.py").write_text(f"LEVEL = {level}")
        (tmp_path / "gadget" / "__init__.py").write_text("__version__ = '1'\ndef f(): ...")
        package_digest.cache_clear()
        found = identify(__import__("gadget").f)
        del sys.modules["gadget"]
        assert (found.packages, found.files) == ({"gadget"}, set())
        digests.add(found.digest)
    assert len(digests) == 2
    assert origin(str(tmp_path / "mine.py")) is Origin.OWN


@pytest.mark.parametrize(
    "source",
    [
        "import {} as m\nf = lambda x: m.sqrt(x)",
        "from {} import sqrt\nf = lambda x: sqrt(x)",
        "def f(x):\n    import {} as m\n    return m.sqrt(x)",
    ],
)
def test_kernels_tell_apart_functions_of_the_same_name(source):
    def defined(module):
        exec(source.format(module), namespace := {})
        return kernel_fingerprint(namespace["f"])

    assert len({defined(module) for module in ("math", "cmath", "numpy")}) == 3


def test_no_kernel_is_shared_between_objects_that_cannot_be_compared():
    def calling(result):
        pointer = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: result)
        return lambda: pointer()

    one, other = calling(1.0), calling(2.0)
    assert kernel_fingerprint(one) == kernel_fingerprint(one) != kernel_fingerprint(other)
