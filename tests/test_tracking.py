"""The tools that compare the speed of two revisions. Nothing here depends on a measured time."""

import runpy
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from revisions import Code, Comparison, checkout

is_slower = runpy.run_path(str(Path(__file__).parent / "benchmarks/track.py"))["is_slower"]

WORKLOAD = """import lspibench
def note(log):
    def call():
        with open(log, "a") as file:
            file.write(lspibench.NAME)
    return call
"""


@pytest.mark.parametrize(
    ("ratios", "slower"),
    [
        ([1.15] * 12 + [0.5] * 3, True),  # 12 or more of 15 have a chance of 1.8%.
        ([1.15] * 11 + [0.5] * 4, False),  # 11 or more have one of 5.9%.
        ([1.03] * 15, False),
        ([1.01] * 12 + [3.0] * 3, False),
    ],
)
def test_the_verdict(ratios, slower):
    assert is_slower(ratios) == slower


def test_two_revisions_take_turns(tmp_path, benchmark):
    def git(*words):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        return subprocess.check_output(["git", "-C", tmp_path, *identity, *words])

    git("init")
    for folder in ("lspibench", "suites"):
        (tmp_path / folder).mkdir()
    (tmp_path / "suites/none.toml").touch()
    (tmp_path / "lspibench/work.py").write_text(WORKLOAD)
    for name in "ab":
        (tmp_path / "lspibench/__init__.py").write_text(f"NAME = '{name}'")
        git("add", ".")
        git("commit", "-m", name)

    def note():
        """Stands for the function of this name in each revision."""

    note.__module__, log = "lspibench.work", tmp_path / "log"
    old, new = (Code(checkout(revision, tmp_path)) for revision in ("HEAD~", "HEAD"))
    with closing(old), closing(new):
        times = Comparison(old, new, benchmark).calls(note, str(log), pairs=3)
    # The first two calls are untimed, and run at once.
    assert log.read_text()[2:] == "ab" * len(times.new) != ""
    assert not git("status", "--porcelain", "--untracked-files=no")
