"""Wild values are clipped: a score counts as if it lay at most `WILD` SDs from its prediction.

The prediction is from the earlier visits and the rest of this one, so values that fall together vouch for
each other. A score also counts as far as that marker's last one went, so a fall that lasts is believed. A
lone score at a first visit has nothing to vouch for it, and counts as far as any state could take it.

Clipping all scores at once is Huber's estimate, in which a value that lies further out never pulls less.
Shapes: m markers, n of them measured, g states.
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells
from skadprog._numerics.course.compiler import inlined, internal
from skadprog._numerics.course.constants import MOST_CLIPPING_SWEEPS, SETTLED_MOVE
from skadprog._numerics.course.visit import inner
from skadprog._numerics.normal import FENCE, WILD


@inlined
def clipped(
    cells: Cells, row: int, measured: NDArray, expected: NDArray, covariance: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """The ends of the row's clipped scores; and the doubt in each, from 0 unless it was wild to 1.

    An interval keeps its far end, so that a worse grade or a bound never counts for less.
    """
    n = len(measured)
    lower = cells.lower[row].copy()
    upper = cells.upper[row].copy()
    mean, joint = _moments(expected, covariance, measured, weights)
    ends = np.empty((n, 4))  # of the score, then how high and low it is believed anyway; all from the mean
    away = np.empty(n)  # from the mean to where the score counts
    for i in range(n):
        k = measured[i]
        highest, lowest = _last(cells, row, k)
        if n == 1 and cells.time[row] == 0:
            highest, lowest = _extremes(expected[k], WILD * np.sqrt(covariance[k, k]))
        ends[i, 0] = lower[k] - mean[i]
        ends[i, 1] = upper[k] - mean[i]
        ends[i, 2] = highest - mean[i]
        ends[i, 3] = lowest - mean[i]
        away[i] = _counted(0.0, WILD * np.sqrt(joint[i, i]), ends, i)
    precision = _inverse(joint)
    _settle(away, precision, ends)

    doubt = np.zeros(len(lower))
    for i in range(n):
        k = measured[i]
        exact = ends[i, 0] == ends[i, 1]
        too_high = away[i] < ends[i, 0]
        too_low = away[i] > ends[i, 1]
        if too_high or (exact and too_low):
            lower[k] = mean[i] + away[i]
        if too_low or (exact and too_high):
            upper[k] = mean[i] + away[i]
        if too_high or too_low:
            excess = max(ends[i, 0] - away[i], away[i] - ends[i, 1]) * np.sqrt(precision[i, i])
            doubt[k] = 1 - (WILD / (WILD + excess)) ** 2
    return lower, upper, doubt


@inlined
def _settle(away: NDArray, precision: NDArray, ends: NDArray) -> None:
    """Clip each score in turn against what the others imply, until none moves."""
    for _ in range(MOST_CLIPPING_SWEEPS):
        largest_move = 0.0
        for i in range(len(away)):
            sd = 1 / np.sqrt(precision[i, i])
            implied = away[i] - inner(precision[i], away) * sd * sd
            counted = _counted(implied, WILD * sd, ends, i)
            largest_move = max(largest_move, abs(counted - away[i]) / sd)
            away[i] = counted
        if largest_move < SETTLED_MOVE:
            break


@internal
def stay_unsure(
    variance: NDArray, doubt: NDArray, unmix: NDArray, weighted_gain: NDArray, shrink: NDArray
) -> None:
    """Give back the variance of the level that doubted scores removed.

    A slip at a first visit would otherwise fix the level, and the true values would then look like a fall.
    """
    for k in range(len(doubt)):
        if doubt[k] > 0:
            precision = 1e-100
            moved = np.zeros(len(doubt))
            for i in range(len(shrink)):
                precision += shrink[i] * unmix[i, k] ** 2
                for j in range(len(doubt)):
                    moved[j] += unmix[i, k] * weighted_gain[i, j]
            for i in range(len(doubt)):
                for j in range(len(doubt)):
                    variance[i, j] += doubt[k] * moved[i] * moved[j] / precision


@inlined
def _last(cells: Cells, row: int, k: int) -> tuple[float, float]:
    """The ends of the subject's last score of marker k before this row; unbounded if there is none."""
    while cells.time[row] > 0:
        row -= 1
        if cells.lower[row, k] <= cells.upper[row, k]:
            return min(cells.lower[row, k], FENCE), max(cells.upper[row, k], -FENCE)
    return -np.inf, np.inf


@inlined
def _extremes(predictions: NDArray, reach: float) -> tuple[float, float]:
    """The highest and the lowest score within `reach` of some state's prediction."""
    highest = -np.inf
    lowest = np.inf
    for prediction in predictions:
        highest = max(highest, prediction)
        lowest = min(lowest, prediction)
    return highest + reach, lowest - reach


@inlined
def _counted(prediction: float, reach: float, ends: NDArray, i: int) -> float:
    """The point of score i that is nearest the prediction, or as near to that as is believed."""
    nearest = min(max(prediction, ends[i, 0]), ends[i, 1])
    highest = max(prediction + reach, ends[i, 2])
    lowest = min(prediction - reach, ends[i, 3])
    return min(max(nearest, lowest), highest)


@inlined
def _moments(
    expected: NDArray, covariance: NDArray, measured: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray]:
    """The mean (n,) and covariance (n, n) of the measured scores, over all states."""
    n = len(measured)
    g = len(weights)
    mean = np.empty(n)
    joint = np.empty((n, n))
    centred = np.empty((n, g))
    roots = np.sqrt(weights)
    for i in range(n):
        row = expected[measured[i]]
        centre = inner(weights, row)
        mean[i] = centre
        for s in range(g):
            centred[i, s] = (row[s] - centre) * roots[s]
    if n:
        np.dot(centred, centred.T, joint)
    for i in range(n):
        for j in range(n):
            joint[i, j] += covariance[measured[i], measured[j]]
    return mean, joint


@inlined
def _inverse(matrix: NDArray) -> NDArray:
    """Of a covariance, in its place, by sweeping: for so few rows, a call to LAPACK costs more."""
    n = len(matrix)
    column = np.empty(n)
    for k in range(n):  # the lower half is swept, and ends as minus the inverse
        pivot = 1 / max(matrix[k, k], 1e-12)
        for i in range(n):
            column[i] = matrix[max(i, k), min(i, k)]
        for i in range(n):
            factor = column[i] * pivot
            for j in range(i + 1):
                matrix[i, j] -= factor * column[j]
        for i in range(n):
            matrix[max(i, k), min(i, k)] = column[i] * pivot
        matrix[k, k] = -pivot
    for i in range(n):
        for j in range(i + 1):
            matrix[i, j] = -matrix[i, j]
            matrix[j, i] = matrix[i, j]
    return matrix
