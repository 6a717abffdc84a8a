"""The rollout kernel by itself, for tests that read or time its machine code."""

import numpy as np

from lspibench.common import streams
from lspibench.jit import kernel
from lspibench.jit.primitives import each_lane, table
from lspibench.simulate import rollouts
from lspibench.simulate.plan import EpisodePlan, for_kernels, numbers_of


def rollout_kernel(domain, policy, count=1, horizon=1):
    """The kernel, and the arguments of one call."""
    keys = streams.keys(0, 0, count)
    choose = for_kernels(domain, EpisodePlan(keys, horizon, policy, 0.0)).choose
    width = rollouts.STATE + len(domain.state_names) + len(domain.tracked)
    numbers, tables = (
        numbers_of(domain, [policy]),
        (np.zeros((width, count)), np.zeros((64, width))),
    )
    settings = rollouts.Settings(numbers, keys, np.empty((0, 2)), horizon, 0.0, 0.0)
    run = kernel(rollouts.make_rollouts(domain, rollouts.Variant(), choose))
    return run, (settings, 0, *tables)


def over_lanes(function):
    """A kernel that applies `function` to 32 numbers in a lane loop."""

    def lane(i, z):
        z[0, i] = function(z[0, i])

    def lanes(x):
        z = table(1, 32)
        for i in range(32):
            z[0, i] = x[i]
        each_lane(lane, 32, (z,))
        return z[0, int(x[0])]

    # As in every real kernel, the loop is the package's own code, whose indices are not checked.
    for own in (lane, lanes):
        own.__code__ = own.__code__.replace(co_filename=rollouts.__file__)
    return kernel(lanes)
