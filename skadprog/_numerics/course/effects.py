"""What a fitted course says of the disease, and how surely: the covariates' effects, the markers' order."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.em import Chunk, smooth
from skadprog._numerics.course.model import Course

DRAWS = 200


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


def turning_points(
    course: Course, chunks: list[Chunk], patients: NDArray, rng: np.random.Generator
) -> NDArray:
    """(1 + draws, subtypes, markers): the progress at which each curve has moved one SD, or infinity.

    The first is the estimate, and the others follow the parameters' uncertainty. `patients` has the weights
    of the states that set the scale of progress, if that was learned.
    """
    prior, dynamics, states = course.prior, course.dynamics, course.states
    root = spectral(parameter_covariance(course, chunks), lambda values: np.sqrt(values.clip(0)))
    draws = np.vstack([np.zeros(len(root)), rng.standard_normal((DRAWS, len(root))) @ root])
    progress = np.linspace(dynamics.spline.breaks[0], dynamics.spline.breaks[-1], 101)
    basis = dynamics.spline(progress) - dynamics.spline(progress[:1])
    spread, found = course.curves(np.zeros(1), np.zeros((1, len(prior.tilt) - 1)))[1], []
    for draw in draws:
        coef = dynamics.coef + draw[prior.parameters.size :].reshape(dynamics.coef.shape)
        moved = basis @ replace(dynamics, coef=coef).curve_coef
        moved = np.abs(moved if course.factors is None else course.factors.expand(moved)) / spread
        k = (moved >= 1).argmax(axis=1)[:, None]
        before, after = (np.take_along_axis(moved, k + step, 1)[:, 0] for step in (-1, 0))
        crossing = progress[k[:, 0]] - (progress[1] - progress[0]) * (after - 1) / (after - before + 1e-100)
        origin, pace = course.origin, course.pace
        if len(states.rates) > 1:
            origin, pace = states.centre(
                patients * np.exp(np.resize(draw[: prior.base.size].clip(-3, 3), len(patients)))
            )
        found.append(np.where(k[:, 0] > 0, (crossing - origin) / pace, np.inf))
    return np.array(found)


def parameter_covariance(course: Course, chunks: list[Chunk]) -> NDArray:
    """Of the prior's parameters and the curves' coefficients, from the scatter of the subjects' scores."""
    prior, scatter, n = course.prior, np.zeros(1), 0
    for chunk in chunks:
        weights, _, posterior, gradient, *_ = smooth(course, chunk)
        x = chunk.records.x[chunk.records.first]
        scores = np.hstack([prior.scores(x, posterior - weights), gradient.reshape(len(x), -1)])
        scatter, n = scatter + scores.T @ scores, n + len(x)
    firm = np.full(len(prior.curvature), 1e-6) if prior.held is None else 1e-6 + 1e9 * prior.held
    covariance = np.linalg.inv(
        scatter + block_diag(prior.curvature + np.diag(firm), course.dynamics.curve_penalty())
    )
    # The same subjects' scores stand for every parameter, which makes the others explain too much.
    return covariance * max(1 - (covariance * scatter).sum() / n, 0.3)
