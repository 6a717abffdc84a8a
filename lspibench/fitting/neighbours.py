"""A simulator made of a log's own transitions (after Fonteneau, Murphy, Wehenkel and Ernst 2010).

A step draws one of the nearest logged transitions with the same action and the same categories,
and takes its outcome: the change of state, the reward and the flag. The change and the reward are
then corrected along their slopes for the gap between the state and the neighbour's.
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..core.samples import Samples

_APART = 1e3  # The distance between two actions or two categories, in standard deviations.
_PROBES = 400  # Rows on which the model is tuned.
_DRAWS, _SPAN = 4, 16  # The neighbours that a step draws from, and the fewest that give slopes.
_LOCAL_VARIABLES = 8  # With more, the neighbours are too far apart to give slopes of their own.
_RIDGES = (1e-3, 0.1, 3.0)  # How strongly local slopes may be drawn to those of the whole log.
_FIRST_LOCAL = 2  # The first choice of slopes that is a local fit.
_SLACK = 0.5  # The search may take a neighbour that is this much farther than the nearest.
_USUAL = 0.95  # The usual gap is the distance within which this share of rows has a neighbour.
Parts = np.ndarray | int
LOST = 3.0  # So many radii away, the model says nothing at all.


class Step(NamedTuple):
    """Steps of the model. `gap` is the distance to the data in radii, and `rows` were drawn."""

    next_states: np.ndarray
    rewards: np.ndarray
    rows: np.ndarray
    gap: np.ndarray


class Neighbours:
    """The model of some samples. With `merged`, it acts as the log did nearby.

    If the rows have the numbers of their `parts`, each part is a model of its own, and all are
    tuned alike. A *block* is the rows of one action in one part.
    """

    def __init__(
        self,
        samples: Samples,
        categorical: np.ndarray,
        rng: np.random.Generator,
        merged: bool = False,
        parts: Parts = 0,
    ) -> None:
        self.samples, self.merged, self.quantities = samples, merged, ~categorical
        self.blocks = parts * samples.n_actions + samples.actions
        columns = np.ascontiguousarray(samples.states.T)  # NumPy is slow along short rows.
        self.whole = np.flatnonzero((columns == np.rint(columns)).all(axis=1))
        spread = columns.std(axis=1)
        self.scale = np.where(self.quantities, 1 / np.where(spread > 0, spread, 1), _APART)
        points = self._points(samples.states, samples.actions, parts)
        self.tree = KDTree(points, balanced_tree=False)
        self.x = points[:, :-1].compress(self.quantities, axis=1)
        # The outcomes that have slopes. A terminal row's next state may be a placeholder.
        change = (samples.next_states - samples.states).compress(self.quantities, axis=1)
        self.y = np.column_stack([change, samples.rewards])
        self.valid = np.ones(self.y.shape, bool)
        self.valid[samples.terminated, :-1] = False
        self.reward_range = samples.rewards.min(), samples.rewards.max()
        self.overall = self._overall_slopes()
        self._tune(rng.permutation(len(samples))[:_PROBES], points)

    def step(
        self, states: np.ndarray, actions: np.ndarray, parts: Parts, rng: np.random.Generator
    ) -> Step:
        points = self._points(states, actions, parts)
        gaps, near = self._nearest(points, _DRAWS, LOST * self.radius)
        # Draw one neighbour with a chance in proportion to its weight: the least Exp(1) / weight.
        clocks = rng.exponential(size=near.shape)
        if self.samples.weights is not None:
            clocks /= self.samples.weights[near]
        clocks[gaps > np.maximum(gaps[:, :1], self.radius)] = np.inf
        rows = near[np.arange(len(near)), clocks.argmin(axis=1)]
        offset = points[:, :-1][:, self.quantities] - self.x.take(rows, axis=0)
        outcome = self.y.take(rows, axis=0) + np.einsum("ni,nio->no", offset, self._slopes(rows))
        following = self.samples.next_states.take(rows, axis=0)
        following[:, self.quantities] = states[:, self.quantities] + outcome[:, :-1]
        if len(self.whole):
            following[:, self.whole] = np.round(following[:, self.whole])
        rewards = outcome[:, -1].clip(*self.reward_range)
        return Step(following, rewards, rows, gaps[:, 0] / self.radius)

    def _points(self, states: np.ndarray, actions: np.ndarray, parts: Parts) -> np.ndarray:
        blocks = parts * self.samples.n_actions + actions * (not self.merged)
        return np.column_stack([states * self.scale, blocks * _APART])

    def _nearest(
        self, points: np.ndarray, count: int, reach: float = _APART / 2
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows. A missing neighbour is infinitely far, and stands as row 0."""
        gaps, near = self.tree.query(points, count, eps=_SLACK, distance_upper_bound=reach)
        return gaps, np.where(np.isfinite(gaps), near, 0)

    def _overall_slopes(self) -> np.ndarray:
        """For each block, the least-squares slopes of the outcomes over all its rows."""
        slopes = np.zeros((self.blocks.max() + 1, self.x.shape[1], self.y.shape[1]))
        for block in np.flatnonzero(np.bincount(self.blocks)):
            every = np.flatnonzero(self.blocks == block)
            ongoing = every[~self.samples.terminated[every]]
            for rows, outcomes in ((ongoing, slice(-1)), (every, slice(-1, None))):
                if len(rows) > 3 * self.x.shape[1]:
                    x, y = self.x.take(rows, axis=0).T.copy(), self.y.take(rows, axis=0)
                    x -= x.mean(axis=1, keepdims=True)
                    fitted = np.linalg.lstsq(x @ x.T, x @ y[:, outcomes], rcond=1e-8)[0]
                    slopes[block, :, outcomes] = fitted
        return slopes

    def _slope_choices(
        self, rows: np.ndarray, near: np.ndarray, found: np.ndarray, wanted: Container[int]
    ) -> list[np.ndarray]:
        """Slopes at `rows`: none, the overall ones, and fits to the neighbours that were `found`.

        A fit is a ridge regression of what the overall slopes leave unexplained. It is made only if
        its position among these choices is `wanted`.
        """
        blocks, variables = self.blocks, self.x.shape[1]
        overall = self.overall.take(blocks[rows], axis=0)
        choices = [np.zeros_like(overall), overall]
        if not 0 < variables <= _LOCAL_VARIABLES:
            return choices
        used = (found & self.valid[near, 0] & (blocks[near] == blocks[rows, None]))[..., None] * 1.0
        x = self.x.take(near, axis=0) * used
        x -= used * (used.mT @ x / (used.mT @ used).clip(1))
        gram = x.mT @ x
        unexplained = x.mT @ self.y.take(near, axis=0) - gram @ overall
        size = np.einsum("nii->n", gram) / variables + 1e-12
        unit = size[:, None, None] * np.eye(variables)
        for number, ridge in enumerate(_RIDGES, _FIRST_LOCAL):
            local = np.linalg.solve(gram + ridge * unit, unexplained) if number in wanted else 0
            choices.append(overall + local)
        return choices

    def _slopes(self, rows: np.ndarray) -> np.ndarray:
        """The slopes at `rows`. Local ones are fitted when a row is first drawn."""
        if not self.is_local:  # Then a choice of 0 or 1 is a factor.
            return self.overall.take(self.blocks[rows], axis=0) * self.choice
        if not (fitted := self.fitted[rows]).all():
            new = np.unique(rows[~fitted])
            gaps, near = self._nearest(self.tree.data[new], self.span)
            choices = self._slope_choices(new, near, np.isfinite(gaps), self.choice)
            self.slopes[new], self.fitted[new] = np.choose(self.choice, choices), True
        return self.slopes.take(rows, axis=0)

    def _tune(self, probes: np.ndarray, points: np.ndarray) -> None:
        """Set the radius and the slopes, by how well neighbours predict the `probes`."""
        self.span = max(_SPAN, 4 * self.x.shape[1])
        gaps, near = self._nearest(points[probes], self.span + 1)
        gaps, near = gaps[:, 1:], near[:, 1:]  # The nearest is the probe itself.
        found = np.isfinite(gaps)
        usual = np.quantile(gaps[found[:, 0], 0], _USUAL) if found.any() else 0.0
        self.radius = _radius(float(usual))

        choices = self._slope_choices(probes, near, found, range(_FIRST_LOCAL + len(_RIDGES)))
        near, found = near[:, :_DRAWS], found[:, :_DRAWS]
        offsets = self.x[probes, None] - self.x[near]
        counted = found[..., None] & self.valid[near] & self.valid[probes, None]
        changes = self.y[near] - self.y[probes, None]
        misses = [(changes + offsets @ slopes) * counted for slopes in choices]
        # Absolute errors, so that a few jumps do not decide. A richer choice must gain 2%.
        errors = np.array([np.einsum("pno->o", np.abs(miss)) for miss in misses])
        self.choice = np.argmax(errors <= 1.02 * errors.min(axis=0) + 1e-12, axis=0)
        # How far the nearest neighbour misses each outcome that varies, as a share of its spread.
        own, known = self.y[probes], counted[:, 0]
        spread = np.sum(np.abs(own - own.mean(axis=0)) * known, axis=0)
        varies = spread > 1e-9 * np.abs(own).sum(axis=0)
        shares = np.abs(np.choose(self.choice, misses)[:, 0]).sum(axis=0)[varies] / spread[varies]
        self.noise = float(shares.mean()) if len(shares) else np.inf
        self.is_local = self.choice.max() >= _FIRST_LOCAL
        if self.is_local:
            self.slopes = np.zeros((len(points), *self.overall.shape[1:]))
            self.fitted = np.zeros(len(points), bool)


def _radius(usual_gap: float) -> float:
    """How far a state may be from its neighbour and still be inside the data.

    That is one standard deviation: less in a log so dense that a hole of that size is no accident,
    and more in one so sparse that its own states lie farther apart.
    """
    radius = max(np.clip(25 * usual_gap, 0.1, 1.0), 1.5 * usual_gap)
    return float(min(radius, _APART / (2 * LOST)))
