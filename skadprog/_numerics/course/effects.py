"""What a fitted course says of the disease, and how surely: the covariates' effects, and the curves."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.em import Chunk, smooth
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.subtypes import with_fixed_scale

DRAWS = 200
DOUBT = 0.03  # the weight that the curves' penalty keeps in their intervals


def covariate_effects(course: Course, chunks: list[Chunk], reach: NDArray) -> NDArray:
    """(estimate and standard error, onset and log rate, covariates), per SD and averaged over the cohort.

    The effect on onset is the shift of its times within `reach`; beyond that, the cohort says little. The
    errors allow for all that is learned of the curves and of the covariates' own effects on the markers.
    """
    prior, states = course.prior, course.states
    n_covariates, onset = len(prior.tilt) - 1, -states.p0 / states.r
    if not n_covariates:
        return np.empty((2, 2, 0))
    targets = np.column_stack([-np.clip(onset, *reach), np.log(states.r)])
    x = np.concatenate([chunk.records.x[chunk.records.first] for chunk in chunks])
    weights = prior.weights(x[:: len(x) // 5000 + 1])
    response = (targets.T * weights.sum(axis=0)) @ prior.traits - (weights @ targets).T @ (
        weights @ prior.traits
    )
    movable = weights.sum(axis=0) @ ((onset > reach[0]) & (onset < reach[1]))
    response /= np.array([[max(movable, 1e-9)], [len(weights)]])
    tilts = slice(prior.base.size + prior.traits.shape[1], prior.parameters.size)
    contrasts = np.kron(np.eye(n_covariates), response[:, None])
    variance = np.vecdot(contrasts @ parameter_covariance(course, chunks)[tilts, tilts], contrasts)
    return np.array([response @ prior.tilt[1:].T, np.sqrt(variance)])


def draw_curves(course: Course, chunks: list[Chunk], rng: np.random.Generator) -> NDArray:
    """(draws, *coef.shape): other curves that the cohort allows, on the same scale of progress."""
    coef = course.dynamics.coef
    # The penalty draws subtypes together and rounds corners. That helps to assign people, but intervals must
    # allow for what it hides. So they lie around the curves that a far weaker one would give.
    covariance = parameter_covariance(replace(course, prior=with_fixed_scale(course.prior)), chunks, DOUBT)
    covariance = covariance[-coef.size :, -coef.size :]
    released = (1 - DOUBT) * covariance @ course.dynamics.curve_penalty() @ coef.ravel()
    root = spectral(covariance, lambda values: np.sqrt(values.clip(0)))
    return coef + (released + rng.standard_normal((DRAWS, coef.size)) @ root).reshape(DRAWS, *coef.shape)


def parameter_covariance(course: Course, chunks: list[Chunk], belief: float = 1.0) -> NDArray:
    """Of the prior's parameters and the curves' coefficients, from the scatter of the subjects' scores."""
    prior, scatter, n = course.prior, np.zeros(1), 0
    for chunk in chunks:
        weights, _, posterior, gradient, *_ = smooth(course, chunk)
        x = chunk.records.x[chunk.records.first]
        scores = np.hstack([prior.scores(x, posterior - weights), gradient.reshape(len(x), -1)])
        scatter, n = scatter + scores.T @ scores, n + len(x)
    firm = np.full(len(prior.curvature), 1e-6) if prior.held is None else 1e-6 + 1e9 * prior.held
    covariance = np.linalg.inv(
        scatter + block_diag(prior.curvature + np.diag(firm), belief * course.dynamics.curve_penalty())
    )
    # The same subjects' scores stand for every parameter, which makes the others explain too much.
    return covariance * max(1 - (covariance * scatter).sum() / n, 0.3)
