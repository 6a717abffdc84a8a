"""The growing batch (Ernst, Stan, Goncalves and Wehenkel 2006): collect, refit, and repeat."""

import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ..common import streams
from ..common.arguments import Count, Unchecked, checked
from ..common.errors import InputError, nearest
from ..core.samples import Samples
from ..core.simulator import Environment
from ..domains.domain import Domain
from ..policies.acting import AnyPolicy, check_policy
from ..simulate.columns import check_samples
from ..simulate.sampling import collect

Rounds = Annotated[int, Field(ge=1, le=100_000)]
Keep = Literal["all", "new"]


class Round(NamedTuple):
    """A round's `number`, `policy`, the `samples` it was fitted to, and all steps `collected`."""

    number: int
    policy: Any
    samples: Samples
    collected: int


@checked
def grow(
    domain: Unchecked[Domain | Environment],
    learner: Callable[..., Any],
    rounds: Rounds,
    episodes: Count | None = None,
    horizon: Count | None = None,
    seed: Unchecked[streams.Seed] = 0,
    *,
    keep: Keep = "all",
    behaviour: Unchecked[AnyPolicy | None] = None,
    **sampling: Any,
) -> Iterator[Round]:
    """Rounds of collecting with the latest policy, epsilon-greedily, and fitting a new one.

    The first round has the samples of `collect` with the same arguments, and each later one has
    random numbers of its own. A round is computed when the iterator is asked for it.

    Parameters
    ----------
    domain
        The simulator.
    learner
        `(samples) -> policy`. A parameter `previous` gets the policy that collected the latest
        samples, or None if their actions were random.
    rounds
        How many times to collect and fit.
    episodes, horizon, seed
        As in `collect`, for each round.
    keep
        Fit to "all" the samples so far, or only to the "new" ones.
    behaviour
        The policy that collects the first round. By default actions are random.
    sampling
        The other arguments of `collect`, such as `steps` and `epsilon`.
    """
    known = inspect.signature(collect).parameters
    for name in sampling:
        if name not in known:
            raise InputError(f"grow has no argument '{name}'. {nearest(name, known)}")
    takes_previous = "previous" in inspect.signature(learner).parameters
    sampling |= {"episodes": episodes, "horizon": horizon}
    # Collected before the first round is asked for, so that bad arguments fail at this call.
    first = collect(domain, seed=seed, behaviour=behaviour, **sampling)

    def draw(number: int, policy: Any) -> Samples:
        return collect(domain, seed=_later(seed, number), behaviour=policy, **sampling)

    def learn(number: int, samples: Samples, previous: Any) -> Any:
        policy = learner(samples, previous=previous) if takes_previous else learner(samples)
        check_policy(policy, domain.n_actions, "What the learner returns")
        return policy

    return each_round(first, behaviour, rounds, keep, draw, learn)


def each_round(
    samples: Samples,
    policy: Any,
    rounds: int,
    keep: Keep,
    draw: Callable[[int, Any], Samples],
    learn: Callable[[int, Samples, Any], Any],
) -> Iterator[Round]:
    """The loop of a growing batch, from the first round's `samples` and the `policy` behind them.

    `draw(number, policy)` collects the samples of a later round, and `learn(number, samples,
    policy)` gives the policy that follows.
    """
    collected = len(samples)
    for number in range(1, rounds + 1):
        if number > 1:
            new = draw(number, policy)
            collected += len(new)
            if keep == "all":
                check_samples(collected)
            samples = Samples.concat([samples, new]) if keep == "all" else new
        policy = learn(number, samples, policy)
        yield Round(number, policy, samples, collected)


def _later(seed: streams.Seed, number: int) -> np.random.SeedSequence:
    """The sampling stream of a round after the first. A suite's rounds have the same ones."""
    if not isinstance(seed, np.random.SeedSequence):
        seed = streams.stream(seed, 0, streams.Purpose.SAMPLING)
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, number))
