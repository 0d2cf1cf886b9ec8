"""How far each marker has left its healthy values, which are those at the beginning of the course."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.course.model import Course

CENTILE = 0.95  # of health, beyond which a value is abnormal


def directions(course: Course) -> NDArray:
    """(subtypes, markers): each median's largest move, with its sign. That is to its peak, if it has one."""
    moved = _moved(course, course.dynamics.spline.breaks, course.dynamics.coef)
    return np.take_along_axis(moved, np.abs(moved).argmax(axis=1)[:, None], 1)[:, 0]


def departures(course: Course, progress: NDArray, coef: NDArray | None = None) -> NDArray:
    """(subtypes, progress, markers): how many SDs each median has moved in the direction of the disease.

    `coef` may give other curves than the course's own, which keep its directions.
    """
    x = np.zeros((1, course.dynamics.n_covariates))
    moved = _moved(
        course, course.origin + progress * course.pace, course.dynamics.coef if coef is None else coef
    )
    return np.where(directions(course)[:, None] < 0, -1, 1) * moved / course.curves(np.zeros(1), x)[1]


def turning_points(course: Course, coef: NDArray | None = None) -> NDArray:
    """(subtypes, markers): the progress at which each median has moved one SD, or infinity."""
    progress = _whole(course, 101)
    moved = departures(course, progress, coef)
    k = (moved >= 1).argmax(axis=1)
    before, after = (np.take_along_axis(moved, k[:, None] + step, 1)[:, 0] for step in (-1, 0))
    crossing = progress[k] - (progress[k] - progress[k - 1]) * (after - 1) / (after - before + 1e-100)
    return np.where(k > 0, crossing, np.inf)


def abnormal_shares(
    course: Course, progress: NDArray, x: NDArray, subtype: int = 0, coef: NDArray | None = None
) -> NDArray:
    """(progress, markers): the share of people with the covariates `x` (1, covariates) who are abnormal."""
    (first,), spread = course.curves(_whole(course, 1), x, subtype)
    sign = np.where(directions(course)[subtype] < 0, -1, 1)
    # A grade or a pile at a bound that holds the centile is normal as a whole.
    lower, upper = course.markers.observe(course.markers.draw(first + sign * ndtri(CENTILE) * spread))
    limit = np.abs(np.where(sign > 0, upper, lower) - first) / spread
    return ndtr(departures(course, progress, coef)[subtype].clip(0) - limit)


def _moved(course: Course, at: NDArray, coef: NDArray) -> NDArray:
    spline = course.dynamics.spline
    moved = (spline(at) - spline(spline.breaks[:1])) @ replace(course.dynamics, coef=coef).curve_coef
    return moved if course.factors is None else course.factors.expand(moved)


def _whole(course: Course, n_points: int) -> NDArray:
    """Progress from the curves' beginning to their end, on the scale that users see."""
    breaks = course.dynamics.spline.breaks
    points = np.interp(np.linspace(0, len(breaks) - 1, n_points), np.arange(len(breaks)), breaks)
    return (points - course.origin) / course.pace
