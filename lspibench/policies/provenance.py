"""Which log a policy was learnt from. On that log it looks better than it is."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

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
        runs, changes = _run_hashes(rows), np.cumsum(np.diff(rows, prepend=rows[0]) != 0)
        varied = runs[changes[_RUN - 1 :] - changes[: len(runs)] >= _VARIED]
        marks = varied[:: 1 + len(varied) // _MARKS]
        return cls(digest=_digest(samples, rows), marks=[f"{mark:x}" for mark in marks])

    def is_of(self, samples: Samples) -> bool:
        return self.digest == _digest(samples, _row_hashes(samples))

    def overlaps(self, samples: Samples) -> bool:
        runs = _run_hashes(_row_hashes(samples))
        marks = [int(mark, 16) for mark in self.marks]
        return self.is_of(samples) or bool(np.isin(runs, np.array(marks, np.uint64)).any())


def _row_hashes(samples: Samples) -> np.ndarray:
    """They do not depend on the order of the state's variables, nor on that of the actions."""
    from pandas.util import hash_array

    states = hash_array(samples.states.ravel() + 0.0).reshape(len(samples), -1).sum(axis=1)
    actions = hash_array(np.array([*map(str, samples.action_labels)], object))[samples.actions]
    return hash_array(hash_array(states + actions) + hash_array(samples.rewards + 0.0))


def _digest(samples: Samples, rows: np.ndarray) -> str:
    """It covers the ends and the weights too, since the values depend on them."""
    factors = samples.counts().view(np.uint64) + (1 + samples.terminated).astype(np.uint64)
    return f"{(rows * factors).sum():x}"


def _run_hashes(rows: np.ndarray) -> np.ndarray:
    """The polynomial hash of every run of consecutive rows, in arithmetic that wraps round."""
    count = max(len(rows) - _RUN + 1, 0)
    powers = np.cumprod(np.full(len(rows), _BASE, np.uint64))
    inverses = np.cumprod(np.full(count, pow(_BASE, -1, 2**64), np.uint64))
    sums = np.append(np.uint64(0), np.cumsum(rows * powers))
    return (sums[_RUN:] - sums[:count]) * inverses
