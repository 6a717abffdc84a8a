"""Learners for control.

The plain side gets its features from our kernel, and keeps them all in memory. It sums action by
action, forms the Gram matrix once, and makes as many iterations as ours has solved.
"""

import math
from dataclasses import replace

import numba
import numpy as np
from scipy import linalg, optimize, sparse, special
from scipy.sparse.linalg import splu

import lspibench as lb

from . import rows
from ._problems import BATCHES, DENSE, DISCOUNT, LENGTH, RIDGE, SPARSE, batches

ITERATIONS, SWEEPS = 6, 30


class Plain:
    """The features of a batch, and the sums that every least-squares learner starts from."""

    def __init__(self, samples, basis):
        self.samples, self.is_sparse = samples, bool(basis.active)
        self.shape = samples.n_actions, basis.size
        self.X, self.Y = basis.matrix(samples.states), basis.matrix(samples.next_states)
        self.goes_on = DISCOUNT * ~samples.terminated
        self.taken = [np.flatnonzero(samples.actions == a) for a in range(samples.n_actions)]
        self.parts = [self.X[taken] for taken in self.taken]

    def grams(self):
        return [part.T @ part for part in self.parts]

    def project(self, targets):
        return np.array([targets[i] @ part for i, part in zip(self.taken, self.parts, strict=True)])

    def targets(self, w):
        return self.samples.rewards + self.goes_on * (self.Y @ w.T).max(axis=1)

    def greedy(self, w):
        return (self.Y @ w.T).argmax(axis=1)

    def in_blocks(self, phi, actions):
        """Sparse features of states, moved to the blocks of these actions."""
        columns = phi.indices + self.shape[1] * np.repeat(actions, np.diff(phi.indptr))
        return sparse.csr_array(
            (phi.data, columns, phi.indptr), (len(actions), np.prod(self.shape))
        )

    def cross(self, greedy):
        """The sum of phi times the discounted phi' of the `greedy` actions."""
        if self.is_sparse:
            following = self.in_blocks(self.Y, greedy)
            following.data = following.data * np.repeat(self.goes_on, np.diff(following.indptr))
            return self.in_blocks(self.X, self.samples.actions).T @ following
        out = np.zeros(self.shape * 2)
        for a, (taken, part) in enumerate(zip(self.taken, self.parts, strict=True)):
            following = np.where(self.goes_on[taken], greedy[taken], -1)
            for b in np.unique(following[following >= 0]):
                both = following == b
                out[a, :, b] = DISCOUNT * (part[both].T @ self.Y[taken[both]])
        return out.reshape(np.prod(self.shape), -1)

    def gram(self):
        """The whole Gram matrix, with the ridge."""
        if self.is_sparse:
            return sparse.block_diag(self.grams()) + RIDGE * sparse.eye_array(np.prod(self.shape))
        return linalg.block_diag(*self.grams()) + RIDGE * np.eye(np.prod(self.shape))

    def solve(self, A, b):
        if not self.is_sparse:
            return np.linalg.solve(A, b.ravel()).reshape(self.shape)
        if b.size <= 1000:
            return np.linalg.solve(A.toarray(), b.ravel()).reshape(self.shape)
        return splu(A.tocsc(), "MMD_AT_PLUS_A").solve(b.ravel()).reshape(self.shape)


def distinct_iterations(policy):
    """How many iterations came before the first that repeats an earlier one."""
    return len({weights.tobytes() for weights in policy.history})


def with_iterations(learn, plain):
    """Our last distinct iterate, and the plain learner with as many iterations."""
    count = distinct_iterations(learn())
    return lambda: learn().history[count - 1], lambda: plain(count)


def lambda_steps(samples, basis, lam, count):
    plain = Plain(samples, basis)
    gram, b, w = plain.gram(), plain.project(samples.rewards), np.zeros(plain.shape)
    for _ in range(count):
        cross = plain.cross(plain.greedy(w))
        w = plain.solve(gram - lam * cross, b.ravel() + (1 - lam) * (cross @ w.ravel()))
    return w


@rows(BATCHES)
def lspi(batch, scale):
    """`lspi`"""
    samples, basis = batch.make(scale)
    return with_iterations(
        lambda: lb.lspi(samples, basis, DISCOUNT, RIDGE, max_iterations=ITERATIONS),
        lambda count: lambda_steps(samples, basis, 1.0, count),
    )


@rows(batches(*DENSE, "small table", "table", "small tiles"))
def lambda_pi(batch, scale):
    """`lambda_pi`"""
    samples, basis = batch.make(scale)
    return with_iterations(
        lambda: lb.learners.lambda_pi(
            samples, basis, DISCOUNT, 0.5, RIDGE, max_iterations=2 * ITERATIONS
        ),
        lambda count: lambda_steps(samples, basis, 0.5, count),
    )


@rows(batches("small tiles"))
def dependent(batch, scale):
    """`lspi` without a ridge, on dependent features"""
    samples, basis = batch.make(max(scale, 0.5))

    def plain(count):
        p = Plain(samples, basis)
        gram, b = sparse.block_diag(p.grams()), p.project(samples.rewards).ravel()
        unit, w = np.maximum(gram.diagonal(), 1) ** -0.5, np.zeros(p.shape)
        for _ in range(count):
            A = (gram - p.cross(p.greedy(w))).toarray() * unit * unit[:, None]
            w = unit * linalg.lstsq(A, unit * b, 1e-12, lapack_driver="gelsy")[0]
            w = w.reshape(p.shape)
        return w

    return with_iterations(lambda: lb.lspi(samples, basis, DISCOUNT, max_iterations=3), plain)


@rows(batches("small", "medium"))
def authors_solver(batch, scale):
    """`lspi` with the authors' solver"""
    samples, basis = batch.make(scale)

    def plain(count):
        p = Plain(samples, basis)
        gram, b, w = p.gram(), p.project(samples.rewards), np.zeros(p.shape)
        for _ in range(count):
            A = gram - p.cross(p.greedy(w))
            assert np.linalg.matrix_rank(A) == len(A)
            w = p.solve(A, b)
        return w

    settings = {"solver": "pinv", "max_iterations": ITERATIONS}
    return with_iterations(lambda: lb.lspi(samples, basis, DISCOUNT, RIDGE, **settings), plain)


def _pushed(state, action, out):
    """A general basis: the monomials up to degree 2 of where the action leads."""
    x, y = state[0] + 0.1 * math.cos(action), state[1] + 0.1 * math.sin(action)
    out[0], out[1], out[2], out[3], out[4], out[5] = 1.0, x, y, x * x, x * y, y * y


@rows(batches("small", "medium", "many actions"))
def general(batch, scale):
    """`lspi`, general basis"""
    samples, _ = batch.make(scale)
    basis, every = lb.Basis(_pushed, 6, n_actions=samples.n_actions), np.arange(len(samples))

    def plain(count):
        X, w = basis(samples.states, samples.actions), np.zeros(6)
        Y = np.array([basis(samples.next_states, a) for a in range(samples.n_actions)])
        Y *= (DISCOUNT * ~samples.terminated)[:, None]
        gram, b = X.T @ X + RIDGE * np.eye(6), samples.rewards @ X
        for _ in range(count):
            w = np.linalg.solve(gram - X.T @ Y[(Y @ w).argmax(axis=0), every], b)
        return w[None]

    return with_iterations(
        lambda: lb.lspi(samples, basis, DISCOUNT, RIDGE, max_iterations=ITERATIONS), plain
    )


@rows(batches("small", "long", "medium", "wide", "table", "small tiles"), 1e-5)
def bellman_residual(batch, scale):
    """`lspi`, Bellman residual"""
    samples, basis = batch.make(scale)

    def plain(count):
        p = Plain(samples, basis)
        gram, b, w = p.gram(), p.project(samples.rewards), np.zeros(p.shape)
        for _ in range(count):
            greedy = p.greedy(w)
            chosen = [np.flatnonzero((greedy == a) & ~samples.terminated) for a in range(len(w))]
            parts, cross = [p.Y[i] for i in chosen], p.cross(greedy)
            squares = [DISCOUNT**2 * (part.T @ part) for part in parts]
            squares = sparse.block_diag(squares) if p.is_sparse else linalg.block_diag(*squares)
            back = np.array([samples.rewards[i] @ y for i, y in zip(chosen, parts, strict=True)])
            w = p.solve(gram - cross - cross.T + squares, b - DISCOUNT * back)
        return w

    settings = {"method": "br-single", "max_iterations": ITERATIONS}
    return with_iterations(lambda: lb.lspi(samples, basis, DISCOUNT, RIDGE, **settings), plain)


@numba.njit
def _traces(phi, decay):
    for i in range(1, len(phi)):
        for j in range(phi.shape[1]):
            phi[i, j] += decay[i] * phi[i - 1, j]


@rows(batches("small", "long", "medium", "wide", "small table"))
def watkins(batch, scale):
    """`lspi` with traces"""
    samples, basis = batch.make(scale)
    every, continues = np.arange(len(samples)), np.roll(~samples.terminated, 1)

    def plain(count):
        X, Y = basis(samples.states), basis(samples.next_states)
        w = np.zeros((samples.n_actions, basis.size))
        phi = np.zeros((len(X), *w.shape))
        phi[every, samples.actions] = X
        for _ in range(count):
            greedy, difference = (Y @ w.T).argmax(axis=1), phi.copy()
            difference[every, greedy] -= (DISCOUNT * ~samples.terminated)[:, None] * Y
            z = phi.reshape(len(X), -1).copy()
            _traces(z, 0.5 * DISCOUNT * (continues & (samples.actions == np.roll(greedy, 1))))
            A = z.T @ difference.reshape(len(X), -1) + RIDGE * np.eye(w.size)
            w = np.linalg.solve(A, samples.rewards @ z).reshape(w.shape)
        return w

    settings = {"lam": 0.5, "max_iterations": 3}
    return with_iterations(lambda: lb.lspi(samples, basis, DISCOUNT, RIDGE, **settings), plain)


def regressions(plain, count, less=0.0):
    """Fitted Q iteration with one Cholesky factor for each action."""
    grams = [gram.toarray() if plain.is_sparse else gram for gram in plain.grams()]
    factors = [linalg.cho_factor(gram + RIDGE * np.eye(len(gram))) for gram in grams]
    less = less(factors) if less else 0.0
    w = np.zeros(plain.shape)
    for _ in range(count):
        sums = zip(factors, plain.project(plain.targets(w)), strict=True)
        w = np.array([linalg.cho_solve(*pair, check_finite=False) for pair in sums]) - less
    return w


@rows(batches(*DENSE, *SPARSE))
def fitted_q(batch, scale):
    """`fitted_q`"""
    samples, basis = batch.make(scale)

    def sweeps(count):
        """The smoothed steps that `fitted_q` takes for a large tile coding."""
        p, smoothing = Plain(samples, basis), 0.05
        phi, w = p.in_blocks(p.X, samples.actions), np.zeros(np.prod(p.shape))
        overlaps = basis.active * phi.sum(axis=0)
        for _ in range(count):
            errors = p.targets(w.reshape(p.shape)) - (1 - smoothing) * (phi @ w)
            w += (errors @ phi - (smoothing * overlaps + RIDGE) * w) / (overlaps + RIDGE)
        return w.reshape(p.shape)

    def value_iteration(count):
        """On the counted model of a table."""
        here, there = (packed(basis, s)[:, 0] for s in (samples.states, samples.next_states))
        pair, w = basis.size * samples.actions + here, np.zeros((samples.n_actions, basis.size))
        P = sparse.csr_array((DISCOUNT * ~samples.terminated, (pair, there)), (w.size, basis.size))
        r, visits = np.bincount(pair, samples.rewards, w.size), np.bincount(pair, None, w.size)
        for _ in range(count):
            w = ((r + P @ w.max(axis=0)) / (visits + RIDGE)).reshape(w.shape)
        return w

    def plain(count):
        if basis.active == 1:
            return value_iteration(count)
        is_large = basis.active and samples.n_actions * basis.size > 1000
        return sweeps(count) if is_large else regressions(Plain(samples, basis), count)

    learn = lb.learners.fitted_q
    return with_iterations(lambda: learn(samples, basis, DISCOUNT, RIDGE, SWEEPS), plain)


@rows(batches(*DENSE))
def pessimistic(batch, scale):
    """`pessimistic`"""
    samples, basis = batch.make(scale)
    some = np.random.default_rng(0).choice(len(samples), min(len(samples), 4096), replace=False)

    def plain(count):
        p = Plain(samples, basis)

        def bonus(factors):
            phi = p.X[some]
            whitened = (linalg.solve_triangular(upper, phi.T, trans=1) for upper, _ in factors)
            bonuses = np.column_stack([np.linalg.norm(each, axis=0) for each in whitened])
            return np.sqrt(np.mean(samples.rewards**2)) * np.linalg.lstsq(phi, bonuses)[0].T

        return regressions(p, count, bonus)

    learn = lb.learners.pessimistic
    return with_iterations(lambda: learn(samples, basis, DISCOUNT, 1.0, RIDGE, SWEEPS), plain)


@rows(batches("small", "long", "medium", "wide", "many actions"), 1e-5)
def lspi_plus(batch, scale):
    """`lspi_plus`"""
    samples, basis = batch.make(scale)
    n, some = len(samples), np.random.default_rng(0).permutation(len(samples))[:4096]

    def plain(count):
        p = Plain(samples, basis)
        (actions, size), w = p.shape, np.zeros(p.shape)
        gram, b = linalg.block_diag(*p.grams()), p.project(samples.rewards).ravel()
        power, strength = gram.diagonal().reshape(p.shape).sum(axis=0) / n, np.ones(size)
        centring, here, there = np.eye(actions) - 1 / actions, p.X[some], p.Y[some]
        for _ in range(count):
            cross = p.cross(p.greedy(w))
            carried = cross @ w.ravel()
            if w.any():  # MacKay's update of each feature's strength.
                covariance = np.linalg.inv(gram + np.kron(centring, np.diag(strength * power)))
                differences = centring @ (covariance @ (b + carried)).reshape(p.shape)
                spread = np.einsum("ab,ajbj->j", centring, covariance.reshape(2 * p.shape))
                errors = samples.rewards[some] + p.goes_on[some] * (there @ w.T).max(axis=1)
                errors -= np.einsum("sk,sk->s", here, w[samples.actions[some]])
                noise = np.mean(errors**2) * n / max(n - np.sum(covariance * gram), 1)
                determined = np.maximum(actions - 1 - strength * power * spread, 1e-12)
                squares = power * np.sum(differences**2, axis=0)
                strength = np.clip(2 * noise * determined / squares, 0.01, 0.1 * n)
            A = gram + np.kron(centring, np.diag(strength * power)) - 0.5 * cross
            w = p.solve(A, b + 0.5 * carried)
        return w

    return with_iterations(lambda: lb.lspi_plus(samples, basis, DISCOUNT), plain)


@numba.njit(fastmath=True)
def _replay(X, Y, actions, rewards, goes_on, w, passes):
    slowing = (1 / 0.001 - 1 / 0.005) / (passes * len(X) - 1)
    for t in range(passes * len(X)):
        i, best, own = t % len(X), -np.inf, 0.0
        for a in range(len(w)):
            q = 0.0
            for j in range(w.shape[1]):
                q += w[a, j] * Y[i, j]
            best = max(best, q)
        row = w[actions[i]]
        for j in range(len(row)):
            own += row[j] * X[i, j]
        step = (rewards[i] + goes_on[i] * best - own) / (1 / 0.005 + slowing * t)
        for j in range(len(row)):
            row[j] += step * X[i, j]
    return w


@numba.njit(fastmath=True)
def _replay_tiles(X, Y, actions, rewards, goes_on, w, passes):
    slowing = (1 / 0.001 - 1 / 0.005) / (passes * len(X) - 1)
    for t in range(passes * len(X)):
        i, best, own = t % len(X), -np.inf, 0.0
        for a in range(len(w)):
            q = 0.0
            for k in range(Y.shape[1]):
                q += w[a, Y[i, k]]
            best = max(best, q)
        for k in range(X.shape[1]):
            own += w[actions[i], X[i, k]]
        step = (rewards[i] + goes_on[i] * best - own) / (1 / 0.005 + slowing * t)
        for k in range(X.shape[1]):
            w[actions[i], X[i, k]] += step
    return w


def packed(basis, states):
    """Dense features, or the indices of a tile coding's."""
    phi = basis.matrix(states)
    return phi.indices.reshape(len(states), -1) if basis.active else np.ascontiguousarray(phi)


@rows(batches(*DENSE, "table", "tiles"))
def q_learning(batch, scale):
    """`q_learning`, 5 passes"""
    samples, basis = batch.make(scale)

    def plain():
        X, Y = packed(basis, samples.states), packed(basis, samples.next_states)
        w, goes_on = np.zeros((samples.n_actions, basis.size)), DISCOUNT * ~samples.terminated
        replay = _replay_tiles if basis.active else _replay
        return replay(X, Y, samples.actions, samples.rewards, goes_on, w, 5)

    return lambda: lb.q_learning(samples, basis, DISCOUNT, 5, 0.005, 0.001).weights, plain


@rows(batches("small", "long", "wide", "many actions"), 0.05)
def cloning(batch, scale):
    """`cloning`"""
    samples, basis = batch.make(scale)
    noise = np.random.default_rng(0).gumbel(size=(len(samples), samples.n_actions))
    liking = 2 * np.cos(np.arange(samples.n_actions) + 3 * samples.states[:, :1])
    actions, every = (liking + noise).argmax(axis=1), np.arange(len(samples))
    samples = replace(samples, actions=actions)

    def plain():
        X = basis(samples.states)
        whiten = np.linalg.inv(np.linalg.cholesky(X.T @ X / len(X)))
        Z = whiten @ X.T

        def loss(flat):
            logs = special.log_softmax(flat.reshape(-1, len(Z)) @ Z, axis=0)
            excess = np.exp(logs)
            excess[actions, every] -= 1
            value = flat @ flat / 2 - logs[actions, every].sum()
            return value / len(X), ((excess @ Z.T).ravel() + flat) / len(X)

        start = np.zeros(samples.n_actions * basis.size)
        found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B")
        return found.x.reshape(-1, len(Z)) @ whiten

    return lambda: lb.learners.cloning(samples, basis).weights, plain


@rows(batches("small", "long", "medium", "many actions"))
def backward(batch, scale):
    """`backward`, 20 stages"""
    samples, basis = batch.make(max(scale, 0.2))

    def plain():
        weights, ridge = [], RIDGE * np.eye(basis.size)
        for stage in reversed(range(LENGTH)):
            at = slice(stage, None, LENGTH)
            X, targets, actions = (
                basis(samples.states[at]),
                samples.rewards[at],
                samples.actions[at],
            )
            if weights:
                later = basis(samples.next_states[at]) @ weights[0].T
                targets = targets + DISCOUNT * later.max(axis=1)
            parts = ((X[actions == a], targets[actions == a]) for a in range(samples.n_actions))
            weights.insert(0, np.array([np.linalg.solve(x.T @ x + ridge, y @ x) for x, y in parts]))
        return np.hstack(weights)

    return lambda: lb.learners.backward(samples, basis, DISCOUNT, RIDGE).weights, plain


@rows(batches("small", "long", "wide", "many actions"))
def afterstate_pi(batch, scale):
    """`afterstate_pi`"""
    samples, basis = batch.make(max(scale, 0.2))

    def plain():
        X, returns = basis(samples.states), samples.rewards.reshape(-1, LENGTH).copy()
        for step in reversed(range(LENGTH - 1)):
            returns[:, step] += 0.5 * DISCOUNT * returns[:, step + 1]
        taken = (samples.actions == a for a in range(samples.n_actions))
        parts = ((X[i], returns.ravel()[i]) for i in taken)
        return np.array([np.linalg.solve(x.T @ x, y @ x) for x, y in parts])

    return lambda: lb.learners.afterstate_pi(samples, basis, DISCOUNT, 0.5).weights, plain


@numba.njit(fastmath=True)
def _sherman_morrison(B, phi, difference):
    for t in range(len(phi)):
        column, row = B @ phi[t], difference[t] @ B
        column /= 1 + difference[t] @ column
        for i in range(len(B)):
            for j in range(len(B)):
                B[i, j] -= column[i] * row[j]
    return B


@rows({"small": BATCHES["small"], "medium": BATCHES["medium"]._replace(samples=4000)})
def recursive(batch, scale):
    """`RecursiveLSTDQ`"""
    samples, basis = batch.make(scale)
    w = np.random.default_rng(0).standard_normal((samples.n_actions, basis.size))
    policy, every = lb.Policy(basis, w), np.arange(len(samples))

    def plain():
        X, Y, phi = (
            basis(samples.states),
            basis(samples.next_states),
            np.zeros((len(every), *w.shape)),
        )
        phi[every, samples.actions] = X
        d = phi.copy()
        d[every, (Y @ w.T).argmax(axis=1)] -= (DISCOUNT * ~samples.terminated)[:, None] * Y
        phi, d = phi.reshape(len(X), -1), d.reshape(len(X), -1)
        return (_sherman_morrison(np.eye(w.size), phi, d) @ (samples.rewards @ phi)).reshape(
            w.shape
        )

    return lambda: lb.learners.RecursiveLSTDQ(policy, DISCOUNT, 1.0).add(samples), plain


def with_regressor(batch, scale, make):
    samples, _ = batch.make(scale)
    taken = [samples.actions == a for a in range(samples.n_actions)]

    def plain():
        targets = samples.rewards
        for _ in range(3):
            fits = [make().fit(samples.states[i], targets[i]) for i in taken]
            later = np.max([fit.predict(samples.next_states) for fit in fits], axis=0)
            targets = samples.rewards + DISCOUNT * ~samples.terminated * later
        return np.column_stack([fit.predict(samples.states[:50]) for fit in fits])

    learn = lb.learners.fitted_q_sklearn
    return lambda: learn(samples, DISCOUNT, make(), 3).q(samples.states[:50]), plain


@rows(batches("small", "medium"))
def neighbours(batch, scale):
    """`fitted_q_sklearn`, 5 neighbours"""
    from sklearn.neighbors import KNeighborsRegressor

    return with_regressor(batch, scale, KNeighborsRegressor)


@rows(batches("small", "medium"), 0.2)  # The two sides draw other trees.
def trees(batch, scale):
    """`fitted_q_sklearn`, 20 Extra-Trees"""
    return with_regressor(
        batch, scale, lambda: lb.learners.extra_trees(20, leaf=5).set_params(random_state=0)
    )
