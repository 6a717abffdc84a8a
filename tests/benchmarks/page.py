"""Run the benchmarks, and write the table in docs/speed.md for this machine."""

import argparse
import os
import re
import sys
from importlib.metadata import distributions

from track import HERE, run

PAGE = HERE.parents[1] / "docs" / "speed.md"
TABLE = re.compile("(?<=<!-- measured -->\n).*(?=\n<!-- end -->)", re.DOTALL)
ROW = re.compile(r"^\| `(\w+)` \| .*", re.MULTILINE)
# Each file of benchmarks is a part. Those of test_kernels.py are for track.py.
FILES = {path.stem.removeprefix("test_"): path for path in sorted(HERE.glob("test_*.py"))}
PARTS = [part for part in FILES if part != "kernels"]
ALL_CORES = {"suites", "runner"}  # The others are held to one, since some peers start threads.
LIBRARIES = "numba", "numpy", "gymnasium", "gymnax", "jax", "mushroom-rl"


def measure(part, options):
    """The rows of one part, and pytest-benchmark's description of the processor."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores if part in ALL_CORES else {min(cores)})
    report = run(FILES[part], *options)
    os.sched_setaffinity(0, cores)
    rows = [
        f"| `{part}` | {what} | {value:{'.0f' if value >= 100 else '.3g'}} |"
        for entry in report["benchmarks"]
        for what, value in entry["extra_info"].get("figures", ())
    ]
    return rows, report["machine_info"]["cpu"]


def machine(cpu):
    widths = {"avx512f": "AVX-512", "avx2": "AVX2"}
    vectors = next((name for flag, name in widths.items() if flag in cpu["flags"]), cpu["arch"])
    versions = {found.name.replace("_", "-"): found.version for found in distributions()}
    libraries = ", ".join(f"{name} {versions[name]}" for name in LIBRARIES if name in versions)
    return (
        f"{cpu['brand_raw']} with {vectors}, {len(os.sched_getaffinity(0))} cores, "
        f"Python {sys.version.split()[0]}, {libraries}."
    )


def write(part, rows, heading):
    """Replace one part's rows. Those of the others stay if they are from the same machine."""
    page = PAGE.read_text("utf-8")
    table = TABLE.search(page)[0]
    kept = ROW.finditer(table) if table.startswith(heading) else ()
    rows = [*rows, *(row[0] for row in kept if row[1] != part and row[1] in PARTS)]
    rows.sort(key=lambda row: ROW.match(row)[1])
    table = "\n".join([heading, "", "| Part | Measure | Value |", "|---|---|--:|", *rows])
    PAGE.write_text(TABLE.sub(lambda _: table, page), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART")
    known, options = parser.parse_known_args()
    for part in known.only:
        rows, cpu = measure(part, options)
        print(*rows, sep="\n")
        write(part, rows, machine(cpu))


if __name__ == "__main__":
    main()
