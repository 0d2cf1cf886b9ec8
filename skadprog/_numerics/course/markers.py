"""Each marker's values as normal scores, through a rising map that is learned from their ranks.

An ordinary value gives one score. A grade, or a value at a floor or ceiling, gives an interval of scores.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    LEAST_SHARE,
    LEVEL_ROUNDING,
    LEVEL_TOLERANCE,
    MOST_GRADES,
    ROUNDING,
    SHARE_ON_LEVELS,
    STRAIGHT_MAP_BONUS,
    WIDE_SCORE_LIMIT,
)
from skadprog._numerics.course.knots import grade_knots, number_knots
from skadprog._numerics.normal import tail_moments
from skadprog._numerics.scales import censoring, resolution


@dataclass(frozen=True)
class Markers:
    """The maps are piecewise linear, with straight ends. Markers lie along the last axis."""

    values: NDArray  # (markers, knots)
    scores: NDArray  # (markers, knots)
    bounds: NDArray  # (2, markers)
    step: NDArray  # the gap between the levels of a coarse marker, else 0
    origin: NDArray  # a level of each marker whose levels are evenly spaced, else NaN
    graded: NDArray  # whether each level stands for an interval
    positive: NDArray  # whether no value in training was below 0

    @classmethod
    def learn(cls, y: NDArray, bounds: NDArray, graded: NDArray) -> "Markers":
        """Every column of `y` must have two distinct values. `graded` ones hold the codes 0, 1, ..."""
        ordered = np.sort(y, axis=0)
        step = np.where(graded, 1.0, resolution(ordered))
        origin = np.full(len(step), np.nan)
        graded = graded.copy()
        knots = []
        for k, column in enumerate(ordered.T):
            levels, counts = np.unique_counts(column[~np.isnan(column)])
            origin[k] = _origin(levels, counts, step[k])
            # Taken as exact, a few levels could be fitted ever better by shrinking the scores between them.
            if not np.isnan(origin[k]) and _holds_at_most(MOST_GRADES, np.ptp(levels), step[k]):
                graded[k] = True
            if graded[k]:
                knots.append(grade_knots(levels, counts, step[k]))
            else:
                knots.append(number_knots(levels, counts, bounds[:, k], step[k]))
        values, scores = np.array(knots).swapaxes(0, 1)
        step = np.minimum(step, bounds[1] - bounds[0])
        return cls(values, scores, bounds, step, origin, graded, positive=ordered[0] >= 0)

    def straightened(self, y: NDArray, known: NDArray, design: NDArray | None = None) -> "Markers":
        """With a straight map wherever that makes the `known` values more normal, given the `design`.

        Ranks in a cohort of all stages would bend a marker whose noise and covariates add up in its own unit.
        """
        if design is None:
            design = np.ones((len(known), 1))
        unbounded = np.flatnonzero(~censoring(y, self.bounds).any(axis=0))
        return self._straight_if_better(self._straight(y), known, dict.fromkeys(unbounded, design))

    def straightened_by_change(self, y: NDArray, later: NDArray, x: NDArray) -> "Markers":
        """The same for the `later` rows, given the value in the row before and the covariates."""
        earlier = y[later - 1]
        unusable = np.isnan(earlier) | (censoring(y[later], self.bounds) != 0)
        known = np.where(unusable, np.nan, y[later])

        straight = self._straight(y)
        shared = np.column_stack([np.ones(len(later)), x[later]])
        by_rank = self.forward(earlier)
        by_line = straight.forward(earlier)
        designs = {k: np.column_stack([shared, by_rank[:, k], by_line[:, k]]) for k in range(y.shape[1])}
        return self._straight_if_better(straight, known, designs)

    def _straight(self, y: NDArray) -> "Markers":
        """With maps that only centre and scale."""
        mean = np.nanmean(y, axis=0)
        sd = np.nanstd(y, axis=0)
        return replace(self, values=mean[:, None] + sd[:, None] * self.scores)

    def _straight_if_better(
        self, straight: "Markers", known: NDArray, designs: dict[int, NDArray]
    ) -> "Markers":
        """Each marker in `designs` gets the map under which a normal regression on its design is likelier."""
        by_rank = self.forward(known)
        by_line = straight.forward(known)
        gain_in_slopes = (straight.log_slopes(known) - self.log_slopes(known)).sum(axis=0)
        better = np.zeros(known.shape[1], dtype=bool)
        for k, design in designs.items():
            seen = ~np.isnan(known[:, k])
            if self.graded[k] or seen.sum() <= 2 * design.shape[1]:
                continue
            z = np.column_stack([by_rank[seen, k], by_line[seen, k]])
            residuals = z - design[seen] @ np.linalg.lstsq(design[seen], z)[0]
            rank_variance, line_variance = residuals.var(axis=0) + LEAST_SHARE
            gain_in_fit = seen.sum() / 2 * np.log(rank_variance / line_variance)
            better[k] = gain_in_slopes[k] + gain_in_fit + STRAIGHT_MAP_BONUS > 0
        return replace(self, values=np.where(better[:, None], straight.values, self.values))

    @cached_property
    def signature(self) -> NDArray:
        """A number for each marker that its unit and its place among the columns do not change."""
        inner = self.values[:, 1:-1]
        shape = (inner[:, 1:-1] - inner[:, :1]) / (inner[:, -1:] - inner[:, :1])
        ends = self.scores[:, 1] + np.pi * self.scores[:, -2]  # times π, so that the two do not cancel
        return (ends + shape.mean(axis=1)).round(8)

    @property
    def few_grades(self) -> NDArray:
        return self.graded & _holds_at_most(MOST_GRADES, self.bounds[1] - self.bounds[0], self.step)

    @property
    def yes_no(self) -> NDArray:
        return self.graded & _holds_at_most(2, self.bounds[1] - self.bounds[0], self.step)

    def levels(self, marker: int) -> NDArray:
        """The values that a graded marker can take."""
        ends = np.outer([-WIDE_SCORE_LIMIT, WIDE_SCORE_LIMIT], np.ones(len(self.step)))
        low, high = self.draw(ends)[:, marker]
        step = self.step[marker]
        return np.arange(low, high + step / 2, step)

    def least_scores(self, marker: int, edges: NDArray) -> NDArray:
        """For each edge, the least score at which the marker is measured as that value or more."""
        origin = self.origin[marker]
        step = self.step[marker]
        cuts = edges
        if not np.isnan(origin):  # values are rounded to a level, so the cut lies half a step below one
            next_level = np.ceil((edges - origin) / step - LEVEL_ROUNDING)
            cuts = origin + step * (next_level - 0.5)
        scores = np.interp(cuts, self.values[marker], self.scores[marker])
        floor = self.inverse(self.scores[:, 0])[marker]
        return np.where(edges <= floor, -np.inf, scores)

    def forward(self, y: NDArray) -> NDArray:
        """From values to scores."""
        return _interpolate(y, self.values, self.scores)

    def inverse(self, z: NDArray) -> NDArray:
        """From scores to values, within the bounds."""
        floor, ceiling = self.bounds
        # The straight end must not take a positive marker, such as a concentration, below zero.
        floor = np.where(np.isinf(floor) & self.positive, 0, floor)
        values = _interpolate(z, self.scores, self.values)
        np.maximum(values, floor, out=values)
        return np.minimum(values, ceiling, out=values)

    def observe(self, y: NDArray) -> tuple[NDArray, NDArray]:
        """The lowest and the highest score that each value allows."""
        side = censoring(y, self.bounds)
        lower = self.forward(self._squeezed(y))
        upper = lower.copy()
        for k in np.flatnonzero(self.graded):
            half_step = self.step[k] / 2
            level = y[..., k].clip(*self.bounds[:, k])
            lower[..., k] = np.interp(level - half_step, self.values[k], self.scores[k])
            upper[..., k] = np.interp(level + half_step, self.values[k], self.scores[k])
        lower[side < 0] = -np.inf
        upper[side > 0] = np.inf
        return lower, upper

    def log_slopes(self, y: NDArray) -> NDArray:
        """log dz/dy for each value that gives one score, else 0."""
        squeezed = self._squeezed(y)
        of_segments = np.diff(self.scores) / np.diff(self.values)
        slopes = np.empty(y.shape)
        for k, knots in enumerate(self.values[:, 1:-1]):
            # Tied values sit on knots, where rounding would decide the side. So both sides are averaged.
            nudge = ROUNDING * (knots[-1] - knots[0])
            left = np.searchsorted(knots, squeezed[:, k] - nudge)
            right = np.searchsorted(knots, squeezed[:, k] + nudge)
            slopes[:, k] = (of_segments[k, left] + of_segments[k, right]) / 2

        floor, ceiling = self.bounds
        almost_a_step = self.step * (1 - LEVEL_TOLERANCE)
        was_squeezed = (y < floor + almost_a_step) | (y > ceiling - almost_a_step)
        slopes[was_squeezed] /= 2
        exact = ~np.isnan(y) & (censoring(y, self.bounds) == 0) & ~self.graded
        return np.where(exact, np.log(slopes), 0)

    def nearest_level(self, y: NDArray) -> NDArray:
        """The values, rounded where a marker has evenly spaced levels."""
        n_steps = np.round((y - self.origin) / np.where(self.step > 0, self.step, 1))
        level = self.origin + n_steps * self.step
        return np.where(np.isnan(level), y, np.clip(level, *self.bounds))

    def draw(self, z: NDArray) -> NDArray:
        """The values that these scores are measured as."""
        return self.nearest_level(self.inverse(z))

    def _squeezed(self, y: NDArray) -> NDArray:
        """A bound takes the half step beside it, so the last step before it shrinks to the other half."""
        y = np.clip(y, *self.bounds)
        coarse = np.flatnonzero(self.step)
        if not len(coarse):
            return y
        floor, ceiling = self.bounds[:, coarse]
        into_lowest_step = np.maximum(floor + self.step[coarse] - y[..., coarse], 0)
        into_highest_step = np.maximum(y[..., coarse] - (ceiling - self.step[coarse]), 0)
        y[..., coarse] += (into_lowest_step - into_highest_step) / 2
        return y


def typical_scores(lower: NDArray, upper: NDArray) -> NDArray:
    """One score for each interval: its middle or, if it is open, the mean of the cohort's tail."""
    z = (lower + upper) / 2
    is_open = np.isinf(z)
    if not is_open.any():
        return z
    side = np.sign(z[is_open]).astype(int)
    closed_end = np.where(side < 0, upper[is_open], lower[is_open])
    z[is_open], _ = tail_moments(closed_end, side)
    return z


def _origin(levels: NDArray, counts: NDArray, step: float) -> float:
    """The commonest level, if nearly all values lie whole steps from it. Otherwise NaN."""
    if not step:
        return np.nan
    mode = levels[counts.argmax()]
    n_steps = (levels - mode) / step
    on_level = np.abs(n_steps - n_steps.round()) < LEVEL_TOLERANCE
    return mode if counts[on_level].sum() >= SHARE_ON_LEVELS * counts.sum() else np.nan


def _holds_at_most(n_levels: int, span: NDArray, step: NDArray) -> NDArray:
    """Whether a `span` of values has room for no more levels. Half a step allows for rounding."""
    return span < (n_levels - 0.5) * step


def _interpolate(x: NDArray, source: NDArray, target: NDArray) -> NDArray:
    from skadprog._numerics.course.piecewise import interpolate  # numba is slow to import

    # Copies, since a read-only array would be compiled for anew.
    result = np.array(x, dtype=float, order="C")
    interpolate(result.reshape(-1, len(source)), source.copy(), target.copy())
    return result
