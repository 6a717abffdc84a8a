"""Choosing an action: greedily, by a user's rule, or at random.

A function `choose(state, w, p, legal)` gives an action, and a number that is finite unless
something is at fault. `w` holds the `packed_weights` or a rule's flat `parameters`, and `p` those
of the basis. `legal` has a flag for each action, and is read only if the function is `masked`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..core.forms import Form
from ..jit import kernel, packs
from ..jit.primitives import UNROLL, fma, table
from ..plugins.parameters import bound_to
from .features import FeatureMap, make_fill_together
from .forms import make_spell
from .lanes import in_lanes
from .passing import passing
from .rows import UNTRIED
from .values import best_of_q

Choose = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], tuple[int, float]]
# `choose_all(states, w, legal, rows, explain)` gives the action in each of `states[rows]`. It calls
# `explain(state, legal)` to raise the error for a state whose choice is at fault.
Choices = Callable[..., np.ndarray]
_NO_FLAGS = np.empty((0, 0), bool)
# Packed weights are at most 2 to this power. That leaves room both for huge features and for tiny
# weights.
_LARGEST_EXPONENT = 256


def packed_weights(weights: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Weights as `make_greedy` reads them: a padded row per block, then an offset per action.

    With many actions and few features, a padded row per feature follows. Weights are scaled by a
    power of two, which is exact, so that a diverged fit does not overflow. Both arguments may have
    a first axis of policies.
    """
    (*policies, blocks, size), n_actions = weights.shape, np.shape(allowed)[-1]
    if blocks not in (1, n_actions):
        raise InputError(f"allowed must cover the {blocks} actions.")
    offsets, columns = blocks * packs.padded(size), packs.padded(n_actions)
    transposed = size * columns if _has_many_actions(blocks, size) else 0
    w = packs.zeros(*policies, offsets + columns + transposed)
    if max(weights.max(), -weights.min()) >= 2.0**_LARGEST_EXPONENT:
        exponents = np.frexp(np.abs(weights).max(axis=(-2, -1), keepdims=True))[1]
        weights = np.ldexp(weights, np.minimum(_LARGEST_EXPONENT - exponents, 0))
    w[..., :offsets].reshape(*policies, blocks, -1)[..., :size] = weights
    w[..., offsets : offsets + n_actions] = np.where(allowed, 0.0, UNTRIED)
    if transposed:
        w[..., -transposed:].reshape(*policies, size, -1)[..., :blocks] = weights.swapaxes(-2, -1)
    return w


def _has_many_actions(blocks: int, size: int) -> bool:
    """Whether the loop over features is unrolled, while that over actions is too long to be."""
    return size <= UNROLL < blocks


def make_is_legal(masked: bool) -> Callable[[np.ndarray, int], bool]:
    def flagged(legal: np.ndarray, action: int) -> bool:
        return bool(legal[action])

    def always(legal: np.ndarray, action: int) -> bool:
        return True

    return flagged if masked else always


def make_greedy(features: FeatureMap, n_actions: int, masked: bool) -> Choose:
    """The legal action of the largest Q under the weights w. A tie goes to the lowest."""
    basis, fill, is_legal = features.basis, features.fill, make_is_legal(masked)
    size, active, general = basis.size, basis.active or 0, bool(basis.n_actions)
    if basis.together or (not (general or active) and _has_many_actions(n_actions, size)):
        return _make_greedy_in_packs(features, n_actions, masked)
    pitch, filled = features.pitch, 2 * active or size
    stride = 0 if general else packs.padded(size)
    offsets = (1 if general else n_actions) * packs.padded(size)

    def narrow(w: np.ndarray, row: int, phi: np.ndarray, q: float) -> float:
        for j in range(size):
            q = fma(w[row + j], phi[j], q)
        return q

    def wide(w: np.ndarray, row: int, phi: np.ndarray, q: float) -> float:
        a = b = c = d = packs.splat(0.0)  # Four sums in rotation hide each other's latency.
        for j in range(0, pitch, packs.WIDTH):
            a, b, c, d = b, c, d, packs.fma(packs.load(w, row + j), packs.load(phi, j), a)
        return q + packs.total((a + b) + (c + d))

    def sparse(w: np.ndarray, row: int, phi: np.ndarray, q: float) -> float:
        for k in range(active):
            q = fma(packs.item(w, row + int(phi[active + k])), phi[k], q)
        return q

    dot = sparse if active else narrow if size <= UNROLL else wide
    # A branch would keep the lanes from running side by side. But a general basis may be undefined
    # for an illegal action.
    values_all = dot is narrow and not general

    def greedy(state: np.ndarray, w: np.ndarray, p: Any, legal: np.ndarray) -> tuple[int, float]:
        phi = table(1, pitch)[0]
        for j in range(filled, pitch):
            phi[j] = 0.0
        best, action, check = -math.inf, 0, 0.0
        if not general:
            fill(state, 0, phi, p)
        for a in range(n_actions):
            if values_all or is_legal(legal, a):
                if general:
                    fill(state, a, phi, p)
                q = dot(w, a * stride, phi, w[offsets + a])
                check = check + q if general else q
                best, action = (q, a) if (q > best) & is_legal(legal, a) else (best, action)
        return action, check

    return greedy


def _make_greedy_in_packs(features: FeatureMap, n_actions: int, masked: bool) -> Choose:
    """The same with an action in each place of a pack.

    Either the features of all actions are written together, or their weights lie side by side.
    """
    basis, is_legal = features.basis, make_is_legal(masked)
    together, size, columns = basis.together, basis.size, packs.padded(n_actions)
    offsets = (1 if together else n_actions) * packs.padded(size)
    height, width = (size, columns) if together else (1, size)
    fill_one, numbers = features.fill, np.arange(float(columns))

    def fill_state(state: np.ndarray, wanted: np.ndarray, phi: np.ndarray, p: Any) -> None:
        fill_one(state, 0, phi[0], p)

    fill = make_fill_together(basis, features.form, features.dimension) if together else fill_state

    def greedy(state: np.ndarray, w: np.ndarray, p: Any, legal: np.ndarray) -> tuple[int, float]:
        wanted, phi = table(1, columns)[0], table(height, width)
        for a in range(columns):
            wanted[a] = a < n_actions and is_legal(legal, a)
        fill(state, wanted, phi, p)
        best, actions, check = packs.splat(-math.inf), packs.splat(0.0), packs.splat(0.0)
        for first in range(0, len(wanted), packs.WIDTH):
            flags = packs.load(wanted, first)
            if not masked or packs.largest(flags) > 0:
                q = packs.load(w, offsets + first)
                for j in range(size):
                    if together:
                        q = packs.fma(w[j], packs.load(phi, j * columns + first), q)
                    else:
                        weights = packs.load(w, offsets + (1 + j) * columns + first)
                        q = packs.fma(weights, phi[0, j], q)
                check += packs.select_less(0.0, flags, q, 0.0)
                q = packs.select_less(0.0, flags, q, -math.inf)
                actions = packs.select_less(best, q, packs.load(numbers, first), actions)
                best = packs.maximum(q, best)
        tied = packs.select_less(best, packs.largest(best), float(n_actions), actions)
        return int(-packs.largest(-tied)), packs.total(check)

    return greedy


def make_follow(
    rule: Callable[[Any], int], form: Form, dimension: int, n_actions: int, masked: bool
) -> Choose:
    """The action of a user's `rule(state)`. It is at fault if that is not a legal action."""
    spell, is_legal = make_spell(form, dimension), make_is_legal(masked)
    own = passing(rule, 1, bound_to(rule))

    def follow(state: np.ndarray, w: np.ndarray, p: Any, legal: np.ndarray) -> tuple[int, float]:
        chosen = own(spell(state, table(1, dimension)[0]), w)
        action = int(chosen) if (chosen >= 0) & (chosen < n_actions) else 0
        return action, 0.0 if (action == chosen) & is_legal(legal, action) else math.nan

    return follow


def no_choice(state: np.ndarray, w: np.ndarray, p: Any, legal: np.ndarray) -> tuple[int, float]:
    """For a policy whose every action is random."""
    return 0, 0.0


def make_pick(n_actions: int, masked: bool) -> Callable[[float, np.ndarray], tuple[int, int]]:
    """`pick(u, legal)`: a legal action drawn uniformly by u in [0, 1), and how many there are."""

    def among_all(u: float, legal: np.ndarray) -> tuple[int, int]:
        return int(n_actions * u), n_actions

    def among_legal(u: float, legal: np.ndarray) -> tuple[int, int]:
        count = 0
        for a in range(n_actions):
            count += 1 if legal[a] else 0
        skipped, seen, action = int(count * u), 0, 0
        for a in range(n_actions):
            action = a if seen <= skipped else action
            seen += 1 if legal[a] else 0
        return action, count

    return among_legal if masked else among_all


def choices(choose: Choose, dimension: int, n_flags: int, p: np.ndarray) -> Choices:
    """`choose` for many states. `n_flags` is the number of actions, or 0 if all are legal."""

    def fill(state: np.ndarray, row: int, out: np.ndarray, shared: Any) -> None:
        # The flags are copied to floats, as rollouts hold them, so that both kernels share one
        # compiled `choose`.
        (w, p, legal), flags = shared, table(1, n_flags)[0]
        for a in range(n_flags):
            flags[a] = legal[np.uint64(row), a]
        action, check = choose(state, w, p, flags)
        out[0] = fma(0.0, check, float(np.int32(action)))  # AVX2 cannot convert wider integers.

    run = kernel(in_lanes(fill, dimension, 1, n_flags > 0))

    def choose_all(states: Any, w: np.ndarray, legal: Any, rows: Any, explain: Any) -> np.ndarray:
        found, flags = np.empty((len(rows), 1), np.int16), _NO_FLAGS if legal is None else legal
        if (faulty := run(states, rows, rows, (w, p, flags), found)) >= 0:
            explain(states[rows[faulty]], None if legal is None else legal[rows[faulty]])
        return found[:, 0]

    return choose_all


def greedy_choices(features: FeatureMap, n_actions: int, masked: bool) -> Callable[..., np.ndarray]:
    """`greedy(states, w, legal, rows)`: the action in each state, or -1 if it is not in `rows`."""
    size, blocks = features.basis.size, 1 if features.basis.n_actions else n_actions

    def explain(state: np.ndarray, legal: np.ndarray | None) -> None:
        features.explain_failure(state, legal_actions(legal, n_actions))

    def make() -> Choices:
        choose, n_flags = make_greedy(features, n_actions, masked), n_actions if masked else 0
        return choices(choose, features.dimension, n_flags, features.parameters)

    def with_numpy(states: np.ndarray, w: np.ndarray, legal: Any, rows: Any, _: Any) -> np.ndarray:
        weights, offsets = np.split(w, [blocks * packs.padded(size)])
        weights, allowed = weights.reshape(blocks, -1)[:, :size], offsets[:n_actions] == 0
        flags = None if legal is None else legal[rows]
        return best_of_q(features, states, rows, weights, allowed, flags)[0].astype(np.int16)

    key, compiled = (n_actions, masked), features.compiled
    choose_all = features.memo.get(key, features.code, make) if compiled else with_numpy

    def greedy(states: np.ndarray, w: np.ndarray, legal: Any, rows: Any = None) -> np.ndarray:
        if rows is None:
            return choose_all(states, w, legal, np.arange(len(states)), explain)
        actions = np.full(len(states), -1, np.int16)
        actions[rows] = choose_all(states, w, legal, rows, explain)
        return actions

    return greedy


def legal_actions(legal: np.ndarray | None, n_actions: int) -> list[int]:
    """The actions of one state's flags. Without flags, all are legal."""
    return list(range(n_actions)) if legal is None else np.flatnonzero(legal).tolist()


def some_actions(count: int, n_actions: int, legal: np.ndarray | None) -> np.ndarray:
    """A legal action for each of `count` states, on which to try a basis."""
    return np.arange(count) % n_actions if legal is None else legal.argmax(axis=1)
