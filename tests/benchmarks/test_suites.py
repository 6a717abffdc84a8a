"""Whole runs of the command, by the wall clock."""

import os
import subprocess
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.usefixtures("only_in_full")


def start(suite, out, *options, **environment):
    command = [sys.executable, "-m", "lspibench", "run", suite, "--out", out, *map(str, options)]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL)


def finish(*processes):
    """The seconds until all have ended, and the most memory that any one or its worker held."""
    began, peak = time.monotonic(), 0
    while running := [process for process in processes if process.poll() is None]:
        try:
            family = [psutil.Process(process.pid) for process in running]
            family += [child for parent in family for child in parent.children()]
            peak = max(peak, *(member.memory_info().rss for member in family))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.1)
    assert [process.returncode for process in processes] == [0] * len(processes)
    return time.monotonic() - began, peak


def test_the_bicycle_suite_and_its_compilation(benchmark, record, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    toy = "--seeds", 1, "--sizes", 2500, "--jobs", 1, "--no-report"
    cold, warm = (
        finish(start("bicycle", tmp_path / n, *toy, **cache))[0] for n in ("cold", "warm")
    )
    seconds, peak = benchmark.pedantic(
        lambda: finish(start("bicycle", tmp_path / "all", "--jobs", 2, **cache))
    )
    assert len({(tmp_path / n / "results.csv").read_bytes() for n in ("cold", "warm")}) == 1
    record("Seconds for the `bicycle` suite on two workers", seconds)
    record("Megabytes in its largest process", peak / 1e6, "at most 600")
    record("Seconds for a run of one seed and size, with an empty compile cache", cold)
    record("Seconds for the same with a full cache", warm)
    record("Compiling, in percent of the suite's time", 100 * (cold - warm) / seconds, "at most 15")


def test_workers_and_seeds(benchmark, record, tmp_path):
    def run(name, seeds, jobs):
        options = "--only", "lspi", "--sizes", 1000, "--seeds", seeds, "--jobs", jobs, "--no-report"
        return start("pendulum", tmp_path / name, *options)

    tenth = 200
    finish(run("warm", 1, 1))
    together = benchmark.pedantic(lambda: finish(run("two", 10 * tenth, 2))[0])
    apart = finish(*(run(name, 5 * tenth, 1) for name in "ab"))[0]
    record(
        "Throughput of two workers over two independent processes", apart / together, "at least 0.9"
    )
    record("Time of 2000 seeds over 200", together / finish(run("few", tenth, 2))[0], "at most 11")
