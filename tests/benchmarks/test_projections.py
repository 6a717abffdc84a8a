"""The random-chain kernel against NumPy, on the same draws and with the same outputs."""

import time

import numpy as np
import pytest

from lspibench.exact.chains import compare
from lspibench.studies.random_chain import RandomChain
from lspibench.studies.study import Cell


def transitions(advance):
    return np.diag(np.append(1 - advance[:-1], 1)) + np.diag(advance[:-1], 1)


def numpy_loop(Phi, xi, advance, r, discounts):
    """The textbook formulas, a trial at a time."""
    out = np.empty((2, len(discounts), 2, len(r), len(Phi)))
    for d, chain in np.ndindex(len(discounts), len(r)):
        L = np.eye(r.shape[1]) - discounts[d] * transitions(advance[chain])
        v = np.linalg.solve(L, r[chain])
        for space, (F, x) in enumerate(zip(Phi, xi, strict=True)):
            weighted, LF = x[:, None] * F, L @ F
            A = F.T @ weighted
            best = x @ (v - F @ np.linalg.solve(A, weighted.T @ v)) ** 2
            for method, X in enumerate((weighted, x[:, None] * LF)):
                B, Y = np.linalg.inv(X.T @ LF), L.T @ X
                error = x @ (v - F @ (B @ (X.T @ r[chain]))) ** 2
                bound = np.abs(np.linalg.eigvals(A @ B @ (Y.T / x) @ Y @ B.T)).max()
                out[:, d, method, chain, space] = error / best, bound
    return np.sqrt(out)


def numpy_batched(Phi, xi, advance, r, discounts):
    """The kernel's block form and sharing of work, over all of a cell's trials at once."""
    (n, k), scale = Phi.shape[1:], np.sqrt(xi)[..., None]
    out = np.empty((2, len(discounts), 2, len(r), len(Phi)))
    Q = np.linalg.qr(scale * Phi, mode="complete").Q
    P, left = np.array([transitions(row) for row in advance])[:, None], (Q * scale).mT
    K = left @ (P @ (Q / scale))
    for d, discount in enumerate(discounts):
        u = left[:, k:] @ np.linalg.solve(np.eye(n) - discount * P, r[:, None, :, None])
        H = np.eye(n) - discount * K
        for method, M in enumerate((H, np.linalg.qr(H, mode="r"))):
            Z = np.linalg.solve(M[..., :k, :k], M[..., :k, k:])
            out[0, d, method] = ((Z @ u) ** 2).sum((-1, -2)) / (u**2).sum((-1, -2))
            out[1, d, method] = np.linalg.eigvalsh(Z @ Z.mT if k <= n - k else Z.mT @ Z)[..., -1]
    return np.sqrt(1 + out)


@pytest.fixture(scope="module")
def cells(full):
    study = RandomChain(draws=20 if full else 3)
    study.warm()
    sizes = range(2, 31) if full else (2, 9)
    return [study.draw(Cell(0, n, 0), k) for n in sizes for k in range(1, n)]


def timed(function, cells):
    start = time.process_time()
    results = [function(*cell) for cell in cells]
    return time.process_time() - start, np.array(results)


# NumPy takes minutes over the whole grid, so it and the kernel both run a part of the cells.
@pytest.mark.parametrize(
    ("baseline", "name", "stride"),
    [(numpy_batched, "batched NumPy", 3), (numpy_loop, "a NumPy loop over trials", 21)],
)
def test_random_chain_kernel(benchmark, record, cells, baseline, name, stride):
    ours, got = benchmark.pedantic(timed, (compare, cells[::stride]))
    theirs, expected = timed(baseline, cells[::stride])
    gaps = np.abs(got / expected - 1)
    # The loop's normal equations lose digits on the few trials near TD's poles.
    assert np.median(gaps) < 1e-12
    assert gaps.max() < (1e-6 if baseline is numpy_batched else 1e-3)
    record(f"Speed of the random-chain study over {name}", theirs / ours)
