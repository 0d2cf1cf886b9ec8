"""The first curves and covariances, from a guess at each visit's progress."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    FIRST_DRIFT_SHARE,
    FIRST_LEVEL_SHARE,
    FIRST_NOISE_SHARE,
    FIRST_SHRINKAGE,
    GUESSED_CHANGE_VARIANCE,
    GUESSED_RESIDUAL_VARIANCE,
    GUESSED_VARIANCE,
    LEAST_FIRST_LEVEL,
    LEAST_FIRST_VARIANCE,
    MOST_START_ROWS,
    ONE_VISIT_NOISE_SHARE,
    SCORE_LIMIT,
    WIDE_SCORE_LIMIT,
)
from skadprog._numerics.course.covariances import Covariances, at_least
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.factors import Factors
from skadprog._numerics.course.loadings import learn_factors
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.records import Records
from skadprog._numerics.splines import Spline


def flat_dynamics(
    records: Records,
    markers: Markers,
    guides: NDArray,
    spline: Spline,
    timescale: float,
    smoothness: float,
    n_components: int,
) -> tuple[Factors | None, Dynamics]:
    """The factors, if markers are many, and dynamics whose curves are still flat."""
    stride = len(records.time) // MOST_START_ROWS + 1
    subjects = np.arange(0, len(records.counts), stride)
    guides = guides[records.rows_of(subjects)]
    records = records.take(subjects)

    lower, upper = markers.observe(records.values)
    yes_no = markers.yes_no
    factors = learn_factors(records, lower, upper, guides, n_components)
    if factors is not None:
        repeats = Repeats.of(records, ~np.isnan(lower), memory=0.0)
        reduced = factors.reduce(records, lower, upper, repeats)
        lower, upper = reduced.lower, reduced.upper
        yes_no = np.append(yes_no[~factors.summarised], np.zeros(factors.n_factors, dtype=bool))

    z = limited_scores(lower, upper)
    covariances = Covariances(_first_covariances(records, z, timescale), timescale, yes_no)
    coef = np.zeros((spline.size + records.x.shape[1] + 1, z.shape[1]))
    return factors, Dynamics(spline, coef, covariances, timescale, smoothness)


def _first_covariances(records: Records, z: NDArray, timescale: float) -> NDArray:
    """Of the level, the drift and the noise: from the scores' spread, and their change between visits."""
    again = records.time[1:] > 0
    changes = np.diff(z, axis=0)[again]
    mean_gap = np.diff(records.time)[again].mean() if again.any() else timescale
    passing = pairwise_covariance(changes, GUESSED_CHANGE_VARIANCE) / 2
    lasting = at_least(pairwise_covariance(z, GUESSED_VARIANCE) - passing, LEAST_FIRST_LEVEL)
    return np.array(
        [FIRST_LEVEL_SHARE * lasting, FIRST_DRIFT_SHARE * passing / mean_gap, FIRST_NOISE_SHARE * passing]
    )


def guessed(course: Course, records: Records, progress: NDArray, shares: NDArray) -> Course:
    """The course that fits if each row's progress, and its `shares` in the subtypes, are as guessed."""
    z = filter_scores(course, records)
    n_rows, n_subtypes = shares.shape
    curve_terms = shares[:, :, None] * course.dynamics.spline(progress)[:, None]
    no_practice = np.zeros(n_rows)
    design = np.column_stack([curve_terms.reshape(n_rows, -1), records.x, no_practice])
    dynamics = _regressed(course, design, z, n_subtypes)

    left = pairwise_covariance(z - design @ dynamics.coef, GUESSED_RESIDUAL_VARIANCE)
    noise = course.dynamics.covariances.noise
    if records.counts.max() == 1:
        noise = ONE_VISIT_NOISE_SHARE * left
    level = at_least(left - noise, LEAST_FIRST_LEVEL)
    matrices = np.array([level, course.dynamics.covariances.drift, noise])

    return replace(
        course,
        states=replace(course.states, n_subtypes=n_subtypes),
        prior=course.prior.with_subtypes(np.zeros((1 + records.x.shape[1], n_subtypes))),
        dynamics=replace(dynamics, covariances=replace(dynamics.covariances, matrices=matrices)),
    )


def _regressed(course: Course, design: NDArray, z: NDArray, n_subtypes: int) -> Dynamics:
    """With the coefficients of a penalised regression of `z` on the `design`, in which no curve turns."""
    n_scores = z.shape[1]
    turning = course.dynamics.turning
    if course.factors is not None and n_subtypes > 1:  # factors that set subtypes apart may go either way
        turning += tuple(range(course.factors.n_kept, n_scores))
    zeros = np.zeros((design.shape[1], n_scores))
    flat = replace(course.dynamics, coef=zeros, n_subtypes=n_subtypes, turning=turning)

    gradient = design.T @ np.nan_to_num(z)
    information = np.kron(design.T @ design, np.eye(n_scores))
    parameters = flat.parameters.copy()
    parameters[: zeros.size] += flat.curve_slope(gradient, information).step
    return flat.at(parameters)


def limited_scores(lower: NDArray, upper: NDArray) -> NDArray:
    """One number for each interval of scores, clipped so that no slip sways a guess."""
    return typical_scores(lower, upper).clip(-SCORE_LIMIT, SCORE_LIMIT)


def filter_scores(course: Course, records: Records) -> NDArray:
    """One number for each of the filter's scores, with NaN for gaps."""
    reduced = course.reduce(records)
    return typical_scores(reduced.lower, reduced.upper).clip(-WIDE_SCORE_LIMIT, WIDE_SCORE_LIMIT)


def pairwise_covariance(z: NDArray, guess: float) -> NDArray:
    """Of centred scores with gaps, as if one more row had the variance `guess`."""
    seen = (~np.isnan(z)).astype(float)
    filled = np.nan_to_num(z)
    covariance = (filled.T @ filled + guess * np.eye(z.shape[1])) / (seen.T @ seen + 1)
    shrunk = (1 - FIRST_SHRINKAGE) * covariance + FIRST_SHRINKAGE * np.diag(np.diag(covariance))
    return at_least(shrunk, LEAST_FIRST_VARIANCE)
