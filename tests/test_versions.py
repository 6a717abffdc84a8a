"""The bounds on libraries are those that `tox -e oldest` and `tox -e newest` test."""

import tomllib
from pathlib import Path

import numba
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]


def bounds(lines):
    requirements = [Requirement(line) for line in lines]
    return {r.name: [(s.operator, Version(s.version)) for s in r.specifier] for r in requirements}


def test_each_library_has_the_tested_lower_bound_and_only_numba_an_upper_one():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    optional = [line for name in extras.keys() - {"test"} for line in extras[name]]
    pins = (ROOT / "tests" / "oldest.txt").read_text().splitlines()
    oldest = [line.replace("==", ">=") for line in pins if not line.startswith("#")]
    declared = bounds(project["dependencies"] + optional)
    (ceiling,) = [bound for bound in declared["numba"] if bound[0] == "<"]
    declared["numba"].remove(ceiling)
    assert declared == bounds(oldest)
    assert Version(numba.__version__) < ceiling[1]
