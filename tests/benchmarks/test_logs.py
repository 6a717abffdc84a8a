"""`fit` on a long log, from the file to the account: memory and time against the log's size."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import lspibench as lb

pytestmark = [
    pytest.mark.usefixtures("only_in_full"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in /proc"),
]

# A process of its own, so that its peak memory is this fit's. It has 2 x 50 = 100 weights.
FIT = """
import json, re, sys, time
import lspibench as lb

def measure(path):
    start = time.process_time()
    result = lb.fit(path, lb.bases.fourier([9, 4], [(-2.5, 2.5), (-9, 9)]), {"ridge": 1})
    peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    return time.process_time() - start, peak, len(result.samples), result.policy.weights.size

print(json.dumps([measure(path) for path in sys.argv[1:]]))
"""


def write(path, steps):
    """Random pendulum steps that push either way. Returns the size of the raw numbers."""
    samples = lb.collect(lb.domains.pendulum(), steps=steps * 8 // 5)
    samples = samples[np.flatnonzero(samples.actions != 1)[:steps]]
    columns = *samples.states.T, samples.actions, samples.rewards, *samples.next_states.T
    table = pa.table(
        [*columns, samples.terminated, samples.episodes],
        ["x", "v", "action", "reward", "next_x", "next_v", "terminated", "episode"],
    )
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(table, path)
    return 8 * table.num_columns * steps


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_ten_times_the_log(benchmark, record, tmp_path, suffix):
    sizes = [2000, 400_000, 4_000_000]
    paths = [tmp_path / f"{size}{suffix}" for size in sizes]
    raw = [write(path, size) for path, size in zip(paths, sizes, strict=True)]
    output = benchmark.pedantic(subprocess.check_output, ([sys.executable, "-c", FIT, *paths],))
    for path in paths:
        path.unlink()
    # The first fit pays for the libraries and the compiler, which are the constant.
    seconds, peaks, counts, weights = np.transpose(json.loads(output))
    memory, time = (peaks[2] - peaks[0]) / raw[2], seconds[2] / seconds[1]
    assert (counts.tolist(), set(weights)) == (sizes, {100})
    what = f"`fit` on 4,000,000 rows of {suffix}"
    record(f"{what}: added memory over the raw numbers", memory)
    record(f"{what}: time over that for 400,000", time)
