"""Learners for policy evaluation. The plain side gets its features from our kernel."""

import numba
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

import lspibench as lb
from lspibench.learners import prediction

from . import rows
from ._problems import BATCHES, DISCOUNT, Batch, batches
from .control import _traces, packed

WIDEST = {"widest": Batch(lambda bounds: lb.bases.fourier(9, bounds), 8000, 1, 3)}
NARROWEST = {"narrowest": Batch(lambda bounds: lb.bases.polynomial(1, bounds), 100_000, 1, 3)}
DENSE = batches("small") | NARROWEST | batches("long", "medium", "wide") | WIDEST
STEP = 0.002


def differences(samples, basis):
    """phi, and phi - discount phi'."""
    X, Y = basis.matrix(samples.states), basis.matrix(samples.next_states)
    goes_on = DISCOUNT * ~samples.terminated
    if basis.active:
        return X, X - sparse.diags_array(goes_on) @ Y
    Y *= -goes_on[:, None]
    Y += X
    return X, Y


def solve(A, b):
    return splu(A.tocsc()).solve(b) if sparse.issparse(A) else np.linalg.solve(A, b)


def enough(batch, scale):
    """A batch that determines every weight even in a quick check, since these have no ridge."""
    return batch.make(max(scale, min(1.0, 25_000 / batch.samples)), actions=1)


@rows(DENSE | batches("small table", "table"))
def lstd(batch, scale):
    """`lstd`"""
    samples, basis = enough(batch, scale)

    def plain():
        X, difference = differences(samples, basis)
        return solve(X.T @ difference, samples.rewards @ X)

    return lambda: prediction.lstd(samples, basis, DISCOUNT).weights, plain


@rows(batches("small", "long", "medium", "wide"))
def lstd_with_traces(batch, scale):
    """`lstd` with traces"""
    samples, basis = enough(batch, scale)

    def plain():
        z, difference = differences(samples, basis)
        _traces(z, 0.5 * DISCOUNT * np.roll(~samples.terminated, 1))
        return solve(z.T @ difference, samples.rewards @ z)

    return lambda: prediction.lstd(samples, basis, DISCOUNT, lam=0.5).weights, plain


@rows(DENSE | batches("small table", "table"))
def brm(batch, scale):
    """`brm`"""
    samples, basis = enough(batch, scale)

    def plain():
        difference = differences(samples, basis)[1]
        return solve(difference.T @ difference, samples.rewards @ difference)

    return lambda: prediction.brm(samples, basis, DISCOUNT, double=False).weights, plain


def penalised(samples, basis, method):
    """Solve LSTD's system in standardised units. The first feature is the constant."""
    X, difference = differences(samples, basis)
    A, b, deviations = X.T @ difference / len(X), samples.rewards @ X / len(X), X.std(axis=0)[1:]
    H = (A[1:, 1:] - np.outer(A[1:, 0], A[0, 1:]) / A[0, 0]) / np.outer(deviations, deviations)
    w = method(H, (b[1:] - A[1:, 0] * b[0] / A[0, 0]) / deviations) / deviations
    return np.append((b[0] - A[0, 1:] @ w) / A[0, 0], w)


@rows(batches("small", "long", "wide"))
def lstd_l2(batch, scale):
    """`lstd_l2`"""
    samples, basis = enough(batch, scale)

    def ridge(H, b):
        return np.linalg.solve(H + 1e-3 * np.eye(len(b)), b)

    return (
        lambda: prediction.lstd_l2(samples, basis, DISCOUNT).weights,
        lambda: penalised(samples, basis, ridge),
    )


def lars(H, b, penalty=1e-3):
    """The path of Kolter and Ng (2009), with a fresh solve at each change of the active set."""
    w, errors, level = np.zeros(len(b)), b.copy(), np.abs(b).max()
    active = [int(np.abs(b).argmax())]
    while True:
        direction = np.linalg.solve(H[np.ix_(active, active)], np.sign(errors[active]))
        slopes = H[:, active] @ direction
        with np.errstate(all="ignore"):
            entering = np.array([(level - errors) / (1 - slopes), (level + errors) / (1 + slopes)])
            leaving = -w[active] / direction
        entering[:, active] = np.inf
        entering = np.where(entering > 1e-13, entering, np.inf).min(axis=0)
        leaving = np.where(leaving > 1e-13, leaving, np.inf)
        length = min(entering.min(), leaving.min(), level - penalty)
        w[active] += length * direction
        if length == level - penalty:
            return w
        errors, level = errors - length * slopes, level - length
        if length == entering.min():
            active.append(int(entering.argmin()))
        else:
            w[active.pop(int(leaving.argmin()))] = 0


@rows(batches("small", "long", "medium", "wide"))
def lars_td(batch, scale):
    """`lars_td`"""
    samples, basis = enough(batch, scale)
    return (
        lambda: prediction.lars_td(samples, basis, DISCOUNT).weights,
        lambda: penalised(samples, basis, lars),
    )


@rows(batches("small", "long", "wide"))
def lstd_l1(batch, scale):
    """`lstd_l1`"""
    samples, basis = enough(batch, scale)
    return (
        lambda: prediction.lstd_l1(samples, basis, DISCOUNT).weights,
        lambda: penalised(samples, basis, lambda H, b: lars(H.T @ H, H.T @ b)),
    )


@numba.njit(fastmath=True)
def _descend(X, Y, rewards, goes_on, lam, rule):
    """TD(lam), GTD2, TDC and the residual gradient, as rules 0 to 3."""
    w, h, z = np.zeros(X.shape[1]), np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for t in range(len(X)):
        delta, guess, x, y = rewards[t], 0.0, X[t], Y[t]
        for j in range(len(w)):
            delta += w[j] * (goes_on[t] * y[j] - x[j])
        if rule == 0:
            for j in range(len(w)):
                z[j] = lam * goes_on[t - 1] * z[j] + x[j]
                w[j] += STEP * delta * z[j]
            continue
        if rule < 3:
            for j in range(len(w)):
                guess += h[j] * x[j]
            for j in range(len(w)):
                h[j] += STEP * (delta - guess) * x[j]
        along, against = guess if rule == 1 else delta, delta if rule == 3 else guess
        for j in range(len(w)):
            w[j] += STEP * (along * x[j] - against * goes_on[t] * y[j])
    return w


@numba.njit(fastmath=True)
def _td_on_tiles(X, Y, rewards, goes_on, lam, size):
    w, z = np.zeros(size), np.zeros(size)
    for t in range(len(X)):
        delta = rewards[t]
        for k in range(X.shape[1]):
            delta += goes_on[t] * w[Y[t, k]] - w[X[t, k]]
        for k in range(X.shape[1]):
            if lam:
                z[X[t, k]] += 1
            else:
                w[X[t, k]] += STEP * delta
        if lam:
            for j in range(size):
                w[j] += STEP * delta * z[j]
                z[j] *= lam * goes_on[t]
    return w


def incremental(batch, scale, learner, rule, **settings):
    samples, basis = batch.make(scale, actions=1)

    def plain():
        X, Y = packed(basis, samples.states), packed(basis, samples.next_states)
        given = X, Y, samples.rewards, DISCOUNT * ~samples.terminated, settings.get("lam", 0.0)
        return _td_on_tiles(*given, basis.size) if basis.active else _descend(*given, rule)

    return lambda: learner(samples, basis, DISCOUNT, step=STEP, decay=0, **settings).weights, plain


@rows(batches("long", "wide", "table", "tiles"))
def td(batch, scale):
    """`td`"""
    return incremental(batch, scale, prediction.td, 0)


LONG_TRACES = {
    name: batch._replace(length=2000)
    for name, batch in batches("long", "wide", "small table", "table", "tiles").items()
}


@rows(LONG_TRACES)
def td_with_traces(batch, scale):
    """`td` with traces, episodes of 2,000 steps"""
    return incremental(batch, scale, prediction.td, 0, lam=0.99)


@rows(batches("long", "wide"))
def gtd2(batch, scale):
    """`gtd2`"""
    return incremental(batch, scale, prediction.gtd2, 1)


@rows(batches("long", "wide"))
def tdc(batch, scale):
    """`tdc`"""
    return incremental(batch, scale, prediction.tdc, 2)


@rows(batches("long", "wide"))
def residual_gradient(batch, scale):
    """`residual_gradient`"""
    return incremental(batch, scale, prediction.residual_gradient, 3, double=False)


@numba.njit(fastmath=True)
def _lspe(X, difference, rewards):
    size = X.shape[1]
    A, b, inverse, w = np.zeros((size, size)), np.zeros(size), np.eye(size), np.zeros(size)
    for t in range(len(X)):
        gain = inverse @ X[t]
        shrink = 1 / (1 + gain @ X[t])
        for i in range(size):
            b[i] += X[t, i] * rewards[t]
            for j in range(size):
                A[i, j] += X[t, i] * difference[t, j]
                inverse[i, j] -= shrink * gain[i] * gain[j]
        w += inverse @ (b - A @ w)
    return w


@rows({"small": BATCHES["small"], "medium": BATCHES["medium"]._replace(samples=10_000)})
def lspe(batch, scale):
    """`lspe`"""
    samples, basis = batch.make(scale, actions=1)

    def plain():
        return _lspe(*map(np.ascontiguousarray, differences(samples, basis)), samples.rewards)

    return lambda: prediction.lspe(samples, basis, DISCOUNT).weights, plain
