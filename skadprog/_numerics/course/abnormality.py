"""How far each marker has left its healthy values, which are those at the beginning of the course."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.model import Course

CENTILE = 0.95  # of health, beyond which a value is abnormal
FALL = 0.1  # SDs below its highest so far, at which a curve is past its peak
UNSEEN = 0.01  # the weight of progress at which nobody was seen


def directions(course: Course) -> NDArray:
    """(subtypes, markers): each median's largest move, with its sign. That is to its peak, if it has one."""
    moved = _moved(course, course.dynamics.spline.breaks, course.dynamics)
    return np.take_along_axis(moved, np.abs(moved).argmax(axis=1)[:, None], 1)[:, 0]


def departures(course: Course, progress: NDArray, other: Dynamics | None = None) -> NDArray:
    """(subtypes, progress, markers): how many SDs each median has moved in the direction of the disease.

    `other` may give other curves than the course's own, which keep its directions.
    """
    x = np.zeros((1, course.dynamics.n_covariates))
    moved = _moved(course, course.origin + progress * course.pace, other or course.dynamics)
    return np.where(directions(course)[:, None] < 0, -1, 1) * moved / course.curves(np.zeros(1), x)[1]


def turning_points(course: Course, other: Dynamics | None = None) -> NDArray:
    """(subtypes, markers): the progress at which each median has moved one SD, or infinity."""
    progress = _whole(course, 101)
    moved = departures(course, progress, other)
    k = (moved >= 1).argmax(axis=1)
    before, after = (np.take_along_axis(moved, k[:, None] + step, 1)[:, 0] for step in (-1, 0))
    crossing = progress[k] - (progress[k] - progress[k - 1]) * (after - 1) / (after - before + 1e-100)
    return np.where(k > 0, crossing, np.inf)


def rough_turning_points(course: Course, draws: NDArray, seen: tuple[float, float]) -> NDArray:
    """(draws, subtypes, markers). A rough curve passes one SD many times, so each is first made to rise.

    The nearest rising curve passes it where the sum of what the curve lacks of one SD is greatest. That sum
    ends at a marker's peak, and gives little weight to progress outside the range that the cohort has `seen`.
    """
    edges = _whole(course, 201)
    progress = (edges[1:] + edges[:-1]) / 2
    own = departures(course, progress)
    rising = own > np.maximum.accumulate(own, axis=1) - FALL
    weights = rising * np.where((seen[0] <= progress) & (progress <= seen[1]), 1, UNSEEN)[:, None]
    turns = []
    refined = course.dynamics.refined()
    for coef in draws:
        other = replace(refined, coef=coef)
        lacking = np.cumsum(weights * (1 - departures(course, progress, other)), axis=1)
        passes = lacking.max(axis=1) > lacking[:, -1]
        turns.append(np.where(passes, edges[lacking.argmax(axis=1) + 1], np.inf))
    return np.array(turns)


def abnormal_shares(
    course: Course, progress: NDArray, x: NDArray, subtype: int = 0, other: Dynamics | None = None
) -> NDArray:
    """(progress, markers): the share of people with the covariates `x` (1, covariates) who are abnormal."""
    (first,), spread = course.curves(_whole(course, 1), x, subtype)
    sign = np.where(directions(course)[subtype] < 0, -1, 1)
    # A grade or a pile at a bound that holds the centile is normal as a whole.
    lower, upper = course.markers.observe(course.markers.draw(first + sign * ndtri(CENTILE) * spread))
    limit = np.abs(np.where(sign > 0, upper, lower) - first) / spread
    return ndtr(departures(course, progress, other)[subtype].clip(0) - limit)


def _moved(course: Course, at: NDArray, dynamics: Dynamics) -> NDArray:
    spline = dynamics.spline
    moved = (spline(at) - spline(spline.breaks[:1])) @ dynamics.curve_coef
    return course.per_marker(moved)


def _whole(course: Course, n_points: int) -> NDArray:
    """Progress from the curves' beginning to their end, on the scale that users see."""
    breaks = course.dynamics.spline.breaks
    points = np.interp(np.linspace(0, len(breaks) - 1, n_points), np.arange(len(breaks)), breaks)
    return (points - course.origin) / course.pace
