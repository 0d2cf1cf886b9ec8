"""Other curves that the cohort allows, on the course's own scale of progress. Intervals come from them.

The course's penalty rounds corners and draws subtypes together. That helps to place people, but intervals
must allow for what it hides.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, cho_solve, cholesky, solve_triangular

from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.curve_prior import EFFECT, LEVEL, TIED
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.em import Chunk
from skadprog._numerics.course.information import Information
from skadprog._numerics.course.model import Course

DRAWS = 200
KEPT = 0.03  # the share of their penalty that the smooth curves keep
SCALE = ("centre", "log_scale", "log_spread")  # the prior's terms that would stretch progress


def smooth_curves(information: Information, rng: np.random.Generator) -> NDArray:
    """Coefficients (draws, terms, scores), around those that a far weaker penalty would give."""
    course = information.course
    coef = course.dynamics.coef
    scaled = replace(information, course=replace(course, prior=course.prior.holding(*SCALE)))
    covariance = scaled.covariance(KEPT)[-coef.size :, -coef.size :]
    released = (1 - KEPT) * covariance @ course.dynamics.curve_penalty() @ coef.ravel()
    root = spectral(covariance * information.independent_share, lambda values: np.sqrt(values.clip(0)))
    return coef + (released + rng.standard_normal((DRAWS, coef.size)) @ root).reshape(DRAWS, *coef.shape)


def rough_curves(course: Course, chunks: list[Chunk], rng: np.random.Generator) -> NDArray:
    """The same with twice the knots, since a marker often turns abnormal at a corner.

    Nothing is believed of these but that each wanders like a Brownian motion, from a common start.
    """
    dynamics = course.dynamics.refined()
    prior = course.prior.holding(*SCALE)
    information = Information.of(replace(course, dynamics=dynamics, prior=prior), chunks)
    coef = dynamics.coef.ravel()
    penalty = _wandering(dynamics)
    root = cholesky(information.scatter + block_diag(information.prior_penalty, penalty))
    pull = np.zeros(len(root))
    pull[-len(coef) :] = information.gradient[-len(coef) :] - penalty @ coef
    newton_step = cho_solve((root, False), pull)
    steps = newton_step + solve_triangular(root, rng.standard_normal((len(root), DRAWS))).T
    return dynamics.coef + steps[:, -len(coef) :].reshape(DRAWS, *dynamics.coef.shape)


def _wandering(dynamics: Dynamics) -> NDArray:
    """The precision of the coefficients, if a curve moves by about one SD of the cohort in a timescale."""
    spline, n_subtypes = dynamics.spline, dynamics.n_subtypes
    each = spline.penalty(1, dynamics.timescale) + LEVEL * np.eye(spline.size)
    start = np.diag(np.arange(spline.size) == 0)
    curves = np.kron(np.eye(n_subtypes), each) + TIED * np.kron(np.eye(n_subtypes) - 1 / n_subtypes, start)
    effects = EFFECT * np.eye(len(dynamics.coef) - dynamics.n_curve_terms)
    return np.kron(block_diag(curves, effects), np.eye(dynamics.coef.shape[1]))
