"""The posterior over states, visit by visit.

    z_j = curve(start + rate · τ_j) + level_j + noise_j          τ: see `clock`; z: scores, less other effects
    level_1 ~ N(0, A),    level_j − level_(j−1) ~ N(0, C · Δt),    noise_j ~ N(0, B)

The covariances do not depend on the state, so one Kalman filter per subject serves all states.
A pass calls `begin` for each subject, and for each visit `meet`, `condition`, `update` and `narrow`.
Shapes: m markers, g states that are still in the running, n scores that were measured.
"""

from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables
from skadprog._numerics.course.compiler import inlined, internal
from skadprog._numerics.course.lanes import LANES, load, store
from skadprog._numerics.course.matrices import add, add_product, clear, copy
from skadprog._numerics.course.wild import clip, stay_unsure
from skadprog._numerics.course.workspace import News, Running, Scratch, Visit


@inlined
def _place(tables: Tables, state: int, time: float) -> float:
    """Along the tabulated curves, where each subtype follows the last. A next point is always its own."""
    points = len(tables.basis)
    place = (tables.p0[state] + tables.r[state] * time - tables.low) * tables.density
    return min(max(place, 0.0), points - 1.001) + tables.subtype[state] * points


@inlined
def nearest_point(tables: Tables, state: int, time: float) -> int:
    return int(_place(tables, state, time) + 0.5001)


@internal
def predict(tables: Tables, states: NDArray, time: float, level: NDArray, expected: NDArray) -> None:
    """Fill in curve plus level: (g, m).

    It lies between two points. Over hundreds of visits, errors of rounding would pass for evidence.
    """
    for s in range(len(states)):
        place = _place(tables, states[s], time)
        before = int(place)
        share = place - before
        for k in range(0, level.shape[1], LANES):
            start = load(tables.curves, before, k)
            rise = load(tables.curves, before + 1, k) - start
            store(start + share * rise + load(level, s, k), expected, s, k)


@internal
def begin(tables: Tables, prior: NDArray, running: Running) -> int:
    """Set up the states before a subject's first visit. Returns g.

    That visit cannot tell rates apart, so the slowest state of each start stands for all, until `_branch`.
    """
    pooled = running.pooled
    for s in range(len(prior)):
        pooled[s] = 0.0
    for s in range(len(prior)):
        pooled[tables.slowest[s]] += prior[s]
    g = 0
    for s in range(len(prior)):
        if pooled[s] > 0:
            running.states[g] = s
            running.weights[g] = pooled[s]
            running.place[s] = g
            g += 1
    clear(running.level[:g])
    copy(running.variance, tables.covariances[0])
    return g


@inlined
def meet(
    tables: Tables, cells: Cells, row: int, running: Running, g: int, visit: Visit, scratch: Scratch
) -> int:
    """Let the level drift until this row, and fill in the `visit`. Returns n."""
    lower, upper, covariance = visit.observed
    m = len(lower)
    for k in range(m):
        lower[k] = cells.lower[row, k]
        upper[k] = cells.upper[row, k]
    n = _list_measured(tables.order, lower, upper, visit.measured)
    predict(tables, running.states[:g], cells.readings[row], running.level, visit.expected)

    if cells.time[row] > 0:
        add(running.variance, cells.time[row] - cells.time[row - 1], tables.covariances[1])
    copy(visit.variance, running.variance)
    copy(covariance, tables.covariances[2])
    for i in range(cells.noise.shape[1]):
        for j in range(m):
            covariance[i, j] += cells.noise[row, i, j]
    _share_noise(covariance, cells.crowding[row], visit.counted.covariance)
    add(covariance, 1.0, running.variance)
    add(visit.counted.covariance, 1.0, running.variance)

    clip(cells, row, visit.measured[:n], running.weights[:g], visit, scratch)
    return n


@inlined
def _list_measured(order: NDArray, lower: NDArray, upper: NDArray, measured: NDArray) -> int:
    """The exact scores, and then the intervals. Returns their number."""
    n = 0
    for i in range(len(order)):
        measured[n] = order[i]
        n += lower[order[i]] == upper[order[i]]
    for i in range(len(order)):
        measured[n] = order[i]
        n += lower[order[i]] < upper[order[i]]
    return n


@inlined
def _share_noise(noise: NDArray, crowding: NDArray, shared: NDArray) -> None:
    """There is more noise in each test that soon follows another."""
    copy(shared, noise)
    for i in range(len(crowding)):
        if crowding[i] > 1:
            for j in range(len(crowding)):
                shared[i, j] *= crowding[i]
                shared[j, i] *= crowding[i]


@internal
def update(running: Running, g: int, visit: Visit, news: News) -> None:
    """Move the levels by the pulls, and lessen their variance V. Fills in the gain."""
    pulls, precision, gain = news
    add_product(running.level[:g], 1.0, pulls, visit.variance)
    clear(gain)
    # With Vᵀ · precision · V, the errors of rounding by which V is not symmetric do not grow.
    add_product(gain, 1.0, visit.variance.T, precision)
    add_product(running.variance, -1.0, gain, visit.variance)
    stay_unsure(running.variance, visit.doubt, precision, gain)


@inlined
def narrow(
    tables: Tables, prior: NDArray, is_first: bool, running: Running, g: int, least: float, scratch: Scratch
) -> int:
    """After a visit, keep the states whose weight is over `least`. Returns the new g."""
    if is_first:
        return _branch(tables.slowest, prior, running, g, least, scratch.rows, scratch.numbers)
    return keep_likely(running, g, least)


@internal
def keep_likely(running: Running, g: int, least: float) -> int:
    """Move the states whose weight is over `least` to the front. Returns their number."""
    kept = 0
    for s in range(g):
        weight = running.weights[s]
        running.weights[kept] = weight
        running.states[kept] = running.states[s]
        for k in range(0, running.level.shape[1], LANES):
            store(load(running.level, s, k), running.level, kept, k)
        kept += weight > least
    return kept


@internal
def _branch(
    slowest: NDArray, prior: NDArray, running: Running, g: int, least: float, level: NDArray, factors: NDArray
) -> int:
    """The rates share the weight of their start as the `prior` does. `level` and `factors` are spare room."""
    copy(level, running.level[:g])
    for s in range(g):
        factors[s] = running.weights[s] / running.pooled[running.states[s]]
    kept = 0
    for s in range(len(prior)):
        start = running.place[slowest[s]]
        weight = factors[start] * prior[s] if prior[s] > 0 else 0.0
        if weight > least:
            running.weights[kept] = weight
            running.states[kept] = s
            for k in range(0, level.shape[1], LANES):
                store(load(level, start, k), running.level, kept, k)
            kept += 1
    return kept
