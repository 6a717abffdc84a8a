"""Each kernel against the same in the revision `--baseline`. `track.py` judges the times."""

import pytest
import workloads

pytestmark = pytest.mark.usefixtures("only_in_full")
PAIRS = 21  # The sign test then allows six that a neighbour has spoilt.


@pytest.mark.parametrize("name", workloads.ROLLOUTS)
def test_rollouts(against_baseline, name):
    against_baseline.calls(workloads.rollouts, name, pairs=PAIRS)


@pytest.mark.parametrize("name", ["sampling", "lstdq", "lspi", "replay", "projections"])
def test_kernel(against_baseline, name):
    against_baseline.calls(getattr(workloads, name), pairs=PAIRS)
