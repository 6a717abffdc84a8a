"""LSPI with automatic relevance determination, for states of many noisy variables.

The features are products of factors of single variables. Each group of them has a ridge of its
own, once for Q's mean over the actions and once for the contrasts between actions. The ridges
maximise the marginal likelihood (MacKay 1992), so they select variables without held-out episodes.

LSTDQ's equations A w = b hold up to noise whose covariance is the features' Gram matrix. Whitened,
they are an ordinary regression, to which MacKay's updates apply.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from ..bases import concatenate
from ..bases.products import Term
from ..common.arguments import Share, Unchecked, checked
from ..common.errors import InputError
from ..core.masks import best_actions
from ..core.samples import Samples
from ..policies.policy import Policy
from .backward import Clock, clock_of, fixed_length, induct, joined, with_step
from .design import check_episodic
from .propensity import Propensity
from .remembering import remembers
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
    """Q's weights, a row per action, and the price in Q of one unit of an action's rarity."""

    terms: list[Term]
    weights: np.ndarray
    price: float


class Selection:
    """Learns from any rows of one log, with the variables and the behaviour of all of them.

    Attributes
    ----------
    clock : where each stage has a Q and a behaviour of its own, the variable that tells the stage
    """

    def __init__(self, samples: Samples, discount: float) -> None:
        self.samples, self.discount = samples, discount
        is_short = 1 < (fixed_length(samples) or 0) <= MOST_STAGES
        self.clock: Clock | None = clock_of(samples) if is_short else None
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
        return joined(policies, self.clock) if self.clock else policies[0]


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
    samples = samples.by_episode()
    if (fixed_length(samples) or 0) > 1 and not clock_of(samples):
        samples = with_step(samples)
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
    variables, count = behaviour.variables, samples.n_actions
    # Rewards of unit size, so that the bounds on ridges and noise hold in any units.
    unit = samples.rewards.std() or abs(samples.rewards[0]) or 1.0
    samples, rarities = replace(samples, rewards=samples.rewards / unit), None
    if following is None:  # Policy iteration starts from one draw of the behaviour's actions.
        sums = behaviour.chances(samples.next_states, samples.next_legal).cumsum(axis=1)
        draws = np.random.default_rng(0).random((len(sums), 1)) * sums[:, -1:]
        following = (sums[:, :-1] < draws).sum(axis=1, keepdims=True) == np.arange(count)
        rarities = behaviour.rarities(samples.next_states)
    probes = samples.states[:: 1 + len(samples) // _PROBES]
    some = np.sort(np.random.default_rng(0).permutation(len(samples))[:_RANKING_ROWS])
    ranking = _Iteration(
        samples[some],
        variables,
        discount,
        following[some],
        None if rarities is None else rarities[some],
    )
    first = ranking.run(_first_terms(ranking.samples, variables), _FIRST_ROUNDS)
    task = _Iteration(samples, variables, discount, following, rarities)
    task.improve(variables.features(samples.next_states, first.terms), first)
    model = task.run(_second_terms(first, variables, probes), _ROUNDS)

    basis, weights = variables.basis(model.terms), unit * model.weights
    cautious = np.hstack([weights, -unit * model.price * np.eye(count)])
    return Learnt(
        Policy(basis, weights),
        Policy(concatenate([basis, behaviour.basis()]), cautious, allowed=behaviour.tried),
        np.array([q.std(axis=0).mean() for q in _by_variable(model, variables, probes)]),
    )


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
    products = (
        tuple(sorted(term))
        for order, best in _FACTORS.items()
        for term in itertools.combinations(factors[:best], order)
        if len(dict(term)) == order
    )
    ranked = sorted(products, key=lambda term: -math.prod(worth[factor] for factor in term))
    budget = max(min(_FEATURES, _WEIGHTS // len(first.weights)), len(first.terms))
    return list(dict.fromkeys([*first.terms, *ranked]))[:budget]


def _by_variable(model: _Model, variables: Variables, states: np.ndarray) -> list[np.ndarray]:
    """For each variable, the part of Q that comes from the terms in which it occurs."""
    x = variables.features(states, model.terms)
    owned = ([j in dict(term) for term in model.terms] for j in range(states.shape[1]))
    return [x[:, own] @ model.weights[:, own].T for own in owned]


class _Iteration:
    """Policy iteration during which the ridges adapt, and features that do nothing are dropped.

    `following` has the policy's chances in the next states. It is improved only if the `rarities`
    of the actions there are given.
    """

    def __init__(
        self,
        samples: Samples,
        variables: Variables,
        discount: float,
        following: np.ndarray,
        rarities: np.ndarray | None,
    ) -> None:
        self.samples, self.variables, self.discount = samples, variables, discount
        self.following, self.rarities = following, rarities
        self.root = np.sqrt(samples.counts() / samples.counts().mean())
        self.rows = [np.flatnonzero(samples.actions == a) for a in range(samples.n_actions)]
        # The columns turn Q's mean and its contrasts into each action's weights.
        count = samples.n_actions
        self.coding = np.vstack([np.ones(count), scipy.linalg.helmert(count)]).T

    def run(self, terms: list[Term], rounds: int) -> _Model:
        samples, count = self.samples, self.samples.n_actions
        # The levels of a category share a ridge, and so do the cosines of a quantity.
        kinds = [tuple((f[0], self.variables.degree(f) > 1) for f in term) for term in terms]
        groups = 2 * np.array([*map(kinds.index, kinds)]) + (np.arange(count) > 0)[:, None]
        x = self.variables.features(samples.states, terms) * self.root[:, None]
        after, rewards = self.variables.features(samples.next_states, terms), self._rewards
        squares = np.array([x[own].T @ x[own] for own in self.rows])
        sums = np.array([rewards[own] @ x[own] for own in self.rows])
        ridges, kept, onward = np.ones(groups.shape), np.arange(len(terms)), self._onward(x, after)
        for number in range(rounds):
            if number and self.rarities is not None:
                latest = self._onward(x, after)  # Later rounds average it, which stops cycles.
                onward = latest if number < _FIRST_ROUNDS else (onward + latest) / 2
            gram, moment = self._regression(squares, onward, sums)
            first = _Posterior(gram, moment, ridges)
            noise = self._noise(x, after, first)
            second = _Posterior(gram, moment, first.ridges(groups, noise, len(x)))
            ridges = second.ridges(groups, noise, len(x))
            # The typical standard error of the difference between two actions.
            error = math.sqrt(max(noise * np.sum(second.contrast() * squares.sum(0)) / len(x), 0))
            weights = self.coding @ second.mean
            model = _Model([terms[n] for n in kept], weights, max(_CAUTION * error, 1e-6))
            self.improve(after, model)
            live = second.used.sum(axis=0) > 0.1 * math.sqrt(count / 2)
            live[0] = True
            if number + 1 >= _FIRST_ROUNDS and not live.all():
                kept, groups, ridges, sums, x, after = (
                    each[..., live] for each in (kept, groups, ridges, sums, x, after)
                )
                squares, onward = squares[:, live][..., live], onward[:, live][..., live]
        return model

    def improve(self, after: np.ndarray, model: _Model) -> None:
        """Follow the cautious policy of `model`, whose features in the next states are `after`."""
        if self.rarities is not None:
            scores = after @ model.weights.T - model.price * self.rarities
            chosen = best_actions(scores, self.samples.next_legal)
            self.following = chosen[:, None] == np.arange(len(self.rows))

    @property
    def _rewards(self) -> np.ndarray:
        return self.root * self.samples.rewards

    def _onward(self, x: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The sums of discount phi(s, a) phi(s', a'), by a, its feature, a' and its feature."""
        onward = np.zeros(2 * (len(self.rows), x.shape[1]))
        for action, own in enumerate(self.rows):
            own = own[~self.samples.terminated[own]]
            for following, chances in enumerate(self.following[own].T):
                if len(some := np.flatnonzero(chances)):
                    rows = own[some]
                    weight = self.discount * self.root[rows] * chances[some]
                    onward[action, :, following] = (x[rows].T * weight) @ after[rows]
        return onward

    def _regression(
        self, squares: np.ndarray, onward: np.ndarray, sums: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The normal equations of the whitened system, in Q's mean and contrasts."""
        (count, size), system = sums.shape, -onward
        system[np.arange(count), :, np.arange(count)] += squares
        system = np.tensordot(system, self.coding, (2, 0)).swapaxes(2, 3).reshape(count, size, -1)
        whiten = np.linalg.inv(np.linalg.cholesky(squares + 0.1 * np.eye(size)))
        design = (whiten @ system).reshape(count * size, -1)
        return design.T @ design, design.T @ (whiten @ sums[..., None]).ravel()

    def _noise(self, x: np.ndarray, after: np.ndarray, posterior: "_Posterior") -> float:
        """The variance of the TD errors."""
        samples, weights = self.samples, self.coding @ posterior.mean
        later = np.einsum("na,na->n", after @ weights.T, self.following) * ~samples.terminated
        errors = self._rewards + self.discount * self.root * later
        errors -= (x @ weights.T)[np.arange(len(x)), samples.actions]
        return float(errors @ errors / max(len(errors) - posterior.used.sum(), 1) + 1e-12)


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
