"""The runner's own cost, on cells that do nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

TOY = Path(__file__).parents[1] / "running" / "toy.py"
# In a process of its own, so that the peak memory is this run's.
SCRIPT = """
import json, resource, sys, time
import scipy.linalg
from lspibench import run
study, out, cells, jobs = sys.argv[1:]
suite = {"study": study, "model": "line", "grid": {"seeds": int(cells) // 2, "sizes": [1, 2]}}
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
before, start, cpu = peak(), time.perf_counter(), time.process_time()
computed = run(suite, out, int(jobs), report=False, quiet=True).computed
seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
print(json.dumps({"computed": computed, "seconds": seconds, "cpu": cpu, "kb": peak() - before}))
"""


def measure(out, cells, jobs):
    words = [sys.executable, "-c", SCRIPT, f"{TOY}:Toy", out, str(cells), str(jobs)]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


@pytest.mark.parametrize("jobs", [1, 2])
def test_tiny_cells(benchmark, tmp_path, full, jobs):
    if jobs > 1 and not full:
        pytest.skip("at toy size, starting workers is all there is to measure")
    cells = 100_000 if full else 400
    fresh = benchmark.pedantic(measure, (tmp_path / "all", cells, jobs), rounds=1)
    resumed = measure(tmp_path / "all", cells, jobs)
    assert (fresh["computed"], resumed["computed"]) == (cells, 0)
    if full:
        quarter = measure(tmp_path / "quarter", cells // 4, jobs)
        benchmark.extra_info.update(fresh=fresh, resumed=resumed, quarter=quarter)
        assert fresh["cpu"] < 1.5 * 4 * quarter["cpu"]
        assert fresh["kb"] < 1.5 * 4 * quarter["kb"]
        assert resumed["seconds"] < fresh["seconds"]
