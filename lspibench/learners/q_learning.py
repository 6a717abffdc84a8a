"""Linear Q-learning, with and without experience replay (Lagoudakis and Parr 2003, 9.2)."""

from collections.abc import Sequence

import numpy as np

from ..bases.basis import Basis
from ..common.arguments import Positive, Share, Unchecked, checked
from ..common.errors import InputError
from ..core.masks import masked
from ..core.samples import Samples
from ..jit import packs, vector_width
from ..kernels.replay import Fits, is_narrow, replay_pass
from ..policies.policy import Policy
from ..policies.provenance import Provenance
from .design import Design, check_arguments, check_episodic
from .iteration import Iterates, Iterations
from .stored import Stored
from .traits import Traits

_JOINED = 16


def on_prefixes(
    sample_sets: Sequence[Samples],
    basis: Basis,
    discount: float,
    passes: int,
    first_step: float,
    last_step: float,
    normalise: bool,
) -> list[Policy]:
    """`q_learning` on each set of samples, of which each is a prefix of the one before."""
    for samples in sample_sets:
        check_arguments(samples, basis)
        check_episodic(samples, discount)
    whole = Design(sample_sets[0], basis)
    if whole.samples.weights is not None:
        raise InputError("q_learning takes no weights on samples. Use lspi or fitted_q.")
    designs = [whole, *(Design(each, basis, features=whole.features) for each in sample_sets[1:])]
    stored, lengths = whole.store(), [len(samples) for samples in sample_sets]
    gains = _normalising_gains(stored, basis, lengths) if normalise else [1.0] * len(designs)
    width, steps = (
        vector_width() if is_narrow(basis, whole.samples.n_actions) else 1,
        (first_step, last_step),
    )
    policies: list[Policy] = []
    for first in range(0, len(designs), width):
        group = slice(first, first + width)
        policies += _replay(designs[group], stored, gains[group], discount, passes, steps)
    for policy, samples in zip(policies, sample_sets, strict=True):
        policy.learnt_from = Provenance.of(samples)
    return policies


@Traits(stores_features=True, on_prefixes=on_prefixes)
@checked
def q_learning(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis],
    discount: Share,
    passes: Iterations = 1,
    first_step: Positive = 0.5,
    last_step: Positive = 0.01,
    normalise: bool = False,
) -> Policy:
    """Q-learning from zero weights, through the samples in order. More `passes` are replay.

    Parameters
    ----------
    samples, basis, discount
        As in `lspi`.
    passes
        Each counts as an iteration. A fit that makes them all is `capped`, unless its Q is far
        beyond any return.
    first_step, last_step
        The step size falls as 1 / (n0 + t) from the first to the last, over all the passes.
    normalise
        Divide each feature by its largest magnitude while learning.
    """
    return on_prefixes([samples], basis, discount, passes, first_step, last_step, normalise)[0]


def _replay(
    designs: Sequence[Design],
    stored: Stored,
    gains: Sequence[np.ndarray | float],
    discount: float,
    passes: int,
    steps: tuple[float, float],
) -> list[Policy]:
    """One fit, or several side by side, each in one place of a vector register."""
    samples, basis, (first_step, last_step) = designs[0].samples, designs[0].basis, steps
    count, places = len(samples), 1 if len(designs) == 1 else vector_width()
    legal = np.empty((count, 0), bool) if samples.next_legal is None else samples.next_legal
    outcomes = samples.actions, samples.rewards, legal
    legs = [
        (replay_pass(basis, samples.n_actions, bool(legal.size), places, width), first, end)
        for width, first, end in _legs([len(design.samples) for design in designs], places)
    ]
    fits = _blank(designs[0], places)
    for place, design in enumerate(designs):
        # A known weight starts at its value, and a step size of 0 keeps it there.
        fits.weights[:, : basis.size, place] = design.known
        fits.gains[: basis.size, place] = gains[place] * design.free[: basis.size]
        fits.offsets[:, place] = masked(np.zeros(samples.n_actions), design.allowed)
        fits.lengths[place] = len(design.samples)
    fits.slowing[:] = (1 / last_step - 1 / first_step) / np.maximum(passes * fits.lengths - 1, 1)
    iterates = [Iterates(design, design.known) for design in designs]
    for done in range(passes):
        if not (running := np.flatnonzero(fits.lengths)).size:
            break
        fits.start[:] = 1 / first_step + fits.slowing * done * fits.lengths
        for run, first, end in legs:
            run(fits, stored, outcomes, discount, first, end)
        finite = np.isfinite(fits.weights[:, : basis.size]).all(axis=(0, 1))
        fits.lengths[~finite] = 0
        for place in running[finite[running]]:
            iterates[place].add(fits.weights[:, : basis.size, place].copy())
    return [
        fit.policy(design, discount, fit.status_at_cap(design, discount) if length else "diverged")
        for fit, design, length in zip(iterates, designs, fits.lengths, strict=False)
    ]


def _legs(lengths: Sequence[int], places: int) -> list[tuple[int, int, int]]:
    """The parts of a pass, each as the number of fits that it updates and its range of samples.

    `lengths` are in falling order. Once the shorter half of the fits has run out of samples, the
    rest of the pass uses vectors of half the width.
    """
    half = max(places // 2, 1)
    middle = lengths[half] if half < len(lengths) else 0
    legs = (places, 0, middle), (half, middle, lengths[0])
    return [(width, first, end) for width, first, end in legs if first < end]


def _blank(design: Design, places: int) -> Fits:
    blocks, pitch = design.shape[0], packs.padded(design.basis.size)
    return Fits(
        weights=packs.zeros(blocks, pitch, places),
        gains=packs.zeros(pitch, places),
        offsets=packs.zeros(design.samples.n_actions, places),
        lengths=np.zeros(places),
        start=np.zeros(places),
        slowing=np.zeros(places),
    )


def _normalising_gains(stored: Stored, basis: Basis, lengths: Sequence[int]) -> list[np.ndarray]:
    """For each prefix, the factors of the step size that stand in for normalised features.

    Dividing a feature by its largest magnitude m changes Q as dividing its step size by m**2 does.
    """
    largest, seen, gains = np.zeros(basis.size), 0, []
    for length in reversed(lengths):
        end = max(stored.here[length - 1], stored.there[length - 1]) + (basis.n_actions or 1)
        rows, seen = stored.table[seen:end], end
        if basis.active:
            columns = rows[:, basis.active : 2 * basis.active].astype(np.int32)
            np.maximum.at(largest, columns, np.abs(rows[:, : basis.active]))
        else:
            largest = np.maximum(largest, _magnitudes(rows)[: basis.size])
        scale = np.where(largest == 0, 1.0, largest)
        if (extreme := np.abs(np.log10(scale)) > 150).any():
            raise InputError(
                f"Feature {extreme.argmax()} reaches {scale[extreme][0]:.1e} at most, which is too "
                "extreme to normalise. Rescale it in the basis."
            )
        gains.append(1 / scale**2)
    return gains[::-1]


def _magnitudes(rows: np.ndarray) -> np.ndarray:
    """The largest of each column. NumPy is slow with short rows, so they are joined end to end."""
    rest, pitch = len(rows) % _JOINED, rows.shape[1]
    joined = rows[rest:].reshape(-1, _JOINED * pitch)
    ends = np.append(joined.max(axis=0, initial=0), joined.min(axis=0, initial=0))
    return np.abs(np.vstack([ends.reshape(-1, pitch), rows[:rest]])).max(axis=0)
