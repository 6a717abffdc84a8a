"""Each workload against the same in the revision `--baseline`. `track.py` judges the times."""

import pytest
from workloads import TRACKED

pytestmark = pytest.mark.usefixtures("only_in_full")
PAIRS = 21  # The sign test then allows six that a neighbour has spoilt.


@pytest.mark.parametrize("name", TRACKED)
def test_against_baseline(against_baseline, name):
    against_baseline.calls(*TRACKED[name], pairs=PAIRS)
