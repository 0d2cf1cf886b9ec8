"""How far each marker has left its healthy values, which are those at the beginning of the course."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.course.model import Course

CENTILE = 0.95  # of health, beyond which a value is abnormal


def whole_course(course: Course, n_points: int = 101) -> NDArray:
    """Progress from the curves' beginning to their end, on the scale that users see."""
    return (np.linspace(*course.dynamics.spline.breaks[[0, -1]], n_points) - course.origin) / course.pace


def departures(course: Course, progress: NDArray) -> NDArray:
    """(subtypes, progress, markers): how many SDs each median has moved, in either direction."""
    spline, x = course.dynamics.spline, np.zeros((1, len(course.prior.tilt) - 1))
    moved = (
        spline(course.origin + progress * course.pace) - spline(spline.breaks[:1])
    ) @ course.dynamics.curve_coef
    return (
        np.abs(moved if course.factors is None else course.factors.expand(moved))
        / course.curves(progress[:1], x)[1]
    )


def turning_points(course: Course) -> NDArray:
    """(subtypes, markers): the progress at which each median has moved one SD, or infinity."""
    progress = whole_course(course)
    moved = departures(course, progress)
    k = (moved >= 1).argmax(axis=1)
    before, after = (np.take_along_axis(moved, k[:, None] + step, 1)[:, 0] for step in (-1, 0))
    crossing = progress[k] - (progress[1] - progress[0]) * (after - 1) / (after - before + 1e-100)
    return np.where(k > 0, crossing, np.inf)


def abnormal_shares(course: Course, progress: NDArray, x: NDArray, subtype: int = 0) -> NDArray:
    """(progress, markers): the share of people with the covariates `x` (1, covariates) who are abnormal."""
    mean, spread = course.curves(np.append(whole_course(course, 2), progress), x, subtype)
    sign = np.where(mean[1] >= mean[0], 1, -1)
    # A grade or a pile at a bound that holds the centile is normal as a whole.
    lower, upper = course.markers.observe(course.markers.draw(mean[:1] + sign * ndtri(CENTILE) * spread))
    return ndtr(sign * (mean[2:] - np.where(sign > 0, upper, lower)) / spread)
