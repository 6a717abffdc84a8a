"""Benchmarks measure; they never fail on time. `track.py` and `page.py` read what they record."""

import time
from contextlib import closing

import pytest
from revisions import Code, Comparison, checkout
from threadpoolctl import threadpool_limits


def pytest_addoption(parser):
    parser.addoption("--baseline", help="the git revision to track against; by default this code")
    parser.addoption("--plant", type=float, default=0.0, help="slow this code down by this share")
    parser.addoption("--oldest", default=".tox/oldest/bin/python", help="with the oldest libraries")
    parser.addoption("--seeds", type=int, default=10, help="of the whole bicycle suite")


@pytest.fixture(scope="session")
def full(full, pytestconfig):
    """Whoever asks for benchmarks alone wants them at their full size."""
    return full or pytestconfig.getoption("--benchmark-only")


@pytest.fixture(scope="session")
def only_in_full(full):
    """For benchmarks that check no answer, and so have nothing to say at a small size."""
    if not full:
        pytest.skip("it only measures, so it needs --benchmark-only or --full")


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
    """Benchmark the first function, and return the least CPU time of each.

    The others run between its rounds, so that all meet the same load.
    """

    def measure(*functions, seconds=3.0):
        times = [[] for _ in functions]

        def run(*indices):
            for i in indices:
                start = time.process_time()
                functions[i]()
                times[i].append(time.process_time() - start)

        run(*range(len(functions)))  # This also compiles.
        if full:
            run(*range(len(functions)))
        rounds = int(seconds / max(sum(each[-1] for each in times), 1e-3)) if full else 0
        others = range(1, len(functions))
        benchmark.pedantic(lambda: run(0), setup=lambda: run(*others), rounds=max(rounds, 1))
        return [min(each) for each in times]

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
