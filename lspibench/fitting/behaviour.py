"""A model of how the log's actions were chosen: softmax regression on the features of the state."""

import numpy as np
from scipy import optimize, special

from ..core.samples import Samples
from .counted import Tabulation
from .evidence import Evidence
from .features import Twin, smooth_bases

_ROWS = 20_000
_PRIOR = 1.0  # The precision of a Gaussian prior on the weights of whitened features.


def imitate(log: Evidence, rows: np.ndarray, twin: Twin) -> np.ndarray:
    """Weights, a row per action, whose softmax is most likely to have taken the actions."""
    samples = log.samples[rows[:: 1 + len(rows) // _ROWS]]
    counts = samples.counts() / samples.counts().mean()
    phi = twin.basis(twin.move(samples.states))
    power, axes = np.linalg.eigh(phi.T @ phi / len(phi))
    kept = power > 1e-9 * power[-1]
    whiten = axes[:, kept] / np.sqrt(power[kept])
    phi, shape = phi @ whiten, (samples.n_actions, int(kept.sum()))
    taken = np.arange(len(samples)), samples.actions

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_chances(phi @ flat.reshape(shape).T, samples)
        excess = np.exp(logs)
        excess[taken] -= 1
        gradient = ((excess.T * counts) @ phi).ravel() + _PRIOR * flat
        return (_PRIOR * flat @ flat / 2 - counts @ logs[taken]) / len(phi), gradient / len(phi)

    found = optimize.minimize(
        loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 100}
    )
    return found.x.reshape(shape) @ whiten.T


def log_chances(logits: np.ndarray, samples: Samples) -> np.ndarray:
    """The softmax over the legal actions of each row, as logarithms."""
    if samples.legal is not None:
        logits = np.where(samples.legal, logits, -np.inf)
    return special.log_softmax(logits, axis=1)


def probabilities(log: Evidence) -> np.ndarray:
    """The chance with which each action was taken: as logged, or else estimated."""
    samples, rows = log.samples, np.arange(len(log.samples))
    if samples.probabilities is not None:
        return samples.probabilities
    if log.finite:
        here = Tabulation(log).here
        choice = here * samples.n_actions + samples.actions
        weights = samples.counts()
        return np.bincount(choice, weights)[choice] / np.bincount(here, weights)[here]
    twin = Twin.of(next(iter(smooth_bases(log, len(rows)).values())))
    logits = twin.q(samples.states, imitate(log, rows, twin))
    return np.exp(log_chances(logits, samples)[rows, samples.actions]).clip(1e-6)
