"""The CPU time that an earlier release takes, over that of this code."""

import pytest
import workloads
from revisions import RELEASE

pytestmark = pytest.mark.usefixtures("only_in_full")
BICYCLE = "-m", "lspibench", "run", "bicycle", "--jobs", 1
ONE_CELL = *BICYCLE, "--seeds", 1, "--sizes", 2500


@pytest.mark.parametrize("cache", ["full", "empty"], ids=["warm", "cold"])
def test_start(against_release, record, cache):
    times = against_release.processes(*ONE_CELL, "--no-report", pairs=5, cold=cache == "empty")
    what = f"a run of one seed and size, compile cache {cache}"
    record(f"Seconds for {what}", min(times.new))
    record(f"Time of {RELEASE} over now: {what}", times.speedup)


def test_replay(against_release, record):
    one_step = {"evaluation.rollouts": 1, "evaluation.horizon": 1}
    options = {"seeds": 1, "only": ["q-replay"], "settings": one_step}
    times = against_release.calls(workloads.suite, "bicycle", options, pairs=5)
    record(f"Time of {RELEASE} over now: sampling and replay at a seed's ten sizes", times.speedup)


def test_the_bicycle_suite(against_release, record, seeds):
    # Two seeds, so that the report loads all that it will, and two sizes for replay's kernel.
    brief = *BICYCLE, "--seeds", 2, "--sizes", "2400,2450,2500", "--set", "evaluation.horizon=100"
    times = against_release.processes(*BICYCLE, "--seeds", seeds, pairs=3, warm_up=brief)
    what = f"the `bicycle` suite at {seeds} seeds, with its report"
    record(f"Time of {RELEASE} over now: {what}", times.speedup)
