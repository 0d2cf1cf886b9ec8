"""Other curves that the cohort allows, on the course's own scale of progress. Intervals come from them.

The course's penalty rounds corners and draws subtypes together. That helps to place people, but intervals
must allow for what it hides.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, cho_solve, cholesky, solve_triangular

from skadprog._numerics.course.constants import (
    COEFFICIENT_PRECISION,
    COMMON_START_PRECISION,
    DRAW_PENALTY_SHARE,
    EFFECT_PRECISION,
    N_CURVE_DRAWS,
)
from skadprog._numerics.course.covariances import square_root
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.expectation import Chunk
from skadprog._numerics.course.information import Information
from skadprog._numerics.course.model import Course
from skadprog._numerics.workers import Workers


def smooth_curves(information: Information, rng: np.random.Generator) -> NDArray:
    """Coefficients (draws, terms, scores), around those that a far weaker penalty would give."""
    information = replace(information, course=_with_scale_held(information.course))
    coef = information.course.dynamics.coef
    curves = slice(-coef.size, None)
    covariance = information.relaxed_covariance(DRAW_PENALTY_SHARE)[curves, curves]
    pull = (1 - DRAW_PENALTY_SHARE) * (information.curve_penalty @ coef.ravel())
    root = square_root(covariance * information.independent_share)
    steps = covariance @ pull + rng.standard_normal((N_CURVE_DRAWS, coef.size)) @ root
    return coef + steps.reshape(N_CURVE_DRAWS, *coef.shape)


def rough_curves(course: Course, chunks: list[Chunk], rng: np.random.Generator) -> NDArray:
    """The same with twice the knots, since a marker often turns abnormal at a corner.

    Nothing is believed of these but that each wanders like a Brownian motion, from a common start.
    """
    dynamics = course.dynamics.refined()
    information = Information.of(replace(_with_scale_held(course), dynamics=dynamics), chunks, Workers(1))
    coef = dynamics.coef
    curves = slice(-coef.size, None)
    penalty = _brownian_precision(dynamics)
    root = cholesky(information.scatter + block_diag(information.prior_penalty, penalty))

    gradient = np.zeros(len(root))
    gradient[curves] = information.gradient[curves] - penalty @ coef.ravel()
    newton_step = cho_solve((root, False), gradient)
    errors = solve_triangular(root, rng.standard_normal((len(root), N_CURVE_DRAWS))).T
    steps = (newton_step + errors)[:, curves]
    return coef + steps.reshape(N_CURVE_DRAWS, *coef.shape)


def _with_scale_held(course: Course) -> Course:
    """With the terms of the prior fixed that would shift or stretch progress."""
    return replace(course, prior=course.prior.holding("centre", "log_scale", "log_spread"))


def _brownian_precision(dynamics: Dynamics) -> NDArray:
    """Of the coefficients, if a curve moves by about one SD of the cohort in a timescale."""
    spline = dynamics.spline
    each_subtype = np.eye(dynamics.n_subtypes)
    of_one_curve = spline.penalty(1, dynamics.timescale) + COEFFICIENT_PRECISION * np.eye(spline.size)
    first_coefficient = np.diag(np.arange(spline.size) == 0)
    between_starts = np.kron(each_subtype - 1 / dynamics.n_subtypes, first_coefficient)
    curves = np.kron(each_subtype, of_one_curve) + COMMON_START_PRECISION * between_starts
    effects = EFFECT_PRECISION * np.eye(len(dynamics.coef) - dynamics.n_curve_terms)
    return np.kron(block_diag(curves, effects), np.eye(dynamics.n_scores))
