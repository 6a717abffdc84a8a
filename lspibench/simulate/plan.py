"""What `collect` and `evaluate` ask of a simulator, and what comes back from rollouts."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from ..common.compiling import is_compiling
from ..common.errors import InputError
from ..core.simulator import Environment
from ..domains.domain import Domain
from ..jit import Kernel, kernel
from ..kernels.choice import Choose, no_choice, packed_weights
from ..kernels.features import code_of
from ..kernels.passing import flat
from ..plugins.checks import Audits
from ..plugins.parameters import bound_to, unbound
from ..policies.acting import Random, is_compiled
from ..policies.compiled import Compiled, CompiledGreedy, CompiledRule, rule_key
from ..policies.policy import Policy, checked_weights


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

    def part(self, episodes: slice | np.ndarray) -> "EpisodePlan":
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
    """What kernels take as data. `w` has a row of weights, or a rule's parameters, by policy."""

    w: np.ndarray
    of_basis: np.ndarray
    of_domain: np.ndarray


def check_domain(domain: object) -> None:
    if not isinstance(domain, Domain | Environment):
        raise InputError(f"domain must be an lb.Domain, not {domain!r:.60}.")


def runs_in_kernels(domain: Domain | Environment, policy: object) -> TypeGuard[Domain]:
    """Whether the episodes of this domain can run under this policy without Python."""
    plain = isinstance(domain, Environment) or not is_compiling()
    return not plain and (isinstance(policy, Random) or is_compiled(policy))


def for_kernels(domain: Domain, plan: EpisodePlan) -> Compiled | None:
    """The plan's policy compiled. The random one needs no compiling."""
    example = domain.examples[0]  # Finding the examples tries the domain in plain Python.
    if isinstance(plan.policy, Random):
        return None
    state = example if plan.starts is None else tuple(plan.starts[0].tolist())
    legal = np.array([domain.legal_flags(state)]) if domain.masked else None
    if isinstance(plan.policy, Policy):
        return CompiledGreedy(plan.policy, np.array([state]), legal, domain.form)
    return CompiledRule(plan.policy, domain.n_actions, np.array([state]), legal, domain.form)


def kept_kernel(
    domain: Domain, plan: EpisodePlan, variant: Hashable, make: Callable[[Choose], Any]
) -> tuple[Kernel, Audits]:
    """The kernel `make(choose)` for the plan's policy, with the record of its audits.

    The domain keeps both for other calls of this `variant`, until a plug-in is edited.
    """

    def fresh() -> tuple[Kernel, Audits]:
        policy = for_kernels(domain, plan)
        return kernel(make(policy.choose if policy else no_choice)), Audits()

    if isinstance(plan.policy, Policy):
        own = code_of(plan.policy.basis)
    else:
        own = None if isinstance(plan.policy, Random) else unbound(plan.policy)
    return domain.memo.get((key_of(plan.policy), variant), (domain.code, own), fresh)


def numbers_of(domain: Domain, policies: Sequence[Any]) -> Numbers:
    """The numbers of policies that share a kernel."""
    if not isinstance(policies[0], Policy):
        w = np.array([flat(bound_to(policy)) for policy in policies])
        return Numbers(w, flat(None), flat(domain.parameters))
    try:
        stacked = np.array([policy.weights for policy in policies], float)
    except ValueError:
        stacked = np.array([checked_weights(policy) for policy in policies])
    checked_weights(policies[0])  # The rest have the same shape.
    w = packed_weights(stacked, np.array([policy.allowed for policy in policies]))
    return Numbers(w, flat(policies[0].basis.parameters), flat(domain.parameters))


def key_of(policy: Any) -> Hashable:
    """Policies for which this is equal differ only in their `Numbers`, and so share a kernel."""
    if isinstance(policy, Policy):
        return policy.basis.key
    return None if isinstance(policy, Random) else rule_key(policy)
