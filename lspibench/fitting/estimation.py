"""What a log says that a policy is worth."""

from collections.abc import Callable
from typing import Any

from ..common.arguments import Share, Unchecked, Whole, checked
from ..common.threads import one_thread
from ..core.samples import Samples
from ..learners.episodes import STEP
from ..policies.acting import AnyPolicy
from .comparison import Improvement
from .estimators import estimator
from .evidence import Evidence, LogSource, Over, as_samples
from .own_log import recalled
from .target import Target
from .values import Valuation


@checked
def estimate(
    log: Unchecked[LogSource],
    policy: Unchecked[AnyPolicy | None],
    discount: Share = 0.95,
    *,
    method: Unchecked[str | Callable[..., Any]] = "auto",
    over: Over = "starts",
    against: Unchecked[AnyPolicy | None] = None,
    seed: Whole = 0,
    **options: Any,
) -> Valuation:
    """The value of a policy from the starts of a log's episodes, with a 95% interval.

    Parameters
    ----------
    log
        `Samples`, or anything that `read_samples` reads.
    policy
        A `Policy`, a plain function `rule(state) -> action`, an object with `act(states)`, or None
        for the behaviour that made the log.
    discount
        It defines the value.
    method
        The estimator that suits the log ("auto"); a "model" made of the log's transitions; doubly
        robust ("dr"); "lstdq"; weighted importance sampling ("wis"); or a function of your own.
    over
        "states" averages the value over all logged states, and not over the episodes' "starts".
    against
        Another policy. The result is then the value of `policy` less the value of this one.
    seed
        The seed of how episodes are held out, and of rollouts.
    options
        Those of `read_samples`.
    """
    samples = as_samples(log, options, "estimate")
    if against is not None:
        return compare(samples, policy, against, discount, method, over, seed).difference
    logs, score = _readings(samples, discount, over, policy), estimator(method)
    if known := recalled(policy, samples, logs[0].meaning, method == "auto"):
        return known.policy

    def value(log: Evidence) -> Valuation:
        return log.shown(score(Target(log, policy, seed)).valuation(log.returns))

    with one_thread():
        return min(map(value, logs), key=_width)


@checked
def compare(
    samples: Any, policy: Any, against: Any, discount: Share, method: Any, over: Over, seed: Whole
) -> Improvement:
    """The `estimate` of a policy beside that of another, or of the behaviour if that is None."""
    logs, score = _readings(samples, discount, over, policy, against), estimator(method)
    recalled(against, samples, logs[0].meaning, is_default=False)
    if known := recalled(policy, samples, logs[0].meaning, method == "auto" and against is None):
        return known

    def compared(log: Evidence) -> Improvement:
        return Improvement.of(log, *(score(Target(log, each, seed)) for each in (policy, against)))

    with one_thread():
        found = min(map(compared, logs), key=lambda each: _width(each.policy))
    return found if against is None else found._replace(baseline="the other policy")


def _readings(samples: Samples, discount: float, over: Over, *policies: Any) -> list[Evidence]:
    asks_step = any(STEP in getattr(policy, "state_names", ()) for policy in policies)
    if asks_step and STEP not in samples.state_names:
        return [Evidence(samples, discount, over, step=True)]
    # The states may be ids, which must not be valued as if near numbers were near states.
    return Evidence(samples, discount, over, keeps_table=True).readings()


def _width(value: Valuation) -> float:
    return value.interval[1] - value.interval[0]
