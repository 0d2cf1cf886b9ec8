"""The E-step of the dynamics: the filter, then the disturbance smoother of Durbin and Koopman.

Sums run over the likely states of each subject, so nothing is drawn. Shapes: m markers, g states, d columns
of the design (each subtype's spline basis, the covariates, and whether the visit is unpractised).
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables
from skadprog._numerics.course.compiler import compiled, internal
from skadprog._numerics.course.constants import LEAST_WEIGHT_IN_LEARNING, NEGLIGIBLE_IN_SUMS
from skadprog._numerics.course.filter import advance, begin, branch, likely, places
from skadprog._numerics.course.visit import add, inner, rescale, shrunk


@compiled
def run_smoother(
    tables: Tables, cells: Cells, priors: NDArray, x: NDArray, by_reading: NDArray
) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray, NDArray]:
    """Filter each subject forwards, and then smooth backwards.

    Returns per subject: the log-likelihood; the weights; the gradient (d, m) in the coefficients; and two
    pairs of factors, (2, m, m) and (2, d, d), whose Kronecker products add up to about their information.
    Last come the moments (2, 3, m, m) of A, C and B, whose gradient is half the first less the second.
    `by_reading`, if not empty, is filled with the derivatives by each row's reading of the clock.
    """
    n = len(priors)
    m = len(tables.curves)
    n_subtypes = tables.curves.shape[1] // len(tables.basis)
    d = n_subtypes * tables.basis.shape[1] + x.shape[1]
    loglik = np.zeros(n)
    posterior = np.zeros(priors.shape)
    gradient = np.zeros((n, d, m))
    precision = np.zeros((n, 2, m, m))
    design = np.zeros((n, 2, d, d))
    moments = np.zeros((2, 3, m, m))
    no_mean = np.empty((4, 0))
    for subject in range(n):
        first = cells.ends[subject]
        last = cells.ends[subject + 1]
        states, weights, level, variance = begin(tables, priors[subject])
        steps = []
        for row in range(first, last):
            before = variance.copy()
            weights, pulls, unmix, shrink, density, _ = advance(
                tables, cells, row, states, weights, level, variance, no_mean
            )
            steps.append((states, pulls, unmix, shrink, before))
            if row == first:
                states, weights, level = branch(
                    tables, priors[subject], states, weights, level, LEAST_WEIGHT_IN_LEARNING
                )
            elif row < last - 1:
                states, weights, level = likely(states, weights, level, LEAST_WEIGHT_IN_LEARNING)
            else:  # the levels are of no more use
                states, weights, level = likely(states, weights, level[:0], LEAST_WEIGHT_IN_LEARNING)
            loglik[subject] += density
        top = 0.0
        for s in range(len(states)):
            posterior[subject, states[s]] = weights[s]
            top = max(top, weights[s])
        states, roots, _ = likely(states, weights, level[:0], NEGLIGIBLE_IN_SUMS * top)
        rescale(roots)
        for s in range(len(states)):
            roots[s] = np.sqrt(roots[s])
        time = cells.time[first:last]
        readings = cells.readings[first:last]
        noises, precisions, gains = _backwards(
            tables, time, steps, states, roots, moments, precision[subject, 0]
        )
        rows, changes = _designs(tables, readings, x[first:last], states, roots, gains, d)
        np.dot(rows.T, noises, gradient[subject])
        if len(by_reading):
            for visit in range(len(time)):
                own = noises[visit * len(states) :]
                by_reading[first + visit] = _slope_by_reading(tables, readings[visit], states, roots, own)
        _information(changes, precisions, precision[subject, 1], design[subject])
    return loglik, posterior, gradient, precision, design, moments


@internal
def _backwards(
    tables: Tables, time: NDArray, steps: list, states: NDArray, roots: NDArray, moments: NDArray, N: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Add to the moments. r is the score of the level, times the root of each state's weight; N its variance.

    Returns the scores (visits × g, m) of the noise, and each visit's precision and mean gain.
    """
    m = len(N)
    g = len(states)
    last = len(time) - 1
    r = np.zeros((g, m))
    noises = np.zeros((len(time) * g, m))
    drifts = np.empty((last * g, m))
    precisions = np.zeros((len(time), m, m))
    gains = np.zeros(len(time))
    gain = np.empty((m, m))
    carried = np.empty((m, m))
    later = np.empty((m, m))
    passed = np.empty((g, m))
    place = np.empty(len(tables.r), np.uint32)  # of each state among those in the running
    for visit in range(last, -1, -1):
        running, pulls, unmix, shrink, variance = steps[visit]
        gap = time[visit] - time[visit - 1] if visit else 1.0
        n = len(shrink)
        noise = noises[visit * g : (visit + 1) * g]
        precision = precisions[visit]
        if n:
            if visit:
                add(variance, gap, tables.covariances[1])
            own = np.empty((g, n))
            for s in range(len(running)):
                place[running[s]] = s
            for s in range(g):
                column = place[states[s]] if visit else place[tables.slowest[states[s]]]
                for i in range(n):
                    own[s, i] = pulls[i, column] * roots[s]
            np.dot(unmix.T, shrunk(shrink, unmix), precision)
            np.dot(own, unmix, noise)
            np.dot(precision, variance, gain)
            for k in range(m):
                gains[visit] += gain[k, k] / n
            if visit < last:
                add(noise, -1.0, np.dot(r, gain.T, passed))
                np.dot(np.dot(gain, N, carried), gain.T, later)
            else:
                carried.fill(0.0)
                later.fill(0.0)
            add(later, 1.0, precision)
            add(moments[1, 2], 1.0, later)
            for i in range(m):  # written so that N stays symmetric; or rounding errors grow with every visit
                for j in range(m):
                    N[i, j] += (later[i, j] + later[j, i]) / 2 - (carried[i, j] + carried[j, i])
            add(r, 1.0, noise)
        # The level enters with covariance A at the first visit, and gains C · Δt before each later one.
        add(moments[1, min(visit, 1)], gap, N)
        if visit:
            drift = drifts[(visit - 1) * g : visit * g]
            drift.fill(0.0)
            add(drift, np.sqrt(gap), r)
    for which, scores in enumerate((r, drifts, noises)):
        if len(scores):
            add(moments[0, which], 1.0, np.dot(scores.T, scores, later))
    return noises, precisions, gains


@internal
def _designs(
    tables: Tables, time: NDArray, x: NDArray, states: NDArray, roots: NDArray, gains: NDArray, d: int
) -> tuple[NDArray, NDArray]:
    """The design (visits × g, d), and its changes from a mean that forgets as the level does."""
    points, size = tables.basis.shape
    g = len(states)
    design = np.zeros((len(time) * g, d))
    changes = np.empty((len(time) * g, d))
    past = np.zeros((g, d))
    for visit in range(len(time)):
        where = places(tables, states, time[visit])
        share = min(max(gains[visit], 1 / (visit + 1)), 1.0)
        for s in range(g):
            row = np.uint64(visit * g + s)
            subtype = tables.subtype[states[s]]
            point = np.uint64(where[s] - subtype * points)
            first = np.uint64(subtype * size)
            for k in range(size):
                design[row, first + np.uint64(k)] = roots[s] * tables.basis[point, k]
            for k in range(x.shape[1]):
                design[row, d - x.shape[1] + k] = roots[s] * x[visit, k]
        now = design[visit * g :].reshape(-1)
        change = changes[visit * g :].reshape(-1)
        before = past.reshape(-1)
        for k in range(g * d):
            change[k] = now[k] - before[k]
            before[k] += share * change[k]
    return design, changes


@internal
def _slope_by_reading(
    tables: Tables, reading: float, states: NDArray, roots: NDArray, noises: NDArray
) -> float:
    """The scores of a visit's noise, times how fast each curve moves there."""
    where = places(tables, states, reading)
    points = len(tables.basis)
    total = 0.0
    for s in range(len(states)):
        place = np.int64(where[s])
        if 0 < place % points < points - 1:
            for k in range(len(tables.curves)):
                rise = tables.curves[k, place + 1] - tables.curves[k, place - 1]
                total += roots[s] * tables.r[states[s]] * noises[s, k] * rise
    return total * tables.density / 2


@internal
def _information(changes: NDArray, precisions: NDArray, precision: NDArray, squares: NDArray) -> None:
    """Fill in the squares of the first visit's design and of later changes, and the latter's precision."""
    g = len(changes) // len(precisions)
    total = 1e-100
    np.dot(changes[:g].T, changes[:g], squares[0])
    if len(precisions) > 1:
        np.dot(changes[g:].T, changes[g:], squares[1])
    for visit in range(1, len(precisions)):
        change = changes[visit * g : (visit + 1) * g].reshape(-1)
        weight = inner(change, change)
        add(precision, weight, precisions[visit])
        total += weight
    add(precision, 1 / total - 1, precision)  # divides it by the total
