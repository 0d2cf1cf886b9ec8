"""Each marker's values as normal scores, through a rising map that is learned from their ranks.

An ordinary value gives one score. A grade, or a value at a floor or ceiling, gives an interval of scores.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.normal import tail_moments
from skadprog._numerics.scales import censoring, resolution

KNOTS = 9
FEW_LEVELS = 7  # a number with no more levels than this is a grade
FEW_VALUES = 25  # with fewer, a marker's map is straight
FAR = 1e3  # the score at which the map's straight ends stop


@dataclass(frozen=True)
class Markers:
    """The maps are piecewise linear, with straight ends. Markers lie along the last axis."""

    values: NDArray  # (markers, knots)
    scores: NDArray  # (markers, knots)
    bounds: NDArray  # (2, markers)
    step: NDArray  # the gap between the levels of a coarse marker, else 0
    origin: NDArray  # a level of each marker whose levels are evenly spaced, else NaN
    graded: NDArray  # whether each level stands for an interval

    @classmethod
    def learn(cls, y: NDArray, bounds: NDArray, graded: NDArray) -> "Markers":
        """Every column of `y` must have two distinct values. `graded` ones hold the codes 0, 1, ..."""
        ordered = np.sort(y, axis=0)
        step = np.where(graded, 1.0, resolution(ordered))
        origin, graded, knots = np.full(len(step), np.nan), graded.copy(), []
        for k, column in enumerate(ordered.T):
            levels, counts = np.unique_counts(column[~np.isnan(column)])
            if step[k]:
                mode = levels[counts.argmax()]
                on_grid = np.abs(((levels - mode) / step[k] + 0.5) % 1 - 0.5) < 1e-3
                origin[k] = mode if counts[on_grid].sum() >= 0.99 * counts.sum() else np.nan
            # Taken as exact, a few levels could be fitted ever better by shrinking the scores between them.
            graded[k] |= not np.isnan(origin[k]) and np.ptp(levels) < (FEW_LEVELS - 0.5) * step[k]
            knots.append((_grade_knots if graded[k] else _knots)(levels, counts, bounds[:, k], step[k]))
        values, scores = np.array(knots).swapaxes(0, 1)
        return cls(values, scores, bounds, np.minimum(step, bounds[1] - bounds[0]), origin, graded)

    def straightened(self, y: NDArray, known: NDArray, design: NDArray | None = None) -> "Markers":
        """With a straight map wherever that makes the `known` values more normal, given the `design`.

        Ranks in a cohort of all stages would bend a marker whose noise and covariates add up in its own unit.
        """
        design = np.ones((len(known), 1)) if design is None else design
        unbounded = ~censoring(y, self.bounds).any(axis=0)
        return self._straight_if_better(y, known, dict.fromkeys(np.flatnonzero(unbounded), design))

    def straightened_by_change(self, y: NDArray, later: NDArray, x: NDArray) -> "Markers":
        """The same for the `later` rows, given the value in the row before and the covariates."""
        known, earlier = y[later], y[later - 1]
        known = np.where(np.isnan(earlier) | (censoring(known, self.bounds) != 0), np.nan, known)
        z = np.array([each.forward(earlier) for each in (self, self._straight(y))])
        designs = {k: np.column_stack([np.ones(len(later)), x[later], *z[..., k]]) for k in range(y.shape[1])}
        return self._straight_if_better(y, known, designs)

    def _straight(self, y: NDArray) -> "Markers":
        return replace(
            self, values=np.nanmean(y, axis=0)[:, None] + np.nanstd(y, axis=0)[:, None] * self.scores
        )

    def _straight_if_better(self, y: NDArray, known: NDArray, designs: dict[int, NDArray]) -> "Markers":
        straight, better = self._straight(y), np.zeros(y.shape[1], dtype=bool)
        z = np.array([each.forward(known) for each in (self, straight)])
        gain = (straight.log_slopes(known) - self.log_slopes(known)).sum(axis=0)
        for k, design in designs.items():
            seen = ~np.isnan(known[:, k])
            if not self.graded[k] and seen.sum() > 2 * design.shape[1]:
                left = z[:, seen, k].T - design[seen] @ np.linalg.lstsq(design[seen], z[:, seen, k].T)[0]
                better[k] = gain[k] - seen.sum() / 2 * np.diff(np.log(left.var(axis=0) + 1e-12))[0] > -2
        return replace(self, values=np.where(better[:, None], straight.values, self.values))

    @cached_property
    def signature(self) -> NDArray:
        """A number for each marker that its unit and its place among the columns do not change."""
        shape = (self.values[:, 2:-2] - self.values[:, 1:2]) / (self.values[:, -2:-1] - self.values[:, 1:2])
        return (self.scores[:, 1] + np.pi * self.scores[:, -2] + shape.mean(axis=1)).round(8)

    @property
    def few_grades(self) -> NDArray:
        return self.graded & (self.bounds[1] - self.bounds[0] < (FEW_LEVELS - 0.5) * self.step)

    @property
    def yes_no(self) -> NDArray:
        return self.graded & (self.bounds[1] - self.bounds[0] < 1.5 * self.step)

    def levels(self, marker: int) -> NDArray:
        """The values that a graded marker can take."""
        ends = np.outer([-5, 5], np.ones(len(self.step)))
        low, high = self.draw(ends)[:, marker]
        return np.arange(low, high + self.step[marker] / 2, self.step[marker])

    def least_scores(self, marker: int, edges: NDArray) -> NDArray:
        """From which on the marker is measured as at least each edge."""
        origin, step = self.origin[marker], self.step[marker]
        cuts = edges
        if not np.isnan(origin):  # values are rounded to a level
            cuts = origin + step * (np.ceil((edges - origin) / step - 1e-6) - 0.5)
        floor = self.inverse(self.scores[:, 0])[marker]
        scores = np.interp(cuts, self.values[marker], self.scores[marker])
        return np.where(edges <= floor, -np.inf, scores)

    def forward(self, y: NDArray) -> NDArray:
        return _interpolate(y, self.values, self.scores)

    def inverse(self, z: NDArray) -> NDArray:
        floor, ceiling = self.bounds
        # The straight end must not take a positive marker, such as a concentration, below zero.
        floor = np.where(np.isinf(floor) & (self.values[:, 1] > 0), 0, floor)
        return np.clip(_interpolate(z, self.scores, self.values), floor, ceiling)

    def observe(self, y: NDArray) -> tuple[NDArray, NDArray]:
        """The lowest and the highest score that each value allows."""
        side, y = censoring(y, self.bounds), np.clip(y, *self.bounds)
        lower = upper = self.forward(self._squeezed(y))
        if self.graded.any():
            lower, upper = (
                np.where(self.graded, self.forward(y + half * self.step), lower) for half in (-0.5, 0.5)
            )
        return np.where(side < 0, -np.inf, lower), np.where(side > 0, np.inf, upper)

    def log_slopes(self, y: NDArray) -> NDArray:
        """log dz/dy for each value that gives one score, else 0."""
        exact, logs = ~np.isnan(y) & (censoring(y, self.bounds) == 0) & ~self.graded, np.zeros(y.shape)
        squeezed, slopes = self._squeezed(y), np.diff(self.scores) / np.diff(self.values)
        halved = (y < self.bounds[0] + self.step * 0.999) | (y > self.bounds[1] - self.step * 0.999)
        for k in range(y.shape[1]):
            # Tied values sit on knots, where rounding would decide the side. So both sides are averaged.
            near = squeezed[:, k] + 1e-9 * (self.values[k, -2] - self.values[k, 1]) * np.array([[-1], [1]])
            slope = slopes[k, np.searchsorted(self.values[k, 1:-1], near)].mean(axis=0)
            logs[:, k] = np.where(exact[:, k], np.log(slope / (1 + halved[:, k])), 0)
        return logs

    def nearest_level(self, y: NDArray) -> NDArray:
        level = self.origin + np.round((y - self.origin) / np.where(self.step, self.step, 1)) * self.step
        return np.where(np.isnan(level), y, np.clip(level, *self.bounds))

    def draw(self, z: NDArray) -> NDArray:
        """The values that these scores are measured as."""
        return self.nearest_level(self.inverse(z))

    def _squeezed(self, y: NDArray) -> NDArray:
        """A bound takes the half step beside it, so the last step before it shrinks to the other half."""
        y, k = np.clip(y, *self.bounds), np.flatnonzero(self.step)
        low, high = self.bounds[0, k] + self.step[k], self.bounds[1, k] - self.step[k]
        y[..., k] += (np.maximum(low - y[..., k], 0) - np.maximum(y[..., k] - high, 0)) / 2
        return y


def typical_scores(lower: NDArray, upper: NDArray) -> NDArray:
    """One score for each interval: its middle or, if it is open, the mean of the cohort's tail."""
    z = (lower + upper) / 2
    open_ = np.isinf(z)
    side = np.sign(z[open_]).astype(int)
    z[open_] = tail_moments(np.where(side < 0, upper[open_], lower[open_]), side)[0]
    return z


def _knots(levels: NDArray, counts: NDArray, bounds: NDArray, step: float) -> tuple[NDArray, NDArray]:
    n, below = counts.sum(), np.cumsum(counts)
    y, share = levels.copy(), (below - counts / 2) / n
    if len(levels) > 2:  # a censored level says only that the value lies beyond its edge
        for end, inward, inner in ((0, 1, 1), (-1, -1, -2)):
            if levels[end] == bounds[end]:
                y[end] += inward * min(step, abs(levels[inner] - levels[end])) / 2
                share[end] += inward * counts[end] / (2 * n)
    z = ndtri(share)
    # The outermost few values may be outliers, so they do not shape the ends.
    reach = -ndtri(min(max(0.005, 3 / n), 0.2))
    low, high = max(z[0], -reach), min(z[-1], reach)
    scores = np.linspace(low, high, KNOTS) if high - low > 0.5 else np.linspace(z[0], z[-1], KNOTS)
    values = np.interp(scores, z, y)
    if n < FEW_VALUES:  # their ranks would bend the map by chance
        values = np.polyval(np.polyfit(z, y, 1, w=np.sqrt(counts)), scores)
    return _with_ends(values, scores)


def _grade_knots(levels: NDArray, counts: NDArray, bounds: NDArray, step: float) -> tuple[NDArray, NDArray]:
    """Knots halfway between grades, where the cohort's shares put them."""
    counts = (
        np.bincount(((levels - levels[0]) / step).round().astype(int), counts) + 0.5
    )  # none is impossible
    edges, z = np.arange(len(counts) - 1) + 0.5, ndtri(np.cumsum(counts)[:-1] / counts.sum())
    edges, z = np.append(edges, edges[-1] + np.arange(1, KNOTS)), np.append(z, z[-1] + np.arange(1, KNOTS))
    chosen = np.linspace(0, max(len(counts) - 1, KNOTS) - 1, KNOTS).round().astype(int)
    return _with_ends(levels[0] + step * edges[chosen], z[chosen])


def _with_ends(values: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
    slopes = (values[[2, -1]] - values[[0, -3]]) / (scores[[2, -1]] - scores[[0, -3]])
    return (
        np.concatenate([[values[0] - FAR * slopes[0]], values, [values[-1] + FAR * slopes[1]]]),
        np.concatenate([[scores[0] - FAR], scores, [scores[-1] + FAR]]),
    )


def _interpolate(x: NDArray, source: NDArray, target: NDArray) -> NDArray:
    result = np.empty(x.shape)
    for k in range(x.shape[-1]):
        result[..., k] = np.interp(x[..., k], source[k], target[k])
    return result
