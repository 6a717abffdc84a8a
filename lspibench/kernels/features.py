"""Features and greedy actions of many states at once.

A narrow basis is unrolled, and vectorised across states. A wide one would take too long to
compile that way, so it is vectorised along its features.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..core.basis import Basis
from ..jit import kernel, packs
from ..jit.primitives import UNROLL, each_lane, fma, from_bits, load, table, to_bits
from ..plugins import checks

LANES = 128
PITCH = LANES + 8  # Rows a power of two apart would compete for the same cache sets.
_NEVER = -1e300  # Finite, so that a Q that is not finite always means faulty features.
Choose = Callable[[tuple[float, ...], np.ndarray], tuple[int, float]]


def contrasts(weights: np.ndarray, allowed: np.ndarray, basis: Basis) -> np.ndarray:
    """Weights as `choose` reads them: a padded row per action, then an offset per action.

    Only differences between actions matter, so action 0's Q need not be computed. Scaling by a
    power of two is exact, and keeps the weights of a diverged fit from overflowing.
    """
    n_actions, pitch = len(allowed), packs.padded(basis.size)
    scaled = np.ldexp(weights, -math.frexp(np.abs(weights).max())[1])
    flat = packs.zeros(n_actions * (pitch + 1))
    rows = flat[:-n_actions].reshape(n_actions, pitch)
    rows[:, : basis.size] = scaled if basis.n_actions else scaled - scaled[0]
    flat[-n_actions:] = np.where(allowed, 0.0, _NEVER)
    return flat


def _make_fill(basis: Basis) -> Callable[..., None]:
    features, size = basis.features, basis.size
    doubted = 0 if basis.recipe else size

    def of_state(state: tuple[float, ...], action: int, out: np.ndarray) -> None:
        features(state, out)

    write = features if basis.n_actions else of_state

    def fill(state: tuple[float, ...], action: int, out: np.ndarray) -> None:
        for j in range(doubted):  # Shows up a feature that a plug-in leaves unwritten.
            out[j] = math.nan
        write(state, action, out[:size])

    return fill


def make_choose(basis: Basis, n_actions: int) -> Choose:
    """`choose(state, contrasts)`: the greedy action, and a number that is finite if phi is."""
    fill, size, general = _make_fill(basis), basis.size, bool(basis.n_actions)
    pitch = packs.padded(size)

    def narrow(w: np.ndarray, row: int, phi: np.ndarray, q: float) -> float:
        for j in range(size):
            q = fma(w[row + j], phi[j], q)
        return q

    def wide(w: np.ndarray, row: int, phi: np.ndarray, q: float) -> float:
        a = b = c = d = packs.splat(0.0)  # Four sums in rotation hide each other's latency.
        for j in range(0, pitch, packs.WIDTH):
            a, b, c, d = b, c, d, packs.fma(packs.load(w, row + j), packs.load(phi, j), a)
        return q + packs.total((a + b) + (c + d))

    dot = narrow if size <= UNROLL else wide

    def choose(state: tuple[float, ...], w: np.ndarray) -> tuple[int, float]:
        phi = table(1, pitch)[0]
        for j in range(size, pitch):
            phi[j] = 0.0
        fill(state, 0, phi)
        best = dot(w, 0, phi, w[n_actions * pitch]) if general else w[n_actions * pitch]
        action, check = 0, best
        for a in range(1, n_actions):
            if general:
                fill(state, a, phi)
            q = dot(w, a * pitch, phi, w[n_actions * pitch + a])
            check = check + q if general else q
            best, action = (q, a) if q > best else (best, action)
        return action, check

    return choose


def _make_gather(dimension: int) -> Callable[..., int]:
    def gather(z: np.ndarray, states: np.ndarray, rows: np.ndarray, base: int) -> int:
        """Put the next rows of `states` in lanes. Spare lanes repeat the last."""
        count = min(LANES, rows.size - base)
        for i in range(LANES):
            row = np.uint64(rows[base + min(i, count - 1)])  # Unsigned: never from the end.
            for d in range(dimension):
                z[d, i] = states[row, d]
        return count

    return gather


def _make_features(basis: Basis, dimension: int) -> Callable[..., int]:
    fill, gather, size = _make_fill(basis), _make_gather(dimension), basis.size
    ACTION, CHECK, PHI = range(dimension, dimension + 3)
    height = PHI + size

    def lane(i: int, z: np.ndarray) -> None:
        phi, check = table(1, size)[0], 0.0
        fill(load(z[:, i], dimension), to_bits(z[ACTION, i]), phi)
        for j in range(size):
            z[PHI + j, i] = phi[j]
            check += phi[j]
        z[CHECK, i] = check

    def narrow(states: np.ndarray, actions: np.ndarray, rows: np.ndarray, out: np.ndarray) -> int:
        z = table(height, PITCH)
        for base in range(0, rows.size, LANES):
            count = gather(z, states, rows, base)
            for i in range(LANES):
                z[ACTION, i] = from_bits(actions[base + min(i, count - 1)])
            each_lane(lane, count, (z,))
            for i in range(count):
                if not math.isfinite(z[CHECK, i]):
                    return int(rows[base + i])
                for j in range(size):
                    out[np.uint64(base + i), j] = z[PHI + j, i]
        return -1

    def wide(states: np.ndarray, actions: np.ndarray, rows: np.ndarray, out: np.ndarray) -> int:
        for i in range(rows.size):
            fill(load(states[rows[i]], dimension), actions[i], out[i])
            check = packs.splat(0.0)
            for j in range(0, size, packs.WIDTH):
                check += packs.load(out[i], j)
            if not math.isfinite(packs.total(check)):
                return int(rows[i])
        return -1

    return narrow if size <= UNROLL else wide


def _make_greedy(basis: Basis, dimension: int, n_actions: int) -> Callable[..., int]:
    choose, gather = make_choose(basis, n_actions), _make_gather(dimension)
    ACTION, CHECK, height = range(dimension, dimension + 3)

    def lane(i: int, z: np.ndarray, w: np.ndarray) -> None:
        action, z[CHECK, i] = choose(load(z[:, i], dimension), w)
        z[ACTION, i] = from_bits(action)

    def greedy(states: np.ndarray, rows: np.ndarray, w: np.ndarray, out: np.ndarray) -> int:
        z = table(height, PITCH)
        for base in range(0, rows.size, LANES):
            count = gather(z, states, rows, base)
            each_lane(lane, count, (z, w))
            for i in range(count):
                if not math.isfinite(z[CHECK, i]):
                    return int(rows[base + i])
                out[rows[base + i]] = to_bits(z[ACTION, i])
        return -1

    return greedy


class FeatureMap:
    """A basis, tried on a few of `states` and compiled for states like it."""

    def __init__(self, basis: Basis, states: np.ndarray, n_actions: int = 1) -> None:
        self.basis, self.pitch = basis, packs.padded(basis.size)
        self._features = kernel(_make_features(basis, states.shape[1]))
        self._greedy = kernel(_make_greedy(basis, states.shape[1], n_actions))
        for row in sorted({0, len(states) // 2, len(states) - 1}):
            state = tuple(states[row].tolist())
            for action, python in enumerate(basis.check(state)):
                compiled = self(states, np.array([action]), np.array([row]))[0, : basis.size]
                checks.check_agreement(basis.features, state, python, compiled)

    def __call__(
        self, states: np.ndarray, actions: np.ndarray, rows: Any = None, out: Any = None
    ) -> np.ndarray:
        """phi of `states[rows]` with one of `actions` each, in rows padded to whole packs."""
        rows = np.arange(len(states)) if rows is None else rows
        out = packs.zeros(len(rows), self.pitch) if out is None else out[: len(rows)]
        self._run(self._features, states, actions.astype(np.int64), rows, out)
        return out

    def greedy(self, states: np.ndarray, w: np.ndarray, rows: Any = None) -> np.ndarray:
        """The action of each of `states` under the `contrasts` w, or -1 if it is not in `rows`."""
        out = np.full(len(states), -1, np.int16)
        self._run(self._greedy, states, np.arange(len(states)) if rows is None else rows, w, out)
        return out

    def _run(self, compiled: Callable[..., int], states: np.ndarray, *args: Any) -> None:
        if (row := compiled(states, *args)) >= 0:
            state = tuple(states[row].tolist())
            self.basis.check(state)
            raise InputError(f"The features of the state {state} are too large to add up.")
