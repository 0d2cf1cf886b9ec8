"""What a fitted course says of the disease, and how surely: the covariates' effects, and the curves."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.em import Chunk, expect, smooth
from skadprog._numerics.course.model import Course

DRAWS = 200
DOUBT = 0.03  # the weight that the curves' penalty keeps in their intervals
PROBED = 400  # subjects on whom the likelihood's curvature is measured, at least


def covariate_effects(course: Course, chunks: list[Chunk], window: NDArray) -> NDArray:
    """(estimate and standard error, onset and log rate, covariates), per SD and averaged over the cohort.

    The effect on onset is the shift of its times within `window`; beyond that, the cohort says little. The
    errors allow for all that is learned of the curves and of the covariates' own effects on the markers.
    """
    prior, states = course.prior, course.states
    n_covariates = len(prior.tilt) - 1
    if not n_covariates:
        return np.empty((2, 2, 0))
    x = np.concatenate([chunk.records.x[chunk.records.first] for chunk in chunks])
    weights, free = prior.weights(x[:: len(x) // 5000 + 1]), states.time_free(window)
    mean, inside = weights.mean(axis=0), np.diff(states.onset_by(window), axis=0)[0]
    sooner = (weights @ free @ (weights @ prior.traits) / len(weights) - mean * free @ prior.traits) / (
        mean @ inside
    )
    # The rate shows only in people whose onset is in the window.
    near = mean * inside / (mean @ inside)
    faster = near * (np.log(states.r) - near @ np.log(states.r)) @ prior.traits
    response, covariance = np.array([sooner, faster]), parameter_covariance(course, chunks)
    contrasts = np.zeros((2 * n_covariates, len(covariance)))
    tilts = slice(prior.base.size + prior.traits.shape[1], prior.parameters.size)
    contrasts[:, tilts] = np.kron(np.eye(n_covariates), response[:, None]).reshape(len(contrasts), -1)
    # The scores' scatter overstates the error where subjects vary less than the smooth prior says. The
    # curvature along one direction understates it. The power, 0.5 for the latter alone, is from simulations.
    errors = np.sqrt(np.vecdot(contrasts @ covariance, contrasts)) + 1e-100
    bends = _curvatures(course, chunks, contrasts @ covariance / errors[:, None])
    return np.array([response @ prior.tilt[1:].T, (errors / bends.clip(0.25, 4) ** 0.4).reshape(2, -1)])


def _curvatures(course: Course, chunks: list[Chunk], directions: NDArray) -> NDArray:
    """Of minus the objective along each direction, from how the gradient changes over a short step."""
    prior, dynamics, size = course.prior, course.dynamics, course.prior.parameters.size
    sizes = np.cumsum([len(chunk.records.counts) for chunk in chunks])
    some = chunks[: np.searchsorted(sizes, PROBED) + 1]

    def gradient(step: NDArray) -> NDArray:
        coef = dynamics.coef + step[size:].reshape(dynamics.coef.shape)
        moved = replace(
            course, prior=prior.at(prior.parameters + step[:size]), dynamics=replace(dynamics, coef=coef)
        )
        parts = [expect(moved, chunk) for chunk in some]
        return np.sum([np.append(part.prior[0], part.dynamics[0]) for part in parts], axis=0)

    here, penalty = gradient(0 * directions[0]), block_diag(prior.curvature, dynamics.curve_penalty())
    data = np.array([2 * (here - gradient(step / 2)) @ step for step in directions])
    return data * sizes[-1] / sizes[len(some) - 1] + np.vecdot(directions @ penalty, directions)


def draw_curves(course: Course, chunks: list[Chunk], rng: np.random.Generator) -> NDArray:
    """(draws, *coef.shape): other curves that the cohort allows, on the same scale of progress."""
    coef = course.dynamics.coef
    # The penalty draws subtypes together and rounds corners. That helps to assign people, but intervals must
    # allow for what it hides. So they lie around the curves that a far weaker one would give.
    covariance = parameter_covariance(replace(course, prior=course.prior.with_fixed_scale()), chunks, DOUBT)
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
