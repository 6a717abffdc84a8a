"""A learner's policy knows its samples, so that `estimate` does not flatter it with them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from ..policies.policy import FitRecord
from ..policies.provenance import Provenance

Learner = TypeVar("Learner", bound=Callable[..., FitRecord])


def remembers(learner: Learner) -> Learner:
    """Record in each policy of `learner` which samples it was given."""

    @wraps(learner)
    def learn(samples: Any, *arguments: Any, **settings: Any) -> FitRecord:
        policy = learner(samples, *arguments, **settings)
        policy.learnt_from = Provenance.of(samples)
        return policy

    return cast(Learner, learn)
