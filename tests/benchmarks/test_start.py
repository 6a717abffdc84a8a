"""The CPU time of short processes, in which importing and compiling count."""

import pytest

pytestmark = pytest.mark.usefixtures("only_in_full")
ONE_CELL = "run", "bicycle", "--jobs", 1, "--seeds", 1, "--sizes", 2500, "--no-report"


@pytest.fixture
def seconds(this_code, benchmark):
    """The least CPU time of three runs of `python WORDS`."""

    def measure(*words, cold):
        times = []
        benchmark.pedantic(lambda: times.append(this_code.run(words, cold)), rounds=3)
        return min(times)

    return measure


@pytest.mark.parametrize("cache", ["full", "empty"])
def test_one_cell(seconds, record, cache):
    least = seconds("-m", "lspibench", *ONE_CELL, cold=cache == "empty")
    record(f"Seconds for a run of one seed and size, compile cache {cache}", least)


def test_a_large_plugin(seconds, record):
    least = seconds("-c", "import tetris_plugin; tetris_plugin.first_calls()", cold=True)
    record("Seconds for a Tetris plug-in's first evaluate, collect and fit", least)
