"""Timing two revisions of the package in turns, each in processes of its own.

Run as a script, this file is such a process: it prepares and times the workloads that it is sent.
"""

import compileall
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import psutil

PROJECT = Path(__file__).parents[1]
# Left to itself, glibc keeps freed memory or returns it according to all that the process has done
# before. On the side that had to fetch its pages again, sampling would take 1.6 times as long.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def checkout(revision, project=PROJECT):
    """A folder with the package as it was at a git revision. It keeps its compiled kernels."""

    def git(*words, **options):
        return subprocess.check_output(["git", "-C", project, *words], text=True, **options)

    commit = git("rev-parse", "--verify", f"{revision}^{{commit}}").strip()
    folder = project / ".benchmarks" / commit
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        # An index of its own leaves the project's as it is.
        environment = os.environ | {"GIT_INDEX_FILE": str(draft / "index")}
        git(
            f"--work-tree={draft}", "checkout", commit, "--", "lspibench", "suites", env=environment
        )
        draft.rename(folder)
        compileall.compile_dir(folder, quiet=1)
    return folder


class Code:
    """The package in a `folder`, or else the installed one. `slowdown` is for calibration."""

    def __init__(self, folder=None, slowdown=0.0, python=sys.executable):
        self._slowdown, self._server, self._stack = slowdown, None, ExitStack()
        self._python = python
        path = [folder, Path(__file__).parent]
        self._environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(str(entry) for entry in path if entry),
            "PYTHONDONTWRITEBYTECODE": "",
            "OPENBLAS_NUM_THREADS": "1",
        }

    def run(self, words, cold=False):
        """The CPU seconds of `python WORDS` in an empty folder, if `cold` with no compile cache."""
        with tempfile.TemporaryDirectory() as folder:
            environment = self._environment | ({"NUMBA_CACHE_DIR": folder} if cold else {})
            command, before = [self._python, "-P", *map(str, words)], _children_seconds()
            subprocess.run(command, cwd=folder, env=environment, check=True)
            return _children_seconds() - before

    def send(self, *request):
        """Have this code's lasting process prepare a workload, or with no request, call it."""
        if self._server is None:
            command = [self._python, "-P", __file__, str(self._slowdown)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            server = subprocess.Popen(command, env=self._environment | KEEP_MEMORY, **pipes)
            self._server = self._stack.enter_context(server)
        print(json.dumps(request), file=self._server.stdin, flush=True)

    def receive(self):
        """The CPU seconds of the call that was asked for."""
        answer = self._server.stdout.readline()
        assert answer, "The workload failed. Its traceback is in the captured errors."
        return float(answer)

    def close(self):
        self._stack.close()


@dataclass
class Pairs:
    """CPU seconds of the same work by the old code and the new, each pair taken back to back."""

    old: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)

    @property
    def speedup(self):
        return statistics.median(old / new for old, new in zip(self.old, self.new, strict=True))


class Comparison:
    """Times `old` and `new` code in turns. pytest-benchmark's `benchmark` runs the turns."""

    def __init__(self, old, new, benchmark):
        self._old, self._new, self._benchmark = old, new, benchmark

    def calls(self, workload, *arguments, pairs):
        """Time the function that `workload(*arguments)` returns, after one call that compiles.

        The workload is a function of a module in tests/, and its arguments are JSON data.
        """
        sides = self._old, self._new
        for side in sides:
            side.send(workload.__module__, workload.__name__, arguments)
        for side in sides:
            side.receive()

        def call(side):
            side.send()
            return side.receive()

        times = Pairs()
        self._benchmark.pedantic(
            lambda: times.new.append(call(self._new)),
            setup=lambda: times.old.append(call(self._old)),
            rounds=pairs,
        )
        self._benchmark.extra_info["pairs"] = vars(times)
        return times


def _children_seconds():
    times = os.times()
    return times.children_user + times.children_system


def _serve(slowdown):
    answers, sys.stdout = sys.stdout, sys.stderr
    process = psutil.Process()
    cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None  # Not on macOS.
    for line in sys.stdin:
        request = json.loads(line)
        if cores:  # The sides prepare at once, but are timed on one core: cores differ in load.
            process.cpu_affinity(cores if request else cores[:1])
        if request:
            module, name, arguments = request
            call = getattr(importlib.import_module(module), name)(*arguments)
        start = time.process_time()
        call()
        end = start + (1 + slowdown) * (time.process_time() - start)
        while time.process_time() < end:
            pass
        print(time.process_time() - start, file=answers, flush=True)


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
