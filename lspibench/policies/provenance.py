"""Which log a policy was learnt from. On any rows of that log it looks better than it is.

Independent logs of one problem may hold equal rows, as those of a small table do. So what gives an
overlap away is that two logs agree better than chance allows: a row of one finds its equal more
often in the other log than in its own.
"""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, Field

from ..common.streams import mix
from ..core.samples import Samples

_KEPT = 510  # Hashes in a sketch. A part that holds 1% of a log shares about five of them.
# Where rows recur, one hash says little, and a part shows only in the counts of many.
_KEPT_OF_TABLE = 8 * _KEPT
_PIECE = 8  # The mean number of rows in a piece.
_CHANCE = 3e-5  # Logs overlap if independent ones would agree so well less often than this.
# Base64 of whole hashes with their counts, which take 12 bytes each.
Sketch = Annotated[str, Field(pattern="^([A-Za-z0-9+/]{16})*$")]
_ENTRY = np.dtype([("hash", "<u8"), ("count", "<u4")])


class Provenance(BaseModel):
    """Hashes of a log's rows.

    A *sketch* holds the smallest distinct hashes, with how often each occurs. They are a random
    sample of the log that does not depend on its order, and that any other log can repeat.

    Attributes
    ----------
    digest : of all rows, in any order
    rows : the sketch of the rows
    pieces : the sketch of short runs of rows. In a table, runs are rare where rows are common.
    values : what `fit` found the policy to be worth, by episodes that it had not learnt from
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    digest: str
    rows: Sketch = ""
    pieces: Sketch = ""
    values: dict[str, Any] = {}

    @classmethod
    def of(cls, samples: Samples) -> Self:
        rows = row_hashes(samples)
        # The fields are right as they are made, and every fit would pay for checking them.
        return cls.model_construct(
            digest=f"{rows.sum():x}", rows=_sketch(rows), pieces=_sketch(_pieces(rows)), values={}
        )

    def overlaps(self, samples: Samples) -> bool:
        """Whether `samples` share rows with that log, in any order."""
        rows = row_hashes(samples)
        chance = min(_chance(self.rows, rows), _chance(self.pieces, _pieces(rows)))
        return self.digest == f"{rows.sum():x}" or chance < _CHANCE


def row_hashes(samples: Samples) -> np.ndarray:
    """A hash of each row, which depends on the order of neither its variables nor any labels.

    Every fit pays for this, so a state's bits are only added up. The top bit of the sum is dropped,
    so that -0.0 counts as 0.0.
    """
    states = np.einsum("sv->s", samples.states.view(np.uint64))
    for column, labels in zip(samples.states.T, samples.state_labels, strict=False):
        if labels:  # A part of a log may lack a label, and then numbers the others differently.
            states += _of_labels(labels).take(column.astype(int), mode="clip")
            states -= column.view(np.uint64)
    pairs = mix(states << np.uint64(1), _of_labels(samples.action_labels)[samples.actions])
    hashes: np.ndarray = mix(pairs, (samples.rewards + 0.0).view(np.uint64))
    return hashes


def _of_labels(labels: Sequence[Any]) -> np.ndarray:
    return np.array([zlib.crc32(str(label).encode()) for label in labels], np.uint64)


def _pieces(rows: np.ndarray) -> np.ndarray:
    """A hash of each piece. The rows' own hashes say where to cut, so any part is cut alike."""
    cuts = np.flatnonzero((rows[1:] + (rows[:-1] >> np.uint64(1))) < np.uint64(2**64 // _PIECE))
    return mix(np.add.reduceat(rows, np.append(0, cuts + 1)), np.uint64(0))


def _sketch(hashes: np.ndarray) -> str:
    # Where few rows repeat, the smallest hashes lie below this, and the rest need no sorting.
    likely = hashes[hashes <= np.uint64(min(2**65 * _KEPT // len(hashes), 2**64 - 1))]
    (distinct, counts), kept = np.unique(likely, return_counts=True), _KEPT
    if 2 * len(distinct) < max(len(likely), 2 * _KEPT):
        (distinct, counts), kept = np.unique(hashes, return_counts=True), _KEPT_OF_TABLE
    entries = np.empty(min(len(distinct), kept), _ENTRY)
    entries["hash"], entries["count"] = distinct[:kept], counts[:kept]
    return b64encode(entries.tobytes()).decode()


def _chance(sketch: str, hashes: np.ndarray) -> float:
    """The chance that a sketch and other `hashes` agree so well, if their logs are independent.

    Each occurrence of a hash is then in the second log with the same chance.
    """
    known = np.frombuffer(b64decode(sketch), _ENTRY)
    distinct, counts = np.unique(hashes, return_counts=True)
    if not len(known):
        return 1.0
    cutoff = known["hash"].max() if len(known) >= _KEPT else np.uint64(2**64 - 1)
    sampled = distinct <= cutoff
    which = np.unique(np.append(known["hash"], distinct[sampled]), return_inverse=True)[1]
    first = np.bincount(which[: len(known)], known["count"], which.max() + 1)
    second = np.bincount(which[len(known) :], counts[sampled], len(first))
    if not second.any():
        return 1.0
    # Rare rows have an exact test. Of the hashes that occur just twice, the share that lie one in
    # each log is that of such pairs among all pairs of rows. The second log is known whole.
    kept, size = first.sum(), len(hashes)
    across, within = kept * size, (kept**2 * 2.0**64 / float(cutoff) + size**2) / 2
    shared, twice = np.sum((first == 1) & (second == 1)), np.sum(first == 2) + np.sum(counts == 2)
    exact = scipy.special.bdtrc(shared - 1, shared + twice, across / (across + within))
    return float(min(exact, scipy.special.ndtr(-_agreement(first, second))))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """By how many standard deviations two logs' counts of the same hashes agree too well.

    Each occurrence gets a standard score for the log that it is in, and the product of the scores
    of two occurrences has the mean 0. It is negative for a row that the logs share.
    """
    odds, both = first.sum() / second.sum(), first + second
    # The sum of the products over all pairs is the square of the sum, less the sum of the squares.
    products = (second * odds - first) ** 2 / odds - (second * odds + first / odds)
    recurs = both > 1
    scores = products[recurs] / np.sqrt(2 * both * (both - 1))[recurs]
    return float(-scores.sum() / np.sqrt(max(len(scores), 1)))
