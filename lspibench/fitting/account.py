"""How far to trust a policy, judged from its samples alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from ..core.policy import Policy
from ..core.samples import Samples

REFITS = 20
_FEWEST_GROUPS = 20
_MOST_ROWS = 100_000  # Refits of a larger log use a random part of its episodes.
_PROBES = 2000  # States in which policies are compared.
_NEIGHBOURS = 50
_RARE = 0.2  # Of the share that random play would give an action.
_AGREEMENT, _UNSUPPORTED = 0.9, 0.1


@dataclass(frozen=True)
class Account:
    """The evidence on a policy. docs/logs.md defines each field."""

    episodes: int
    coverage: np.ndarray
    chosen: np.ndarray
    bellman_error: float
    held_out_error: float
    value: float
    interval: tuple[float, float]
    possible: tuple[float, float]
    agreement: float
    unsupported: float
    doubts: tuple[str, ...]


def take_account(
    policy: Policy, samples: Samples, learn: Callable[[Samples], Policy], discount: float, seed: int
) -> Account:
    """Judge `policy`, which `learn` made from `samples`, by refitting on resampled episodes."""
    rng = np.random.default_rng(seed)
    episode = samples.episode_index()
    episodes = int(episode.max()) + 1
    # A few long walks are resampled in stretches, and valued in all their states.
    walks = episodes < _FEWEST_GROUPS
    if walks:
        episode = np.arange(len(samples)) // np.clip(len(samples) // _FEWEST_GROUPS, 1, 1000)
    part = _part(samples, episode, rng)
    assert part.episodes is not None
    firsts = np.unique(part.episodes, return_index=True)[1]
    probes = part.states[rng.permutation(len(part))[:_PROBES]]
    starts = probes if walks else part.states[rng.permutation(firsts)[:_PROBES]]
    actions, values = policy.act(probes), policy.q(starts).max(axis=1)

    estimates, agreements, held_out = [], [], []
    for _ in range(REFITS):
        times = np.bincount(rng.integers(len(firsts), size=len(firsts)), minlength=len(firsts))
        times = times[part.episodes]
        refit = learn(part[np.concatenate([np.flatnonzero(times > n) for n in range(times.max())])])
        estimates.append(refit.q(starts).max(axis=1).mean())
        agreements.append(np.mean(refit.act(probes) == actions))
        if (unseen := (times == 0) & refit.allowed[part.actions]).any():
            held_out.append(_rms_error(refit, part[unseen], discount))

    # The error of the weights shrinks with the whole log. The starts are a sample too.
    variance = np.var(estimates, ddof=1) * len(part) / len(samples) + values.var() / len(values)
    value, margin = values.mean(), stats.t.ppf(0.975, REFITS - 1) * np.sqrt(variance)
    account = Account(
        episodes=episodes,
        coverage=np.bincount(samples.actions, minlength=samples.n_actions) / len(samples),
        chosen=np.bincount(actions, minlength=samples.n_actions) / len(actions),
        bellman_error=_rms_error(policy, part, discount),
        held_out_error=float(np.median(held_out)) if held_out else np.nan,
        value=float(value),
        interval=(float(value - margin), float(value + margin)),
        possible=_possible(samples, discount),
        agreement=float(np.mean(agreements)),
        unsupported=_unsupported(policy, part, probes, actions),
        doubts=(),
    )
    return replace(account, doubts=_doubts(account, policy, samples))


def _part(samples: Samples, episode: np.ndarray, rng: np.random.Generator) -> Samples:
    """As many episodes as refits can afford, numbered from 0."""
    lengths = np.bincount(episode)
    order = rng.permutation(len(lengths))
    count = max(_FEWEST_GROUPS, int(np.searchsorted(lengths[order].cumsum(), _MOST_ROWS, "right")))
    rows = np.flatnonzero(np.isin(episode, order[:count]))
    return replace(samples[rows], episodes=np.unique(episode[rows], return_inverse=True)[1])


def _rms_error(policy: Policy, samples: Samples, discount: float) -> float:
    return float(np.sqrt(np.mean(policy.bellman_errors(samples, discount) ** 2)))


def _possible(samples: Samples, discount: float) -> tuple[float, float]:
    """The lowest and highest value that the logged rewards could add up to."""
    if discount == 1:
        return -np.inf, np.inf
    forever = samples.rewards[~samples.terminated] / (1 - discount)
    totals = np.concatenate([forever, samples.rewards[samples.terminated]])
    return float(totals.min()), float(totals.max())


def _unsupported(
    policy: Policy, samples: Samples, probes: np.ndarray, actions: np.ndarray
) -> float:
    """The share of `probes` near which the log hardly ever takes the policy's action."""
    scale = samples.states.std(axis=0)
    scale[scale == 0] = 1
    count = min(len(samples), max(_NEIGHBOURS, 15 * samples.n_actions))
    distances, rows = KDTree(samples.states / scale).query(probes / scale, range(1, count + 1))
    # A table learns nothing from the states nearby.
    tabular = policy.basis.recipe and policy.basis.recipe["use"] == "tabular"
    near = distances == 0 if tabular else np.isfinite(distances)
    share = np.mean(samples.actions[rows] == actions[:, None], axis=1, where=near)
    return float(np.mean(share < _RARE / policy.allowed.sum()))


def _doubts(account: Account, policy: Policy, samples: Samples) -> tuple[str, ...]:
    """The reasons not to trust the policy."""
    doubts = {
        f"the fit ended as {policy.status}": policy.status not in ("converged", None),
        "there are fewer samples than weights": len(samples) < policy.weights.size,
        "it often picks actions that the log hardly tries": account.unsupported > _UNSUPPORTED,
        "it changes when the episodes are resampled": account.agreement < _AGREEMENT,
    }
    return tuple(doubt for doubt, holds in doubts.items() if holds)
