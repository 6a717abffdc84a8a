"""Benchmarks measure; they never fail on time. `track.py` and `page.py` read what they record."""

import pytest
from racing import race, reference_work
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="session")
def only_in_full(full):
    """For benchmarks that check no answer, and so have nothing to say at a small size."""
    if not full:
        pytest.skip("it only measures, so it needs --full")


@pytest.fixture(autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def record(benchmark):
    """`record(what, ratio, goal)` keeps a figure for the page of results."""

    def keep(what, value, goal=""):
        benchmark.extra_info.setdefault("figures", []).append((what, float(value), goal))

    return keep


@pytest.fixture
def versus(benchmark, full):
    """Benchmark the first function, and return the best times of all, taken in turns."""

    def measure(*functions, seconds=3.0):
        benchmark.pedantic(functions[0], rounds=3, warmup_rounds=1)
        return race(functions, seconds if full else 0)

    return measure


@pytest.fixture
def tracked(benchmark, versus):
    """Benchmark a kernel, and keep its time as a multiple of the reference workload's."""

    def measure(function):
        ours, reference = versus(function, reference_work, seconds=1.5)
        benchmark.extra_info["relative"] = ours / reference

    return measure
