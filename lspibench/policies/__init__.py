"""Policies that are not learnt: simple baselines, published controllers, and those in files."""

from __future__ import annotations

import logging
from collections.abc import Callable
from os import PathLike
from typing import Any

from numpy.typing import ArrayLike

from .. import bases
from ..bases.basis import Basis
from ..common.arguments import Whole, checked
from ..common.errors import InputError, blaming
from ..plugins import checks
from ..plugins.parameters import as_parameters, bind
from .acting import Random
from .chances import stochastic
from .policy import Policy
from .policy_file import StoredPolicy, read_policy
from .tetris import tetris

__all__ = ["constant", "load_policy", "random", "rule", "stochastic", "tetris"]


def random() -> Random:
    """Draws every action uniformly from the legal ones."""
    return Random()


@checked
def constant(action: Whole) -> Callable[[Any], int]:
    """Always takes the given `action`."""

    def always(state: Any) -> int:
        return action

    return always


def rule(function: Callable[..., Any], parameters: ArrayLike | None = None) -> Callable[..., Any]:
    """A rule that takes its numbers as data, so that a search over them compiles only once.

    Parameters
    ----------
    function
        A plain function `(state, parameters) -> action`.
    parameters
        An array of numbers, which the function is passed.
    """
    checks.check_function("function", function)
    return bind(function, as_parameters(parameters, [function]))


CATALOGUE: dict[str, Callable[..., Any]] = {
    "random": random,
    "constant": constant,
    "stochastic": stochastic,
    "tetris": tetris,
}


def load_policy(path: str | PathLike[str], basis: Basis | None = None) -> Policy:
    """Read a policy file. It runs no code that the file names.

    Parameters
    ----------
    path
        A file that `Policy.save`, `lspibench fit` or `lspibench export` wrote.
    basis
        It is used only if the file names a plug-in, and must be that one.
    """
    stored = read_policy(path)
    with blaming(str(path)):
        policy = restore(stored, basis)
    if stored.has_plug_in and not stored.has_probes:
        logging.getLogger("lspibench").warning(
            "%s stores no features of its basis, so only the basis's name and size were checked.",
            path,
        )
    return policy


def restore(stored: StoredPolicy, basis: Basis | None) -> Policy:
    """The policy that a file holds. It runs no code that the file names."""
    if stored.has_plug_in:
        return Policy(stored.checked(basis), **stored.facts())
    try:
        return Policy(bases.from_recipe(stored.basis), **stored.facts())
    except (TypeError, RecursionError) as error:
        raise InputError(f"It is not a policy file: {error}.") from None
