"""When policy iteration stops: as soon as a policy comes back."""

import hashlib

import numpy as np


class Repeats:
    """The policies of one run of policy iteration, each known by its actions."""

    def __init__(self) -> None:
        self._first: dict[bytes, int] = {}
        self._count = 0

    def period(self, *actions: np.ndarray) -> int:
        """Note the next policy, and say how many iterations ago it was met, or 0 if it is new."""
        key = b"".join(hashlib.sha256(np.ascontiguousarray(part).data).digest() for part in actions)
        self._count += 1
        return self._count - self._first.setdefault(key, self._count)
