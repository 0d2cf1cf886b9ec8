"""Other curves that the cohort allows, from which the intervals of curves and of their turns come.

The course's own curves are smooth, and its subtypes are drawn together. That helps to place people, but it
rounds the corners at which markers turn. So the others have twice the knots, and nothing is believed of them
but that each wanders like a Brownian motion, from a start that the subtypes share.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, cho_solve, cholesky, solve_triangular

from skadprog._numerics.course.curve_prior import EFFECT, LEVEL, TIED
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.em import Chunk
from skadprog._numerics.course.information import Information
from skadprog._numerics.course.model import Course
from skadprog._numerics.splines import Spline

DRAWS = 200


def draw_curves(course: Course, chunks: list[Chunk], rng: np.random.Generator) -> tuple[Spline, NDArray]:
    """Their spline, and coefficients (draws, terms, scores) on the course's own scale of progress."""
    dynamics = _refined(course.dynamics)
    prior = course.prior.holding("centre", "log_scale", "log_spread")
    information = Information.of(replace(course, dynamics=dynamics, prior=prior), chunks)
    coef = dynamics.coef.ravel()
    penalty = _wandering(dynamics)
    root = cholesky(information.scatter + block_diag(information.prior_penalty, penalty))
    pull = np.zeros(len(root))
    pull[-len(coef) :] = information.gradient[-len(coef) :] - penalty @ coef
    newton_step = cho_solve((root, False), pull)
    steps = newton_step + solve_triangular(root, rng.standard_normal((len(root), DRAWS))).T
    return dynamics.spline, dynamics.coef + steps[:, -len(coef) :].reshape(DRAWS, *dynamics.coef.shape)


def _refined(dynamics: Dynamics) -> Dynamics:
    """The same curves, with a knot between each two."""
    finer = dynamics.spline.halved()
    points = finer.halved().breaks
    conversion = np.linalg.lstsq(finer(points), dynamics.spline(points))[0]
    return replace(dynamics.with_curves(conversion @ dynamics.curve_coef), spline=finer)


def _wandering(dynamics: Dynamics) -> NDArray:
    """The precision of the coefficients, if a curve moves by about one SD of the cohort in a timescale."""
    spline, n_subtypes = dynamics.spline, dynamics.n_subtypes
    each = spline.penalty(1, dynamics.timescale) + LEVEL * np.eye(spline.size)
    start = np.diag(np.arange(spline.size) == 0)
    curves = np.kron(np.eye(n_subtypes), each) + TIED * np.kron(np.eye(n_subtypes) - 1 / n_subtypes, start)
    effects = EFFECT * np.eye(len(dynamics.coef) - dynamics.n_curve_terms)
    return np.kron(block_diag(curves, effects), np.eye(dynamics.coef.shape[1]))
