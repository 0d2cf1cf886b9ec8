"""How far each marker has left its healthy values, which are those at the beginning of the course.

With neither onsets nor a reference, that is where the cohort's mildest visits lie. Nobody shows the curves
before them.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.course.constants import (
    ABNORMAL_CENTILE,
    FALL_PAST_PEAK,
    ORDERING_SEGMENTS,
    UNSEEN_PROGRESS_WEIGHT,
)
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.grid import midpoints
from skadprog._numerics.course.model import Course
from skadprog._numerics.tolerances import TINY


def directions(course: Course) -> NDArray:
    """(subtypes, markers): each median's largest move, with its sign. That is to its peak, if it has one."""
    moved = _moved(course, course.dynamics.spline.breaks, course.dynamics)
    return _pick(moved, np.abs(moved).argmax(axis=1))


def departures(course: Course, progress: NDArray, other: Dynamics | None = None) -> NDArray:
    """(subtypes, progress, markers): how many SDs each median has moved in the direction of the disease.

    `other` may give other curves than the course's own, which keep its directions.
    """
    dynamics = course.dynamics if other is None else other
    return _moved(course, course.origin + progress * course.pace, dynamics) / _signed_sds(course)


def turning_points(course: Course, other: Dynamics | None = None) -> NDArray:
    """(subtypes, markers): the progress at which each median has moved one SD, or infinity."""
    progress = _whole_course(course, ORDERING_SEGMENTS)
    moved = departures(course, progress, other)
    first_beyond = (moved >= 1).argmax(axis=1)  # 0 if there is none, since no curve has moved at its start
    before = _pick(moved, first_beyond - 1)
    after = _pick(moved, first_beyond)
    overshoot = (after - 1) / (after - before + TINY)
    width = progress[first_beyond] - progress[first_beyond - 1]
    return np.where(first_beyond > 0, progress[first_beyond] - overshoot * width, np.inf)


def rough_turning_points(course: Course, draws: NDArray, seen: tuple[float, float]) -> NDArray:
    """(draws, subtypes, markers). A rough curve passes one SD many times, so each is first made to rise.

    The nearest rising curve passes it where the sum of what the curve lacks of one SD is greatest. That sum
    ends at a marker's peak, and gives little weight to progress outside the range that the cohort has `seen`.
    """
    edges = _whole_course(course, 2 * ORDERING_SEGMENTS)  # these curves have twice the knots
    progress = midpoints(edges)
    own = departures(course, progress)
    before_peak = own > np.maximum.accumulate(own, axis=1) - FALL_PAST_PEAK
    was_seen = (seen[0] <= progress) & (progress <= seen[1])
    weights = before_peak * np.where(was_seen, 1, UNSEEN_PROGRESS_WEIGHT)[:, None]

    refined = course.dynamics.refined()
    basis = _basis_from_health(course, refined, course.origin + progress * course.pace)
    sds = _signed_sds(course)
    turns = []
    for coef in draws:
        moved = course.per_marker(basis @ replace(refined, coef=coef).curve_coef) / sds
        lacking = np.cumsum(weights * (1 - moved), axis=1)
        passes = lacking.max(axis=1) > lacking[:, -1]
        turns.append(np.where(passes, edges[lacking.argmax(axis=1) + 1], np.inf))
    return np.array(turns)


def abnormal_shares(
    course: Course, progress: NDArray, x: NDArray, subtype: int = 0, other: Dynamics | None = None
) -> NDArray:
    """(progress, markers): the share of people with the covariates `x` (1, covariates) who are abnormal."""
    beginning = _whole_course(course, 0)
    healthy, spread = course.curves(beginning, x, subtype)
    sign = _signs(course)[subtype]
    at_centile = course.markers.draw(healthy + sign * ndtri(ABNORMAL_CENTILE) * spread)
    # A grade or a pile at a bound that holds the centile is normal as a whole.
    lower, upper = course.markers.observe(at_centile)
    limit = np.abs(np.where(sign > 0, upper, lower) - healthy) / spread
    moved = departures(course, progress, other)[subtype].clip(min=0)
    return ndtr(moved - limit)


def _signs(course: Course) -> NDArray:
    """(subtypes, markers): −1 where the disease lowers a marker, else 1."""
    return np.where(directions(course) < 0, -1, 1)


def _signed_sds(course: Course) -> NDArray:
    """(subtypes, 1, markers): one SD among people, in the direction of the disease."""
    _, sds = course.curves(np.zeros(1), np.zeros((1, course.dynamics.n_covariates)))
    return _signs(course)[:, None] * sds


def _moved(course: Course, at: NDArray, dynamics: Dynamics) -> NDArray:
    """(subtypes, at, markers): each score's change since health."""
    return course.per_marker(_basis_from_health(course, dynamics, at) @ dynamics.curve_coef)


def _basis_from_health(course: Course, dynamics: Dynamics, at: NDArray) -> NDArray:
    health = np.array([course.healthy_progress])
    return dynamics.spline(np.maximum(at, health)) - dynamics.spline(health)


def _pick(values: NDArray, places: NDArray) -> NDArray:
    """From `values` (subtypes, progress, markers), the one at each of the `places` (subtypes, markers)."""
    return np.take_along_axis(values, places[:, None], axis=1)[:, 0]


def _whole_course(course: Course, n_segments: int) -> NDArray:
    """Progress from health to the end of the curves, spaced like the knots, on the scale that users see."""
    breaks = course.dynamics.spline.breaks
    knots = np.arange(len(breaks))
    places = np.linspace(np.interp(course.healthy_progress, breaks, knots), knots[-1], n_segments + 1)
    points = np.interp(places, knots, breaks)
    return (points - course.origin) / course.pace
