"""The runner's own cost, on cells that do nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.usefixtures("only_in_full"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in /proc"),
]

TOY = Path(__file__).parents[1] / "running" / "toy.py"
# In a process of its own, so that the peak memory is this run's.
SCRIPT = """
import json, re, sys, time
import scipy.linalg
from lspibench import run
study, out, cells, jobs = sys.argv[1:]
suite = {"study": study, "model": "line", "grid": {"seeds": int(cells) // 2, "sizes": [1, 2]}}
# Not getrusage, whose peak a child inherits from its parent.
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before, start, cpu = peak(), time.perf_counter(), time.process_time()
computed = run(suite, out, int(jobs), report=False, quiet=True).computed
seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
print(json.dumps({"computed": computed, "seconds": seconds, "cpu": cpu, "kb": peak() - before}))
"""


def measure(out, cells, jobs):
    words = [sys.executable, "-c", SCRIPT, f"{TOY}:Toy", out, str(cells), str(jobs)]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


def test_tiny_cells(benchmark, record, tmp_path):
    cells, jobs = 100_000, 2
    fresh = benchmark.pedantic(measure, (tmp_path / "all", cells, jobs), rounds=1)
    resumed = measure(tmp_path / "all", cells, jobs)
    quarter = measure(tmp_path / "quarter", cells // 4, jobs)
    assert (fresh["computed"], resumed["computed"]) == (cells, 0)
    overhead = 1e3 * fresh["seconds"] / cells
    record("Milliseconds per cell, for 100,000 that do nothing", overhead)
    record("Seconds to resume that run once it is finished", resumed["seconds"])
    for key, name in (("cpu", "time"), ("kb", "added memory")):
        growth = fresh[key] / max(quarter[key], 1e-9)
        record(f"The parent's {name} for 100,000 cells over 25,000", growth)
