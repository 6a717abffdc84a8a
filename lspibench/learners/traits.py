"""What a built-in learner tells a suite about itself, beside its signature."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from ..policies.policy import Policy

Learner = TypeVar("Learner", bound=Callable[..., Any])


class Traits(NamedTuple):
    """Decorates a learner that differs from the defaults.

    Attributes
    ----------
    needs_basis
        Whether it takes a basis after the samples.
    stores_features
        Whether it holds the features of all samples in memory at once.
    extra
        A function that imports the optional package that it needs, or says how to install it.
    on_prefixes
        `(sample_sets, basis, **settings) -> policies`, which fits a set of samples and its prefixes
        together, faster than one by one.
    """

    needs_basis: bool = True
    stores_features: bool = False
    extra: Callable[[], ModuleType] | None = None
    on_prefixes: Callable[..., list[Policy]] | None = None

    def __call__(self, learner: Learner) -> Learner:
        vars(learner)["traits"] = learner, self
        return learner


def traits(learner: Callable[..., Any]) -> Traits:
    """The traits that `learner` declares, or else the defaults."""
    # `functools.wraps` copies attributes, but a user's wrapper is another learner.
    match getattr(learner, "traits", None):
        case (owner, Traits() as declared) if owner is learner:
            return declared
    return Traits()
