"""The pass of the filter behind every answer: the posterior after each visit, and forecasts from some.

Shapes: m markers, g states that are still in the running, n scores that were measured.
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables, padded
from skadprog._numerics.course.compiler import compiled_in_place, inlined
from skadprog._numerics.course.constants import LEAST_WEIGHT, NEGLIGIBLE_IN_FORECAST
from skadprog._numerics.course.filter import begin, keep_likely, meet, narrow, predict, update
from skadprog._numerics.course.matrices import clear, copy, inner, inner_rows, moments, rescale, sum_rows
from skadprog._numerics.course.posterior import Filtered
from skadprog._numerics.course.visit import condition, normal
from skadprog._numerics.course.workspace import Running, Scratch, Visit, new_running, new_scratch, new_visit


def run_filter(
    tables: Tables, cells: Cells, priors: NDArray, origin: NDArray, ahead: NDArray, n_levels: int
) -> Filtered:
    """Filter every subject, and look `ahead` on the disease's clock from the rows `origin`, in order.

    `n_levels` is the number of distinct origins, or 0 to keep no levels.
    """
    n_rows, m = cells.lower.shape
    n_states = priors.shape[1]
    found = Filtered(
        weights=np.zeros((n_rows, n_states)),
        means=np.empty((n_rows, 4, m)),
        fits=np.empty((n_rows, 2)),
        levels=np.zeros((n_levels, n_states, m)),
        mean=np.empty((len(origin), m + 1)),
        between=np.empty((len(origin), m + 1, m + 1)),
        within=np.empty((len(origin), m, m)),
    )
    running = new_running(tables)
    later = new_running(tables)
    pulls = padded(n_states, m)
    precision, gain = padded(2, m, m)
    _filter(
        tables,
        cells,
        priors,
        origin,
        ahead,
        running,
        later,
        new_visit(tables),
        new_scratch(tables),
        pulls,
        precision,
        gain,
        found,
    )
    return found


@compiled_in_place
def _filter(
    tables: Tables,
    cells: Cells,
    priors: NDArray,
    origin: NDArray,
    ahead: NDArray,
    running: Running,
    later: Running,
    visit: Visit,
    scratch: Scratch,
    pulls: NDArray,
    precision: NDArray,
    gain: NDArray,
    found: Filtered,
) -> None:
    m = len(tables.order)
    query = 0
    n_kept = 0
    for subject in range(len(priors)):
        first = cells.ends[subject]
        g = begin(tables, priors[subject], running)
        for row in range(first, cells.ends[subject + 1]):
            n = meet(tables, cells, row, running, g, visit, scratch)
            measured = visit.measured[:n]
            weights = running.weights[:g]
            altered = _is_altered(visit.doubt, cells.crowding[row])
            if altered:  # the fit is that of the scores as they were measured
                for s in range(g):
                    later.weights[s] = weights[s]
                fit = condition(
                    visit.observed, measured, visit.expected, later.weights[:g], pulls, precision, scratch
                )
                found.fits[row, 0], found.fits[row, 1] = fit
            fit = condition(visit.counted, measured, visit.expected, weights, pulls, precision, scratch)
            if not altered:
                found.fits[row, 0], found.fits[row, 1] = fit
            _note_means(weights, running.level, visit, pulls, scratch, found.means[row])
            update(running, g, visit, pulls, precision, gain)
            g = narrow(tables, priors[subject], row == first, running, g, LEAST_WEIGHT, scratch)

            for s in range(g):
                found.weights[row, running.states[s]] = running.weights[s]
            if n_kept < len(found.levels) and origin[query] == row:
                for s in range(g):
                    for k in range(m):
                        found.levels[n_kept, running.states[s], k] = running.level[s, k]
                n_kept += 1
            while query < len(origin) and origin[query] == row:
                time = cells.readings[row] + ahead[query]
                n_likely = _likely_at(tables, running, g, time, later)
                _foresee(tables, later, n_likely, time, scratch, found.mean[query], found.between[query])
                for i in range(m):
                    for j in range(m):
                        found.within[query, i, j] = running.variance[i, j]
                query += 1


@inlined
def _is_altered(doubt: NDArray, crowding: NDArray) -> bool:
    """Whether a score was clipped, or shares its noise with a recent one."""
    altered = False
    for k in range(len(doubt)):
        altered |= doubt[k] > 0
        altered |= crowding[k] > 1
    return altered


@inlined
def _note_means(
    weights: NDArray, level: NDArray, visit: Visit, pulls: NDArray, scratch: Scratch, means: NDArray
) -> None:
    """Fill in a row of `Filtered.means`, from the levels before the visit and the pulls on them."""
    before = scratch.square
    sum_rows(scratch.away[0], weights, pulls)
    sum_rows(scratch.mean, weights, visit.expected)
    sum_rows(before[0], weights, level)
    for k in range(means.shape[1]):
        moved = inner_rows(visit.variance, k, scratch.away, 0)
        means[0, k] = scratch.mean[k] + moved
        means[1, k] = before[0, k] + moved
        means[2, k] = visit.counted.lower[k]
        means[3, k] = visit.counted.upper[k]


@inlined
def _likely_at(tables: Tables, running: Running, g: int, time: float, later: Running) -> int:
    """Fill in the states that matter to a forecast for this time. Returns their number."""
    copy(later.level, running.level[:g])
    for s in range(g):
        later.states[s] = running.states[s]
        later.weights[s] = running.weights[s]
    if len(tables.spread):  # whoever is measured then has lived to it
        for s in range(g):
            state = later.states[s]
            later.weights[s] *= normal(-(tables.p0[state] + tables.r[state] * time) / tables.spread[state])[0]
    rescale(later.weights[:g])
    g = keep_likely(later, g, NEGLIGIBLE_IN_FORECAST)
    rescale(later.weights[:g])
    return g


@inlined
def _foresee(
    tables: Tables, later: Running, g: int, time: float, scratch: Scratch, mean: NDArray, between: NDArray
) -> None:
    """Fill in the mean and covariance over states of the scores and, last, of progress."""
    m = len(tables.order)
    weights = later.weights[:g]
    expected = later.level
    predict(tables, later.states[:g], time, later.level, expected)
    clear(scratch.square)
    moments(expected, weights, scratch.mean, scratch.square, scratch.rows)

    progress = scratch.numbers[:g]
    for s in range(g):
        progress[s] = tables.p0[later.states[s]] + tables.r[later.states[s]] * time
    centre = inner(weights, progress)
    for s in range(g):
        progress[s] = np.sqrt(weights[s]) * (progress[s] - centre)  # as `moments` has left the scores
    with_progress = scratch.away[0]
    sum_rows(with_progress, progress, scratch.rows)

    mean[m] = centre
    between[m, m] = inner(progress, progress)
    for i in range(m):
        mean[i] = scratch.mean[i]
        between[i, m] = with_progress[i]
        between[m, i] = with_progress[i]
        for j in range(m):
            between[i, j] = scratch.square[i, j]
