"""Benchmarks measure; they never fail on time. `track.py` and `page.py` read what they record."""

from contextlib import closing

import pytest
from revisions import RELEASE, Code, Comparison, checkout
from threadpoolctl import threadpool_limits


def pytest_addoption(parser):
    parser.addoption("--baseline", help="the git revision to track against; by default this code")
    parser.addoption("--plant", type=float, default=0.0, help="slow this code down by this share")
    parser.addoption("--oldest", default=".tox/oldest/bin/python", help="with the oldest libraries")
    parser.addoption("--seeds", type=int, default=10, help="of the whole bicycle suite")


@pytest.fixture(scope="session")
def only_in_full(full):
    """For benchmarks that check no answer, and so have nothing to say at a small size."""
    if not full:
        pytest.skip("it only measures, so it needs --full")


@pytest.fixture
def seeds(pytestconfig):
    return pytestconfig.getoption("--seeds")


@pytest.fixture(autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def record(benchmark):
    """`record(what, value)` keeps a figure for the page of results."""

    def keep(what, value):
        benchmark.extra_info.setdefault("figures", []).append((what, float(value)))

    return keep


@pytest.fixture
def versus(benchmark, full):
    """Benchmark the first function, and return the best times of all, taken in turns."""
    from racing import race  # With it comes Numba, which tracking has no use for in this process.

    def measure(*functions, seconds=3.0):
        benchmark.pedantic(functions[0], rounds=3, warmup_rounds=1)
        return race(functions, seconds if full else 0)

    return measure


@pytest.fixture(scope="module")
def this_code(pytestconfig):
    with closing(Code(slowdown=pytestconfig.getoption("--plant"))) as code:
        yield code


@pytest.fixture(scope="module")
def baseline(pytestconfig):
    revision = pytestconfig.getoption("--baseline")
    with closing(Code(revision and checkout(revision))) as code:
        yield code


@pytest.fixture
def against_baseline(baseline, this_code, benchmark):
    return Comparison(baseline, this_code, benchmark)


@pytest.fixture
def against_release(this_code, benchmark):
    with closing(Code(checkout(RELEASE))) as release:
        yield Comparison(release, this_code, benchmark)
