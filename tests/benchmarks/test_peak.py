"""The main kernels' floating-point rates, as shares of what this core can do at most."""

import re

import numpy as np
import pytest
from kernels import rollout_kernel
from racing import problem

import lspibench as lb
from lspibench.exact import chains
from lspibench.jit import kernel, packs
from lspibench.jit.primitives import table
from lspibench.kernels.products import accumulate
from lspibench.kernels.rows import Rows
from lspibench.simulate.rollouts import STEPS
from lspibench.studies.random_chain import RandomChain
from lspibench.studies.study import Cell


@pytest.fixture(scope="module")
def peak():
    """A loop of nothing but independent fused multiply-adds, and its operations."""
    wide = "zmm" in kernel(lambda x: packs.total(packs.load(x, 0) * 3.0)).assembly(np.ones(8))
    count = 12 if wide else 6  # As many chains as the registers hold.

    def multiply_add(x):
        sums = table(count, 8)
        for k in range(count):
            packs.store(sums, 8 * k, packs.load(x, 8 * k))
        for _ in range(1_000_000):
            for k in range(count):
                packs.store(sums, 8 * k, packs.fma(packs.load(sums, 8 * k), 0.5, 0.5))
        for k in range(count):
            packs.store(x, 8 * k, packs.load(sums, 8 * k))

    run, x = kernel(multiply_add), packs.zeros(8 * count)
    return lambda: run(x), 16e6 * count


@pytest.fixture
def share(versus, record, peak):
    def measure(what, function, operations):
        ours, best = versus(function, peak[0], seconds=2)
        assert 0 < operations < np.inf
        record(f"Percent of the core's peak: {what}", 100 * (operations / ours) / (peak[1] / best))

    return measure


@pytest.mark.parametrize("name", ["bicycle", "pendulum"])
@pytest.mark.usefixtures("only_in_full")
def test_rollouts(share, name):
    domain, policy = problem(name)
    run, args = rollout_kernel(domain, policy, 128, 10_000)
    run(*args)
    # The two lane loops are the two longest runs of packed arithmetic, each four vectors deep.
    blocks = re.split(r"\n\.LBB", run.assembly(*args))
    kinds = r"vfn?m(?:add|sub)\d+pd", r"v(?:add|sub|mul|div|sqrt)pd"
    counts = [np.dot((2, 1), [len(re.findall(kind, b)) for kind in kinds]) for b in blocks]
    per_step = sum(sorted(counts)[-2:]) / 4
    share(f"{name} rollouts", lambda: run(*args), per_step * args[-2][STEPS].sum())


@pytest.mark.usefixtures("only_in_full")
def test_lstdq(share):
    rng, out = np.random.default_rng(0), packs.zeros(25, 20, 24)
    left, right = packs.zeros(2, 1365, 24)
    left[:, :20], right[:, :20] = rng.normal(size=(2, 1365, 20))
    left, right = (Rows(table, np.arange(1365), 0) for table in (left, right))
    args = out, left, right, rng.integers(25, size=1365), np.ones(1365)
    share(
        "LSTDQ's sums, bicycle", lambda: [accumulate(*args) for _ in range(100)], 100 * 1365 * 800
    )


@pytest.mark.usefixtures("only_in_full")
def test_replay(share):
    samples, basis = lb.collect(lb.domains.bicycle(), 500, 20), lb.bases.bicycle()
    operations = 100 * len(samples) * 2 * 20 * (5 + 2)  # Six dot products and an update.
    share(
        "replay, bicycle",
        lambda: lb.q_learning(samples, basis, 0.8, 100, 0.1, normalise=True),
        operations,
    )


class Counted(np.ndarray):
    """A pack that counts its arithmetic."""

    operations = 0

    def __array_wrap__(self, array, context=None, return_scalar=False):
        if context and context[0] in (np.add, np.subtract, np.multiply, np.divide, np.sqrt):
            Counted.operations += array.size
        return array.view(Counted)


def test_projections(share, full, monkeypatch):
    cell = RandomChain(draws=8).draw(Cell(0, 16 if full else 3, 0), 8 if full else 1)
    compiled = chains.compare(*cell)
    with monkeypatch.context() as patch, np.errstate(all="ignore"):
        load, Counted.operations = packs.load, 0
        patch.setattr(packs, "load", lambda array, index: load(array, index).view(Counted))
        patch.setattr(chains, "fma", lambda a, b, c: a * b + c)
        patch.setattr(chains, "_compare", chains._compare.__wrapped__)
        np.testing.assert_allclose(chains.compare(*cell), compiled, rtol=1e-6)
    share("random chains, n = 16, k = 8", lambda: chains.compare(*cell), Counted.operations)
