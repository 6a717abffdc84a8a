"""The features of many states."""

from itertools import combinations, combinations_with_replacement, product

import numba
import numpy as np
from scipy import sparse

import lspibench as lb
from lspibench.common import streams
from lspibench.domains.tetris import N_ACTIONS, placements

from . import rows

# The number of states, their dimension, and the basis's order along each variable.
SHAPES = {"small": (1000, 2, 2), "long": (300_000, 2, 3), "wide": (10_000, 4, 4)}
NARROW = {name: SHAPES[name] for name in ("small", "long")}


def states(shape, scale):
    count, dimension, order = shape
    points = np.random.default_rng(0).random((max(int(count * scale), 100), dimension))
    return points, order, [(0, 1)] * dimension


def frequencies_of(order, dimension):
    return np.pi * np.array(list(product(range(order + 1), repeat=dimension))).T


def linear(s):
    return np.column_stack([np.ones(len(s)), s])


def linear_table(s):
    return {"use": "polynomial", "degree": 1, "dimension": s.shape[1]}


@rows(SHAPES)
def fourier(shape, scale):
    """`fourier`"""
    s, order, bounds = states(shape, scale)
    basis = lb.bases.fourier(order, bounds)
    frequencies = frequencies_of(order, len(bounds))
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


def indicators(indices, size, values=None):
    starts = np.arange(0, indices.size + 1, indices.shape[1])
    values = np.ones(indices.size) if values is None else values
    return sparse.csr_array((values, indices.ravel(), starts), (len(indices), size))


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


@rows(NARROW)
def tabular(shape, scale):
    """`tabular`"""
    s = np.floor(30 * states(shape, scale)[0])
    basis = lb.bases.tabular(bounds=[(0, 29)] * 2)

    def plain():
        return indicators(np.ravel_multi_index(s.T.astype(int), (30, 30))[:, None], basis.size)

    return lambda: basis.matrix(s).indices, lambda: plain().indices


@rows(NARROW)
def listed(shape, scale):
    """`tabular` of listed states"""
    s = np.floor(30 * states(shape, scale)[0]) ** 2
    known = np.unique(s, axis=0)
    basis, codes = lb.bases.tabular(known.tolist()), known @ [1000, 1]

    def plain():
        return indicators(np.searchsorted(codes, s @ [1000, 1])[:, None], basis.size)

    return lambda: basis.matrix(s).indices, lambda: plain().indices


@rows(NARROW)
def bicycle(shape, scale):
    """`bicycle`"""
    s, basis = states((shape[0], 10, 0), scale)[0] - 0.5, lb.bases.bicycle()

    def plain():
        t, t_dot, w, w_dot, psi = s.T[:5].copy()
        bar, ww, wt = np.copysign(np.pi, psi) - psi, w * w, w * t
        lean = [np.ones(len(s)), w, w_dot, ww, w_dot**2, w * w_dot]
        steering = [t, t_dot, t * t, t_dot**2, t * t_dot, wt, wt * t, ww * t]
        return np.array([*lean, *steering, psi, psi**2, psi * t, bar, bar**2, bar * t]).T

    return lambda: basis(s), plain


@rows(SHAPES)
def logarithmic(shape, scale):
    """`logarithmic`"""
    s = 0.1 + states(shape, scale)[0].repeat(shape[1] // 2, axis=1)
    basis = lb.bases.logarithmic(linear_table(s))
    return lambda: basis(s), lambda: linear(np.log10(s))


@rows(SHAPES)
def concatenate(shape, scale):
    """`concatenate`"""
    s, order, bounds = states(shape, scale)
    waves = {"use": "fourier", "order": order, "bounds": bounds}
    basis = lb.bases.concatenate([linear_table(s), waves])
    frequencies = frequencies_of(order, len(bounds))
    return lambda: basis(s), lambda: np.hstack([linear(s), np.cos(s @ frequencies)])


@rows(SHAPES)
def by_category(shape, scale):
    """`by_category`"""
    s, levels = states(shape, scale)[0], np.arange(shape[2] ** (shape[1] - 1))
    s[:, 0] = np.floor(len(levels) * s[:, 0])
    basis = lb.bases.by_category(linear_table(s), [levels.tolist(), *[[]] * (shape[1] - 1)])

    def plain():
        phi = np.zeros((len(s), 1 + len(levels), 1 + shape[1]))
        phi[:, 0] = phi[np.arange(len(s)), 1 + s[:, 0].astype(int)] = linear(s)
        return phi.reshape(len(s), -1)

    return lambda: basis(s), plain


@rows(SHAPES)
def by_stage(shape, scale):
    """`by_stage`"""
    s, count = states(shape, scale)[0], shape[2] ** (shape[1] - 1)
    s[:, 0] = np.floor(count * s[:, 0])
    basis = lb.bases.by_stage([linear_table(s)] * count, 0, list(range(count)))

    def plain():
        phi = linear(s)
        matrix = indicators(
            s[:, :1].astype(np.int32) * phi.shape[1] + np.arange(phi.shape[1], dtype=np.int32),
            basis.size,
            phi.ravel(),
        )
        return matrix.data

    return lambda: basis.matrix(s).data, plain


@rows(SHAPES)
def products(shape, scale):
    """`products`"""
    s, order, bounds = states(shape, scale)
    factors = list(product(range(len(bounds)), range(1, order + 1)))
    terms = [[], *([f] for f in factors), *map(list, combinations(factors, 2))]
    knots, heights = [0, 0.3, 1], [0, 0.5, 1]
    basis = lb.bases.products(terms, [(knots, heights, 0.5, 0.3)] * len(bounds))

    def plain():
        angles = [np.pi * np.interp(x, knots, heights).astype(np.float32) for x in s.T]
        columns = [
            (s[:, j].clip(0, 1) - 0.5) / 0.3 if k == 1 else np.cos(k * angles[j]) * (2 / k)
            for j, k in factors
        ]
        pairs = (a * b for a, b in combinations(columns, 2))
        return np.array([np.ones(len(s)), *columns, *pairs]).T

    return lambda: basis(s), plain


@rows(SHAPES)
def rarity(shape, scale):
    """`rarity`"""
    s = states(shape, scale)[0]
    weights = np.random.default_rng(1).normal(size=(shape[2] ** (shape[1] - 1), 1 + shape[1]))
    basis = lb.bases.rarity(linear_table(s), weights.tolist(), 0.1)

    def plain():
        logits = weights @ linear(s).T
        soft = np.exp(logits - logits.max(axis=0))
        chances = soft * (0.9 / soft.sum(axis=0)) + 0.1 / len(weights)
        return np.log(chances.max(axis=0) / chances).T

    return lambda: basis(s), plain


@rows({"small": (1000, 2), "long": (100_000, 10), "wide": (2000, 800)})
def noisy_chain(case, scale):
    """`noisy_chain`"""
    s, basis = states((case[0], 2, 0), scale)[0] * [20, 1], lb.bases.noisy_chain(case[1])

    def plain():
        bumps = np.exp(-0.5 * ((s[:, :1] - 1) / 5 - np.arange(5)) ** 2)
        bits = streams.mix(s[:, 1:].view(np.uint64), np.arange(2 * case[1], dtype=np.uint64))
        u = (bits >> np.uint64(12)) * 2.0**-52
        normals = np.sqrt(-2 * np.log(1 - u[:, ::2])) * np.cos(2 * np.pi * u[:, 1::2])
        return np.hstack([np.ones((len(s), 1)), bumps / bumps.sum(axis=1, keepdims=True), normals])

    return lambda: basis(s), plain


@rows(SHAPES)
def transformed(shape, scale):
    """`transformed`"""
    s = states(shape, scale)[0]
    hidden = np.random.default_rng(1).normal(size=(shape[1], (shape[2] + 1) ** shape[1]))

    def layer(states):
        return np.tanh(states @ hidden)

    basis = lb.bases.transformed(layer, hidden.shape[1])
    return lambda: basis(s), lambda: layer(s)


@numba.njit
def after_moves(states, actions, pieces, phi):
    """Bertsekas and Ioffe's features, on a board of row masks."""
    board = np.zeros(14, np.int64)
    for i in range(len(states)):
        piece, y, lines, cover = pieces[int(states[i, 10]), actions[i]], 10, 0, 0
        for r in range(14):
            board[r] = states[i, r] if r < 10 else 0
        while y and not (
            board[y - 1] & piece[0]
            | board[y] & piece[1]
            | board[y + 1] & piece[2]
            | board[y + 2] & piece[3]
        ):
            y -= 1
        for r in range(4):
            board[y + r] |= piece[r]
        if board[10]:
            phi[i, 23] = 1
            continue
        for r in range(10):
            row, board[r] = board[r], 0
            board[r - lines] = row if row != 1023 else 0
            lines += row == 1023
        for r in range(9, -1, -1):
            holes, cover = cover & ~board[r], cover | board[r]
            for j in range(10):
                phi[i, 1 + j] += cover >> j & 1
            phi[i, 20] += cover != 0
            while holes:
                holes, phi[i, 21] = holes & (holes - 1), phi[i, 21] + 1
        for j in range(9):
            phi[i, 11 + j] = abs(phi[i, 2 + j] - phi[i, 1 + j])
        phi[i, 0], phi[i, 22] = 1, lines
    return phi


@rows({"small": 1000, "long": 100_000})
def tetris(count, scale):
    """`tetris`"""
    rng, count = np.random.default_rng(0), max(int(count * scale), 100)
    board = rng.integers(1023, size=(count, 10)) * (
        np.arange(10) < rng.integers(9, size=(count, 1))
    )
    s = np.column_stack([board, rng.integers(7, size=count)]).astype(float)
    actions, pieces = rng.integers(9, size=count), placements(N_ACTIONS)
    basis = lb.bases.tetris("bertsekas")
    return lambda: basis(s, actions), lambda: after_moves(s, actions, pieces, np.zeros((count, 24)))
