"""Learning a policy from a log, and valuing any policy by one."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from .. import bases
from ..bases.basis import Basis
from ..common.arguments import Share, Unchecked, Whole, checked
from ..common.errors import InputError
from ..common.threads import one_thread
from ..core.samples import Samples
from ..plugins.components import resolve
from .account import Account
from .estimation import estimate
from .evidence import Evidence, LogSource, Over, as_samples
from .methods import Learner, Progress
from .own_log import remembering
from .result import Fit
from .search import search
from .values import Valuation

__all__ = ["Fit", "Valuation", "estimate", "fit"]


@checked
def fit(
    log: Unchecked[LogSource],
    basis: Unchecked[Basis | Mapping[str, Any] | str | Callable[..., Basis] | None] = None,
    learner: Unchecked[Mapping[str, Any] | str | Callable[..., Any] | None] = None,
    discount: Share = 0.95,
    *,
    over: Over = "starts",
    seed: Whole = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Fit:
    """Learn a policy from logged transitions, and compare it with the behaviour that made them.

    Parameters
    ----------
    log
        `Samples`, or anything that `read_samples` reads.
    basis
        A `Basis`, or a table such as `{"use": "fourier", "order": 3}`, whose bounds default to the
        data's range. By default it is chosen from the data.
    learner
        A name, a function `(samples, basis, **settings)`, or a table such as `{"ridge": 0}`. By
        default it suits the log, or with a `basis` it is LSPI.
    discount
        It defines the value. Candidates may learn with another.
    over
        "states" averages values over all logged states, and not over the episodes' "starts".
    seed
        The seed of how episodes are held out, of the rollouts, and of the learner if it takes one.
    progress
        A function that is called with a sentence before each stage of the work.
    options
        Those of `read_samples`.
    """
    method = None
    if learner or basis is not None:
        method = Learner.of(learner or "lspi").fill(discount=discount, seed=seed)
    part = None if basis is None else resolve(basis, bases.CATALOGUE)
    samples = as_samples(log, options, "fit")
    _check_ranking(samples, discount)
    features = bases.build(part.function, part.settings, samples.bounds()) if part else None

    with one_thread():  # As in a suite, so that the weights do not depend on the cores.
        logs = Evidence(samples, discount, over).readings()
        found = search(logs, features, method, seed, progress or (lambda stage: None))
    evidence, policy = found.target.log, found.target.policy
    seen = evidence.seen_by(policy)
    policy = replace(
        remembering(policy, samples, found.comparison),
        action_labels=samples.action_labels,
        state_names=seen.state_names,
        state_labels=seen.state_labels,
    )
    if evidence.notes:
        samples = replace(samples, reading=(*samples.reading, *evidence.notes))
    return Fit(policy, Account(evidence, found, given=method is not None), samples)


def _check_ranking(samples: Samples, discount: float) -> None:
    """Refuse samples under which every policy has the same value, and none is worth copying."""
    rows, reward = f"all {len(samples):,} rows", samples.rewards[0]
    if samples.actions.min() == samples.actions.max():
        label = samples.action_labels[samples.actions[0]]
        raise InputError(
            f"The data cannot rank actions: the action column is {label!r} in {rows}. "
            "Log some steps that take the other actions."
        )
    # One reward can still rank actions, by how soon they end the episode. A behaviour that earns
    # a positive one and never ends is an expert's.
    ended = int(samples.terminated.sum())
    ends_matter = reward and discount and ended < len(samples) and (ended or reward > 0)
    if (samples.rewards == reward).all() and not ends_matter:
        ends = "" if ended else ", and no row is terminal"
        column = (
            f"cost column is {0 - reward:g}" if samples.costs else f"reward column is {reward:g}"
        )
        raise InputError(
            f"The data cannot rank actions: the {column} in {rows}{ends}. "
            "Log episodes that reach a goal or a failure, and check how their ends are marked."
        )
