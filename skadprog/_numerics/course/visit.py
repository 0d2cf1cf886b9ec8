"""What one visit says about every state. Compiled, since its steps are small and follow one another.

Shapes: m markers, n of them measured, g states. A score is known to lie between `lower` and `upper`.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.course.compiler import inlined, internal
from skadprog._numerics.normal import LOG_ROOT_2PI, density

LOWEST, HIGHEST, PER_SD = -30.0, 9.0, 256
_Z = np.arange(LOWEST * PER_SD, HIGHEST * PER_SD + 2) / PER_SD
NORMAL = np.column_stack([ndtr(_Z), density(_Z)])


@internal
def normal(z: float) -> tuple[float, float]:
    """Φ(z) and φ(z)."""
    place = (min(max(z, LOWEST), HIGHEST) - LOWEST) * PER_SD
    k = np.uint64(place)
    share, after = place - k, k + np.uint64(1)
    return (
        NORMAL[k, 0] + share * (NORMAL[after, 0] - NORMAL[k, 0]),
        NORMAL[k, 1] + share * (NORMAL[after, 1] - NORMAL[k, 1]),
    )


@internal
def truncated(lower: float, upper: float) -> tuple[float, float, float]:
    """The probability, mean and variance of a standard normal between two ends."""
    sign = 1.0
    if lower + upper > 0:  # the lower tail is the one that has digits
        sign, lower, upper = -1.0, -upper, -lower
    beyond = min(upper - LOWEST, 0.0)
    lower, upper = lower - beyond, min(upper - beyond, HIGHEST)
    chance, slope = normal(upper)
    bend = upper * slope
    if lower > LOWEST:
        below, height = normal(lower)
        chance, slope, bend = max(chance - below, 1e-300), slope - height, bend - lower * height
    mean = -slope / chance
    return chance, sign * (mean + beyond), min(max(1 - bend / chance - mean * mean, 0.0), 1.0)


@inlined
def factorise(covariance: NDArray, k: int, shrink: float, unmix: NDArray) -> None:
    """Condition the later scores on score k, and take it out of their rows of `unmix`."""
    for i in range(k + 1, len(covariance)):
        slope = shrink * covariance[k, i]
        for j in range(len(covariance)):
            unmix[i, j] -= slope * unmix[k, j]
            covariance[i, j] -= slope * covariance[k, j]


@internal
def condition(
    expected: NDArray,
    covariance: NDArray,
    lower: NDArray,
    upper: NDArray,
    measured: NDArray,
    weights: NDArray,
) -> tuple[NDArray, NDArray, NDArray, NDArray, float, float]:
    """Take the `measured` scores one by one, exact ones first, each given those before it.

    Returns the new weights; `pulls` (n, g), `unmix` (n, m) and `shrink` (n,), such that the precision of the
    visit is unmixᵀ · diag(shrink) · unmix and its precision times the innovation is unmixᵀ · pulls; the
    log-density; and the squared distance from the prediction.
    """
    n, (m, g) = len(measured), expected.shape
    joint, unmix, shrink = np.empty((n, n)), np.zeros((n, n)), np.empty(n)
    pulls, distance, weights = np.empty((n, g)), np.zeros(g), weights.copy()
    for i in range(n):
        unmix[i, i] = 1.0
        for j in range(n):
            joint[i, j] = covariance[measured[i], measured[j]]
    log_density = 0.0
    for i in range(n):
        k, variance = measured[i], max(joint[i, i], 1e-12)
        _predict(pulls, i, expected[k], joint)
        pull, low, high = pulls[i], lower[k], upper[k]
        if low == high:
            shrink[i] = precision = 1 / variance
            for s in range(g):
                error = low - pull[s]
                pull[s] = error * precision
                distance[s] += error * error * precision
            log_density -= 0.5 * np.log(variance) + LOG_ROOT_2PI
            if i == n - 1 or lower[measured[i + 1]] != upper[measured[i + 1]]:
                least = np.inf
                for s in range(g):
                    least = min(least, distance[s])
                for s in range(g):
                    weights[s] *= np.exp(0.5 * (least - distance[s]))
                log_density += np.log(rescale(weights)) - 0.5 * least
        else:
            # An interval moves each state by its own amount. The variance that it removes is their average.
            unit, left = 1 / np.sqrt(variance), 0.0
            for s in range(g):
                chance, mean, spread = truncated((low - pull[s]) * unit, (high - pull[s]) * unit)
                weights[s] *= chance
                pull[s] = mean * unit
                distance[s] += mean * mean + spread
                left += weights[s] * spread
            total = rescale(weights)
            shrink[i] = (1 - left / total) / variance
            log_density += np.log(total)
        factorise(joint, i, shrink[i], unmix)
    wide = np.zeros((n, m))
    for i in range(n):
        for j in range(i + 1):
            wide[i, measured[j]] = unmix[i, j]
    return weights, pulls, wide, shrink, log_density, inner(weights, distance)


@inlined
def _predict(pulls: NDArray, i: int, expected: NDArray, joint: NDArray) -> None:
    """Row i of `pulls` becomes the mean of score i, given the scores before it."""
    mean = pulls[i]
    for s in range(len(mean)):
        mean[s] = expected[s]
    for j in range(0, i - 3, 4):  # four at a time, since writing costs more than multiplying
        a, b, c, d = joint[j, i], joint[j + 1, i], joint[j + 2, i], joint[j + 3, i]
        for s in range(len(mean)):
            mean[s] += a * pulls[j, s] + b * pulls[j + 1, s] + c * pulls[j + 2, s] + d * pulls[j + 3, s]
    for j in range(i - i % 4, i):
        a = joint[j, i]
        for s in range(len(mean)):
            mean[s] += a * pulls[j, s]


@internal
def add(total: NDArray, factor: float, part: NDArray) -> None:
    flat, other = total.reshape(-1), part.reshape(-1)
    for k in range(len(flat)):
        flat[k] += factor * other[k]


@internal
def shrunk(shrink: NDArray, matrix: NDArray) -> NDArray:
    """diag(shrink) · matrix."""
    product = np.empty(matrix.shape)
    for i in range(len(matrix)):
        for k in range(matrix.shape[1]):
            product[i, k] = shrink[i] * matrix[i, k]
    return product


@inlined
def inner(a: NDArray, b: NDArray) -> float:
    total = 0.0
    for s in range(len(a)):
        total += a[s] * b[s]
    return total


@inlined
def rescale(weights: NDArray) -> float:
    """Make the weights sum to 1, and return what they summed to."""
    total = 0.0
    for s in range(len(weights)):
        total += weights[s]
    for s in range(len(weights)):
        weights[s] /= total
    return total
