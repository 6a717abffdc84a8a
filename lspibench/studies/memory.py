"""Roughly how much memory a control cell needs."""

from typing import Any

from ..bases.basis import Basis
from ..common import limits
from ..kernels.features import row_width
from ..learners.design import STORED_NUMBERS, is_sparse
from ..learners.traits import traits
from ..plugins.components import Component
from .sources import Sampling


def of_cell(
    domain: Any, basis: Basis | None, learner: Component, sampling: Sampling, size: int
) -> int:
    """The bytes of a cell's samples, and of what its learner makes of them."""
    n_actions = domain.n_actions if domain else sampling.logged.n_actions
    dimension = len(domain.state_names) if domain else sampling.logged.states.shape[1]
    per_sample, fixed, dense = 4 * dimension + 8, 0, 0
    if basis:
        weights = basis.blocks(n_actions) * basis.size
        sparse = is_sparse(basis, n_actions)
        fixed = 16 * weights if sparse else 8 * weights**2
        if traits(learner.function).stores_features:
            per_sample += row_width(basis) * (basis.n_actions or 1)
        elif sparse:
            per_sample += row_width(basis)
        else:
            dense = row_width(basis)
    samples = min(sampling.most(size), limits.SAMPLES)
    if 8 * samples * per_sample > 2**30:  # Episodes may end early, so estimate their length.
        samples = min(samples, sampling.likely(domain, size))
    stored = 2 * min(samples * dense, STORED_NUMBERS)  # Of the states and the next states.
    return 8 * (samples * per_sample + stored + fixed)
