"""Which markers moved a visit's progress, and which would tell most about it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.course.constants import FARTHEST_SCORE, PATH_NODES, PATH_NUDGE, ROWS_AT_ONCE
from skadprog._numerics.course.factors import Reduced
from skadprog._numerics.course.markers import typical_scores
from skadprog._numerics.course.model import Course
from skadprog._numerics.normal import tail_moments
from skadprog._numerics.records import Queries, Records


@dataclass(frozen=True)
class _Way:
    """All scores move together, from what the cohort would have to what was measured."""

    course: Course
    records: Records
    lower: NDArray
    upper: NDArray
    length: NDArray  # (rows, markers); 0 for a gap

    @classmethod
    def of(cls, course: Course, records: Records) -> "_Way":
        lower, upper = course.markers.observe(records.values)
        usual = course.infer(replace(records, values=np.full_like(lower, np.nan))).scores
        return cls(course, records, lower, upper, np.nan_to_num(typical_scores(lower, upper) - usual))

    def at(self, shares: NDArray) -> tuple[Records, Reduced]:
        """A copy of the visits for each row of `shares`, which say how far each marker has gone."""
        copies = self.records.take(np.tile(np.arange(len(self.records.counts)), len(shares)))
        back = (1 - shares[:, None]) * self.length
        lower = np.concatenate(self.lower - back)
        upper = np.concatenate(self.upper - back)
        return copies, self.course.reduce(copies, (lower, upper))

    def change_in_progress(self) -> NDArray:
        copies, reduced = self.at(np.array([[0.0], [1.0]]))
        weights = self.course.filter(copies, reduced).weights
        start, end = np.split(self.course.warp(weights, copies)[:, 0], 2)
        return end - start

    def slopes(self, share: float, directions: NDArray) -> NDArray:
        """(rows, markers): of progress at this share of the way, as each marker moves on alone."""
        from skadprog._numerics.course.sensitivity import progress_slopes  # numba is slow to import

        course = self.course
        records, reduced = self.at(np.array([[share]]))
        cells = course.cells(records, reduced, course.clock(records))
        prior = course.prior.weights(records.x[records.first])
        return progress_slopes(course.tables, cells, prior, directions) / course.pace

    def directions(self) -> NDArray:
        """(rows, markers, the filter's scores): how those move as each marker goes its way."""
        kept = np.flatnonzero(self.course.kept)
        directions = np.zeros((*self.length.shape, self.course.dynamics.coef.shape[1]))
        directions[:, kept, np.arange(len(kept))] = self.length[:, kept]
        if self.course.factors is not None:
            directions[:, ~self.course.kept, len(kept) :] = self._factor_directions(len(kept))
        return directions

    def _factor_directions(self, n_kept: int) -> NDArray:
        """The factors are nearly linear in the scores, so their slopes halfway serve all along."""
        n_rows, n_markers = self.length.shape
        nudges = np.vstack([np.zeros(n_markers), np.eye(n_markers)[~self.course.kept]])
        n_batches = min(len(nudges) * n_rows // ROWS_AT_ONCE + 1, len(nudges))
        batches = np.array_split(0.5 + PATH_NUDGE * nudges, n_batches)
        factors = np.concatenate([self.at(shares)[1].lower[:, n_kept:] for shares in batches])
        factors = factors.reshape(len(nudges), n_rows, -1)
        return np.nan_to_num(factors[1:] - factors[0]).swapaxes(0, 1) / PATH_NUDGE


def contributions(course: Course, records: Records) -> NDArray:
    """(rows, markers), by integrated gradients: each marker's part of the change in progress on the way."""
    way = _Way.of(course, records)
    directions = way.directions()
    nodes, weights = np.polynomial.legendre.leggauss(PATH_NODES)
    slopes = [way.slopes((node + 1) / 2, directions) for node in nodes]
    parts = np.average(slopes, axis=0, weights=weights)
    # What so few nodes miss of the whole change is shared out by the size of the parts.
    missed = way.change_in_progress() - parts.sum(axis=1)
    sizes = np.abs(parts)
    return parts + missed[:, None] * sizes / (sizes.sum(axis=1, keepdims=True) + 1e-100)


def informativeness(course: Course, records: Records) -> NDArray:
    """(rows, markers): the share of the variance of progress that each unmeasured marker would remove."""
    rows = np.arange(len(records.time))
    _, prediction = course.predict(records, Queries(rows, np.zeros(len(rows)), records.x))
    # A value at a bound hides where beyond the bound its score lies.
    bounds = course.markers.bounds
    has_floor, has_ceiling = np.isfinite(bounds)
    lower, upper = course.markers.observe(np.where(np.isfinite(bounds), bounds, np.nan))
    floor = np.where(has_floor, upper[0], -FARTHEST_SCORE)
    ceiling = np.where(has_ceiling, lower[1], FARTHEST_SCORE)
    shown = np.ones_like(prediction.mean)
    for edge, side in (floor, -1), (ceiling, 1):
        z = ((edge - prediction.mean) / prediction.spread).clip(-8, 8)
        _, variance_beyond = tail_moments(z, np.array(side))
        shown -= ndtr(-side * z) * variance_beyond
    return np.clip(prediction.link**2 * shown, 0, 1) * np.isnan(records.values)
