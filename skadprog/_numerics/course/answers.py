"""The pass of the filter behind every answer: the posterior after each visit, and forecasts from some.

Shapes: m markers, g states that are still in the running, n scores that were measured.
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables
from skadprog._numerics.course.compiler import compiled_in_place, inlined
from skadprog._numerics.course.constants import LEAST_WEIGHT, NEGLIGIBLE_IN_FORECAST
from skadprog._numerics.course.filter import begin, keep_likely, meet, narrow, predict, update
from skadprog._numerics.course.matrices import clear, copy, inner, inner_rows, moments, rescale, sum_rows
from skadprog._numerics.course.posterior import Filtered
from skadprog._numerics.course.visit import condition, normal
from skadprog._numerics.course.workspace import (
    News,
    Running,
    Scratch,
    Visit,
    Workspace,
    new_news,
    new_running,
    new_workspace,
)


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
    work = new_workspace(tables)
    _filter(tables, cells, priors, origin, ahead, work, new_news(tables), new_running(tables), found)
    return found


@compiled_in_place
def _filter(
    tables: Tables,
    cells: Cells,
    priors: NDArray,
    origin: NDArray,
    ahead: NDArray,
    work: Workspace,
    news: News,
    spare: Running,
    found: Filtered,
) -> None:
    running, visit, scratch = work
    m = len(tables.order)
    query = 0
    n_kept = 0
    for subject in range(len(priors)):
        first = cells.ends[subject]
        g = begin(tables, priors[subject], running)
        for row in range(first, cells.ends[subject + 1]):
            n = meet(tables, cells, row, running, g, visit, scratch)
            weights = running.weights[:g]
            altered = _is_altered(visit.doubt, cells.crowding[row])
            if altered:  # the fit is that of the scores as they were measured
                for s in range(g):
                    spare.weights[s] = weights[s]
                fit = condition(visit.observed, visit, n, spare.weights[:g], news, scratch)
                found.fits[row, 0], found.fits[row, 1] = fit
            fit = condition(visit.counted, visit, n, weights, news, scratch)
            if not altered:
                found.fits[row, 0], found.fits[row, 1] = fit
            _note_means(weights, running.level, visit, news.pulls, scratch, found.means[row])
            update(running, g, visit, news)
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
                n_likely = _likely_at(tables, running, g, time, spare)
                _foresee(tables, spare, n_likely, time, scratch, found.mean[query], found.between[query])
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
    mean_pull = scratch.away
    mean_expected = scratch.mean
    mean_level = scratch.square[0]
    sum_rows(mean_pull[0], weights, pulls)
    sum_rows(mean_expected, weights, visit.expected)
    sum_rows(mean_level, weights, level)
    for k in range(means.shape[1]):
        moved = inner_rows(visit.variance, k, mean_pull, 0)
        means[0, k] = mean_expected[k] + moved
        means[1, k] = mean_level[k] + moved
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
    expected = later.level  # which has then served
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
