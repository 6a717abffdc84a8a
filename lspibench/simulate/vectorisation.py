"""Asking whether the rollouts of a domain and a policy run as vector code."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import jit
from ..bases.basis import Basis
from ..common.compiling import is_compiling
from ..common.errors import InputError
from ..domains.domain import Domain
from ..policies.acting import AnyPolicy, Random, check_policy
from ..policies.policy import Policy
from . import rollouts
from .evaluation import evaluate
from .plan import runs_in_kernels

_ROLLOUTS = 32  # Enough to be run side by side.


@dataclass(frozen=True)
class Vectorisation:
    """The `obstacles` to vector code, each with its `file`, `line` and `reason`."""

    obstacles: tuple[jit.Obstacle, ...]

    @property
    def vectorised(self) -> bool:
        return not self.obstacles

    def __bool__(self) -> bool:
        return self.vectorised

    def __repr__(self) -> str:
        if self.vectorised:
            return "Rollouts are vectorised."
        return "\n  ".join(["Rollouts are not fully vectorised:", *map(str, self.obstacles)])


def vectorisation(domain: Domain, policy: AnyPolicy | Basis | None = None) -> Vectorisation:
    """Compile the rollouts of `evaluate`, and read from the code which lines kept them scalar.

    Mending those lines may bring others to light.

    Parameters
    ----------
    domain
        The simulator.
    policy
        A linear policy, a basis that stands for any policy on it, or a rule. Without one, the
        answer is about the domain alone.
    """
    if not isinstance(domain, Domain):
        raise InputError(f"Only an lb.Domain is compiled, not {domain!r:.60}.")
    if isinstance(policy, Basis):
        policy = Policy(policy, np.zeros((policy.blocks(domain.n_actions), policy.size)))
    policy = Random() if policy is None else policy
    check_policy(policy, domain.n_actions)
    if not is_compiling():
        raise InputError("Nothing is compiled while NUMBA_DISABLE_JIT is set. Unset it.")
    if not runs_in_kernels(domain, policy):
        raise InputError(
            "A policy with its own `act`, or on a transformed basis, is called from Python and is "
            "not compiled."
        )
    with jit.recorded_calls() as calls:
        evaluate(domain, policy, _ROLLOUTS, horizon=1)
    # Of the kernels that were called, only that of the rollouts is of interest. The others audit
    # the plug-ins.
    kernel, args = next((k, a) for k, a in calls if k.__wrapped__.__module__ == rollouts.__name__)
    return Vectorisation(tuple(kernel.obstacles(*args)))
