"""Each row of the matrix: its two answers agree, and then they are timed in turns."""

import numpy as np
import pytest
from matrix import all_rows

QUICK = 0.02  # The scale of a run that only checks the answers.


@pytest.mark.parametrize("name", all_rows())
def test_row(name, full, benchmark, versus):
    row = all_rows()[name]
    cases = [other for other in all_rows().values() if other[:2] == row[:2]]
    if not full and row != cases[0]:
        pytest.skip("a quick run checks only the first case of each call")
    ours, plain = row.prepare(1.0 if full else QUICK)
    found = np.asarray(ours() if full else benchmark.pedantic(ours), float)
    expected = np.asarray(plain(), float)
    assert np.isfinite(expected).all()
    assert expected.any()
    np.testing.assert_allclose(found, expected, 0, row.tolerance * np.abs(expected).max())
    if full:
        benchmark.group = row.group
        benchmark.extra_info["row"] = [*row[:3], *versus(ours, plain, seconds=0.5)]
