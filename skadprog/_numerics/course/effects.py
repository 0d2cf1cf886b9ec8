"""What each covariate does to the time of onset and to the rate, with standard errors."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, cho_factor, cho_solve

from skadprog._numerics.course.em import Chunk, smooth
from skadprog._numerics.course.model import Course


def covariate_effects(course: Course, chunks: list[Chunk], reach: NDArray) -> NDArray:
    """(estimate and standard error, onset and log rate, covariates), per SD and averaged over the cohort.

    The effect on onset is the shift of its times within `reach`; beyond that, the cohort says little. The
    errors allow for all that is learned of the curves and of the covariates' own effects on the markers.
    """
    prior, states = course.prior, course.states
    n_covariates = len(prior.tilt) - 1
    if not n_covariates:
        return np.empty((2, 2, 0))
    onset = -states.p0 / states.r
    targets = np.column_stack([-np.clip(onset, *reach), np.log(states.r)])
    size = prior.parameters.size + course.dynamics.coef.size
    scatter, response, movable, n = np.zeros((size, size)), np.zeros((2, prior.traits.shape[1])), 0.0, 0
    for chunk in chunks:
        weights, _, posterior, gradient, *_ = smooth(course, chunk)
        x = chunk.records.x[chunk.records.first]
        scores = np.hstack([prior.scores(x, posterior - weights), gradient.reshape(len(x), -1)])
        scatter += scores.T @ scores
        response += (targets.T * weights.sum(axis=0)) @ prior.traits - (weights @ targets).T @ (
            weights @ prior.traits
        )
        movable, n = movable + weights.sum(axis=0) @ ((onset > reach[0]) & (onset < reach[1])), n + len(x)
    response /= np.array([[max(movable, 1e-9)], [n]])

    factor = cho_factor(
        scatter
        + block_diag(prior.curvature + 1e-6 * np.eye(len(prior.curvature)), course.dynamics.curve_penalty())
    )
    # The same subjects' scores stand for every parameter, which makes the others explain too much.
    freedom = max(1 - np.trace(cho_solve(factor, scatter)) / n, 0.3)
    first = prior.base.size + prior.traits.shape[1]
    contrasts = np.zeros((2, n_covariates, size))
    contrasts[..., first : prior.parameters.size] = np.kron(np.eye(n_covariates), response[:, None])
    flat = contrasts.reshape(-1, size)
    variance = np.vecdot(flat, cho_solve(factor, flat.T).T) * freedom
    return np.array([response @ prior.tilt[1:].T, np.sqrt(variance).reshape(2, -1)])
