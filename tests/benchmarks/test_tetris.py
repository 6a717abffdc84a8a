"""Greedy Tetris through `lb.evaluate`, against one Numba loop that is written for it alone.

The loop keeps a 32-bit mask for each column from move to move, and tries all placements together,
with the action innermost so that LLVM vectorises it.
"""

import numba
import numpy as np
import pytest
from llvmlite import ir
from numba import int32
from numba.extending import intrinsic
from racing import uniform

import lspibench as lb
from lspibench.common import streams
from lspibench.domains.tetris import placements
from lspibench.jit.intrinsics import INTRINSICS
from lspibench.jit.primitives import fma as plain_fma
from lspibench.jit.primitives import table

HEIGHT, PADDED, WALL = 10, 40, 2**10 - 1
COUNTS = np.array([17, 9, 34, 17, 17, 34, 34])
FILLED = placements(PADDED)[:, None] >> np.arange(10)[:, None, None] & 1
CELLS = (FILLED @ [1, 2, 4, 8]).astype(np.int32)  # By piece, column and action.
LOWEST = np.where(CELLS, FILLED.argmax(axis=-1), 100).astype(np.int32)
TALL = (placements(PADDED) > 0).sum(axis=-1).astype(np.int32)
stack = INTRINSICS[table]  # LLVM knows that scratch on the stack overlaps nothing.
fma = INTRINSICS[plain_fma]
inlined = numba.njit(error_model="numpy", forceinline=True)


@intrinsic
def pop(typing_context, x):
    return int32(int32), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def leading_zeros(typing_context, x):
    def codegen(context, builder, signature, args):
        return builder.ctlz(args[0], ir.IntType(1)(0))

    return int32(int32), codegen


@intrinsic
def shifted(typing_context, x, places):
    """x << places in 32 bits, where Numba would use 64."""
    return int32(int32, int32), lambda context, builder, signature, args: builder.shl(*args)


@inlined
def top(column):
    return int32(32 - leading_zeros(column))


def over_columns(body):
    """`total = body(j, total, args)` for each column, written out so that it is no loop."""

    @inlined
    def fold(total, args):
        total = body(2, body(1, body(0, total, args), args), args)
        total = body(5, body(4, body(3, total, args), args), args)
        return body(9, body(8, body(7, body(6, total, args), args), args), args)

    return fold


@over_columns
@inlined
def landing_row(j, y, args):
    heights, piece, a = args
    return max(y, int32(heights[j] - LOWEST[piece, j, a]))


@over_columns
@inlined
def put_piece(j, full, args):
    columns, after, piece, a, y = args
    after[j, a] = columns[j] | shifted(CELLS[piece, j, a], y)
    return int32(full & after[j, a])


@over_columns
@inlined
def bertsekas_column(j, total, args):
    (previous, highest, holes), (after, phi, a) = total, args
    phi[1 + j, a] = height = top(after[j, a])
    if j:
        phi[10 + j, a] = abs(int32(height - previous))
    return height, max(highest, height), int32(holes + height - pop(after[j, a]))


@inlined
def bertsekas(after, wells, phi, count):
    for a in range(count):
        a, zero = np.uint64(a), int32(0)
        _, phi[20, a], phi[21, a] = bertsekas_column((zero, zero, zero), (after, phi, a))


@over_columns
@inlined
def dt_column(j, total, args):
    (previous, across, up, holes, depth, rows, slopes), (after, wells, a) = total, args
    column, height = after[j, a], top(after[j, a])
    left, right = after[j - 1, a] if j else int32(WALL), after[j + 1, a] if j < 9 else int32(WALL)
    wells[j, a] = left & right & ~column
    covered = int32((shifted(1, height) - 1) & ~column)
    slope = min(max(int32(height - previous + 3), int32(0)), int32(6))
    return (
        height,
        int32(across + pop(column ^ right)),
        int32(up + pop(column ^ (2 * column + 1))),
        int32(holes + pop(covered)),
        int32(depth + pop(column & (column + 1))),
        int32(rows | covered),
        int32(slopes | shifted(1, slope)) if j else slopes,
    )


@over_columns
@inlined
def deepen_wells(j, total, args):
    (cells, left), (after, wells, a) = total, args
    well = wells[j, a]
    wells[j, a] = (well >> 1) & ~after[j, a]
    return int32(cells + pop(well)), int32(left | wells[j, a])


@inlined
def dt(after, wells, phi, count):
    zero, left = int32(0), int32(1)
    for a in range(count):
        a = np.uint64(a)
        start = zero, pop(after[0, a] ^ WALL), zero, zero, zero, zero, zero
        _, across, up, holes, depth, rows, slopes = dt_column(start, (after, wells, a))
        phi[2, a], phi[3, a], phi[4, a], phi[5, a], phi[6, a] = across, up, holes, 0, depth
        phi[7, a], phi[8, a] = pop(rows), pop(slopes & 0b111110)
    while left:
        left = zero
        for a in range(count):
            a = np.uint64(a)
            phi[5, a], left = deepen_wells((phi[5, a], left), (after, wells, a))


@inlined
def remove_rows(after, a, full):
    while full:
        row = top(full) - 1
        below = (1 << row) - 1
        for j in range(10):
            after[j, a] = (after[j, a] & below) | ((after[j, a] >> 1) & ~below)
        full = int32(full & below)


def fused(kind):
    """`games(w, keys, horizon)`: each game's lines and moves."""
    is_dt = kind == "dt"
    describe, first, size = (dt, 0, 9) if is_dt else (bertsekas, 1, 22)

    @numba.njit(error_model="numpy")
    def games(w, keys, horizon):
        out, w = np.zeros((2, len(keys))), w.copy()
        w[0] *= 0.5  # The landing height is kept doubled, as a whole number.
        columns, heights = stack(1, 5)[0].view(np.int32), stack(1, 5)[0].view(np.int32)
        after, wells = stack(10, 20).view(np.int32), stack(10, 20).view(np.int32)
        full, reach = stack(1, 20)[0].view(np.int32), stack(1, 20)[0].view(np.int32)
        phi, score = stack(22, 20).view(np.int32), stack(1, PADDED)[0]
        for game in range(len(keys)):
            columns[:], heights[:] = 0, 0
            for t in range(horizon):
                piece = np.uint64(7 * uniform(keys[game], t))
                count = (COUNTS[piece] + 7) & ~7
                for a in range(count):
                    a = np.uint64(a)
                    y = landing_row(int32(0), (heights, piece, a))
                    reach[a] = y + TALL[piece, a]
                    full[a] = put_piece(int32(-1), (columns, after, piece, a, y))
                    if is_dt:
                        phi[0, a], phi[1, a] = y + reach[a] - 1, 0
                for a in range(COUNTS[piece]):
                    if full[a]:
                        if is_dt:
                            for j in range(10):
                                phi[1, a] += pop(after[j, a] & ~columns[j] & full[a]) * pop(full[a])
                        remove_rows(after, a, full[a])
                describe(after, wells, phi, count)
                for a in range(count):
                    a, q = np.uint64(a), 0.0
                    for j in range(first, size):
                        q = fma(w[j], phi[j, a], q)
                    score[a] = q if reach[a] <= HEIGHT else -np.inf
                action, best = -1, -np.inf
                for a in range(COUNTS[piece]):
                    action, best = (a, score[a]) if score[a] > best else (action, best)
                out[1, game] += 1
                if action < 0:
                    break
                out[0, game] += pop(full[action])
                for j in range(10):
                    columns[j], heights[j] = after[j, action], top(after[j, action])
        return out

    return games


# Whole numbers, so that no rounding decides a tie. The first are those of DT-10, times 100.
WEIGHTS = {
    "dt": [-218, 242, -217, -331, 95, -222, -81, -965, 127, 0],
    "bertsekas": [0, *[0] * 10, *[-10] * 9, -10, -60],
}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_a_greedy_move_against_a_fused_loop(versus, record, full, kind):
    if kind == "dt" and not full:
        pytest.skip("it takes long to compile, so it needs --full")
    weights, games, domain = np.array(WEIGHTS[kind], float), fused(kind), lb.domains.tetris()
    policy = lb.Policy(lb.bases.tetris(kind), [*weights, 0, -1e9])
    count = 100 if full else 5
    keys = streams.keys(0, streams.Purpose.EVALUATION, count)
    scores = lb.evaluate(domain, policy, count)
    assert scores.returns.sum() > 20 * count
    np.testing.assert_array_equal([scores.returns, scores.steps], games(weights, keys, 10**6))
    ours, theirs = versus(
        lambda: lb.evaluate(domain, policy, count), lambda: games(weights, keys, 10**6), seconds=3
    )
    what = f'Time of a greedy move of Tetris over a fused Numba loop, with "{kind}" features'
    record(what, ours / theirs)
