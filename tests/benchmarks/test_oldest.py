"""The CPU time of this code on the oldest libraries, over that on the installed ones."""

from contextlib import closing

import pytest
import workloads
from revisions import PROJECT, Code, Comparison

pytestmark = pytest.mark.usefixtures("only_in_full")
WORK = {
    "bicycle rollouts": (workloads.rollouts, "bicycle"),
    "pendulum rollouts": (workloads.rollouts, "pendulum"),
    "rollouts of a plug-in with a long loop": (workloads.long_loop,),
    "sampling": (workloads.sampling,),
    "an LSPI fit": (workloads.lspi,),
    "replay": (workloads.replay,),
}


@pytest.fixture(scope="module")
def oldest(pytestconfig):
    python = PROJECT / pytestconfig.getoption("--oldest")
    if not python.exists():
        pytest.skip("it needs the environment that `tox -e oldest --notest` makes")
    with closing(Code(PROJECT, python=python)) as code:
        yield code


@pytest.mark.parametrize("what", WORK)
def test_kernel(oldest, this_code, benchmark, record, what):
    times = Comparison(oldest, this_code, benchmark).calls(*WORK[what], pairs=21)
    record(f"Time with Numba 0.60 and the oldest libraries over these: {what}", times.speedup)
