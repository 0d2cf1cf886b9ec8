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
from skadprog._numerics.course.filter import places
from skadprog._numerics.course.model import Course
from skadprog._numerics.normal import WILD, interval_mean
from skadprog._numerics.records import Records


def gap_scores(course: Course, records: Records, whole: bool) -> NDArray:
    """(rows, markers), which hold for the gaps. If `whole`, later visits count too."""
    reduced = course.reduce(records)
    belief = Belief.of(course, records, reduced, np.arange(len(records.time)))
    weights = belief.weights[records.last[records.subject]] if whole else belief.weights
    level, own = (weights[:, None] @ belief.levels)[:, 0], belief.own
    if whole:
        level, own = _smoothed(belief, records, level)
    everyone = np.arange(weights.shape[1], dtype=np.uint32)
    steady = _mean_curves(course.tables, weights, course.clock(records).readings, everyone) + level
    first_test = np.outer(reduced.repeats.unpractised, course.dynamics.first_test)
    return course.scores(steady + first_test + _noise(course, records, reduced, steady), records.x, own)


@compiled
def _mean_curves(tables: Tables, weights: NDArray, time: NDArray, everyone: NDArray) -> NDArray:
    """(rows, m), over the states."""
    mean = np.zeros((len(time), len(tables.curves)))
    for row in range(len(time)):
        where = places(tables, everyone, time[row])
        for k in range(len(tables.curves)):
            for s in range(len(where)):
                mean[row, k] += weights[row, s] * tables.curves[k, where[s]]
    return mean


def _smoothed(belief: Belief, records: Records, level: NDArray) -> tuple[NDArray, NDArray]:
    """The `level` and what the factors leave, given the later visits too."""
    factors, drift = belief.course.factors, belief.course.dynamics.covariances.matrices[1]
    level, own = level.copy(), belief.own.copy()
    (visits,) = records.batches(len(records.counts))
    for later in visits[:0:-1]:
        rows = later - 1
        gaps = records.time[later] - records.time[rows]
        variance = belief.variance[rows]
        news = (level[later] - level[rows])[..., None]
        level[rows] += (variance @ np.linalg.solve(variance + gaps[:, None, None] * drift, news))[..., 0]
        if factors is not None:
            variance = belief.own_variance[rows]
            gain = variance / (variance + np.outer(gaps, factors.variances[1]) + 1e-100)
            own[rows] += gain * (own[later] - own[rows])
    return level, own


def _noise(course: Course, records: Records, reduced: Reduced, steady: NDArray) -> NDArray:
    """(rows, m): each score's noise, given how far the measured ones lie from their `steady` part."""
    noise = course.dynamics.covariances.matrices[2]
    cells = course.cells(records, reduced, course.clock(records))
    spread = np.sqrt(np.diag(noise))
    measured = ~np.isnan(cells.lower)
    lower, upper = (np.where(measured, end - steady, 0.0) / spread for end in (cells.lower, cells.upper))
    errors = spread * interval_mean(lower, upper).clip(-WILD, WILD)
    covariance = noise + cells.noise if cells.noise.size else noise
    covariance = np.where(measured[:, None] & measured[..., None], covariance, np.eye(len(noise)))
    return np.linalg.solve(covariance, errors[..., None])[..., 0] @ noise
