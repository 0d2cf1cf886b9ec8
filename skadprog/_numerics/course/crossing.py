"""When a marker's level passes a value: the chance that it has by each time, turned into quantiles.

    P(passed by t) = Σ weight · Φ((peak(start + rate · t) + level + trend · t − value) / SD(t))

The sum is over states. `peak` is the furthest that the curve has gone so far, so a curve that turns is dated
by its first crossing. The level is taken to have been as it is now since the first visit. Before that, and
from now on, it drifts. `trend` is the effect of covariates that move with the calendar, at their `pace`.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.course.arrays import Tables
from skadprog._numerics.course.belief import Belief
from skadprog._numerics.course.compiler import compiled, inlined
from skadprog._numerics.course.constants import CROSSING_TIMES, LEAST_SHARE, NEGLIGIBLE_IN_CROSSING
from skadprog._numerics.course.filter import likely, places
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.simulate import fenced_scores
from skadprog._numerics.course.visit import normal, rescale
from skadprog._numerics.records import Records

NOW = len(CROSSING_TIMES) // 2  # the place of the visit itself among those times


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
    q: NDArray,
    records: Records,
) -> NDArray:
    """Quantiles (rows, q) of the time from each visit. Beyond `reach` either way, they are infinite."""
    belief = Belief.of(course, records, course.reduce(records))
    ahead = reach * CROSSING_TIMES
    times = records.time[:, None] + ahead

    # These three add up to how far the level is past the score. The `sign` makes that rise.
    peaks = np.maximum.accumulate(sign * _curves(course, marker), axis=1).ravel()
    offset = _effects(course, marker, records.x, belief.own) - score
    levels = sign * (belief.levels @ _loading(course, marker) + offset[:, None])
    now, a_unit_later = _effects(course, marker, np.array([np.zeros(len(pace)), pace]))
    trend = sign * (a_unit_later - now) * ahead

    variance, drift, _ = belief.variances()
    unobserved = ahead.clip(min=0) + (-times).clip(min=0)  # the time after this visit, or before the first
    spread = np.sqrt(variance[:, marker, None] + drift[marker] * unobserved)

    readings = course.clock(records).at(times)
    passed = _passed(course.tables, peaks, belief.weights, levels, readings, trend, spread, q.min(), q.max())
    return _quantiles(passed, ahead, q)


def _loading(course: Course, marker: int) -> NDArray:
    """How the marker's score follows each of the filter's."""
    return course.per_marker(np.eye(course.dynamics.n_scores))[:, marker]


def _curves(course: Course, marker: int) -> NDArray:
    """(subtypes, points), as the filter tabulates them."""
    curves = _loading(course, marker) @ course.tables.curves
    return curves.reshape(course.states.n_subtypes, -1)


def _effects(course: Course, marker: int, x: NDArray, own: NDArray | float = 0.0) -> NDArray:
    """The part of the marker's score that no state changes."""
    zeros = np.zeros((len(x), course.dynamics.n_scores))
    return course.scores(zeros, x, own)[:, marker]


@compiled
def _passed(
    tables: Tables,
    peaks: NDArray,
    weights: NDArray,
    levels: NDArray,
    readings: NDArray,
    trend: NDArray,
    spread: NDArray,
    least: float,
    most: float,
) -> NDArray:
    """The chance (rows, times) of being past the score.

    It is followed forwards until it reaches `most`, and backwards until it is below `least`. Then it is held.
    """
    passed = np.empty(readings.shape)
    everyone = np.empty(weights.shape[1], np.uint32)
    for s in range(len(everyone)):
        everyone[s] = s
    for row in range(len(passed)):
        states, shares, level = likely(
            everyone, weights[row].copy(), levels[row : row + 1], NEGLIGIBLE_IN_CROSSING
        )
        rescale(shares)
        chance = 0.0
        for node in range(NOW, len(trend)):
            if chance < most:
                points = places(tables, states, readings[row, node])
                chance = _chance(peaks, points, shares, level, trend[node], spread[row, node])
            passed[row, node] = chance
        chance = passed[row, NOW]
        for node in range(NOW - 1, -1, -1):
            if chance >= least:
                points = places(tables, states, readings[row, node])
                chance = _chance(peaks, points, shares, level, trend[node], spread[row, node])
            passed[row, node] = chance
    return passed


@inlined
def _chance(
    peaks: NDArray, points: NDArray, shares: NDArray, level: NDArray, trend: float, sd: float
) -> float:
    """The sum over states, each of which is at one of the `points` of the curve."""
    per_sd = 1 / sd
    chance = 0.0
    for s in range(len(points)):
        beyond = peaks[points[s]] + level[0, s] + trend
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
