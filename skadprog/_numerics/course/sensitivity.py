"""The derivatives of each visit's progress, as the scores move in some directions, in one pass of the filter.

The filter is linear in the scores, so a direction is filtered as the scores are, and once for all states.
Shapes: m scores, n of them measured, d directions, g states that are still in the running.
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables
from skadprog._numerics.course.compiler import compiled, internal
from skadprog._numerics.course.constants import LEAST_WEIGHT
from skadprog._numerics.course.filter import advance, begin, branch, likely
from skadprog._numerics.course.visit import add, inner, shrunk


@compiled
def progress_slopes(tables: Tables, cells: Cells, priors: NDArray, directions: NDArray) -> NDArray:
    """(rows, d), given each visit and the earlier ones. `directions` is (rows, d, m)."""
    n_rows, d, m = directions.shape
    slopes = np.zeros((n_rows, d))
    mean = np.empty((4, m))
    for subject in range(len(priors)):
        first = cells.ends[subject]
        states, weights, level, variance = begin(tables, priors[subject])
        level_slopes = np.zeros((d, m))
        log_weight_slopes = np.zeros((priors.shape[1], d))
        for row in range(first, cells.ends[subject + 1]):
            before = variance.copy()
            if row > first:
                add(before, cells.time[row] - cells.time[row - 1], tables.covariances[1])
            weights, pulls, unmix, shrink, _, _ = advance(
                tables, cells, row, states, weights, level, variance, mean
            )
            if len(shrink):
                innovations = directions[row].copy()
                add(innovations, -1.0, level_slopes)
                _follow_clipping(cells, row, mean, unmix, shrink, innovations)
                news = np.dot(unmix, innovations.T)
                add(level_slopes, 1.0, np.dot(shrunk(shrink, news).T, np.dot(unmix, before)))
                _subtract_rows(log_weight_slopes, states, np.dot(pulls.T, news))

            if row == first:
                states, weights, level = branch(tables, priors[subject], states, weights, level, LEAST_WEIGHT)
                for state in states:
                    for k in range(d):
                        log_weight_slopes[state, k] = log_weight_slopes[tables.slowest[state], k]
            else:
                states, weights, level = likely(states, weights, level, LEAST_WEIGHT)
            _covariance(tables, states, weights, cells.readings[row], log_weight_slopes, slopes[row])
    return slopes


@internal
def _follow_clipping(
    cells: Cells, row: int, mean: NDArray, unmix: NDArray, shrink: NDArray, innovations: NDArray
) -> None:
    """A score that was clipped moves only as its prediction from the visit's other scores does."""
    for k in range(innovations.shape[1]):
        if mean[2, k] < cells.lower[row, k] or mean[3, k] > cells.upper[row, k]:
            precision = np.dot(unmix.T, shrunk(shrink, unmix))[k]
            for innovation in innovations:
                innovation[k] -= inner(precision, innovation) / (precision[k] + 1e-100)


@internal
def _subtract_rows(total: NDArray, rows: NDArray, part: NDArray) -> None:
    for s in range(len(rows)):
        for k in range(part.shape[1]):
            total[rows[s], k] -= part[s, k]


@internal
def _covariance(
    tables: Tables, states: NDArray, weights: NDArray, time: float, log_weight_slopes: NDArray, found: NDArray
) -> None:
    """A mean's derivative is the covariance, over states, of the value with its log weight's derivative."""
    centre = 0.0
    for s in range(len(states)):
        centre += weights[s] * (tables.p0[states[s]] + tables.r[states[s]] * time)
    for s in range(len(states)):
        state = states[s]
        lead = weights[s] * (tables.p0[state] + tables.r[state] * time - centre)
        for k in range(len(found)):
            found[k] += lead * log_weight_slopes[state, k]
