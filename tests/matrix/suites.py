"""Whole suites on one worker, with their store, beside a loop over seeds and sizes.

The loop samples and scores with the package, whose calls have rows of their own, and learns with
plain NumPy. It saves nothing.
"""

import tempfile

import lspibench as lb
from lspibench.common.streams import Purpose, stream

from . import rows
from ._problems import DISCOUNT, RIDGE
from .control import Plain, lambda_steps, regressions

# A basis's order, the seeds, and the sizes.
GRIDS = {
    "400 small cells": (2, 100, [250, 500, 750, 1000]),
    "4 large cells": (7, 2, [20_000, 40_000]),
}


def suite(grid, scale, learner, iterations, plain_weights):
    order, seeds, sizes = grid
    seeds, car = max(int(seeds * scale), 1), lb.domains.mountain_car()
    basis = lb.bases.fourier(order, car.bounds)
    settings = {
        "domain": {"use": "mountain_car"},
        "basis": {"use": "fourier", "order": order},
        "learner": {
            "use": learner,
            "discount": DISCOUNT,
            "ridge": RIDGE,
            "max_iterations": iterations,
        },
        "grid": {"seeds": seeds, "sizes": sizes},
        "sampling": {"start": "box"},
        "evaluation": {"rollouts": 20},
    }

    def ours():
        with tempfile.TemporaryDirectory() as out:
            frame = lb.run(settings, out, 1, report=False, quiet=True).frame
        return frame.sort_values(["seed", "size"])["return"]

    def plain():
        returns = []
        for seed in range(seeds):
            samples = lb.collect(
                car, sizes[-1], seed=stream(0, seed, Purpose.SAMPLING), start="box"
            )
            for size in sizes:
                policy = lb.Policy(basis, plain_weights(samples[:size], basis, iterations))
                noise = stream(0, seed, Purpose.EVALUATION)
                returns.append(lb.evaluate(car, policy, 20, seed=noise).returns.mean())
        return returns

    return ours, plain


@rows(GRIDS)
def lspi(grid, scale):
    """`lspi` on the mountain car"""
    return suite(grid, scale, "lspi", 4, lambda s, basis, n: lambda_steps(s, basis, 1.0, n))


@rows(GRIDS)
def fitted_q(grid, scale):
    """`fitted_q` on the mountain car"""
    return suite(grid, scale, "fitted_q", 30, lambda s, basis, n: regressions(Plain(s, basis), n))
