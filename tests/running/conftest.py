import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import lspibench as lb

HEAD = 'study = "toy.py:Toy"\ngrid = { seeds = 3, sizes = [1, 2] }\n'


class Bench:
    """A folder with the toy study, in which suites are written and run."""

    def __init__(self, folder):
        self.folder, self.out, self.suite = folder, folder / "out", folder / "suite.toml"
        self.processes = []
        shutil.copy(Path(__file__).with_name("toy.py"), folder)

    def write(self, body='model = { use = "line" }', head=HEAD, **modules):
        self.suite.write_text(head + body, "utf-8")
        for name, source in modules.items():
            (self.folder / f"{name}.py").write_text(source, "utf-8")
        return self

    def run(self, out=None, jobs=1, **options):
        options = {"report": False, "quiet": True} | options
        return lb.run(self.suite, self.folder / (out or "out"), jobs, **options)

    def csv(self, out="out"):
        return (self.folder / out / "results.csv").read_bytes()

    def spawn(self, *words, **options):
        """Start Python with these arguments. It is ended after the test."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.processes.append(psutil.Popen([sys.executable, *map(str, words)], **pipes | options))
        return self.processes[-1]

    def start(self, *words, out="out", **options):
        out = self.folder / out
        return self.spawn("-m", "lspibench", "run", self.suite, "--out", out, *words, **options)

    def command(self, *words, **options):
        process = self.start(*words, **options)
        output = process.communicate(timeout=300)
        return subprocess.CompletedProcess(words, process.returncode, *output)

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.02)
        return found


@pytest.fixture
def bench(tmp_path):
    folder = tmp_path / "mes expériences"
    folder.mkdir()
    yield (bench := Bench(folder))
    for process in bench.processes:
        if process.poll() is None:
            process.kill()
        process.communicate()
