"""What one visit says about every state. Compiled, since its steps are small and follow one another.

Shapes: m markers, n of them measured, g states. A score is known to lie between `lower` and `upper`.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.course.compiler import inlined, internal
from skadprog._numerics.course.constants import HIGHEST_Z, LOWEST_Z, POINTS_PER_SD
from skadprog._numerics.normal import LOG_ROOT_2PI, density

_Z = np.arange(LOWEST_Z * POINTS_PER_SD, HIGHEST_Z * POINTS_PER_SD + 2) / POINTS_PER_SD
NORMAL = np.column_stack([ndtr(_Z), density(_Z)])


@internal
def normal(z: float) -> tuple[float, float]:
    """Φ(z) and φ(z), from a table."""
    place = (min(max(z, LOWEST_Z), HIGHEST_Z) - LOWEST_Z) * POINTS_PER_SD
    k = np.uint64(place)
    share = place - k
    after = k + np.uint64(1)
    return (
        NORMAL[k, 0] + share * (NORMAL[after, 0] - NORMAL[k, 0]),
        NORMAL[k, 1] + share * (NORMAL[after, 1] - NORMAL[k, 1]),
    )


@internal
def truncated(lower: float, upper: float) -> tuple[float, float, float]:
    """The probability, mean and variance of a standard normal between two ends."""
    sign = 1.0
    if lower + upper > 0:  # the lower tail is the one that has digits
        sign = -1.0
        lower, upper = -upper, -lower
    beyond = min(upper - LOWEST_Z, 0.0)  # an interval past the table is moved to its end, and back afterwards
    lower = lower - beyond
    upper = min(upper - beyond, HIGHEST_Z)
    chance, slope = normal(upper)
    bend = upper * slope
    if lower > LOWEST_Z:
        below, height = normal(lower)
        chance = max(chance - below, 1e-300)
        slope -= height
        bend -= lower * height
    mean = -slope / chance
    variance = 1 - bend / chance - mean * mean
    return chance, sign * (mean + beyond), min(max(variance, 0.0), 1.0)


@inlined
def factorise(covariance: NDArray, k: int, shrink: float, unmix: NDArray) -> None:
    """Condition the later scores on score k, and take it out of their rows of `unmix`.

    Only the upper half of the `covariance` is kept up to date. `unmix` is 0 above its diagonal.
    """
    for i in range(k + 1, len(covariance)):
        slope = shrink * covariance[k, i]
        for j in range(k + 1):
            unmix[i, j] -= slope * unmix[k, j]
        for j in range(i, len(covariance)):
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
    n = len(measured)
    m, g = expected.shape
    joint = np.empty((n, n))
    unmix = np.zeros((n, n))
    shrink = np.empty(n)
    pulls = np.empty((n, g))
    distance = np.zeros(g)
    weights = weights.copy()
    for i in range(n):
        unmix[i, i] = 1.0
        for j in range(n):
            joint[i, j] = covariance[measured[i], measured[j]]
    log_density = 0.0
    for i in range(n):
        k = measured[i]
        variance = max(joint[i, i], 1e-12)
        _predict(pulls, i, expected[k], joint)
        pull = pulls[i]
        low = lower[k]
        high = upper[k]
        if low == high:
            shrink[i] = 1 / variance
            _take_exact(low, shrink[i], pull, distance)
            log_density -= 0.5 * np.log(variance) + LOG_ROOT_2PI
            is_last_exact = i == n - 1 or lower[measured[i + 1]] != upper[measured[i + 1]]
            if is_last_exact:
                log_density += _weigh_by_distance(weights, distance)
        else:
            chance, variance_left = _take_interval(low, high, variance, pull, weights, distance)
            shrink[i] = (1 - variance_left) / variance
            log_density += np.log(chance)
        factorise(joint, i, shrink[i], unmix)
    wide = np.zeros((n, m))
    for i in range(n):
        for j in range(i + 1):
            wide[i, measured[j]] = unmix[i, j]
    return weights, pulls, wide, shrink, log_density, inner(weights, distance)


@inlined
def _take_exact(score: float, precision: float, pull: NDArray, distance: NDArray) -> None:
    """`pull` holds each state's prediction, and becomes its error times the precision."""
    for s in range(len(pull)):
        error = score - pull[s]
        pull[s] = error * precision
        distance[s] += error * error * precision


@inlined
def _weigh_by_distance(weights: NDArray, distance: NDArray) -> float:
    """Returns the log of the mean factor."""
    least = np.inf
    for s in range(len(weights)):
        least = min(least, distance[s])
    for s in range(len(weights)):
        weights[s] *= np.exp(0.5 * (least - distance[s]))
    return np.log(rescale(weights)) - 0.5 * least


@inlined
def _take_interval(
    low: float, high: float, variance: float, pull: NDArray, weights: NDArray, distance: NDArray
) -> tuple[float, float]:
    """As `_take_exact`. Returns the interval's chance, and the share of the variance that it leaves.

    An interval moves each state by its own amount. The variance that it removes is their average.
    """
    per_sd = 1 / np.sqrt(variance)
    left = 0.0
    for s in range(len(pull)):
        chance, mean, spread = truncated((low - pull[s]) * per_sd, (high - pull[s]) * per_sd)
        weights[s] *= chance
        pull[s] = mean * per_sd
        distance[s] += mean * mean + spread
        left += weights[s] * spread
    total = rescale(weights)
    return total, left / total


@inlined
def _predict(pulls: NDArray, i: int, expected: NDArray, joint: NDArray) -> None:
    """Row i of `pulls` becomes the mean of score i, given the scores before it."""
    mean = pulls[i]
    for s in range(len(mean)):
        mean[s] = expected[s]
    for j in range(0, i - 3, 4):  # four at a time, since writing costs more than multiplying
        a = joint[j, i]
        b = joint[j + 1, i]
        c = joint[j + 2, i]
        d = joint[j + 3, i]
        for s in range(len(mean)):
            mean[s] += a * pulls[j, s] + b * pulls[j + 1, s] + c * pulls[j + 2, s] + d * pulls[j + 3, s]
    for j in range(i - i % 4, i):
        a = joint[j, i]
        for s in range(len(mean)):
            mean[s] += a * pulls[j, s]


@internal
def add(total: NDArray, factor: float, part: NDArray) -> None:
    flat = total.reshape(-1)
    other = part.reshape(-1)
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
