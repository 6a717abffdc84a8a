"""Save the kernels' speed as a baseline, or compare with it and fail on a slowdown."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
SLOWDOWN = 1.25
ATTEMPTS = 3  # Noise only ever adds time, so a kernel is slow only if it is slow every time.


def run(*tests, environment=None):
    """Run benchmarks at their full size, and return pytest-benchmark's report."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        options = "-q", "--full", "--benchmark-enable", "--benchmark-quiet"
        # -P keeps the checkout off the path, so that the installed package is measured.
        command = [sys.executable, "-P", "-m", "pytest", *options, f"--benchmark-json={report}"]
        subprocess.run([*command, *tests], env=environment, check=True)
        return json.loads(report.read_text())


def measure(names=()):
    kernels = HERE / "test_kernels.py"
    report = run(*[f"{kernels}::{name}" for name in names] or [kernels])
    return {entry["name"]: entry["extra_info"]["relative"] for entry in report["benchmarks"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true", help="replace the baseline")
    parser.add_argument("--baseline", type=Path, default=Path(".benchmarks/baseline.json"))
    options = parser.parse_args()
    if options.save or not options.baseline.exists():
        runs = [measure() for _ in range(ATTEMPTS)]
        baseline = {name: sorted(run[name] for run in runs)[ATTEMPTS // 2] for name in runs[0]}
        options.baseline.parent.mkdir(parents=True, exist_ok=True)
        options.baseline.write_text(json.dumps(baseline, indent=1))
        print(f"Saved {options.baseline}.")
        return 0
    baseline, ratios, slow = json.loads(options.baseline.read_text()), {}, []
    for _ in range(ATTEMPTS):
        ratios |= {
            name: now / baseline[name] for name, now in measure(slow).items() if name in baseline
        }
        if not (slow := [name for name, ratio in ratios.items() if ratio > SLOWDOWN]):
            break
    for name, ratio in ratios.items():
        print(f"{name:32}{ratio:5.2f} times the baseline", "SLOWER" * (name in slow))
    return int(bool(slow))


if __name__ == "__main__":
    sys.exit(main())
