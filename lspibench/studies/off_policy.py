"""`fit` and the estimators of `estimate`, judged against the truth on logs of known problems."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from .. import bases, domains
from ..common.arguments import Count, Points, Share
from ..common.errors import InputError
from ..common.streams import Purpose
from ..core.mdp import MDP
from ..core.metrics import NON_NEGATIVE, UNBOUNDED, Metric
from ..core.samples import Samples
from ..exact.random_problems import check_garnet, garnet
from ..fitting import Valuation, fit
from ..fitting.estimators import CATALOGUE
from ..fitting.evidence import Evidence
from ..fitting.target import Target
from ..plugins.components import Component, Use
from ..policies.policy import Policy
from ..simulate.columns import check_samples
from ..simulate.evaluation import evaluate
from ..simulate.sampling import collect
from .ratios import Discount
from .study import Cell, Outcome, Study

_REMAINDER = 1e-5  # Rollouts for a true value stop once the discount has fallen to this.
_ROUNDING = 1e-6  # An interval that misses the truth by less than this still covers it.


class _Trial(NamedTuple):
    """A log, the expert, and the true value of a policy that is followed epsilon-greedily."""

    log: Samples
    expert: Policy
    truth: Callable[[Any, float], float]


class OffPolicy(Study):
    """Logs of an expert that acts at random with the chance `epsilon`. A size counts steps.

    Each estimator values the expert without its random actions, and `fit` learns a policy.

    Without a `domain`, each seed has a Garnet problem of its own, whose expert is optimal. With
    one, `expert` has a row of weights for each action: a constant, then each state variable's.
    """

    size_column: ClassVar[str] = "steps"
    row_keys: ClassVar[tuple[str, ...]] = ("method",)

    domain: Annotated[Component, Use(domains.CATALOGUE)] | None = None
    expert: Points | None = None
    epsilon: Share = 1.0
    discount: Discount = 0.95
    horizon: Count = 50
    rollouts: Count = 300
    states: int = 50
    actions: int = Field(default=4, ge=2)
    branching: int = 4

    @model_validator(mode="after")
    def _possible(self) -> Self:
        check_garnet(self.states, self.actions, self.branching)
        if (self.domain is None) != (self.expert is None):
            raise InputError("'domain' and 'expert' go together.")
        return self

    def run(self, cell: Cell) -> Outcome:
        log, expert, truth = self._simulated(cell) if self.domain else self._garnet(cell)
        worth, behaviour = truth(expert, 0.0), truth(expert, self.epsilon)
        # This is what `estimate` does, with one model of the log for all its methods.
        target = Target(Evidence(log, self.discount).affordable(), expert)
        rows: list[dict[str, Any]] = [
            _judged(method, estimator(target).valuation(target.log.returns), worth)
            for method, estimator in CATALOGUE.items()
        ]
        result = fit(log, discount=self.discount)
        value, better = truth(result.policy, 0.0), result.account.outcome == "better"
        rows.append(
            _judged("fit", result.account.estimate, value)
            | {
                "improvement": value - behaviour,
                "better": float(better),
                "wrongly_better": float(better and value <= behaviour),
            }
        )
        blank = dict.fromkeys(("improvement", "better", "wrongly_better"), np.nan)
        return Outcome([row | {key: row.get(key, np.nan) for key in blank} for row in rows])

    def _simulated(self, cell: Cell) -> _Trial:
        assert self.domain is not None
        domain = self.domain()
        expert = Policy(
            bases.polynomial(1, dimension=len(domain.state_names)), np.array(self.expert)
        )
        log = collect(
            domain,
            steps=cell.size,
            horizon=self.horizon,
            seed=cell.stream(Purpose.SAMPLING),
            start="reset",
            behaviour=expert,
            epsilon=self.epsilon,
        )
        horizon = int(np.log(_REMAINDER) / np.log(max(self.discount, _REMAINDER))) + 1
        seed = cell.stream(Purpose.EVALUATION)

        def truth(policy: Any, epsilon: float) -> float:
            options: dict[str, Any] = {"discount": self.discount, "epsilon": epsilon}
            scores = evaluate(domain, policy, self.rollouts, horizon, seed, **options)
            return float(scores.discounted.mean())

        return _Trial(replace(log, symmetry=None), expert, truth)

    def _garnet(self, cell: Cell) -> _Trial:
        problem = np.random.default_rng(cell.stream(Purpose.PROBLEM))
        mdp = garnet(problem, self.states, self.actions, self.branching)
        one_hot = np.eye(self.actions)
        expert = Policy(bases.tabular(self.states), one_hot[mdp.solve(self.discount)[0]].T)

        def chances(policy: Policy, epsilon: float) -> np.ndarray:
            actions = policy.q(mdp.states).argmax(axis=1)
            return (1 - epsilon) * one_hot[actions] + epsilon / self.actions

        def truth(policy: Policy, epsilon: float) -> float:
            return float(mdp.values(chances(policy, epsilon), self.discount).mean())

        rng = np.random.default_rng(cell.stream(Purpose.SAMPLING))
        log = _episodes(mdp, chances(expert, self.epsilon), cell.size, self.horizon, rng)
        return _Trial(log, expert, truth)

    def metrics(self) -> dict[str, Metric]:
        return {
            "steps": Metric("Logged steps"),
            "error": Metric("Absolute error", NON_NEGATIVE, "lower"),
            "covered": Metric("Share of intervals that hold the truth", (0, 1), "higher"),
            "width": Metric("Width of the interval", NON_NEGATIVE, "lower"),
            "improvement": Metric("True gain over the behaviour", UNBOUNDED, "higher"),
            "better": Metric("Share called better", (0, 1)),
            "wrongly_better": Metric("Share wrongly called better", (0, 1), "lower"),
        }

    def check(self, size: int) -> None:
        check_samples(size)
        if size < 5 * self.horizon:
            raise InputError("Importance sampling needs five episodes. Raise the size.")

    def plugins(self) -> object:
        return self.domain and self.domain.function


def _judged(method: str, found: Valuation, truth: float) -> dict[str, Any]:
    low, high = found.interval
    return {
        "method": method,
        "error": abs(found.value - truth),
        "covered": float(low - _ROUNDING <= truth <= high + _ROUNDING),
        "width": high - low,
    }


def _episodes(
    mdp: MDP, chances: np.ndarray, steps: int, horizon: int, rng: np.random.Generator
) -> Samples:
    """About so many `steps`, in episodes from uniform starts."""
    count, (n_states, n_actions) = steps // horizon, chances.shape
    states, actions = np.zeros((count, horizon + 1), int), np.zeros((count, horizon), int)
    states[:, 0] = rng.integers(n_states, size=count)
    for step in range(horizon):
        here = states[:, step]
        actions[:, step] = rng.multinomial(1, chances[here]).argmax(axis=1)
        states[:, step + 1] = rng.multinomial(1, mdp.transitions[here, actions[:, step]]).argmax(1)
    pairs = states[:, :-1].ravel(), actions.ravel()
    return Samples(
        *pairs,
        mdp.rewards[pairs],
        states[:, 1:].ravel(),
        np.zeros(actions.size, bool),
        episodes=np.repeat(np.arange(count), horizon),
        probabilities=chances[pairs],
        action_labels=range(n_actions),
    )
