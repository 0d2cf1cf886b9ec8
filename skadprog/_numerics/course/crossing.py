"""When a marker's level passes a value: the chance that it has by each time, turned into quantiles.

    P(passed by t) = Σ weight · Φ((peak(start + rate · t) + level(t) + trend · t − value) / SD(t))

The sum is over states. `peak` is the furthest that the curve has gone so far, so a curve that turns is dated
by its first crossing. Back to the first visit, the level is smoothed (Rauch, Tung and Striebel), each marker
alone. Before that, and from now on, it drifts. `trend` is the effect of covariates that move with the
calendar, at their `pace`.

Someone who looks healthy may never move at all. So beyond the cohort's follow-up, the late end of an interval
does not count on their states.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.course.arrays import Tables
from skadprog._numerics.course.belief import Belief
from skadprog._numerics.course.compiler import compiled, inlined
from skadprog._numerics.course.constants import CROSSING_TIMES, LEAST_SHARE, NEGLIGIBLE_IN_CROSSING
from skadprog._numerics.course.filter import nearest_point
from skadprog._numerics.course.matrices import rescale
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.simulate import fenced_scores
from skadprog._numerics.course.visit import normal
from skadprog._numerics.records import Records

NOW = len(CROSSING_TIMES) // 2  # the place of the visit itself among those times


class _Level(NamedTuple):
    """A marker's own level at each visit, given that visit and the earlier ones."""

    time: NDArray  # since the subject's first visit
    weights: NDArray  # (rows, states)
    means: NDArray  # (rows, states)
    variance: NDArray  # in any state
    drift: float  # the variance that a unit of time adds


class _Nodes(NamedTuple):
    """The times around each visit at which the crossing is tried."""

    ahead: NDArray
    readings: NDArray  # (rows, nodes), of the disease's clock
    offsets: NDArray  # (rows, nodes): the covariates' effects, less the score to pass


def direction(course: Course, marker: int, score: float, pace: NDArray, reach: float) -> int:
    """1 if the marker rises to this score, and −1 if it falls to it.

    If the cohort's course never comes to it, that is the way in which the marker moves furthest.
    """
    at_mean = np.zeros((1, len(pace)))
    subtype_shares = course.states.subtypes(course.prior.weights(at_mean)[0])
    curve = subtype_shares @ _curves(course, marker)
    x = np.outer(np.linspace(-0.5, 0.5, len(curve)), reach * pace)  # people age along the course
    curve += _effects(course, marker, x)

    target = score
    if not curve.min() < score < curve.max():
        target = curve[np.abs(curve - curve[0]).argmax()]
    return 1 if target >= curve[0] else -1


def crossing_times(
    course: Course,
    marker: int,
    score: float,
    sign: int,
    pace: NDArray,
    reach: float,
    followed: float,
    q: NDArray,
    records: Records,
) -> NDArray:
    """Quantiles (rows, q) of the time from each visit. Beyond `reach` either way, they are infinite."""
    belief = Belief.of(course, records, course.reduce(records))
    ahead = reach * CROSSING_TIMES

    # Peaks, levels and offsets add up to how far the marker is past the score. The `sign` makes that rise.
    peaks = np.maximum.accumulate(sign * _curves(course, marker), axis=1).ravel()
    effects = _effects(course, marker, records.x)
    own = _effects(course, marker, records.x, belief.own) - effects
    means = sign * (belief.levels @ _loading(course, marker) + own[:, None])
    variance, drift, _ = belief.variances()
    level = _Level(
        records.time.astype(float), belief.weights, means, variance[:, marker].copy(), drift[marker]
    )

    now, a_unit_later = _effects(course, marker, np.array([np.zeros(len(pace)), pace]))
    offsets = sign * (effects[:, None] - score + (a_unit_later - now) * ahead)
    readings = course.clock(records).at(records.time[:, None] + ahead)
    nodes = _Nodes(ahead, readings, offsets)
    passed, moving = _passed(course.tables, peaks, _under_way(course), level, nodes, q.min(), q.max())
    times = _quantiles(passed, ahead, q)
    maybe_never = (q > np.maximum(moving[:, None], 0.5)) & (times > followed)
    return np.where(maybe_never, np.inf, times)


def _under_way(course: Course) -> NDArray:
    """For each point of the tabulated curves, how clearly the markers have left health: from 0 to 1."""
    breaks = course.dynamics.spline.breaks
    progress = np.linspace(breaks[0], breaks[-1], len(course.tables.basis))
    subtypes = range(course.states.n_subtypes)
    return np.concatenate([course.left_health(progress, subtype) for subtype in subtypes])


def _loading(course: Course, marker: int) -> NDArray:
    """How the marker's score follows each of the filter's."""
    return course.per_marker(np.eye(course.dynamics.n_scores))[:, marker]


def _curves(course: Course, marker: int) -> NDArray:
    """(subtypes, points), as the filter tabulates them."""
    curves = course.tables.curves[:, : course.dynamics.n_scores] @ _loading(course, marker)
    return curves.reshape(course.states.n_subtypes, -1)


def _effects(course: Course, marker: int, x: NDArray, own: NDArray | float = 0.0) -> NDArray:
    """The part of the marker's score that no state changes."""
    zeros = np.zeros((len(x), course.dynamics.n_scores))
    return course.scores(zeros, x, own)[:, marker]


@compiled
def _passed(
    tables: Tables,
    peaks: NDArray,
    under_way: NDArray,
    level: _Level,
    nodes: _Nodes,
    least: float,
    most: float,
) -> tuple[NDArray, NDArray]:
    """The chance (rows, nodes) of being past the score, and each row's chance of being under way.

    The first is followed forwards until it reaches `most`, and back until it is below `least`, and then held.
    """
    passed = np.empty(nodes.readings.shape)
    moving = np.zeros(len(passed))
    for row in range(len(passed)):
        states, shares, means = _likely(level, row)
        for s in range(len(states)):
            moving[row] += shares[s] * under_way[nearest_point(tables, states[s], nodes.readings[row, NOW])]

        chance = 0.0
        for node in range(NOW, len(nodes.ahead)):
            if chance < most:
                variance = level.variance[row] + level.drift * nodes.ahead[node]
                chance = _chance(tables, peaks, states, shares, means, nodes, row, node, variance)
            passed[row, node] = chance

        chance = passed[row, NOW]
        variance = level.variance[row]
        visit = row
        for node in range(NOW - 1, -1, -1):
            if chance >= least:
                start = level.time[row] + nodes.ahead[node + 1]
                end = level.time[row] + nodes.ahead[node]
                visit, variance = _smooth_back(level, states, means, variance, visit, start, end)
                chance = _chance(tables, peaks, states, shares, means, nodes, row, node, variance)
            passed[row, node] = chance
    return passed, moving


@compiled
def _likely(level: _Level, row: int) -> tuple[NDArray, NDArray, NDArray]:
    """The states that matter at this row, their shares, and their mean levels."""
    n_states = level.weights.shape[1]
    states = np.empty(n_states, np.uint32)
    shares = np.empty(n_states)
    means = np.empty(n_states)
    g = 0
    for state in range(n_states):
        states[g] = state
        shares[g] = level.weights[row, state]
        means[g] = level.means[row, state]
        g += shares[g] > NEGLIGIBLE_IN_CROSSING
    rescale(shares[:g])
    return states[:g], shares[:g], means[:g]


@inlined
def _smooth_back(
    level: _Level, states: NDArray, means: NDArray, variance: float, visit: int, time: float, end: float
) -> tuple[int, float]:
    """Carry the states' `means` and their `variance` from `time` back to `end`.

    `visit` is the last row by that time, or the subject's first. Returns it and the variance at the end.
    """
    while time > max(end, 0.0):
        if level.time[visit] >= time:
            visit -= 1
        earlier = max(end, level.time[visit])
        known_then = level.variance[visit] + level.drift * (earlier - level.time[visit])
        known_later = known_then + level.drift * (time - earlier)
        gain = known_then / known_later
        for s in range(len(states)):
            filtered = level.means[visit, states[s]]
            means[s] = filtered + gain * (means[s] - filtered)
        variance = known_then + gain**2 * (variance - known_later)
        time = earlier
    return visit, variance + level.drift * (time - end)


@inlined
def _chance(
    tables: Tables,
    peaks: NDArray,
    states: NDArray,
    shares: NDArray,
    means: NDArray,
    nodes: _Nodes,
    row: int,
    node: int,
    variance: float,
) -> float:
    """The sum over states, at one of a row's nodes."""
    reading = nodes.readings[row, node]
    offset = nodes.offsets[row, node]
    per_sd = 1 / np.sqrt(variance)
    chance = 0.0
    for s in range(len(states)):
        beyond = peaks[nearest_point(tables, states[s], reading)] + means[s] + offset
        chance += shares[s] * normal(beyond * per_sd)[0]
    return chance


def _quantiles(passed: NDArray, ahead: NDArray, q: NDArray) -> NDArray:
    """Between two of the times `ahead`, the time of crossing is taken as normal."""
    # What has been passed stays so, even if the drift or a covariate would take the level back.
    passed[:, NOW:] = np.maximum.accumulate(passed[:, NOW:], axis=1)
    passed[:, NOW::-1] = np.minimum.accumulate(passed[:, NOW::-1], axis=1)

    n_before = (passed[:, None] < q[:, None]).sum(axis=2)
    k = n_before.clip(1, len(ahead) - 1)
    before = fenced_scores(np.take_along_axis(passed, k - 1, axis=1))
    after = fenced_scores(np.take_along_axis(passed, k, axis=1))
    share = np.clip((ndtri(q) - before) / np.maximum(after - before, LEAST_SHARE), 0, 1)
    times = ahead[k - 1] + share * (ahead[k] - ahead[k - 1])
    return np.select([n_before == 0, n_before == len(ahead)], [-np.inf, np.inf], times)
