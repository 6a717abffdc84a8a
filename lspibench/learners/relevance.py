"""LSPI with automatic relevance determination, for states of many noisy variables.

The features are products of factors of single variables. Each group of them has a ridge of its
own, once for Q's mean over the actions and once for the contrasts between actions. The ridges
maximise the marginal likelihood (MacKay 1992), so they select variables without held-out episodes.

LSTDQ's equations A w = b hold up to noise whose covariance is the features' Gram matrix. Whitened,
they are an ordinary regression, to which MacKay's updates apply.
"""

import math
from dataclasses import replace
from itertools import combinations, compress, islice, pairwise
from typing import NamedTuple

import numpy as np
import scipy

from ..bases import concatenate
from ..bases.products import Term
from ..bases.rarity import scaled
from ..common.arguments import Share, Unchecked, checked
from ..common.errors import InputError
from ..core.masks import best_actions
from ..core.samples import Samples
from ..policies.policy import Policy
from .backward import joined
from .design import check_episodic
from .episodes import Episodes
from .propensity import Propensity
from .remembering import remembers
from .traits import Traits

MOST_STAGES = 12  # In longer episodes the stages share one Q, with the step as a quantity.
_FEATURES = 40  # Of the second pass, unless more than that survive the first.
_WEIGHTS, _MOST_WEIGHTS = 600, 1500  # The second limit is for the linear features alone.
_FACTORS = {1: 30, 2: 30, 3: 14}  # Products of so many factors are made from the best so many.
_FIRST_ROUNDS, _ROUNDS = 3, 8
_SPARSITY = 0.5  # Standard deviations by which a group must explain more than chance does.
_CAUTION = 0.75  # Standard errors of Q that each unit of an action's rarity costs.
_PROBES = 3000
_RANKING_ROWS = 30_000  # The first pass needs no more rows than this to rank the variables.


class Learnt(NamedTuple):
    """The linear `q`, the cautious `policy` that goes with it, and each variable's `relevance`."""

    q: Policy
    policy: Policy
    relevance: np.ndarray


class _Model(NamedTuple):
    """Q's `weights`, a row per action, and how uncertain they are.

    In a state with the features phi, the difference between two actions has a standard error of
    `error` times the length of `spread` @ phi. That length is 1 in a typical state.
    """

    terms: list[Term]
    weights: np.ndarray
    error: float
    spread: np.ndarray

    def cautious(self, phi: np.ndarray, rarities: np.ndarray) -> np.ndarray:
        """Q, less what each action's rarity costs. `phi` has a column for each state."""
        return (self.weights @ phi).T - _CAUTION * self.error * scaled(rarities, phi.T, self.spread)


class Selection:
    """Learns from any rows of one log, with the variables and the behaviour of all of them.

    Attributes
    ----------
    clock : where each stage has a Q and a behaviour of its own, the variable that tells the stage
    """

    def __init__(self, samples: Samples, discount: float) -> None:
        self.samples, self.discount = samples, discount
        episodes = Episodes(samples)
        self.clock = episodes.clock if 1 < (episodes.fixed_length or 0) <= MOST_STAGES else None
        self._stages: list[np.ndarray] = [np.arange(len(samples))]
        if self.clock:
            now = samples.states[:, self.clock.variable]
            self._stages = [np.flatnonzero(now == stage) for stage in self.clock.stages]
        self._behaviours = [Propensity(samples[i] if self.clock else samples) for i in self._stages]

    def behaviour(self) -> np.ndarray:
        """The behaviour's chance of each action in each row."""
        samples = self.samples
        chances = np.zeros((len(samples), samples.n_actions))
        for rows, model in zip(self._stages, self._behaviours, strict=True):
            chances[rows] = model.chances()
        return chances

    def imitation(self) -> Policy:
        return self._joined([model.imitation() for model in self._behaviours])

    def learn(self, rows: np.ndarray, following: np.ndarray | None = None) -> Learnt:
        """The best supported policy's Q, from `rows`.

        Given a policy's chances in the next state of every row, it is that policy's Q instead.
        """
        samples, stages = self.samples, list[Learnt]()
        if not self.clock:
            task = _Task(self._behaviours[0], rows, samples.rewards[rows], self.discount)
            return _learn(task, None if following is None else following[rows])
        # From the last stage to the first, each is a problem of one decision.
        for own, behaviour in zip(self._stages[::-1], self._behaviours[::-1], strict=True):
            chosen = np.flatnonzero(np.isin(own, rows))
            rewards, going = samples.rewards[own[chosen]], ~samples.terminated[own[chosen]]
            if stages and len(some := own[chosen[going]]):
                q = stages[0].q.q(states := samples.next_states[some])
                if following is None:
                    legal = None if samples.next_legal is None else samples.next_legal[some]
                    values = q[np.arange(len(q)), stages[0].policy.act(states, legal)]
                else:
                    values = np.sum(q * following[some], axis=1)
                rewards[going] += self.discount * values
            stages.insert(0, _learn(_Task(behaviour, chosen, rewards, 0.0), None))
        q, policies, relevance = zip(*stages, strict=True)
        return Learnt(self._joined([*q]), self._joined([*policies]), np.mean(relevance, axis=0))

    def _joined(self, policies: list[Policy]) -> Policy:
        if not self.clock:
            return policies[0]
        anchors = [policy.anchor for policy in policies if policy.anchor is not None]
        return replace(joined(policies, self.clock), anchor=np.hstack(anchors) if anchors else None)


@Traits(needs_basis=False)
@checked
@remembers
def lspi_ard(samples: Unchecked[Samples], discount: Share) -> Policy:
    """LSPI that selects its own features, for many noisy variables. It takes no basis.

    It prefers the behaviour's usual actions where Q is uncertain, and never takes an action that
    the behaviour takes in under 1% of like states. Episodes that end after a fixed number of steps
    make the step part of the state, as in `backward`.

    Parameters
    ----------
    samples, discount
        As in `lspi`.
    """
    if not isinstance(samples, Samples):
        raise InputError(f"samples must be lb.Samples, not {samples!r:.60}.")
    check_episodic(samples, discount)
    episodes = Episodes(samples := samples.by_episode())
    if (episodes.fixed_length or 0) > 1 and not episodes.clock:
        samples = episodes.with_step()
    return replace(
        Selection(samples, discount).learn(np.flatnonzero(samples.counts())).policy,
        action_labels=samples.action_labels,
        state_names=samples.state_names,
        state_labels=samples.state_labels,
        discount=discount,
    )


def _learn(task: "_Task", following: np.ndarray | None) -> Learnt:
    """A first pass on single factors ranks the variables. A second adds the best products."""
    behaviour, rows, count = task.behaviour, task.rows, task.behaviour.samples.n_actions
    # Rewards of unit size, so that the bounds on ridges and noise hold in any units.
    unit = task.rewards.std() or abs(task.rewards[0]) or 1.0
    task = task._replace(rewards=task.rewards / unit)
    if task.discount and not behaviour.samples.terminated[rows].all():
        task = task.started() if following is None else task._replace(following=following)
    ranking = task.part(_RANKING_ROWS)
    first = ranking.iterate(_first_terms(ranking), _FIRST_ROUNDS)
    if task.rarities is not None:
        task = task.improved(first, behaviour.there.features(first.terms, rows))
    probes = rows[:: 1 + len(rows) // _PROBES]
    model = task.part(len(rows)).iterate(_second_terms(first, behaviour, probes), _ROUNDS)

    basis, weights = behaviour.variables.basis(model.terms), unit * model.weights
    q, relevance = Policy(basis, weights), _by_variable(model, behaviour, probes).std(2).mean(1)
    if following is not None:
        return Learnt(q, q, relevance)
    costs = -unit * _CAUTION * model.error * np.eye(count)
    cautious = Policy(
        concatenate([basis, behaviour.basis(model.terms, model.spread)]),
        np.hstack([weights, costs]),
        allowed=behaviour.tried,
        anchor=np.hstack([0 * weights, costs]),
    )
    return Learnt(q, cautious, relevance)


def _first_terms(task: "_Task") -> list[Term]:
    """The constant, every linear factor, and as many of the next degrees as are affordable."""
    samples, variables = task.behaviour.samples, task.behaviour.variables
    singles: list[Term] = [(factor,) for factor in variables.factors()]
    linear, most = len(variables.factors(1)), max(_MOST_WEIGHTS // samples.n_actions - 1, 0)
    if linear > most:  # Too many to solve for, so keep those that some action's rewards follow.
        x = task.behaviour.here.features(singles[:linear], task.rows)
        taken = samples.actions[task.rows, None] == np.arange(samples.n_actions)
        signals = x @ ((task.rewards - task.rewards.mean())[:, None] * taken)
        strength = np.sum(signals**2, axis=1) / (np.sum(x**2, axis=1) + 1e-30)
        return [(), *(singles[n] for n in np.argsort(-strength, stable=True)[:most])]
    return [(), *singles[: max(linear, min(_WEIGHTS // samples.n_actions, 3 * linear))]]


def _second_terms(first: _Model, behaviour: Propensity, rows: np.ndarray) -> list[Term]:
    """The terms that survived, and the products of up to three factors that promise most."""
    variables, q = behaviour.variables, _by_variable(first, behaviour, rows)
    mean = q.mean(axis=1, keepdims=True)
    sizes = np.column_stack([mean.std(axis=2), (q - mean).std(axis=2).mean(axis=1)])
    # A variable matters by its part in Q's mean or in the contrasts, whichever ranks it higher.
    relevance = np.sqrt(sizes / (sizes.max(axis=0) + 1e-30)).max(axis=1).tolist()
    # Every worth is below 1, so a product ranks after its factors, and rough factors rank late.
    worth = {f: 0.7 * relevance[f[0]] / variables.degree(f) ** 1.5 for f in variables.factors()}
    factors = sorted(worth, key=worth.__getitem__, reverse=True)
    products = [
        term for order, best in _FACTORS.items() for term in combinations(factors[:best], order)
    ]
    # Rounded, so that the last bits do not decide between products that are worth the same.
    products.sort(key=lambda term: -round(math.prod(map(worth.__getitem__, term)), 12))
    ranked = (tuple(sorted(term)) for term in products if len(dict(term)) == len(term))
    budget = max(min(_FEATURES, _WEIGHTS // len(first.weights)), len(first.terms))
    return list(dict.fromkeys([*first.terms, *islice(ranked, budget)]))[:budget]


def _by_variable(model: _Model, behaviour: Propensity, rows: np.ndarray) -> np.ndarray:
    """For each variable, action and row, the part of Q from the terms in which the first occurs."""
    x, variables = behaviour.here.features(model.terms, rows), len(behaviour.variables.each)
    owned = ([j in dict(term) for term in model.terms] for j in range(variables))
    return np.array([model.weights[:, own] @ x[own] for own in owned])


class _Task(NamedTuple):
    """Some `rows` of the samples that the `behaviour` was modelled on, with their `rewards`.

    `following` holds a policy's chances in their next states, unless no next state counts. That
    policy is improved only if the `rarities` of the actions in those states are given.
    """

    behaviour: Propensity
    rows: np.ndarray
    rewards: np.ndarray
    discount: float
    following: np.ndarray | None = None
    rarities: np.ndarray | None = None

    def started(self) -> "_Task":
        """Policy iteration starts from one draw of the behaviour's actions."""
        sums = self.behaviour.chances(is_next=True)[self.rows].cumsum(axis=1)
        draws = np.random.default_rng(0).random((len(sums), 1)) * sums[:, -1:]
        following = np.eye(sums.shape[1])[(sums[:, :-1] < draws).sum(axis=1)]
        return self._replace(
            following=following, rarities=self.behaviour.next_rarities()[self.rows]
        )

    def part(self, most: int) -> "_Task":
        """At most so many random rows, with those of each action together."""
        some = np.arange(len(self.rows))
        if len(some) > most:
            some = np.sort(np.random.default_rng(0).permutation(some)[:most])
        some = some[np.argsort(self.behaviour.samples.actions[self.rows[some]], stable=True)]
        arrays = {key: x[some] for key, x in self._asdict().items() if isinstance(x, np.ndarray)}
        return self._replace(**arrays)  # type: ignore[arg-type]

    def improved(self, model: _Model, after: np.ndarray) -> "_Task":
        """With the cautious policy of `model`, whose features in the next states are `after`."""
        assert self.rarities is not None
        legal = self.behaviour.samples.next_legal
        q = model.cautious(after, self.rarities)
        chosen = best_actions(q, None if legal is None else legal[self.rows])
        return self._replace(following=np.eye(q.shape[1]).take(chosen, axis=0))

    def iterate(self, terms: list[Term], rounds: int) -> _Model:
        """LSPI on a `part`, during which the ridges adapt and idle features are dropped."""
        behaviour, rows, samples = self.behaviour, self.rows, self.behaviour.samples
        count, counts = samples.n_actions, samples.counts(rows) / samples.counts(rows).mean()
        edges = np.searchsorted(samples.actions[rows], np.arange(count + 1))
        blocks = [slice(*pair) for pair in pairwise(edges)]
        x = behaviour.here.features(terms, rows)
        after = x[:, :0] if self.following is None else behaviour.there.features(terms, rows)
        weighted = x if samples.weights is None else x * counts
        squares = np.array([weighted[:, block] @ x[:, block].T for block in blocks])
        b = np.array([weighted[:, block] @ self.rewards[block] for block in blocks])
        onward = self.discount * ~samples.terminated[rows]
        # The columns turn Q's mean and its contrasts into each action's weights.
        coding = np.vstack([np.ones(count), scipy.linalg.helmert(count)]).T
        # The levels of a category share a ridge, and so do the cosines of a quantity.
        kinds = [tuple((f[0], behaviour.variables.degree(f) > 1) for f in term) for term in terms]
        groups = 2 * np.array([*map(kinds.index, kinds)]) + (np.arange(count) > 0)[:, None]
        A = latest = np.eye(count)[..., None, None] * squares[:, None]
        task, summed, ridges = self, np.zeros(()), np.ones(groups.shape)
        for number in range(rounds):
            if task.following is not None and task.following is not summed:
                changes = (task.following - summed).T * (counts * onward)
                latest, summed = latest - _cross(x, after, blocks, changes), task.following
                A = latest if number < _FIRST_ROUNDS else (A + latest) / 2  # That stops cycles.
            gram, moment = _regression(A, b, squares, coding)
            first = _Posterior(gram, moment, ridges)
            weights = coding @ first.mean
            errors = self.rewards - np.hstack(
                [w @ x[:, i] for w, i in zip(weights, blocks, strict=True)]
            )
            if task.following is not None:
                errors += onward * np.einsum("an,na->n", weights @ after, task.following)
            noise = counts @ errors**2 / max(len(rows) - first.used.sum(), 1) + 1e-12
            second = _Posterior(gram, moment, first.ridges(groups, noise, len(rows)))
            ridges, weights = second.ridges(groups, noise, len(rows)), coding @ second.mean
            covariance = noise * second.contrast()
            live = second.used.sum(axis=0) > 0.1 * math.sqrt(count / 2)
            live[0] = True
            if number + 1 >= _FIRST_ROUNDS and not live.all():
                terms, x, after = [*compress(terms, live)], x[live], after[live]
                groups, ridges, weights, b = (
                    each[:, live] for each in (groups, ridges, weights, b)
                )
                A, latest, squares, covariance = (
                    each[..., live, :][..., live] for each in (A, latest, squares, covariance)
                )
            covariance += 1e-12 * np.eye(len(terms))  # With one action there is no contrast.
            error = math.sqrt(np.sum(covariance * squares.sum(axis=0)) / len(rows))
            model = _Model(terms, weights, error, np.linalg.cholesky(covariance).T / error)
            if task.rarities is not None and number + 1 < rounds:
                task = task.improved(model, after)
        return model


def _cross(x: np.ndarray, after: np.ndarray, blocks: list[slice], shares: np.ndarray) -> np.ndarray:
    """For each action and next action, the sum of phi phi'^T times the latter's `shares`.

    Most shares are 0, all the more so if they are the changes since the last iteration.
    """
    total = np.zeros((len(blocks), len(shares), len(x), len(x)))
    for action, block in enumerate(blocks):
        for following in np.flatnonzero(shares[:, block].any(axis=1)):
            here, there, own = x[:, block], after[:, block], shares[following, block]
            if 2 * len(rows := np.flatnonzero(own)) < len(own):
                here, there, own = here[:, rows], there[:, rows], own[rows]
            total[action, following] = (here * own) @ there.T
    return total


def _regression(
    A: np.ndarray, b: np.ndarray, squares: np.ndarray, coding: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations of the whitened system, in the features' mean and contrasts.

    `A` has a block for each action and next action, and `squares` each action's Gram matrix.
    """
    count, size = b.shape
    coded = (coding.T @ A.reshape(count, count, -1)).reshape(A.shape)
    whiten = np.linalg.inv(np.linalg.cholesky(squares + 0.1 * np.eye(size)))
    left = (whiten[:, None] @ coded).swapaxes(1, 2).reshape(count * size, -1)
    return left.T @ left, left.T @ (whiten @ b[..., None]).ravel()


class _Posterior:
    """A ridge regression. Arrays have a row for Q's mean and for each contrast.

    Attributes
    ----------
    used : how far the data rather than its ridge determine each weight, from 0 to 1
    """

    def __init__(self, gram: np.ndarray, moment: np.ndarray, ridges: np.ndarray) -> None:
        ridge = np.append(1e-6, ridges.ravel()[1:])  # The constant of Q's mean goes unpenalised.
        precision = gram.copy()
        precision.flat[:: len(ridge) + 1] += ridge
        factor = scipy.linalg.lapack.dpotrf(precision.T, overwrite_a=True)[0]
        # The covariance is this times its transpose. Only parts of it are needed.
        self.root = root = scipy.linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
        self.mean = (root @ (moment @ root)).reshape(ridges.shape)
        self.used = (1 - ridge * np.einsum("ij,ij->i", root, root)).reshape(ridges.shape)

    def ridges(self, groups: np.ndarray, noise: float, rows: int) -> np.ndarray:
        """MacKay's update, raised by a hurdle that a group of pure noise rarely clears."""
        size, used, squares = (
            np.bincount(groups.ravel(), each.ravel())[groups]
            for each in (np.ones(groups.shape), self.used, self.mean**2)
        )
        hurdle = 1 + _SPARSITY * np.sqrt(2 / size)
        return np.clip(hurdle * noise * used / (squares + 1e-30), 1e-3, 30 * rows)

    def contrast(self) -> np.ndarray:
        """The mean covariance of the weights of a difference of two actions, per unit of noise."""
        roots = np.ascontiguousarray(self.root).reshape(*self.mean.shape, -1)[1:]
        return 2 * (roots @ roots.mT).sum(axis=0) / max(len(roots), 1)
