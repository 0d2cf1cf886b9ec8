"""What a visit would have measured of the markers that it lacks.

A score is curve + level + noise. The levels are smoothed backwards (Rauch, Tung and Striebel). That is
linear, and its gain is the same in every state, so one pass over the states' mean serves them all. A gap's
noise is then regressed on the noise of what the same visit did measure.
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Tables
from skadprog._numerics.course.belief import Belief
from skadprog._numerics.course.compiler import compiled
from skadprog._numerics.course.factors import Reduced
from skadprog._numerics.course.filter import nearest_point
from skadprog._numerics.course.model import Course
from skadprog._numerics.normal import WILD, interval_mean
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import TINY


def gap_scores(course: Course, records: Records, whole: bool) -> NDArray:
    """(rows, markers), which hold for the gaps. If `whole`, later visits count too."""
    reduced = course.reduce(records)
    belief = Belief.of(course, records, reduced)
    weights = belief.weights[records.last[records.subject]] if whole else belief.weights
    level = (weights[:, None] @ belief.levels)[:, 0]
    own = belief.own
    if whole:
        level, own = _smoothed(belief, records, level)

    steady = _mean_curves(course.tables, weights, course.clock(records).readings) + level
    first_test = np.outer(reduced.repeats.unpractised, course.dynamics.first_test)
    noise = _noise(course, records, reduced, steady)
    return course.scores(steady + first_test + noise, records.x, own)


@compiled
def _mean_curves(tables: Tables, weights: NDArray, time: NDArray) -> NDArray:
    """(rows, m), over the states."""
    mean = np.zeros((len(time), len(tables.order)))
    for row in range(len(time)):
        for state in range(weights.shape[1]):
            point = nearest_point(tables, state, time[row])
            for k in range(len(tables.order)):
                mean[row, k] += weights[row, state] * tables.curves[point, k]
    return mean


def _smoothed(belief: Belief, records: Records, level: NDArray) -> tuple[NDArray, NDArray]:
    """The `level` and what the factors leave, given the later visits too."""
    factors = belief.course.factors
    drift = belief.course.dynamics.covariances.drift
    level = level.copy()
    own = belief.own.copy()
    (visits,) = records.batches(len(records.counts))  # everyone's first visits, their second, and so on
    for later in reversed(visits[1:]):
        rows = later - 1
        gaps = records.time[later] - records.time[rows]
        variance = belief.variance[rows]
        later_variance = variance + gaps[:, None, None] * drift
        news = (level[later] - level[rows])[..., None]
        level[rows] += (variance @ np.linalg.solve(later_variance, news))[..., 0]
        if factors is not None:
            variance = belief.own_variance[rows]
            gain = variance / (variance + np.outer(gaps, factors.own_drift) + TINY)
            own[rows] += gain * (own[later] - own[rows])
    return level, own


def _noise(course: Course, records: Records, reduced: Reduced, steady: NDArray) -> NDArray:
    """(rows, m): each score's noise, given how far the measured ones lie from their `steady` part."""
    noise = course.dynamics.covariances.noise
    cells = course.cells(records, reduced, course.clock(records))
    spread = np.sqrt(np.diag(noise))
    measured = ~np.isnan(cells.lower)
    lower = np.where(measured, cells.lower - steady, 0.0) / spread
    upper = np.where(measured, cells.upper - steady, 0.0) / spread
    errors = spread * interval_mean(lower, upper).clip(-WILD, WILD)

    covariance = noise + cells.noise if cells.noise.size else noise
    both_measured = measured[:, None] & measured[..., None]
    covariance = np.where(both_measured, covariance, np.eye(len(noise)))  # a gap then explains nothing
    return np.linalg.solve(covariance, errors[..., None])[..., 0] @ noise
