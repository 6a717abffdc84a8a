"""Whole runs of the command, by the wall clock."""

import subprocess
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.usefixtures("only_in_full")


def start(suite, out, *options):
    command = [sys.executable, "-m", "lspibench", "run", suite, "--out", out, *map(str, options)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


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


def test_the_bicycle_suite(benchmark, record, tmp_path, seeds):
    brief = "--seeds", 1, "--set", "evaluation.horizon=1", "--no-report"
    finish(start("bicycle", tmp_path / "compiled", "--jobs", 1, *brief))
    seconds, peak = benchmark.pedantic(
        lambda: finish(start("bicycle", tmp_path / "all", "--jobs", 2, "--seeds", seeds))
    )
    record(f"Seconds for the `bicycle` suite at {seeds} seeds on two workers", seconds)
    record("Megabytes in the largest process of the `bicycle` suite", peak / 1e6)


def test_workers_and_seeds(benchmark, record, tmp_path):
    def run(name, seeds, jobs):
        options = "--only", "lspi", "--sizes", 1000, "--seeds", seeds, "--jobs", jobs, "--no-report"
        return start("pendulum", tmp_path / name, *options)

    finish(run("compiled", 1, 1))
    together = benchmark.pedantic(lambda: finish(run("two", 1000, 2))[0])
    apart = finish(*(run(name, 500, 1) for name in "ab"))[0]
    record("Throughput of two workers over two independent processes", apart / together)
    record("Time of 1000 seeds over 100", together / finish(run("few", 100, 2))[0])
