"""The posterior over states, visit by visit.

    z_j = curve(start + rate · τ_j) + level_j + noise_j          τ: see `clock`; z: scores, less other effects
    level_1 ~ N(0, A),    level_j − level_(j−1) ~ N(0, C · Δt),    noise_j ~ N(0, B)

The covariances do not depend on the state, so one Kalman filter per subject serves all states.
Shapes: m markers, g states that are still in the running.
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables
from skadprog._numerics.course.compiler import compiled, inlined, internal
from skadprog._numerics.course.constants import LEAST_WEIGHT, NEGLIGIBLE_IN_FORECAST
from skadprog._numerics.course.visit import add, condition, inner, normal, rescale, shrunk
from skadprog._numerics.course.wild import clipped, stay_unsure


@inlined
def _place(tables: Tables, state: int, time: float) -> float:
    """Along the tabulated curves, where each subtype follows the last. A next point is always its own."""
    points = len(tables.basis)
    place = (tables.p0[state] + tables.r[state] * time - tables.low) * tables.density
    return min(max(place, 0.0), points - 1.001) + tables.subtype[state] * points


@internal
def places(tables: Tables, states: NDArray, time: float) -> NDArray:
    """The nearest point to each state."""
    found = np.empty(len(states), np.uint32)
    for s in range(len(states)):
        found[s] = np.uint32(_place(tables, states[s], time) + 0.5001)
    return found


@inlined
def predicted(tables: Tables, states: NDArray, time: float, level: NDArray) -> NDArray:
    """Curve plus level: (m, g).

    It lies between two points. Over hundreds of visits, errors of rounding would pass for evidence.
    """
    before = np.empty(len(states), np.uint32)
    share = np.empty(len(states))
    for s in range(len(states)):
        place = _place(tables, states[s], time)
        before[s] = np.uint32(place)
        share[s] = place - before[s]
    expected = np.empty(level.shape)
    for k in range(len(level)):
        curve = tables.curves[k]
        for s in range(len(states)):
            start = curve[before[s]]
            expected[k, s] = start + share[s] * (curve[before[s] + np.uint32(1)] - start) + level[k, s]
    return expected


@internal
def likely(
    states: NDArray, weights: NDArray, level: NDArray, least: float
) -> tuple[NDArray, NDArray, NDArray]:
    """The same three, without the states whose weight is below `least`."""
    kept = np.empty(len(states), np.uint32)
    g = 0
    for s in range(len(states)):
        kept[g] = s
        g += weights[s] > least
    if g == len(states):
        return states, weights, level
    few_states = np.empty(g, np.uint32)
    few_weights = np.empty(g)
    for s in range(g):
        few_states[s] = states[kept[s]]
        few_weights[s] = weights[kept[s]]
    return few_states, few_weights, _columns(level, kept[:g])


@internal
def begin(tables: Tables, prior: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """States, weights, levels and the levels' variance before the first visit.

    That visit cannot tell rates apart, so the slowest state of each start stands for all, until `branch`.
    """
    everyone = np.empty(len(prior), np.uint32)
    pooled = np.zeros(len(prior))
    for s in range(len(prior)):
        everyone[s] = s
        pooled[tables.slowest[s]] += prior[s]
    states, weights, _ = likely(everyone, pooled, np.empty((0, len(prior))), 0.0)
    return states, weights, np.zeros((len(tables.curves), len(states))), tables.covariances[0].copy()


@internal
def branch(
    tables: Tables, prior: NDArray, starts: NDArray, weights: NDArray, level: NDArray, least: float
) -> tuple[NDArray, NDArray, NDArray]:
    """As `likely`, after the first visit: the rates share the weight of their start as the `prior` does."""
    n = len(prior)
    g = 0
    pooled = np.zeros(n)
    place = np.zeros(n, np.uint32)
    for s in range(n):
        pooled[tables.slowest[s]] += prior[s]
    for s in range(len(starts)):
        place[starts[s]] = s
    states = np.empty(n, np.uint32)
    shares = np.empty(n)
    source = np.empty(n, np.uint32)
    for s in range(n):
        if prior[s] > 0:
            states[g] = s
            source[g] = place[tables.slowest[s]]
            shares[g] = weights[source[g]] * (prior[s] / pooled[tables.slowest[s]])
            g += shares[g] > least
    return states[:g], shares[:g], _columns(level, source[:g])


@internal
def _columns(level: NDArray, kept: NDArray) -> NDArray:
    taken = np.empty((len(level), len(kept)))
    for k in range(len(level)):
        for s in range(len(kept)):
            taken[k, s] = level[k, kept[s]]
    return taken


@internal
def advance(
    tables: Tables,
    cells: Cells,
    row: int,
    states: NDArray,
    weights: NDArray,
    level: NDArray,
    variance: NDArray,
    mean: NDArray,
) -> tuple[NDArray, NDArray, NDArray, NDArray, float, float]:
    """Take in one visit. `level` and `variance` are updated in place.

    `mean` (4, m), if not empty, gets each score's mean without its noise, the mean level, and the ends of the
    clipped score. Returns `condition`'s weights, pulls, unmix and shrink; and the visit's log-density and
    squared distance, which are of the scores as measured if `mean` is asked for.
    """
    lower = cells.lower[row]
    upper = cells.upper[row]
    gap = cells.time[row] - cells.time[row - 1] if cells.time[row] > 0 else 0.0
    covariance = _drift_to_visit(tables.covariances, gap, cells.noise, row, variance)
    measured = _measured(tables.order, lower, upper)
    expected = predicted(tables, states, cells.readings[row], level)

    low, high, doubt = clipped(cells, row, measured, expected, covariance, weights)
    shared, crowded = _with_shared_noise(covariance, variance, cells.crowding[row])
    after, pulls, unmix, shrink, density, distance = condition(expected, shared, low, high, measured, weights)
    if mean.size and (crowded or inner(doubt, doubt) > 0):
        _, _, _, _, density, distance = condition(expected, covariance, lower, upper, measured, weights)

    for k in range(mean.shape[1]):
        mean[0, k] = inner(after, expected[k])
        mean[1, k] = inner(after, level[k])
        mean[2, k] = low[k]
        mean[3, k] = high[k]
    if len(measured):
        gain = np.dot(unmix, variance)
        moves = np.dot(gain.T, pulls, expected)  # in the place of an array that has served
        add(level, 1.0, moves)
        for k in range(mean.shape[1]):
            moved = inner(after, moves[k])
            mean[0, k] += moved
            mean[1, k] += moved
        weighted = shrunk(shrink, gain)
        removed = np.dot(gain.T, weighted, covariance)
        stay_unsure(variance, doubt, unmix, weighted, shrink)
        for k in range(len(variance)):
            for j in range(len(variance)):  # both halves, so that it stays symmetric
                variance[k, j] -= (removed[k, j] + removed[j, k]) / 2
    return after, pulls, unmix, shrink, density, distance


@inlined
def _drift_to_visit(covariances: NDArray, gap: float, noise: NDArray, row: int, variance: NDArray) -> NDArray:
    """Add the drift since the last visit to the level's `variance`. Returns the scores' covariance."""
    covariance = np.empty(variance.shape)
    for i in range(len(variance)):
        for j in range(len(variance)):
            variance[i, j] += gap * covariances[1, i, j]
            covariance[i, j] = variance[i, j] + covariances[2, i, j]
            if noise.size:
                covariance[i, j] += noise[row, i, j]
    return covariance


@inlined
def _measured(order: NDArray, lower: NDArray, upper: NDArray) -> NDArray:
    """The exact scores, and then the intervals."""
    measured = np.empty(len(order), np.int64)
    n = 0
    for exact in (True, False):
        for k in order:
            if lower[k] == upper[k] if exact else lower[k] < upper[k]:
                measured[n] = k
                n += 1
    return measured[:n]


@inlined
def _with_shared_noise(covariance: NDArray, variance: NDArray, crowding: NDArray) -> tuple[NDArray, bool]:
    """The covariance with more noise for each test that soon follows another; and whether there is any."""
    shared = np.empty(covariance.shape)
    crowded = False
    for i in range(len(shared)):
        crowded |= crowding[i] > 1
        for j in range(len(shared)):
            noise = covariance[i, j] - variance[i, j]
            shared[i, j] = covariance[i, j] + (crowding[i] * crowding[j] - 1) * noise
    return shared, crowded


@internal
def foresee(
    tables: Tables,
    states: NDArray,
    weights: NDArray,
    level: NDArray,
    time: float,
    mean: NDArray,
    between: NDArray,
) -> None:
    """Fill in the mean and covariance over states of the scores and, last, of progress, at a later time."""
    weights = weights.copy()
    if len(tables.spread):  # whoever is measured then has lived to it
        for s in range(len(states)):
            state = states[s]
            weights[s] *= normal(-(tables.p0[state] + tables.r[state] * time) / tables.spread[state])[0]
    rescale(weights)
    states, weights, level = likely(states, weights, level, NEGLIGIBLE_IN_FORECAST)
    rescale(weights)
    m = len(level)
    expected = predicted(tables, states, time, level)
    centred = np.empty((m + 1, len(states)))
    progress = np.empty(len(states))
    root = np.empty(len(states))
    for s in range(len(states)):
        progress[s] = tables.p0[states[s]] + tables.r[states[s]] * time
        root[s] = np.sqrt(weights[s])
    for k in range(m + 1):
        values = expected[k] if k < m else progress
        centre = inner(weights, values)
        mean[k] = centre
        for s in range(len(states)):
            centred[k, s] = (values[s] - centre) * root[s]
    np.dot(centred, centred.T, between)


@compiled
def run_filter(
    tables: Tables, cells: Cells, priors: NDArray, origin: NDArray, ahead: NDArray, n_levels: int
) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray, NDArray, NDArray]:
    """Filter every subject, and look `ahead` on the disease's clock from the rows `origin`, in order.

    Returns the fields of `Filtered`. `n_levels` is the number of distinct origins, or 0 to keep no levels.
    """
    n_rows, m = cells.lower.shape
    posterior = np.zeros((n_rows, priors.shape[1]))
    means = np.empty((n_rows, 4, m))
    fits = np.empty((n_rows, 2))
    levels = np.zeros((n_levels, priors.shape[1], m))
    mean = np.empty((len(origin), m + 1))
    between = np.empty((len(origin), m + 1, m + 1))
    within = np.empty((len(origin), m, m))
    query = 0
    n_kept = 0
    for subject in range(len(priors)):
        states, weights, level, variance = begin(tables, priors[subject])
        for row in range(cells.ends[subject], cells.ends[subject + 1]):
            weights, _, _, _, fits[row, 0], fits[row, 1] = advance(
                tables, cells, row, states, weights, level, variance, means[row]
            )
            if row == cells.ends[subject]:
                states, weights, level = branch(tables, priors[subject], states, weights, level, LEAST_WEIGHT)
            else:
                states, weights, level = likely(states, weights, level, LEAST_WEIGHT)
            for s in range(len(states)):
                posterior[row, states[s]] = weights[s]
            if n_kept < n_levels and origin[query] == row:
                for s in range(len(states)):
                    for k in range(m):
                        levels[n_kept, states[s], k] = level[k, s]
                n_kept += 1
            while query < len(origin) and origin[query] == row:
                foresee(
                    tables,
                    states,
                    weights,
                    level,
                    cells.readings[row] + ahead[query],
                    mean[query],
                    between[query],
                )
                for i in range(m):
                    for j in range(m):
                        within[query, i, j] = variance[i, j]
                query += 1
    return posterior, means, fits, levels, mean, between, within
