"""Learning a policy from a log, with an account of how far to trust it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from .. import bases, learners
from ..common.arguments import Share, Whole, checked
from ..common.errors import InputError
from ..core.basis import Basis
from ..core.policy import Policy, learn
from ..core.samples import Samples
from ..logs import read_samples
from ..plugins.components import Component, Use, keywords, resolve
from .account import take_account
from .choice import candidates
from .result import Fit

__all__ = ["Fit", "fit"]

LEARNER = "lspi"


@checked
def fit(
    log: Any,
    basis: Any = None,
    learner: Any = None,
    discount: Share = 0.95,
    *,
    seed: Whole = 0,
    **options: Any,
) -> Fit:
    """Learn a policy from logged transitions. Printing the result gives its account.

    Parameters
    ----------
    log : `Samples`, or anything that `read_samples` reads with the `options`
    basis : a `Basis`, or a table such as `{"use": "fourier", "order": 3}`, whose bounds default to
        the data's range. By default one is chosen from the data.
    learner : a name, a function `(samples, basis, **settings)`, or a table such as `{"ridge": 0}`
    seed : of the resampling in the account, and of the learner if it takes one
    """
    table = {"use": learner or LEARNER}
    if isinstance(learner, Mapping):
        table = {"use": LEARNER, **learner}
    part = Use(learners.CATALOGUE, supplied=2, filled=("discount", "seed")).resolve(table, {})
    if "discount" in table:
        raise InputError("Give the discount to fit itself (--discount), not to its learner.")
    if isinstance(log, Samples) and options:
        raise InputError(f"'{min(options)}' is no option of fit, unless it reads the log.")
    given = None if basis is None else resolve(basis, bases.CATALOGUE)
    samples = log if isinstance(log, Samples) else read_samples(log, **options)
    _check_ranking(samples, discount)

    wanted = keywords(part.function, 2).keys() - table.keys()
    settings = {k: v for k, v in {"discount": discount, "seed": seed}.items() if k in wanted}
    if given:
        choices = [(bases.build(given.function, given.settings, samples.bounds()), 0.0, "as given")]
    else:
        choices = [*candidates(samples)]
    with threadpool_limits(1):  # As in a suite, so that the weights do not depend on the cores.
        for tried, (features, ridge, words) in enumerate(choices):
            if not given and "ridge" in wanted:
                settings["ridge"] = ridge
            refit = partial(_learn, part, settings, features)
            policy = refit(samples)
            if policy.status in ("converged", None):
                words += "; richer ones did not converge" * bool(tried)
                break
        account = take_account(policy, samples, refit, discount, seed)
    shown = {**{key: part.settings[key] for key in table if key != "use"}, **settings}
    method = ", ".join([part.name, *(f"{key} {value}" for key, value in shown.items())])
    return Fit(policy, account, samples, basis=words, learner=method)


def _learn(learner: Component, settings: dict[str, Any], basis: Basis, samples: Samples) -> Policy:
    policy = learn(learner, "The learner", samples, basis, **settings)
    return replace(policy, action_labels=samples.action_labels, state_names=samples.state_names)


def _check_ranking(samples: Samples, discount: float) -> None:
    """Refuse samples under which every policy has the same value."""
    rows, reward = f"all {len(samples):,} rows", samples.rewards[0]
    if samples.actions.min() == samples.actions.max():
        label = samples.action_labels[samples.actions[0]]
        raise InputError(
            f"The data cannot rank actions: the action column is {label!r} in {rows}. "
            "Log some steps that take the other actions."
        )
    # One reward can still rank actions, by how soon they end the episode.
    ends_matter = reward and discount and 0 < samples.terminated.sum() < len(samples)
    if (samples.rewards == reward).all() and not ends_matter:
        ends = "" if samples.terminated.any() else ", and no row is terminal"
        raise InputError(
            f"The data cannot rank actions: the reward column is {reward:g} in {rows}{ends}. "
            "Log episodes that reach a goal or a failure, and check how their ends are marked."
        )
