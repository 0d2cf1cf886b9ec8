"""The E-step of the dynamics: the filter, then the disturbance smoother of Durbin and Koopman.

Sums run over the likely states of each subject, so nothing is drawn. Shapes: m markers, g states, d columns
of the design (each subtype's spline basis, then the covariates).
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables
from skadprog._numerics.course.filter import advance, begin, likely, places
from skadprog._numerics.course.visit import compiled, rescale

HOPELESS, NEGLIGIBLE = 1e-8, 1e-4  # looser than for one patient, since errors average out in a sum


@compiled
def run_smoother(
    tables: Tables, cells: Cells, priors: NDArray, x: NDArray
) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray, NDArray]:
    """Per subject: the log-likelihood, the weights, the gradient (d, m) in the coefficients, and two pairs
    of factors (2, m, m) and (2, d, d) whose Kronecker products add up to about their information.

    Last come the moments (2, 3, m, m) of A, C and B, whose gradient is half the first less the second.
    """
    n, m = len(priors), len(tables.curves)
    d = tables.curves.shape[1] // len(tables.basis) * tables.basis.shape[1] + x.shape[1]
    loglik, posterior, gradient = np.zeros(n), np.zeros(priors.shape), np.zeros((n, d, m))
    precision, design, moments = np.zeros((n, 2, m, m)), np.zeros((n, 2, d, d)), np.zeros((2, 3, m, m))
    for subject in range(n):
        first, last = cells.ends[subject], cells.ends[subject + 1]
        states, weights, level, variance = begin(tables, priors[subject])
        steps = []
        for row in range(first, last):
            before = variance.copy()
            weights, pulls, unmix, shrink, _, fit = advance(
                tables, cells, row, states, weights, level, variance
            )
            steps.append((states, pulls, unmix, shrink, before))
            states, weights, level = likely(states, weights, level, HOPELESS)
            loglik[subject] += fit[1]
        for s in range(len(states)):
            posterior[subject, states[s]] = weights[s]
        states, weights, _ = likely(states, weights, level, NEGLIGIBLE)
        rescale(weights)
        time = cells.time[first:last]
        residuals, precisions, gains = _backwards(
            tables, time, steps, states, weights, moments, precision[subject, 0]
        )
        _regress(
            tables, time, x[first:last], states, weights, residuals, precisions, gains,
            gradient[subject], precision[subject, 1], design[subject],
        )  # fmt: skip
    return loglik, posterior, gradient, precision, design, moments


@compiled
def _add(total: NDArray, factor: float, part: NDArray) -> None:
    for i in range(part.shape[0]):
        for j in range(part.shape[1]):
            total[i, j] += factor * part[i, j]


@compiled
def _backwards(
    tables: Tables,
    time: NDArray,
    steps: list,
    states: NDArray,
    weights: NDArray,
    moments: NDArray,
    N: NDArray,
) -> tuple[NDArray, NDArray, NDArray]:
    """Add to the moments. r is the score of the level, times the root of each state's weight; N its variance.

    Returns for each visit the score (m, g) of its noise, its precision, and its mean gain.
    """
    m, g = len(N), len(states)
    r, residuals = np.zeros((m, g)), np.zeros((len(time), m, g))
    precisions, gains = np.zeros((len(time), m, m)), np.zeros(len(time))
    for visit in range(len(time) - 1, -1, -1):
        running, pulls, unmix, shrink, variance = steps[visit]
        gap = time[visit] - time[visit - 1] if visit else 1.0
        n, noise, precision = len(shrink), residuals[visit], precisions[visit]
        if n:
            if visit:
                _add(variance, gap, tables.covariances[1])
            own, shrunk, place = np.empty((n, g)), np.empty((n, m)), 0
            for s in range(g):
                while running[place] != states[s]:
                    place += 1
                root = np.sqrt(weights[s])
                for i in range(n):
                    own[i, s] = pulls[i, place] * root
            for i in range(n):
                for k in range(m):
                    shrunk[i, k] = shrink[i] * unmix[i, k]
            np.dot(unmix.T, shrunk, precision)
            np.dot(unmix.T, own, noise)
            gain = np.dot(precision, variance)
            for k in range(m):
                gains[visit] += gain[k, k] / n
            _add(moments[1, 2], 1.0, precision)
            if visit < len(time) - 1:
                _add(noise, -1.0, np.dot(gain, r))
                carried = np.dot(gain, N)
                later = np.dot(carried, gain.T)
                _add(moments[1, 2], 1.0, later)
                # Written so that N stays symmetric; otherwise rounding errors grow with every visit.
                for i in range(m):
                    for j in range(m):
                        N[i, j] += (later[i, j] + later[j, i]) / 2 - (carried[i, j] + carried[j, i])
            for i in range(m):
                for j in range(m):
                    N[i, j] += (precision[i, j] + precision[j, i]) / 2
            _add(moments[0, 2], 1.0, np.dot(noise, noise.T))
            _add(r, 1.0, noise)
        # The level enters with covariance A at the first visit, and gains C · Δt before each later one.
        _add(moments[0, min(visit, 1)], gap, np.dot(r, r.T))
        _add(moments[1, min(visit, 1)], gap, N)
    return residuals, precisions, gains


@compiled
def _regress(
    tables: Tables,
    time: NDArray,
    x: NDArray,
    states: NDArray,
    weights: NDArray,
    residuals: NDArray,
    precisions: NDArray,
    gains: NDArray,
    gradient: NDArray,
    precision: NDArray,
    squares: NDArray,
) -> None:
    """The gradient, and the information in the first visit's design and in its later changes."""
    (points, size), d, g = tables.basis.shape, len(gradient), len(states)
    past, change, total = np.zeros((g, d)), np.empty((g, d)), 1e-100
    for visit in range(len(time)):
        design, where = np.zeros((g, d)), places(tables, states, time[visit])
        share = min(max(gains[visit], 1 / (visit + 1)), 1.0)
        for s in range(g):
            root, subtype = np.sqrt(weights[s]), tables.subtype[states[s]]
            for k in range(size):
                design[s, subtype * size + k] = root * tables.basis[where[s] - subtype * points, k]
            for k in range(x.shape[1]):
                design[s, d - x.shape[1] + k] = root * x[visit, k]
            for k in range(d):
                change[s, k] = design[s, k] - past[s, k]
                past[s, k] += share * change[s, k]
        _add(gradient, 1.0, np.dot(design.T, residuals[visit].T))
        square = np.dot(change.T, change)
        _add(squares[min(visit, 1)], 1.0, square)
        if visit:
            weight = 0.0
            for k in range(d):
                weight += square[k, k]
            _add(precision, weight, precisions[visit])
            total += weight
    _add(precision, 1 / total - 1, precision)
