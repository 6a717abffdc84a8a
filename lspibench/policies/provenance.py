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
    digest : of all rows, in any order, or empty if only the marks were taken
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

    @classmethod
    def in_brief(cls, samples: Samples) -> Self:
        """The marks alone of a long log, whose cost does not grow with its length."""
        if len(samples) <= _MARKS * _RUN:
            return cls.of(samples)
        starts = np.linspace(0, len(samples) - _RUN, _MARKS, dtype=int)
        rows = _row_hashes(samples, (starts[:, None] + np.arange(_RUN)).ravel())
        changes = np.count_nonzero(np.diff(rows.reshape(_MARKS, _RUN)), axis=1)
        varied = _run_hashes(rows)[::_RUN][changes >= _VARIED]
        return cls(digest="", marks=[f"{mark:x}" for mark in varied])

    def is_of(self, samples: Samples) -> bool:
        return self.digest == _digest(samples, _row_hashes(samples))

    def overlaps(self, samples: Samples) -> bool:
        runs = _run_hashes(_row_hashes(samples))
        marks = [int(mark, 16) for mark in self.marks]
        return self.is_of(samples) or bool(np.isin(runs, np.array(marks, np.uint64)).any())


def _row_hashes(samples: Samples, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """They do not depend on the order of the state's variables, nor on that of the actions."""
    names = [zlib.crc32(str(label).encode()) for label in samples.action_labels]
    actions = np.array(names, np.uint64)[samples.actions[rows]]
    states = _number_hashes(samples.states[rows]).reshape(len(actions), -1).sum(axis=1)
    hashes: np.ndarray = mix(mix(states, actions), _number_hashes(samples.rewards[rows]))
    return hashes


def _number_hashes(numbers: np.ndarray) -> np.ndarray:
    bits = (numbers.astype(float) + 0.0).view(np.uint64)  # Adding 0 turns -0.0 into 0.0.
    hashes: np.ndarray = mix(bits, np.ones(1, np.uint64))
    return hashes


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
