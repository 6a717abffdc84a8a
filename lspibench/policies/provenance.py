"""Which log a policy was learnt from. On that log it looks better than it is."""

import zlib
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ..common.streams import mix
from ..core.samples import Samples

_MARKS, _RUN = 16, 100  # So many runs of so many rows are remembered.
_VARIED = 20  # Another log may share a run by chance if its rows change less often than this.
_BASE = 0x9E37_79B9_7F4A_7C15  # Any odd number has an inverse modulo 2**64.


class Provenance(BaseModel):
    """Hashes of a log's rows.

    Attributes
    ----------
    digest : of all rows, in any order
    marks : of some runs of rows, which identify a log that holds a part of it or has grown since
    values : what `fit` found the policy to be worth, by episodes that it had not learnt from
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    digest: str
    marks: list[Annotated[str, Field(pattern="^[0-9a-f]{1,16}$")]]
    values: dict[str, Any] = {}

    @classmethod
    def of(cls, samples: Samples) -> Self:
        rows = _row_hashes(samples)
        changes = np.cumsum(np.diff(rows, prepend=rows[0]) != 0)
        ends = changes[_RUN - 1 :]
        varied = np.flatnonzero(ends - changes[: len(ends)] >= _VARIED)
        starts = varied[:: 1 + len(varied) // _MARKS]
        marks = _run_hashes(rows[starts[:, None] + np.arange(_RUN)].ravel())[::_RUN]
        return cls(digest=f"{rows.sum():x}", marks=[f"{mark:x}" for mark in marks])

    def overlaps(self, samples: Samples) -> bool:
        """Whether `samples` are that log in any order, or share one of its marked runs of rows."""
        rows = _row_hashes(samples)
        marks = np.array([int(mark, 16) for mark in self.marks], np.uint64)
        return self.digest == f"{rows.sum():x}" or bool(np.isin(_run_hashes(rows), marks).any())


def _row_hashes(samples: Samples) -> np.ndarray:
    """A hash of each row, which depends on the order of neither its variables nor the actions.

    Every fit pays for this, so a state's bits are only added up. The top bit of the sum is dropped,
    so that -0.0 counts as 0.0.
    """
    names = [zlib.crc32(str(label).encode()) for label in samples.action_labels]
    states = np.einsum("sv->s", samples.states.view(np.uint64)) << np.uint64(1)
    pairs = mix(states, np.array(names, np.uint64)[samples.actions])
    hashes: np.ndarray = mix(pairs, (samples.rewards + 0.0).view(np.uint64))
    return hashes


def _run_hashes(rows: np.ndarray) -> np.ndarray:
    """The polynomial hash of every run of consecutive rows, in arithmetic that wraps round."""
    count = max(len(rows) - _RUN + 1, 0)
    powers = np.cumprod(np.full(len(rows), _BASE, np.uint64))
    inverses = np.cumprod(np.full(count, pow(_BASE, -1, 2**64), np.uint64))
    sums = np.append(np.uint64(0), np.cumsum(rows * powers))
    return (sums[_RUN:] - sums[:count]) * inverses
