"""When a marker's level passes a value: the chance that it has by each time, turned into quantiles.

    P(passed by t) = Σ weight · Φ((peak(start + rate · t) + level + trend · t − value) / SD(t))

The sum is over states. `peak` is the furthest that the curve has gone so far, so a curve that turns is dated
by its first crossing. The level is taken to have been as it is now since the first visit. Before that, and
from now on, it drifts.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.course.arrays import Tables
from skadprog._numerics.course.belief import Belief
from skadprog._numerics.course.compiler import compiled
from skadprog._numerics.course.filter import likely, places
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.visit import normal, rescale
from skadprog._numerics.normal import FENCE
from skadprog._numerics.records import Records

NEGLIGIBLE = 1e-4  # a state with less weight is left out
# The times that are tried, as shares of the furthest. Steps start near a hundredth, and grow by a third.
NODES = np.sinh(np.linspace(-1, 1, 29) * np.arcsinh(20)) / 20
NOW = len(NODES) // 2


def direction(course: Course, marker: int, score: float, pace: NDArray, reach: float) -> int:
    """1 if the marker rises to this score, and −1 if it falls to it.

    If the cohort's course never comes to it, that is the way in which the marker moves furthest.
    """
    shares = course.states.subtypes(course.prior.weights(np.zeros((1, len(pace))))[0])
    curve = shares @ _curves(course, marker)
    curve += _effects(course, marker, np.outer(np.linspace(-0.5, 0.5, len(curve)), reach * pace))
    target = score if curve.min() < score < curve.max() else curve[np.abs(curve - curve[0]).argmax()]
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
    belief = Belief.of(course, records, course.reduce(records), np.arange(len(records.time)))
    variance, drift, _ = belief.variances()
    offset = _effects(course, marker, records.x, belief.own)
    beyond = sign * (belief.levels @ _loading(course, marker) + (offset - score)[:, None])
    peaks = np.maximum.accumulate(sign * _curves(course, marker), axis=1).ravel()
    ahead = reach * NODES
    trend = sign * np.diff(_effects(course, marker, np.array([0 * pace, pace]))) * ahead
    times = records.time[:, None] + ahead
    unobserved = ahead.clip(0) + (-times).clip(0)
    spread = np.sqrt(variance[:, marker, None] + drift[marker] * unobserved)
    readings = course.clock(records).at(times)
    passed = _passed(course.tables, peaks, belief.weights, beyond, readings, trend, spread, q.min(), q.max())
    return _quantiles(passed, ahead, q)


def _loading(course: Course, marker: int) -> NDArray:
    """How the marker's score follows each of the filter's."""
    identity = np.eye(course.dynamics.coef.shape[1])
    return course.per_marker(identity)[:, marker]


def _curves(course: Course, marker: int) -> NDArray:
    """(subtypes, points), as the filter tabulates them."""
    return (_loading(course, marker) @ course.tables.curves).reshape(course.states.n_subtypes, -1)


def _effects(course: Course, marker: int, x: NDArray, own: NDArray | float = 0.0) -> NDArray:
    """The part of the marker's score that no state changes."""
    return course.scores(np.zeros((len(x), course.dynamics.coef.shape[1])), x, own)[:, marker]


@compiled
def _passed(
    tables: Tables,
    peaks: NDArray,
    weights: NDArray,
    beyond: NDArray,
    times: NDArray,
    trend: NDArray,
    spread: NDArray,
    least: float,
    most: float,
) -> NDArray:
    """The chance (rows, nodes) of being past: from now on to `most`, and back to `least`. Then it is held."""
    passed, everyone = np.empty(times.shape), np.empty(weights.shape[1], np.uint32)
    for s in range(len(everyone)):
        everyone[s] = s
    for row in range(len(passed)):
        states, shares, level = likely(everyone, weights[row].copy(), beyond[row : row + 1], NEGLIGIBLE)
        rescale(shares)
        for step in (1, -1):
            chance = passed[row, NOW] if step < 0 else 0.0
            for node in range(NOW + min(step, 0), len(trend) if step > 0 else -1, step):
                if chance < most if step > 0 else chance >= least:
                    where, unit, chance = places(tables, states, times[row, node]), 1 / spread[row, node], 0.0
                    for s in range(len(states)):
                        chance += shares[s] * normal((peaks[where[s]] + level[0, s] + trend[node]) * unit)[0]
                passed[row, node] = chance
    return passed


def _quantiles(passed: NDArray, ahead: NDArray, q: NDArray) -> NDArray:
    """Between two nodes the time is taken as normal."""
    # What has been passed stays so, even if the drift or a covariate would take the level back.
    passed[:, NOW:] = np.maximum.accumulate(passed[:, NOW:], axis=1)
    passed[:, NOW::-1] = np.minimum.accumulate(passed[:, NOW::-1], axis=1)
    reached = (passed[:, None] < q[:, None]).sum(axis=2)
    k = reached.clip(1, len(ahead) - 1)
    ends = np.array([np.take_along_axis(passed, k + step, 1) for step in (-1, 0)])
    before, after = ndtri(ends.clip(ndtr(-FENCE), ndtr(FENCE)))
    share = np.clip((ndtri(q) - before) / np.maximum(after - before, 1e-12), 0, 1)
    times = ahead[k - 1] + share * (ahead[k] - ahead[k - 1])
    return np.select([reached == 0, reached == len(ahead)], [-np.inf, np.inf], times)
