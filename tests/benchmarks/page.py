"""Run every benchmark, natively and compiled for AVX2, and write the table in docs/speed.md."""

import os
import re
import sys
from importlib.metadata import version

from track import HERE, run

PAGE = HERE.parents[1] / "docs" / "speed.md"
ONE_CORE = ["test_ratios.py", "test_peers.py", "test_projections.py", "test_peak.py"]
WHOLE = ["test_suites.py", "test_runner.py", "test_logs.py", "test_fit_time.py"]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"}
LIBRARIES = "numba", "numpy", "gymnasium", "gymnax", "jax", "mushroom-rl"


def figures(files, environment=None):
    report = run(*(HERE / file for file in files), environment=os.environ | (environment or {}))
    found = [
        row for entry in report["benchmarks"] for row in entry["extra_info"].get("figures", ())
    ]
    return {what: (value, goal) for what, value, goal in found}, report


def cell(value, goal):
    text = f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    if not goal:
        return text
    limit = float(goal.split()[-1])
    met = value >= limit if goal.startswith("at least") else value <= limit
    return text if met else f"**{text}** (short)"


def main():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    (native, report), (narrow, _) = figures(ONE_CORE), figures(ONE_CORE, AVX2)
    os.sched_setaffinity(0, cores)
    native |= figures(WHOLE)[0]
    cpu = report["machine_info"]["cpu"]
    vectors = "AVX-512" if "avx512f" in cpu["flags"] else "Native"
    lines = [
        f"{cpu['brand_raw']} (family {cpu['family']}), {len(cores)} virtual cores, Python "
        f"{sys.version.split()[0]}, {', '.join(f'{name} {version(name)}' for name in LIBRARIES)}.",
        "",
        f"| Measure | {vectors} | AVX2 | Goal |",
        "|---|--:|--:|---|",
    ]
    for what, (value, goal) in native.items():
        other = cell(narrow[what][0], "") if what in narrow else ""
        lines.append(f"| {what} | {cell(value, goal)} | {other} | {goal} |")
    table = "\n".join(["<!-- measured -->", *lines, "<!-- end -->"])
    PAGE.write_text(re.sub("<!-- measured -->.*<!-- end -->", table, PAGE.read_text(), flags=re.S))
    print(table)


if __name__ == "__main__":
    main()
