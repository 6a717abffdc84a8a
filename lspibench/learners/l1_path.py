"""The l1-penalised fixed point of a square system, by following its path from zero weights.

With the errors e = b - H w and the penalty t, the weights solve the problem if every |e_i| <= t,
and e_i = t sign(w_i) wherever w_i is not zero. For LSTD's system that is LARS-TD (Kolter and Ng
2009), and for H = X'X and b = X'y it is the lasso.

At t = max |b_i| the weights are zero. From there they are linear in t until a feature enters or
leaves the active set. If H is a P-matrix (all principal minors positive), t only falls and the
solution is unique. Otherwise the path turns back wherever the active minor changes its sign. It is
followed round such turns, and may still fail to come down to the penalty.
"""

import numpy as np
import scipy

from ..kernels.solvers import Unsolved

_STILL = 1e-9  # An error that nears its bound more slowly than this moves along it.
_DEPENDENT = 1e-11  # A pivot this small, relative to its terms, is that of a dependent feature.
_DRIFT = 1e-9  # The residual of a direction at which the updated inverse is computed afresh.
_STEPS_PER_FEATURE = 50
# The result must meet its condition to within these shares of the penalty and of the terms of e.
_OF_PENALTY, _OF_TERMS = 1e-6, 1e-13


def l1_fixed_point(H: np.ndarray, b: np.ndarray, penalty: float) -> np.ndarray:
    """The weights that meet the condition above. If none are found, it raises `Unsolved`."""
    if np.abs(b).max(initial=0.0) <= penalty:
        return np.zeros(len(b))
    path = _Path(H, b)
    try:
        for _ in range(_STEPS_PER_FEATURE * len(b)):
            if path.advance(penalty):
                weights = path.solution(penalty)
                if _is_fixed_point(H, b, weights, penalty):
                    return weights
                break
    except np.linalg.LinAlgError:
        pass  # The active features are singular, so the path ends here too.
    raise Unsolved(
        f"The l1 path does not reach the penalty {penalty:g}: the system is not a P-matrix, as can "
        "happen off policy, or its features are nearly dependent. Raise the penalty."
    )


def _is_fixed_point(H: np.ndarray, b: np.ndarray, weights: np.ndarray, penalty: float) -> bool:
    errors = b - H @ weights
    excess = np.where(weights, abs(errors - penalty * np.sign(weights)), abs(errors) - penalty)
    rounding = _OF_TERMS * (np.abs(b) + np.abs(H) @ np.abs(weights))
    return bool((excess <= _OF_PENALTY * penalty + rounding).all())


class _Path:
    """A point of the path, with the inverse of H over the active features.

    The buffers have room for every feature. Their first `count` entries are in use.
    """

    def __init__(self, H: np.ndarray, b: np.ndarray) -> None:
        size = len(b)
        self.H, self.b = H, b
        self.penalty, self.errors, self.weights = np.abs(b).max(), b.copy(), np.zeros(size)
        self.heading = 1.0  # 1 while the penalty falls, and -1 while it rises.
        self.count = 0
        self.may_enter = np.ones(size, bool)
        self._active, self._signs = np.empty(size, np.int64), np.empty(size)
        self._columns, self._inverse = np.empty((size, size)), np.zeros((size, size))

    @property
    def active(self) -> np.ndarray:
        return self._active[: self.count]

    @property
    def signs(self) -> np.ndarray:
        return self._signs[: self.count]

    @property
    def inverse(self) -> np.ndarray:
        return self._inverse[: self.count, : self.count]

    def advance(self, goal: float) -> bool:
        """Move on to the next change of the active set. Returns whether the path ends first."""
        direction, slopes = self._direction()
        upper = _time_to_zero(self.penalty - self.errors, self.heading - slopes, _STILL)
        lower = _time_to_zero(self.penalty + self.errors, self.heading + slopes, _STILL)
        entering = np.where(self.may_enter, np.minimum(upper, lower), np.inf)
        leaving = _time_to_zero(self.signs * self.weights[self.active], -self.signs * direction, 0)
        length = min(entering.min(), leaving.min(initial=np.inf))
        if length >= (self.penalty - goal if self.heading > 0 else np.inf):
            return True
        self.penalty -= self.heading * length
        self.errors -= length * slopes
        self.weights[self.active] += length * direction
        if entering.min() > length:
            self._leave(int(leaving.argmin()))
        else:
            self._enter(int(entering.argmin()))
        return False

    def solution(self, penalty: float) -> np.ndarray:
        """The weights of this active set at `penalty`, free of the rounding of the way here."""
        weights, active = np.zeros(len(self.b)), self.active
        targets = self.b[active] - penalty * self.signs
        solved = np.linalg.solve(self.H[np.ix_(active, active)], targets)
        # A weight that is zero at this very penalty may come out with either sign.
        weights[active] = np.where(solved * self.signs > 0, solved, 0.0)
        return weights

    def _direction(self) -> tuple[np.ndarray, np.ndarray]:
        """How fast the active weights rise along the path, and how fast all errors fall."""
        columns = self._columns[: self.count]
        direction = self.inverse @ self.signs
        slopes = direction @ columns
        if np.abs(slopes[self.active] - self.signs).max(initial=0.0) > _DRIFT:
            block = columns[:, self.active].T
            self.inverse[:] = np.linalg.inv(block)
            direction = np.linalg.solve(block, self.signs)
            slopes = direction @ columns
        return self.heading * direction, self.heading * slopes

    def _enter(self, feature: int) -> None:
        """Border the inverse with a row and a column. A dependent feature stays out."""
        self.may_enter[feature] = False
        row, own = self.H[feature, self.active], self.H[feature, feature]
        right, left = self.inverse @ self.H[self.active, feature], row @ self.inverse
        pivot = own - row @ right
        if abs(pivot) <= _DEPENDENT * (abs(own) + np.abs(row) @ np.abs(right)):
            return
        self._add_to_inverse(right / pivot, left)
        last = self.count
        self._inverse[:last, last], self._inverse[last, :last] = -right / pivot, -left / pivot
        self._inverse[last, last] = 1 / pivot
        self._active[last], self._signs[last] = feature, np.sign(self.errors[feature])
        self._columns[last] = self.H[:, feature]
        self.count += 1
        self.heading *= np.sign(pivot)

    def _leave(self, place: int) -> None:
        """Take a row and a column out of the inverse. The last active feature takes their place."""
        inverse, last = self.inverse, self.count - 1
        pivot = inverse[place, place]
        if not pivot:
            raise np.linalg.LinAlgError
        self._add_to_inverse(-inverse[:, place] / pivot, inverse[place])
        self.weights[self.active[place]] = 0.0
        for buffer in (self._active, self._signs, self._columns, inverse, inverse.T):
            buffer[place] = buffer[last]
        self.count -= 1
        self.heading *= np.sign(pivot)
        self.may_enter[:] = True
        self.may_enter[self.active] = False

    def _add_to_inverse(self, column: np.ndarray, row: np.ndarray) -> None:
        """Add an outer product. BLAS does that in place only to whole rows of the buffer."""
        if self.count:
            padded = np.zeros(len(self.b))
            padded[: self.count] = row
            scipy.linalg.blas.dger(
                1.0, padded, column, a=self._inverse[: self.count].T, overwrite_a=True
            )


def _time_to_zero(gaps: np.ndarray, speeds: np.ndarray, least: float) -> np.ndarray:
    """When each gap closes: never, unless it shrinks faster than `least`."""
    never = np.full(len(gaps), np.inf)
    return np.divide(np.maximum(gaps, 0.0), speeds, out=never, where=speeds > least)
