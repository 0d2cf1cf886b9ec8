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
from skadprog._numerics.course.compiler import inlined
from skadprog._numerics.course.constants import MOST_CLIPPING_SWEEPS, SETTLED_MOVE
from skadprog._numerics.course.matrices import copy, inner_rows, moments
from skadprog._numerics.course.visit import invert
from skadprog._numerics.course.workspace import Scratch, Visit
from skadprog._numerics.normal import FENCE, WILD


@inlined
def clip(cells: Cells, row: int, measured: NDArray, weights: NDArray, visit: Visit, scratch: Scratch) -> None:
    """Fill in the ends of the visit's `counted` scores, and the `doubt` in each.

    An interval keeps its far end, so that a worse grade or a bound never counts for less.
    """
    lower, upper, covariance = visit.observed
    mean = scratch.mean
    joint = scratch.square
    precision = scratch.other_square
    copy(joint, covariance)
    moments(visit.expected, weights, mean, joint, scratch.rows)
    invert(joint, measured, scratch.steps, precision)

    ends = scratch.ends
    away = scratch.away
    for k in range(len(lower)):
        visit.counted.lower[k] = lower[k]
        visit.counted.upper[k] = upper[k]
        visit.doubt[k] = 0.0
        away[0, k] = 0.0
    for i in range(len(measured)):
        k = measured[i]
        highest, lowest = _last(cells, row, k)
        if len(measured) == 1 and cells.time[row] == 0:
            highest, lowest = _extremes(visit.expected[: len(weights)], k, WILD * np.sqrt(covariance[k, k]))
        ends[k, 0] = lower[k] - mean[k]
        ends[k, 1] = upper[k] - mean[k]
        ends[k, 2] = highest - mean[k]
        ends[k, 3] = lowest - mean[k]
        away[0, k] = _counted(0.0, WILD * np.sqrt(joint[k, k]), ends, k)
    _settle(away, measured, precision, ends)

    for i in range(len(measured)):
        k = measured[i]
        exact = ends[k, 0] == ends[k, 1]
        too_high = away[0, k] < ends[k, 0]
        too_low = away[0, k] > ends[k, 1]
        if too_high or (exact and too_low):
            visit.counted.lower[k] = mean[k] + away[0, k]
        if too_low or (exact and too_high):
            visit.counted.upper[k] = mean[k] + away[0, k]
        if too_high or too_low:
            excess = max(ends[k, 0] - away[0, k], away[0, k] - ends[k, 1]) * np.sqrt(precision[k, k])
            believed = WILD / (WILD + excess)
            visit.doubt[k] = 1 - believed * believed


@inlined
def _settle(away: NDArray, measured: NDArray, precision: NDArray, ends: NDArray) -> None:
    """Clip each score in turn against what the others imply, until none moves."""
    for _ in range(MOST_CLIPPING_SWEEPS):
        largest_move = 0.0
        for i in range(len(measured)):
            k = measured[i]
            sd = 1 / np.sqrt(precision[k, k])
            implied = away[0, k] - inner_rows(precision, k, away, 0) * sd * sd
            counted = _counted(implied, WILD * sd, ends, k)
            if counted != away[0, k]:  # seldom; and the next score need not wait for what is not written
                largest_move = max(largest_move, abs(counted - away[0, k]) / sd)
                away[0, k] = counted
        if largest_move < SETTLED_MOVE:
            break


@inlined
def stay_unsure(variance: NDArray, doubt: NDArray, precision: NDArray, gain: NDArray) -> None:
    """Give back the variance of the level that doubted scores removed.

    A slip at a first visit would otherwise fix the level, and the true values would then look like a fall.
    """
    for k in range(len(doubt)):
        if doubt[k] > 0:
            share = doubt[k] / (precision[k, k] + 1e-100)
            for i in range(len(doubt)):
                for j in range(len(doubt)):
                    variance[i, j] += share * gain[i, k] * gain[j, k]


@inlined
def _last(cells: Cells, row: int, k: int) -> tuple[float, float]:
    """The ends of the subject's last score of marker k before this row; unbounded if there is none."""
    while cells.time[row] > 0:
        row -= 1
        if cells.lower[row, k] <= cells.upper[row, k]:
            return min(cells.lower[row, k], FENCE), max(cells.upper[row, k], -FENCE)
    return -np.inf, np.inf


@inlined
def _extremes(expected: NDArray, k: int, reach: float) -> tuple[float, float]:
    """The highest and the lowest score of marker k within `reach` of some state's prediction."""
    highest = -np.inf
    lowest = np.inf
    for s in range(len(expected)):
        highest = max(highest, expected[s, k])
        lowest = min(lowest, expected[s, k])
    return highest + reach, lowest - reach


@inlined
def _counted(prediction: float, reach: float, ends: NDArray, k: int) -> float:
    """The point of score k that is nearest the prediction, or as near to that as is believed."""
    nearest = min(max(prediction, ends[k, 0]), ends[k, 1])
    highest = max(prediction + reach, ends[k, 2])
    lowest = min(prediction - reach, ends[k, 3])
    return min(max(nearest, lowest), highest)
