"""The columns of `Samples` while they are collected."""

import numpy as np

from ..common import limits

Columns = dict[str, np.ndarray]


def join(chunks: list[Columns]) -> Columns:
    """Chunks of columns as one. They are emptied on the way, to spare the memory."""
    if len(chunks) == 1:
        return chunks[0]
    return {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in list(chunks[0])}


def check_samples(count: int) -> None:
    limits.check(count, limits.SAMPLES, "samples", "Lower the size or the horizon.")
