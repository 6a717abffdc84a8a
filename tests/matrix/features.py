"""The features of many states."""

from itertools import combinations_with_replacement, product

import numpy as np
from scipy import sparse

import lspibench as lb

from . import rows

# The number of states, their dimension, and the basis's order along each variable.
SHAPES = {"small": (1000, 2, 2), "long": (300_000, 2, 3), "wide": (10_000, 4, 4)}


def states(shape, scale):
    count, dimension, order = shape
    points = np.random.default_rng(0).random((max(int(count * scale), 100), dimension))
    return points, order, [(0, 1)] * dimension


@rows(SHAPES)
def fourier(shape, scale):
    """`fourier`"""
    s, order, bounds = states(shape, scale)
    basis = lb.bases.fourier(order, bounds)
    frequencies = np.pi * np.array(list(product(range(order + 1), repeat=len(bounds)))).T
    return lambda: basis(s), lambda: np.cos(s @ frequencies)


@rows(SHAPES)
def radial(shape, scale):
    """`radial`"""
    s, order, bounds = states(shape, scale)
    centres = np.random.default_rng(1).random(((order + 1) ** len(bounds), len(bounds)))
    basis = lb.bases.radial(centres, 1.0)

    def plain():
        exponents = s @ centres.T
        exponents -= (s**2).sum(axis=1, keepdims=True) / 2
        exponents -= (centres**2).sum(axis=1) / 2
        return np.exp(exponents, out=exponents)

    return lambda: basis(s)[:, 1:], plain


@rows(SHAPES)
def polynomial(shape, scale):
    """`polynomial`"""
    s, order, bounds = states(shape, scale)
    basis, variables = lb.bases.polynomial(order, dimension=len(bounds)), range(len(bounds))
    terms = [t for n in range(order + 1) for t in combinations_with_replacement(variables, n)]

    def plain():
        out, columns = np.ones((len(terms), len(s))), s.T.copy()
        for j, term in enumerate(terms[1:], 1):
            np.multiply(out[terms.index(term[:-1])], columns[term[-1]], out[j])
        return out.T

    return lambda: basis(s), plain


def indicators(indices, size):
    starts = np.arange(0, indices.size + 1, indices.shape[1])
    return sparse.csr_array((np.ones(indices.size), indices.ravel(), starts), (len(indices), size))


@rows(SHAPES)
def tiles(shape, scale):
    """`tiles`"""
    s, order, bounds = states(shape, scale)
    count, tilings, d = 2 * order, 8, len(bounds)
    basis = lb.bases.tiles(count, tilings, bounds)
    shifts = (np.outer(range(tilings), 2 * np.arange(d) + 1) % tilings + 0.5) / tilings - 0.5

    def plain():
        indices = np.arange(tilings)
        for j in range(d):
            cells = (s[:, j, None] * count - shifts[:, j]).astype(np.int32).clip(0, count - 1)
            indices = indices * count + cells
        return indicators(indices, basis.size)

    return lambda: basis.matrix(s).indices, lambda: plain().indices


@rows({"small": SHAPES["small"], "long": SHAPES["long"]})
def tabular(shape, scale):
    """`tabular`"""
    s = np.floor(30 * states(shape, scale)[0])
    basis = lb.bases.tabular(bounds=[(0, 29)] * 2)

    def plain():
        return indicators(np.ravel_multi_index(s.T.astype(int), (30, 30))[:, None], basis.size)

    return lambda: basis.matrix(s).indices, lambda: plain().indices
