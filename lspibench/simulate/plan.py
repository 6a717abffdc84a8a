"""What `collect` and `evaluate` ask of a simulator, and what comes back from rollouts."""

from collections.abc import Hashable
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from ..common.compiling import is_compiling
from ..common.errors import InputError
from ..core.simulator import Environment
from ..domains.domain import Domain
from ..kernels.choice import NO_WEIGHTS, Choose, no_choice, packed_weights
from ..kernels.passing import flat
from ..plugins.parameters import bound_to, unbound
from ..policies.acting import Random, is_compiled
from ..policies.compiled import Compiled, compiled
from ..policies.policy import Policy


class EpisodePlan(NamedTuple):
    """Episodes of at most `horizon` steps, one for each key.

    Parameters
    ----------
    policy : followed `epsilon`-greedily
    start : "reset", "sampling", or "box" for a uniform draw within `box`
    starts : a first state for each key, in place of `start`
    steps : sampling stops after this many transitions
    doubled : also draw a second successor
    discount : also sum the discounted rewards
    """

    keys: np.ndarray
    horizon: int
    policy: Any
    epsilon: float
    start: str = "reset"
    box: np.ndarray = np.empty((0, 2))
    starts: np.ndarray | None = None
    steps: int = 0
    doubled: bool = False
    discount: float | None = None

    @property
    def chance(self) -> float:
        """The chance of a random action."""
        return 1.0 if isinstance(self.policy, Random) else self.epsilon

    def part(self, episodes: slice) -> "EpisodePlan":
        """The plan of some of its episodes."""
        starts = None if self.starts is None else self.starts[episodes]
        return self._replace(keys=self.keys[episodes], starts=starts)


class Totals(NamedTuple):
    """An entry for each rollout. `tracked` has a row for each number that the domain tracks."""

    steps: np.ndarray
    returns: np.ndarray
    discounted: np.ndarray
    terminated: np.ndarray
    tracked: np.ndarray
    columns: dict[str, Any] | None = None  # Those of `Samples`, if the steps were recorded.


class Numbers(NamedTuple):
    """What kernels take as data: the policy's weights, and its and the domain's parameters."""

    w: np.ndarray
    of_policy: np.ndarray
    of_domain: np.ndarray


def check_domain(domain: object) -> None:
    if not isinstance(domain, Domain | Environment):
        raise InputError(f"domain must be an lb.Domain, not {domain!r:.60}.")


def runs_in_kernels(domain: Domain | Environment, policy: object) -> TypeGuard[Domain]:
    """Whether the episodes of this domain can run under this policy without Python."""
    plain = isinstance(domain, Environment) or not is_compiling()
    return not plain and (isinstance(policy, Random) or is_compiled(policy))


def for_kernels(domain: Domain, plan: EpisodePlan) -> tuple[Compiled | None, Choose, Numbers]:
    """The plan's policy compiled, with its function `choose`. The random one needs no compiling."""
    example = domain.examples[0]  # Finding the examples tries the domain in plain Python.
    if isinstance(plan.policy, Random):
        return None, no_choice, numbers_of(domain, plan.policy)
    state = example if plan.starts is None else tuple(plan.starts[0].tolist())
    legal = np.array([domain.legal_flags(state)]) if domain.masked else None
    policy = compiled(plan.policy, domain.n_actions, np.array([state]), legal, domain.form)
    return policy, policy.choices.choose, numbers_of(domain, plan.policy)


def numbers_of(domain: Domain, policy: Any) -> Numbers:
    if isinstance(policy, Policy):
        w, own = packed_weights(policy.weights, policy.allowed), policy.basis.parameters
    else:
        w, own = NO_WEIGHTS, bound_to(policy)
    return Numbers(w, flat(own), flat(domain.parameters))


def code_of(policy: Any) -> Hashable:
    """Policies for which this is equal differ only in their `Numbers`, and so share a kernel."""
    if isinstance(policy, Policy):
        return policy.basis
    return unbound(policy), getattr(bound_to(policy), "shape", None)
