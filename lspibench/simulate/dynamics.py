"""A domain's functions as kernels call them: on rows of floats, whatever the form of its states.

Each gives a number that is finite unless the domain is at fault. `p` is the domain's flat
`parameters`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.streams import uniform
from ..domains.domain import Domain, between
from ..jit.primitives import load, store, table
from ..kernels.forms import make_keep, make_spell
from ..kernels.passing import passing
from .noise import BOX, make_noise


def make_begin(domain: Domain, start: str) -> Callable[..., None]:
    """`begin(key, box, out, p)` writes the first state, for one of `collect`'s kinds of `start`."""
    dimension, whole = len(domain.state_names), domain.form.whole
    reset = passing(domain.reset_for(start == "sampling"), 1, domain.parameters)
    noise, keep = make_noise(domain.draws), make_keep(domain.form, dimension)

    def from_reset(key: np.uint64, box: np.ndarray, out: np.ndarray, p: np.ndarray) -> None:
        keep(out, reset(noise(key, 0, 0), p))

    def from_box(key: np.uint64, box: np.ndarray, out: np.ndarray, p: np.ndarray) -> None:
        for d in range(dimension):
            low, high, u = box[d, 0], box[d, 1], uniform(key, BOX + d)
            out[d] = low + np.floor((high - low + 1) * u) if whole else between(low, high, u)

    return from_box if start == "box" else from_reset


def make_step(domain: Domain) -> Callable[..., tuple[float, bool, float]]:
    """`step(state, action, u, out, p)` writes the next state. It gives (reward, ended, check)."""
    own, dimension = passing(domain.step, 3, domain.parameters), len(domain.state_names)
    spell, keep = make_spell(domain.form, dimension), make_keep(domain.form, dimension)

    def step(
        state: np.ndarray, action: int, u: Any, out: np.ndarray, p: np.ndarray
    ) -> tuple[float, bool, float]:
        following, reward, terminated = own(spell(state, table(1, dimension)[0]), action, u, p)
        keep(out, following)
        check = float(reward)
        for d in range(dimension):
            check += out[d]
        return float(reward), bool(terminated), check

    return step


def make_mask(domain: Domain) -> Callable[..., float]:
    """`mask(state, out, p)` writes a flag for each action, if the legal ones vary."""
    legal = passing(domain.legal, 2, domain.parameters)
    n_actions, dimension = domain.n_actions, len(domain.state_names)
    spell = make_spell(domain.form, dimension)

    def unmasked(state: np.ndarray, out: np.ndarray, p: np.ndarray) -> float:
        # The caller adds this to its check. LLVM drops an addition of -0.0, which changes no
        # number, but must keep one of 0.0.
        return -0.0

    def mask(state: np.ndarray, out: np.ndarray, p: np.ndarray) -> float:
        given, some = spell(state, table(1, dimension)[0]), False
        for action in range(n_actions):
            flag = bool(legal(given, action, p))
            out[action], some = flag, some | flag
        return 0.0 if some else math.nan

    return mask if domain.masked else unmasked


def make_track(domain: Domain) -> Callable[..., float]:
    """`track(tracked, state, t, p)` updates `tracked`, unless that would make a NaN."""
    own = passing(domain.track, 3, domain.parameters)
    count, dimension = len(domain.tracked), len(domain.state_names)
    spell, numbers = make_spell(domain.form, dimension), ~np.isnan(domain.tracked)
    checked = 0 if domain.built_in else count

    def track(tracked: np.ndarray, state: np.ndarray, t: float, p: np.ndarray) -> float:
        old, row, sound = load(tracked, count), table(1, count)[0], True
        store(row, own(old, spell(state, table(1, dimension)[0]), t, p))
        for k in range(checked):
            sound &= not (numbers[k] and math.isnan(row[k]))
        # Adding zero keeps LLVM from making masked stores, which are slow on AMD's AVX2 processors.
        for k in range(count):
            tracked[k] = (row[k] if sound else tracked[k]) + 0.0
        return -0.0 if sound else math.nan

    return track
