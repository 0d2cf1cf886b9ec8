"""The derivatives of each visit's progress, as the scores move in some directions, in one pass of the filter.

The filter is linear in the scores, so a direction is filtered as the scores are, and once for all states.
Shapes: m scores, d directions, g states that are still in the running.
"""

from typing import NamedTuple

from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables, padded
from skadprog._numerics.course.compiler import compiled_in_place, inlined
from skadprog._numerics.course.constants import LEAST_WEIGHT
from skadprog._numerics.course.filter import begin, meet, narrow, update
from skadprog._numerics.course.lanes import LANES, load, store
from skadprog._numerics.course.matrices import add_product, clear
from skadprog._numerics.course.visit import condition
from skadprog._numerics.course.workspace import News, Visit, Workspace, new_news, new_workspace


class _Slopes(NamedTuple):
    """The derivatives in each direction."""

    innovations: NDArray  # (m, d)
    level: NDArray  # (m, d)
    log_weights: NDArray  # (states, d), by the states' own numbers
    falls: NDArray  # (g, d): of those, at this visit
    progress: NDArray  # (rows, d)


def progress_slopes(tables: Tables, cells: Cells, priors: NDArray, directions: NDArray) -> NDArray:
    """(rows, d), given each visit and the earlier ones. `directions` is (rows, d, m)."""
    n_rows, d, m = directions.shape
    n_states = priors.shape[1]
    slopes = _Slopes(
        innovations=padded(m, d),
        level=padded(m, d),
        log_weights=padded(n_states, d),
        falls=padded(n_states, d),
        progress=padded(n_rows, d),
    )
    _differentiate(tables, cells, priors, directions, new_workspace(tables), new_news(tables), slopes)
    return slopes.progress[:, :d]


@compiled_in_place
def _differentiate(
    tables: Tables,
    cells: Cells,
    priors: NDArray,
    directions: NDArray,
    work: Workspace,
    news: News,
    slopes: _Slopes,
) -> None:
    running, visit, scratch = work
    _, d, m = directions.shape
    for subject in range(len(priors)):
        first = cells.ends[subject]
        g = begin(tables, priors[subject], running)
        clear(slopes.level)
        clear(slopes.log_weights)
        for row in range(first, cells.ends[subject + 1]):
            n = meet(tables, cells, row, running, g, visit, scratch)
            condition(visit.counted, visit, n, running.weights[:g], news, scratch)
            update(running, g, visit, news)

            for k in range(m):
                for j in range(d):
                    slopes.innovations[k, j] = directions[row, j, k] - slopes.level[k, j]
            _follow_clipping(visit, news.precision, slopes.innovations)
            add_product(slopes.level, 1.0, news.gain, slopes.innovations)
            _lower_log_weights(running.states[:g], news.pulls, slopes)

            g = narrow(tables, priors[subject], row == first, running, g, LEAST_WEIGHT, scratch)
            states = running.states[:g]
            if row == first:
                _share_among_rates(tables.slowest, states, slopes.log_weights)
            time = cells.readings[row]
            _covariance(tables, states, running.weights, time, slopes.log_weights, slopes.progress[row])


@inlined
def _follow_clipping(visit: Visit, precision: NDArray, innovations: NDArray) -> None:
    """A score that was clipped moves only as its prediction from the visit's other scores does."""
    for k in range(len(precision)):
        lowered = visit.counted.lower[k] < visit.observed.lower[k]
        raised = visit.counted.upper[k] > visit.observed.upper[k]
        if lowered or raised:
            factor = -1 / (precision[k, k] + 1e-100)
            add_product(innovations[k : k + 1], factor, precision[k : k + 1], innovations)


@inlined
def _lower_log_weights(states: NDArray, pulls: NDArray, slopes: _Slopes) -> None:
    """A state's log weight falls by its pulls times the move of the scores."""
    falls = slopes.falls[: len(states)]
    clear(falls)
    add_product(falls, 1.0, pulls, slopes.innovations)
    for s in range(len(states)):
        for k in range(0, falls.shape[1], LANES):
            lowered = load(slopes.log_weights, states[s], k) - load(falls, s, k)
            store(lowered, slopes.log_weights, states[s], k)


@inlined
def _share_among_rates(slowest: NDArray, states: NDArray, log_weight_slopes: NDArray) -> None:
    for k in range(0, log_weight_slopes.shape[1], LANES):
        for s in range(len(states)):
            store(load(log_weight_slopes, slowest[states[s]], k), log_weight_slopes, states[s], k)


@inlined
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
        for k in range(0, len(found), LANES):
            store(load(found, k) + lead * load(log_weight_slopes, state, k), found, k)
