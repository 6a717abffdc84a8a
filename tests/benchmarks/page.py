"""Run the benchmarks, and write the tables of docs/speed.md for this machine."""

import argparse
import os
import re
import sys
from importlib.metadata import distributions

import pandas as pd
from scipy.stats import gmean
from track import HERE, run

PAGE = HERE.parents[1] / "docs" / "speed.md"
ROW = re.compile(r"^\| (.*) \| (\S+) \| `(\w+)` \|$", re.MULTILINE)
# Each file of benchmarks is a part, except the two for tracking.
FILES = {path.stem.removeprefix("test_"): path for path in sorted(HERE.glob("test_*.py"))}
PARTS = [part for part in FILES if part not in ("kernels", "revision")]
ALL_CORES = {"suites", "runner"}  # The others are held to one, since some peers start threads.
LIBRARIES = "numba", "numpy", "scipy", "gymnasium", "gymnax", "jax", "mushroom-rl"
# The measures that open the page, in order, by how they begin.
HEADLINES = (
    "Seconds for the `bicycle` suite",
    "Seconds for a run of one seed",
    "Time of the control learners over NumPy",
    "Speed of an LSPI fit on the pendulum over MushroomRL",
    "Speed of CartPole rollouts over Gymnasium",
    "Speed of CartPole rollouts over gymnax, in single",
    "Speed of bicycle rollouts over a scalar",
    "Time of a plug-in pendulum",
    "Seconds for a default `fit` of 100,000 CartPole",
)
GROUPS = {
    "control": "Learners for control",
    "selected": "With features that are selected from the data",
    "model_based": "Learners for control that read the model",
    "prediction": "Learners for policy evaluation",
    "features": "Features",
    "calls": "Acting",
    "simulators": "Sampling and rollouts",
    "exact": "Exact solvers",
    "estimators": "Estimators",
    "suites": "Suites",
}
SHORT = 1e-3  # Seconds. The ratio of a call that is quicker than this is mostly its fixed cost.


def measure(part, options):
    """What the benchmarks of one part recorded, and pytest-benchmark's account of the processor."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores if part in ALL_CORES else {min(cores)})
    report = run(FILES[part], *options)
    os.sched_setaffinity(0, cores)
    return [entry["extra_info"] for entry in report["benchmarks"]], report["machine_info"]["cpu"]


def machine(cpu):
    widths = {"avx512f": "AVX-512", "avx2": "AVX2"}
    vectors = next((name for flag, name in widths.items() if flag in cpu["flags"]), cpu["arch"])
    versions = {found.name.replace("_", "-"): found.version for found in distributions()}
    libraries = ", ".join(f"{name} {versions[name]}" for name in LIBRARIES if name in versions)
    return (
        f"{cpu['brand_raw']} with {vectors}, {len(os.sched_getaffinity(0))} cores, "
        f"Python {sys.version.split()[0]}, {libraries}."
    )


def block(name):
    return re.compile(f"(?<=<!-- {name} -->\n).*?(?=\n<!-- end -->)", re.DOTALL)


def matrix(rows):
    """A table for each group, with a line for each call, and the figures that sum them up."""
    frame = pd.DataFrame(rows, columns=["group", "call", "case", "ours", "plain"])
    frame["ratio"] = frame.ours / frame.plain
    shown = frame.ratio.map(lambda ratio: f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}")
    frame["cell"] = (
        frame.case + " " + ("**" + shown + "**").where(frame.ours > SHORT, "(" + shown + ")")
    )
    lines = []
    for group, title in GROUPS.items():
        calls = frame[frame.group == group].groupby("call", sort=False).cell.agg("; ".join)
        lines += [f"| {title} | Our time over the plain code's |", "|---|---|"]
        lines += [f"| {call} | {cells} |" for call, cells in calls.items()] + [""]
    long = frame[frame.ours > SHORT]
    control = frame[frame.group.isin(["control", "model_based"]) | (frame.call == "`lspi_ard`")]
    return "\n".join(lines[:-1]), [
        ("Time of the control learners over NumPy, geometric mean", gmean(control.ratio)),
        ("Rows of the matrix that take over a millisecond", len(long)),
        ("Those of them that take over 1.25 times the plain code's time", sum(long.ratio > 1.25)),
    ]


def write(part, recorded, heading):
    """Replace one part's figures. Those of the others stay if they are from the same machine."""
    page = PAGE.read_text("utf-8")
    figures = [figure for each in recorded for figure in each.get("figures", ())]
    blocks = {"machine": heading}
    if rows := [each["row"] for each in recorded if "row" in each]:
        blocks["matrix"], figures = matrix(rows)
    earlier = ROW.findall(page) if block("machine").search(page)[0] == heading else ()
    kept = [row for row in earlier if row[2] != part and row[2] in PARTS]
    kept += [(what, f"{x:{',.0f' if x >= 100 else '.3g'}}", part) for what, x in figures]
    first = [row for start in HEADLINES for row in kept if row[0].startswith(start)]
    rest = sorted((row for row in kept if row not in first), key=lambda row: row[2])
    for name, chosen in (("headlines", first), ("measured", rest)):
        lines = (f"| {what} | {value} | `{source}` |" for what, value, source in chosen)
        blocks[name] = "\n".join(["| Measure | Value | Part |", "|---|--:|---|", *lines])
    for name, text in blocks.items():
        page = block(name).sub(lambda _, text=text: text, page)
    PAGE.write_text(page, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART")
    known, options = parser.parse_known_args()
    for part in known.only:
        recorded, cpu = measure(part, options)
        write(part, recorded, machine(cpu))


if __name__ == "__main__":
    main()
