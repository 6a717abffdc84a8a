"""LSPI with automatic relevance determination, for states of many noisy variables.

The features are products of factors of single variables. Each group of them has a ridge of its
own, once for Q's mean over the actions and once for the contrasts between actions. The ridges
maximise the marginal likelihood (MacKay 1992), so they select variables without held-out episodes.

LSTDQ's equations A w = b hold up to noise whose covariance is the features' Gram matrix. Whitened,
they are an ordinary regression, to which MacKay's updates apply.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, islice
from typing import Any, NamedTuple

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
from .backward import induct, joined
from .design import Design, Side, check_episodic
from .episodes import Episodes
from .propensity import Propensity
from .remembering import remembers
from .systems import fixed_point
from .traits import Traits
from .variables import Variables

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
        """Q, less what each action's rarity costs."""
        return phi @ self.weights.T - _CAUTION * self.error * scaled(rarities, phi, self.spread)


class Selection:
    """Learns from any rows of one log, with the variables and the behaviour of all of them.

    Attributes
    ----------
    clock : where each stage has a Q and a behaviour of its own, the variable that tells the stage
    """

    def __init__(self, samples: Samples, discount: float) -> None:
        self.samples, self.discount = samples, discount
        episodes = Episodes(samples)
        is_short = 1 < (episodes.fixed_length or 0) <= MOST_STAGES
        self.clock: Any = episodes.clock if is_short else None
        self._stages: list[np.ndarray] = [np.arange(len(samples))]
        if self.clock:
            now = samples.states[:, self.clock.variable]
            self._stages = [np.flatnonzero(now == stage) for stage in self.clock.stages]
        self._behaviours = [Propensity(samples[rows]) for rows in self._stages]

    def behaviour(self) -> np.ndarray:
        """The behaviour's chance of each action in each row."""
        samples = self.samples
        chances = np.zeros((len(samples), samples.n_actions))
        for rows, model in zip(self._stages, self._behaviours, strict=True):
            legal = None if samples.legal is None else samples.legal[rows]
            chances[rows] = model.chances(samples.states[rows], legal)
        return chances

    def imitation(self) -> Policy:
        return self._joined([model.imitation() for model in self._behaviours])

    def learn(self, rows: np.ndarray, following: np.ndarray | None = None) -> Learnt:
        """The best supported policy's Q, from `rows`.

        Given a policy's chances in the next state of every row, it is that policy's Q instead.
        """
        samples = self.samples[rows]
        following = None if following is None else following[rows]
        if not self.clock:
            return _learn(samples, self._behaviours[0], self.discount, following)
        stages: list[Learnt] = []

        def learn(stage: int, part: Samples) -> Callable[[np.ndarray], np.ndarray]:
            stages.insert(0, learnt := _learn(part, self._behaviours[stage], self.discount, None))

            def value(some: np.ndarray) -> np.ndarray:
                states = samples.next_states[some]
                q = learnt.q.q(states)
                if following is not None:
                    return np.sum(q * following[some], axis=1)
                legal = None if samples.next_legal is None else samples.next_legal[some]
                return q[np.arange(len(q)), learnt.policy.act(states, legal)]

            return value

        induct(samples, self.clock, self.discount, learn)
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


def _learn(
    samples: Samples, behaviour: Propensity, discount: float, following: np.ndarray | None
) -> Learnt:
    """A first pass on single factors ranks the variables. A second adds the best products."""
    variables, count, rarities = behaviour.variables, samples.n_actions, None
    # Rewards and weights of unit size, so that the bounds on ridges and noise hold in any units.
    unit = samples.rewards.std() or abs(samples.rewards[0]) or 1.0
    counts = None if samples.weights is None else samples.weights / samples.weights.mean()
    samples = replace(samples, rewards=samples.rewards / unit, weights=counts)
    if following is None:  # Policy iteration starts from one draw of the behaviour's actions.
        sums = behaviour.chances(samples.next_states, samples.next_legal).cumsum(axis=1)
        draws = np.random.default_rng(0).random((len(sums), 1)) * sums[:, -1:]
        following = (sums[:, :-1] < draws).sum(axis=1, keepdims=True) == np.arange(count)
        rarities = behaviour.rarities(samples.next_states)
    task = _Task(samples, variables, discount, following, rarities)
    ranking = task.part(_RANKING_ROWS)
    first = ranking.iterate(_first_terms(ranking.samples, variables), _FIRST_ROUNDS)
    task = task.improved(first, variables.features(samples.next_states, first.terms))
    probes = samples.states[:: 1 + len(samples) // _PROBES]
    model = task.iterate(_second_terms(first, variables, probes), _ROUNDS)

    basis, weights = variables.basis(model.terms), unit * model.weights
    costs = -unit * _CAUTION * model.error * np.eye(count)
    cautious = Policy(
        concatenate([basis, behaviour.basis(model.terms, model.spread)]),
        np.hstack([weights, costs]),
        allowed=behaviour.tried,
        anchor=np.hstack([0 * weights, costs]),
    )
    relevance = [q.std(axis=0).mean() for q in _by_variable(model, variables, probes)]
    return Learnt(Policy(basis, weights), cautious, np.array(relevance))


def _first_terms(samples: Samples, variables: Variables) -> list[Term]:
    """The constant, every linear factor, and as many of the next degrees as are affordable."""
    singles: list[Term] = [(factor,) for factor in variables.factors()]
    linear, most = len(variables.factors(1)), max(_MOST_WEIGHTS // samples.n_actions - 1, 0)
    if linear > most:  # Too many to solve for, so keep those that some action's rewards follow.
        x = variables.features(samples.states, singles[:linear])
        surprises = (samples.rewards - samples.rewards.mean())[:, None]
        signals = (surprises * (samples.actions[:, None] == np.arange(samples.n_actions))).T @ x
        strength = np.sum(signals**2, axis=0) / (np.sum(x**2, axis=0) + 1e-30)
        return [(), *(singles[n] for n in np.argsort(-strength, stable=True)[:most])]
    return [(), *singles[: max(linear, min(_WEIGHTS // samples.n_actions, 3 * linear))]]


def _second_terms(first: _Model, variables: Variables, states: np.ndarray) -> list[Term]:
    """The terms that survived, and the products of up to three factors that promise most."""
    sizes = np.array([
        (q.mean(axis=1).std(), (q - q.mean(axis=1, keepdims=True)).std(axis=0).mean())
        for q in _by_variable(first, variables, states)
    ])  # fmt: skip
    # A variable matters by its part in Q's mean or in the contrasts, whichever ranks it higher.
    relevance = np.sqrt(sizes / (sizes.max(axis=0) + 1e-30)).max(axis=1)
    # Every worth is below 1, so a product ranks after its factors, and rough factors rank late.
    worth = {f: 0.7 * relevance[f[0]] / variables.degree(f) ** 1.5 for f in variables.factors()}
    factors = sorted(worth, key=worth.__getitem__, reverse=True)
    products = [
        term for order, best in _FACTORS.items() for term in combinations(factors[:best], order)
    ]
    products.sort(key=lambda term: -math.prod(map(worth.__getitem__, term)))
    ranked = (tuple(sorted(term)) for term in products if len(dict(term)) == len(term))
    budget = max(min(_FEATURES, _WEIGHTS // len(first.weights)), len(first.terms))
    return list(dict.fromkeys([*first.terms, *islice(ranked, budget)]))[:budget]


def _by_variable(model: _Model, variables: Variables, states: np.ndarray) -> list[np.ndarray]:
    """For each variable, the part of Q that comes from the terms in which it occurs."""
    x = variables.features(states, model.terms)
    owned = ([j in dict(term) for term in model.terms] for j in range(states.shape[1]))
    return [x[:, own] @ model.weights[:, own].T for own in owned]


class _Task(NamedTuple):
    """Samples, with a policy's chances in their next states, which are called `following`.

    The policy is improved only if the `rarities` of the actions in those states are given.
    """

    samples: Samples
    variables: Variables
    discount: float
    following: np.ndarray
    rarities: np.ndarray | None

    def part(self, most: int) -> "_Task":
        rows = np.sort(np.random.default_rng(0).permutation(len(self.samples))[:most])
        return self._replace(
            samples=self.samples[rows],
            following=self.following[rows],
            rarities=None if self.rarities is None else self.rarities[rows],
        )

    def improved(self, model: _Model, after: np.ndarray) -> "_Task":
        """With the cautious policy of `model`, whose features in the next states are `after`."""
        if self.rarities is None:
            return self
        chosen = best_actions(model.cautious(after, self.rarities), self.samples.next_legal)
        return self._replace(following=chosen[:, None] == np.arange(self.samples.n_actions))

    def iterate(self, terms: list[Term], rounds: int) -> _Model:
        """LSPI, during which the ridges adapt and features that do nothing are dropped."""
        samples, count = self.samples, self.samples.n_actions
        design = Design(samples, self.variables.basis(terms))
        x, after = (
            design.features.matrix(states, samples.actions)
            for states in (samples.states, samples.next_states)
        )
        squares = np.einsum("aiaj->aij", design.gram.reshape(2 * design.shape))
        # The columns turn Q's mean and its contrasts into each action's weights.
        coding = np.vstack([np.ones(count), scipy.linalg.helmert(count)]).T
        # The levels of a category share a ridge, and so do the cosines of a quantity.
        kinds = [tuple((f[0], self.variables.degree(f) > 1) for f in term) for term in terms]
        groups = 2 * np.array([*map(kinds.index, kinds)]) + (np.arange(count) > 0)[:, None]
        ridges, kept = np.ones(groups.shape), np.arange(len(terms))
        task, system, A = self, fixed_point(design, self.discount), self._matrix(design)
        for number in range(rounds):
            if number and self.rarities is not None:
                latest = system((task._successors(task.following.argmax(axis=1)),))[0]
                A = latest if number < _FIRST_ROUNDS else (A + latest) / 2  # That stops cycles.
            gram, moment = _regression(A, design.b, squares, kept, coding)
            first = _Posterior(gram, moment, ridges)
            noise = task._squared_errors(x, after, coding @ first.mean)
            noise = noise / max(len(x) - first.used.sum(), 1) + 1e-12
            second = _Posterior(gram, moment, first.ridges(groups, noise, len(x)))
            ridges, weights = second.ridges(groups, noise, len(x)), coding @ second.mean
            covariance = noise * second.contrast()
            live = second.used.sum(axis=0) > 0.1 * math.sqrt(count / 2)
            live[0] = True
            if number + 1 >= _FIRST_ROUNDS and not live.all():
                kept, groups, ridges, weights, x, after = (
                    each[..., live] for each in (kept, groups, ridges, weights, x, after)
                )
                covariance = covariance[live][:, live]
            covariance += 1e-12 * np.eye(len(kept))  # With one action there is no contrast.
            error = math.sqrt(np.sum(covariance * squares.sum(axis=0)[kept][:, kept]) / len(x))
            spread = np.linalg.cholesky(covariance).T / error
            model = _Model([terms[n] for n in kept], weights, error, spread)
            task = task.improved(model, after)
        return model

    def _successors(self, actions: np.ndarray, chances: np.ndarray | None = None) -> Side:
        ended = self.samples.terminated | (False if chances is None else chances == 0)
        return Side(self.samples.next_states, np.where(ended, -1, actions), chances)

    def _matrix(self, design: Design) -> np.ndarray:
        """LSTDQ's A. For a policy that draws its actions, it is the mean over them."""
        A, rows = design.gram, np.arange(len(self.samples))
        for actions in np.argsort(-1.0 * self.following).T:  # The likeliest first.
            if (chances := 1.0 * self.following[rows, actions]).any():
                onward = design.outer(design.taken, self._successors(actions, chances))
                A = A - self.discount * onward
        return A

    def _squared_errors(self, x: np.ndarray, after: np.ndarray, weights: np.ndarray) -> float:
        """The sum of the squares of the TD errors."""
        samples = self.samples
        later = np.einsum("na,na->n", after @ weights.T, self.following) * ~samples.terminated
        here = (x @ weights.T)[np.arange(len(x)), samples.actions]
        return float(samples.counts() @ (samples.rewards + self.discount * later - here) ** 2)


def _regression(
    A: np.ndarray, b: np.ndarray, squares: np.ndarray, kept: np.ndarray, coding: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations of the whitened system, in the `kept` features' mean and contrasts.

    `squares` holds each action's Gram matrix.
    """
    count, size = squares.shape[:2]
    A = A.reshape(count, size, count, size)[:, kept][..., kept]
    A = np.tensordot(A, coding, (2, 0)).swapaxes(2, 3).reshape(count, len(kept), -1)
    whiten = np.linalg.inv(
        np.linalg.cholesky(squares[:, kept][..., kept] + 0.1 * np.eye(len(kept)))
    )
    left, right = whiten @ A, whiten @ b.reshape(count, size, 1)[:, kept]
    left = left.reshape(count * len(kept), -1)
    return left.T @ left, left.T @ right.ravel()


class _Posterior:
    """A ridge regression. Arrays have a row for Q's mean and for each contrast.

    Attributes
    ----------
    used : how far the data rather than its ridge determine each weight, from 0 to 1
    """

    def __init__(self, gram: np.ndarray, moment: np.ndarray, ridges: np.ndarray) -> None:
        ridge = np.append(1e-6, ridges.ravel()[1:])  # The constant of Q's mean goes unpenalised.
        factor = scipy.linalg.lapack.dpotrf(gram + np.diag(ridge))[0]
        upper = scipy.linalg.lapack.dpotri(factor)[0]
        self.inverse = upper + np.triu(upper, 1).T
        self.mean = (self.inverse @ moment).reshape(ridges.shape)
        self.used = (1 - ridge * self.inverse.diagonal()).reshape(ridges.shape)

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
        blocks = self.inverse.reshape(2 * self.mean.shape)[1:, :, 1:]
        return 2 * np.einsum("aiaj->ij", blocks) / max(len(blocks), 1)
