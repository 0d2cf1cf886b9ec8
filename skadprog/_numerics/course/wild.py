"""Wild values are clipped: a score counts as if it lay at most `WILD` SDs from its prediction.

The prediction is from the earlier visits and the rest of this one, so values that fall together vouch for
each other. Clipping all scores at once is Huber's estimate: its loss is convex, so there is one solution, and
a value that lies further out never pulls less. Shapes: m markers, n of them measured, g states.
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.visit import compiled, inner
from skadprog._numerics.normal import WILD

MOST_SWEEPS = 2000
SETTLED = 1e-5  # SDs by which a last sweep may move a score


@compiled
def clipped(
    expected: NDArray,
    covariance: NDArray,
    lower: NDArray,
    upper: NDArray,
    measured: NDArray,
    weights: NDArray,
) -> tuple[NDArray, NDArray, bool]:
    """The ends of the clipped scores, and whether any was wild.

    An interval keeps its far end, so that a worse grade or a bound never counts for less.
    """
    n = len(measured)
    mean, joint = _moments(expected, covariance, measured, weights)
    low, high, away = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        low[i] = lower[measured[i]] - mean[i]
        high[i] = upper[measured[i]] - mean[i]
        away[i] = _counted(0.0, low[i], high[i], WILD * np.sqrt(joint[i, i]))
    precision = _inverse(joint)
    for _ in range(MOST_SWEEPS):
        largest = 0.0
        for i in range(n):
            sd = 1 / np.sqrt(precision[i, i])
            implied = away[i] - inner(precision[i], away) * sd * sd
            counted = _counted(implied, low[i], high[i], WILD * sd)
            largest = max(largest, abs(counted - away[i]) / sd)
            away[i] = counted
        if largest < SETTLED:
            break
    lower, upper, wild = lower.copy(), upper.copy(), False
    for i in range(n):
        k, exact = measured[i], low[i] == high[i]
        if away[i] < low[i] or (exact and away[i] > high[i]):
            lower[k], wild = mean[i] + away[i], True
        if away[i] > high[i] or (exact and away[i] < low[i]):
            upper[k], wild = mean[i] + away[i], True
    return lower, upper, wild


@compiled
def _counted(prediction: float, low: float, high: float, reach: float) -> float:
    """The point between `low` and `high` that is nearest the prediction, or as far as it reaches."""
    nearest = min(max(prediction, low), high)
    return min(max(nearest, prediction - reach), prediction + reach)


@compiled
def _moments(
    expected: NDArray, covariance: NDArray, measured: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray]:
    """The mean (n,) and covariance (n, n) of the measured scores, over all states."""
    n, g = len(measured), len(weights)
    mean, joint, centred = np.empty(n), np.empty((n, n)), np.empty((n, g))
    roots = np.sqrt(weights)
    for i in range(n):
        row = expected[measured[i]]
        mean[i] = centre = inner(weights, row)
        for s in range(g):
            centred[i, s] = (row[s] - centre) * roots[s]
    if n:
        np.dot(centred, centred.T, joint)
    for i in range(n):
        for j in range(n):
            joint[i, j] += covariance[measured[i], measured[j]]
    return mean, joint


@compiled
def _inverse(matrix: NDArray) -> NDArray:
    """Of a covariance, in its place, by sweeping: for so few rows, a call to LAPACK costs more."""
    n = len(matrix)
    row = np.empty(n)
    for k in range(n):
        pivot = 1 / max(matrix[k, k], 1e-12)
        matrix[k, k] = 1.0
        for j in range(n):
            row[j] = matrix[k, j] * pivot
        for i in range(n):
            factor, matrix[i, k] = matrix[i, k], 0.0
            for j in range(n):
                matrix[i, j] -= factor * row[j]
        for j in range(n):
            matrix[k, j] = row[j]
    return matrix
