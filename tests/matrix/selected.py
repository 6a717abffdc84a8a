"""Learning and valuing in features that are selected from the data.

The plain side is the same method, written for one case only: states that are quantities, with no
stages, masks or weights. It computes each factor once for all rows, and sums action by action.
"""

import math
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy import linalg, optimize, special

import lspibench as lb

from . import rows

DISCOUNT, STEPS, ACTIONS = 0.9, 25, 3
SIZES = {"2,500 rows of 4 variables": (100, 4), "20,000 rows of 20 variables": (800, 20)}


def noisy(size, scale):
    """A regulator with much noise, whose behaviour leans on the first variable."""
    (n, dimension), rng = size, np.random.default_rng(0)
    x, steps = rng.standard_normal((max(int(n * scale), 60), dimension)), []
    for _ in range(STEPS):
        a = (np.outer(x[:, 0], [0.4, 0, -0.4]) + rng.gumbel(size=(len(x), ACTIONS))).argmax(axis=1)
        y = 0.6 * x + 0.8 * rng.standard_normal(x.shape)
        y[:, 0] += 0.5 * (a - 1)
        steps.append((x, a, (a - 1) * x[:, 1] - np.abs(y[:, 0]) + x[:, 2], y))
        x = y
    columns = [np.stack(c, axis=1).reshape(-1, *c[0].shape[1:]) for c in zip(*steps, strict=True)]
    return lb.Samples(*columns, np.zeros(len(x) * STEPS, bool))


def leaning(states):
    return 1 / ACTIONS + np.outer(np.sign(states[:, 1]), [-0.25, 0, 0.25])


class Plain:
    """The factors of a log's states (side 0) and next states (side 1), and its behaviour."""

    def __init__(self, samples):
        self.samples, (n, self.dimension) = samples, samples.states.shape
        sides, ordered = (samples.states.T, samples.next_states.T), np.sort(samples.states.T)
        knots = ordered[:, np.linspace(0, n - 1, 17).round().astype(int)]

        @cache
        def height(side, j):
            span = (knots[j] - knots[j, 0]) / np.ptp(knots[j])
            heights = (np.searchsorted(ordered[j], knots[j]) / n + span) / 2
            return np.interp(sides[side][j], knots[j], heights).astype(np.float32)

        @cache
        def factor(side, j, k):
            if k > 1:
                return np.cos(k * math.pi * height(side, j)) * (2 / k)
            return (sides[side][j].clip(*knots[j, [0, -1]]) - ordered[j].mean()) / ordered[j].std()

        self.factor = factor
        self.singles = [(), *(((j, k),) for k in (1, 2, 3) for j in range(self.dimension))]
        self.logits, self.epsilon = self._logit()

    def features(self, side, terms, rows):
        out, factor = np.ones((len(terms), len(rows))), cache(lambda *f: self.factor(*f)[rows])
        for row, term in zip(out, terms, strict=True):
            for f in term:
                row *= factor(side, *f)
        return out.T

    def behaviour(self, side):
        x = self.features(side, self.singles, np.arange(len(self.samples)))
        return (1 - self.epsilon) * special.softmax(self.logits @ x.T, 0).T + self.epsilon / ACTIONS

    def _logit(self):
        """A softmax mixed with uniform play, with the ridge that a held-out quarter prefers."""
        order = np.random.default_rng(0).permutation(len(self.samples))[:20_000]
        x, actions = self.features(0, self.singles, order), self.samples.actions[order]
        rough, cut = np.array([0, *(term[0][1] for term in self.singles[1:])]) ** 2, len(x) // 4

        def loss(flat, part, ridge):
            w, epsilon, a = flat[:-1].reshape(ACTIONS, -1), flat[-1], actions[part]
            p, taken = special.softmax(w @ x[part].T, axis=0), (a, np.arange(len(a)))
            own = p[taken]
            chance = (1 - epsilon) * own + epsilon / ACTIONS
            p[taken] -= 1
            slope = p * ((1 - epsilon) * own / chance) @ x[part] + ridge * rough * w
            slope = np.append(slope, np.sum((own - 1 / ACTIONS) / chance))
            return (ridge * np.sum(rough * w**2) / 2 - np.log(chance).sum()) / len(a), slope / len(
                a
            )

        def fit(flat, *problem):
            bounds = [(None, None)] * (len(flat) - 1) + [(1e-4, 0.9)]
            options = {"maxiter": 50, "ftol": 1e-6}
            return optimize.minimize(
                loss, flat, problem, jac=True, bounds=bounds, options=options
            ).x

        flat, least = np.append(np.zeros(ACTIONS * x.shape[1]), 0.1), np.inf
        for ridge in (1000, 30, 1, 0.03):
            tried = fit(flat, slice(cut, None), ridge)
            if (held := loss(tried, slice(cut), 0)[0]) >= least:
                break
            flat, least, best = tried, held, ridge
        flat = fit(flat, slice(None), best)
        return flat[:-1].reshape(ACTIONS, -1), flat[-1]

    def learn(self, rows, following, rarities=None):
        """Q's terms and weights, and each variable's relevance. `rarities` ask for improvement."""
        unit, probes = self.samples.rewards[rows].std(), rows[:: 1 + len(rows) // 3000]
        rows = rows[np.argsort(self.samples.actions[rows], stable=True)]
        task = rows, self.samples.rewards[rows] / unit, None if rarities is None else rarities[rows]
        terms, w, following = self._iterate(self.singles, 3, following[rows], *task)

        def parts(terms, w):
            x = self.features(0, terms, probes)
            owned = ([j in dict(term) for term in terms] for j in range(self.dimension))
            return np.array([w[:, own] @ x[:, own].T for own in owned])

        q = parts(terms, w)
        sizes = np.array([q.mean(1).std(1), (q - q.mean(1, keepdims=True)).std(2).mean(1)]).T
        matters = np.sqrt(sizes / (sizes.max(axis=0) + 1e-30)).max(axis=1).tolist()
        worth = {(j, k): 0.7 * m / k**1.5 for k in range(1, 13) for j, m in enumerate(matters)}
        best = sorted(worth, key=worth.get, reverse=True)
        products = [
            t for n, top in ((1, 30), (2, 30), (3, 14)) for t in combinations(best[:top], n)
        ]
        products.sort(key=lambda term: -round(math.prod(map(worth.get, term)), 12))
        more = [tuple(sorted(term)) for term in products if len(dict(term)) == len(term)]
        terms = list(dict.fromkeys(terms + more))[: max(40, len(terms))]
        terms, w, _ = self._iterate(terms, 8, following, *task)
        return terms, unit * w, parts(terms, w).std(axis=2).mean(axis=1)

    def _iterate(self, terms, rounds, following, rows, rewards, rarities):
        x, y = (self.features(side, terms, rows) for side in (0, 1))
        actions, n, size = self.samples.actions[rows], len(rows), len(terms)
        edges = np.searchsorted(actions, np.arange(ACTIONS + 1))
        blocks = [slice(*edges[a : a + 2]) for a in range(ACTIONS)]
        grams, b = (np.array([x[i].T @ z[i] for i in blocks]) for z in (x, rewards))
        coding = np.vstack([np.ones(ACTIONS), linalg.helmert(ACTIONS)]).T
        kinds = [tuple((j, k > 1) for j, k in term) for term in terms]
        groups = 2 * np.array([*map(kinds.index, kinds)]) + (np.arange(ACTIONS) > 0)[:, None]
        ridges, A = np.ones(groups.shape), 0

        def posterior(ridges):
            ridge = np.append(1e-6, ridges.ravel()[1:])
            inverse = linalg.inv(normal + np.diag(ridge))
            used = 1 - ridge * inverse.diagonal()
            return (inverse @ moment).reshape(ridges.shape), used.reshape(ridges.shape), inverse

        def update(mean, used):
            count, used, squares = (
                np.bincount(groups.ravel(), z.ravel())[groups] for z in (mean**0, used, mean**2)
            )
            found = (1 + 0.5 * np.sqrt(2 / count)) * noise * used / (squares + 1e-30)
            return found.clip(1e-3, 30 * n)

        for number in range(rounds):
            if not number or rarities is not None:
                coded = following @ coding
                cross = [[(x[i] * c[i, None]).T @ y[i] for c in coded.T] for i in blocks]
                latest = coding[..., None, None] * grams[:, None] - DISCOUNT * np.array(cross)
                A = latest if number < 3 else (A + latest) / 2
            whiten = np.linalg.inv(np.linalg.cholesky(grams + 0.1 * np.eye(size)))
            left = (whiten[:, None] @ A).transpose(0, 2, 1, 3).reshape(ACTIONS * size, -1)
            normal, moment = left.T @ left, left.T @ (whiten @ b[..., None]).ravel()
            mean, used, _ = posterior(ridges)
            w = coding @ mean
            here = np.concatenate([x[i] @ own for i, own in zip(blocks, w, strict=True)])
            errors = rewards + DISCOUNT * np.einsum("na,na->n", y @ w.T, following) - here
            noise = errors @ errors / (n - used.sum())
            mean, used, inverse = posterior(update(mean, used))
            ridges, w = update(mean, used), coding @ mean
            contrasts = inverse.reshape(2 * w.shape)[1:, :, 1:]
            covariance = 2 * noise * np.einsum("aiaj->ij", contrasts) / (ACTIONS - 1)
            live = (used.sum(axis=0) > 0.1 * math.sqrt(ACTIONS / 2)) | (np.arange(size) == 0)
            if number >= 2 and not live.all():
                terms, size = [t for t, on in zip(terms, live, strict=True) if on], live.sum()
                groups, ridges, w, b, x, y = (z[:, live] for z in (groups, ridges, w, b, x, y))
                A, grams, covariance = (z[..., live, :][..., live] for z in (A, grams, covariance))
            if rarities is not None:
                error = np.sqrt(np.einsum("nk,nk->n", y @ covariance, y))[:, None]
                following = np.eye(ACTIONS)[(y @ w.T - 0.75 * error * rarities).argmax(axis=1)]
        return terms, w, following

    def judge(self, terms, w, rows, here, there):
        """V and the TD errors in `rows`."""
        q, later = (self.features(side, terms, rows) @ w.T for side in (0, 1))
        targets = self.samples.rewards[rows] + DISCOUNT * np.sum(there[rows] * later, axis=1)
        return np.sum(here[rows] * q, 1), targets - q[np.arange(len(q)), self.samples.actions[rows]]

    def weights(self, relevance, ratios):
        """Each row's share of the policy's visits, from a chain on cells, and then balanced."""
        n, rng = len(ratios), np.random.default_rng(0)
        states, both = self.samples.states, (self.samples.states, self.samples.next_states)
        scores = (np.vstack(both) - states.mean(axis=0)) / states.std(axis=0)
        points = (scores * np.sqrt(relevance / relevance.max())).astype(np.float32)
        count, visits = int(np.clip(ratios.sum() ** 2 / (ratios @ ratios) / 10, 1, 300)), 0
        for _ in range(4):
            centres = points[rng.choice(n, count, replace=False, p=ratios / ratios.sum())]
            halves, chunks = (centres**2).sum(axis=1) / 2, np.array_split(points, 1 + n // 256)
            i, j = np.concatenate([(z @ centres.T - halves).argmax(1) for z in chunks]).reshape(
                2, n
            )
            sizes = np.bincount(i, ratios, count) + 1e-9
            moves = np.bincount(i * count + j, DISCOUNT * ratios, count**2).reshape(count, count)
            later = np.linalg.inv(np.eye(count) - moves / sizes[:, None])
            others = sizes[i] * (later[i, i] - 1) - DISCOUNT * ratios * later[j, i]
            others = others.clip(0) / np.maximum(sizes[i] - ratios, 1e-9 * sizes[i])
            starts = np.bincount(i[::STEPS], minlength=count) * STEPS / n
            visits = visits + (starts @ later)[i] / sizes[i] / (later[i, i] - others) / 4

        def moments(side):
            z = np.array([self.factor(side, j, 1) for j in range(self.dimension)])
            bounded = 2 * np.tanh(z[np.argsort(-relevance, stable=True)[:3]] / 2)
            squares = [a * b for a, b in combinations_with_replacement(bounded, 2)]
            return np.vstack([np.ones(n), z, squares])

        w, x = visits * ratios, moments(0)
        weighted, flow = x * (w * n / STEPS), x - DISCOUNT * moments(1)
        system = weighted @ flow.T
        trusted = system * np.append(1e4, np.ones(len(x) - 1))
        normal = trusted @ system.T + 10 * (weighted @ weighted.T)
        return w + np.linalg.solve(normal, trusted @ (x[:, ::STEPS].mean(1) - flow @ w)) @ weighted


def half_width(scores):
    return special.stdtrit(len(scores) - 1, 0.975) * scores.std(ddof=1) / math.sqrt(len(scores))


@rows(SIZES, tolerance=1e-3)
def relevance(size, scale):
    """`lspi_ard`"""
    samples = noisy(size, scale)

    def plain():
        log, n = Plain(samples), len(samples)
        chances = log.behaviour(1)
        drawn = (chances.cumsum(axis=1)[:, :-1] < np.random.default_rng(0).random((n, 1))).sum(1)
        rarities = np.log(chances.max(axis=1, keepdims=True) / chances)
        rarities[chances < 0.01] = 1e9
        return log.learn(np.arange(n), np.eye(ACTIONS)[drawn], rarities)[1]

    return lambda: lb.learners.lspi_ard(samples, DISCOUNT).weights[:, :-ACTIONS], plain


def estimated(method, size, scale):
    """Ours gives the value and its interval, which for `lstdq` also holds the doubly robust one."""
    samples, policy = noisy(size, scale), lb.policies.stochastic(leaning)

    def plain():
        log, n = Plain(samples), len(samples)
        here, there, every = leaning(samples.states), leaning(samples.next_states), np.arange(n)
        ratios = (here / log.behaviour(0))[every, samples.actions]
        fold = (np.random.default_rng(0).permutation(n // STEPS) * 5 * STEPS // n).repeat(STEPS)
        values, errors = np.zeros((2, n))
        for number in range(5):
            terms, w, matters = log.learn(every[fold != number], there)
            held = every[fold == number]
            values[held], errors[held] = log.judge(terms, w, held, here, there)
            if not number:
                weights = log.weights(matters, ratios)
        scores = values[::STEPS] + (weights * errors).reshape(-1, STEPS).sum(axis=1) * n / STEPS
        assert half_width(scores) > 0
        if method == "dr":
            return scores.mean()
        terms, w, matters = log.learn(every, there)
        values, errors = log.judge(terms, w, every, here, there)
        influence = (log.weights(matters, ratios) * errors).reshape(-1, STEPS).sum(axis=1)
        assert half_width(values[::STEPS] + influence * n / STEPS) > 0
        return values[::STEPS].mean()

    return lambda: lb.estimate(samples, policy, DISCOUNT, method=method).value, plain


@rows(SIZES, tolerance=1e-3)
def doubly_robust(size, scale):
    """`estimate`, doubly robust"""
    return estimated("dr", size, scale)


@rows(SIZES, tolerance=1e-3)
def lstdq(size, scale):
    """`estimate`, LSTDQ"""
    return estimated("lstdq", size, scale)
