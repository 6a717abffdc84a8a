"""The kernels and the main rows of the matrix, timed by pytest-benchmark in this process.

Its options `--benchmark-save`, `--benchmark-compare` and `--benchmark-histogram` apply to them.
"""

import time

import pytest
from workloads import TRACKED

pytestmark = pytest.mark.usefixtures("only_in_full")


@pytest.mark.benchmark(timer=time.process_time, min_rounds=10, max_time=0.5)
@pytest.mark.parametrize("name", TRACKED)
def test_kernel(benchmark, name):
    workload, *arguments = TRACKED[name]
    call = workload(*arguments)
    call()  # Compiles.
    benchmark.group = name.partition(":")[0]
    benchmark(call)
