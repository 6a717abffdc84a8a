"""Time each kernel in turns with the same in a git revision, and fail if one has slowed down."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

HERE = Path(__file__).parent
TOLERANCE = 1.07  # Halfway, as a ratio, to the slowdown that must be caught.
LEVEL = 0.05  # Of the sign test.
PLANTED = 0.15


def run(*arguments):
    """Run benchmarks at their full size, and return pytest-benchmark's report."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        options = "-q", "--benchmark-only", "--benchmark-quiet"
        # -P keeps the checkout off the path, so that the installed package is measured.
        command = [sys.executable, "-P", "-m", "pytest", *options, f"--benchmark-json={report}"]
        if status := subprocess.run([*command, *arguments]).returncode:
            sys.exit(status)
        return json.loads(report.read_text())


def is_slower(ratios):
    """Whether the median ratio is past the tolerance, with more ratios above 1 than by chance."""
    pairs, above = len(ratios), sum(ratio > 1 for ratio in ratios)
    chance = sum(math.comb(pairs, k) for k in range(above, pairs + 1)) / 2**pairs
    return statistics.median(ratios) > TOLERANCE and chance < LEVEL


def track(*options):
    """Make one run, show it, and return whether each kernel is slower."""
    verdicts = {}
    for entry in run(HERE / "test_revision.py", *options)["benchmarks"]:
        name, times = entry["params"]["name"], entry["extra_info"]["pairs"]
        ratios = [new / old for old, new in zip(times["old"], times["new"], strict=True)]
        verdicts[name] = is_slower(ratios)
        low, median, high = statistics.quantiles(ratios)
        line = f"{name:52}{median:5.2f} times the baseline (quartiles {low:.2f}, {high:.2f})"
        print(f"{line}  SLOWER" if verdicts[name] else line)
    return verdicts


def calibrate(runs):
    """Track the code against itself, as it is and with a slowdown. Returns whether that held."""
    false_alarms, caught = 0, Counter()
    for _ in range(runs):
        false_alarms += any(track().values())
        for name, slower in track(f"--plant={PLANTED}").items():
            caught[name] += slower
    fewest = min(caught.values())
    print(f"A false alarm, on any kernel, in {false_alarms} of {runs} runs.")
    print(f"A slowdown of {PLANTED:.0%} was caught on each kernel in at least {fewest} of {runs}.")
    return false_alarms <= 0.1 * runs and fewest >= 0.9 * runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("baseline", nargs="?", default="HEAD", help="a revision; by default HEAD")
    choice.add_argument(
        "--calibrate",
        type=int,
        metavar="RUNS",
        help="count the false alarms in this many runs, and the catches in as many again",
    )
    options = parser.parse_args()
    if options.calibrate:
        return int(not calibrate(options.calibrate))
    return int(any(track(f"--baseline={options.baseline}").values()))


if __name__ == "__main__":
    sys.exit(main())
