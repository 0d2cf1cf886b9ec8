"""What one visit says about every state. Compiled, since its steps are small and follow one another.

Shapes: m markers, n of them measured, g states. A score is known to lie between `lower` and `upper`.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.course.compiler import inlined, internal, vectorised
from skadprog._numerics.course.constants import HIGHEST_Z, LOWEST_Z, POINTS_PER_SD
from skadprog._numerics.course.lanes import LANES, load, power_of_two, store, zeros
from skadprog._numerics.course.matrices import add_product, clear, inner, inner_rows, rescale
from skadprog._numerics.course.workspace import News, Scores, Scratch, Steps, Visit
from skadprog._numerics.normal import LOG_ROOT_2PI, density

_Z = np.arange(LOWEST_Z * POINTS_PER_SD, HIGHEST_Z * POINTS_PER_SD + 2) / POINTS_PER_SD
NORMAL = np.column_stack([ndtr(_Z), density(_Z)])
_SERIES = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])  # of exp, highest power first


@inlined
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


@inlined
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
def _exp(x: float) -> float:
    """For x ≤ 0. Unlike a call to the library's, a loop over this runs in lanes."""
    x = max(x, -700.0)  # near the smallest float
    doublings = np.floor(x / math.log(2) + 0.5)
    rest = x - doublings * math.log(2)
    total = 0.0
    for k in range(len(_SERIES)):
        total = total * rest + _SERIES[k]
    return total * power_of_two(doublings)


@internal
def condition(
    scores: Scores, visit: Visit, n: int, weights: NDArray, news: News, scratch: Scratch
) -> tuple[float, float]:
    """Take the n scores into the `weights`: the exact ones at once, then each interval given those before it.

    Fills in the pulls and the precision. Returns the log-density, and the squared distance from the
    prediction.
    """
    measured = visit.measured[:n]
    expected = visit.expected
    pulls, precision, _ = news
    g = len(weights)
    steps = scratch.steps
    distance = scratch.numbers[:g]
    exact = scratch.mean
    for k in range(len(precision)):
        exact[k] = scores.lower[k] if scores.lower[k] == scores.upper[k] else 0.0
    n_exact = 0
    for i in range(n):
        n_exact += scores.lower[measured[i]] == scores.upper[measured[i]]

    invert(scores.covariance, measured[:n_exact], steps, precision)
    _take_exact(exact, expected, precision, pulls[:g], distance, scratch.rows)
    log_density = _weigh_by_distance(weights, distance) if n_exact else 0.0
    for i in range(n_exact):
        log_density += 0.5 * np.log(steps.shrink[i]) - LOG_ROOT_2PI

    for i in range(n_exact, n):
        k = measured[i]
        variance = _regress(scores.covariance, k, i, steps)
        pull = scratch.other_numbers[:g]
        for s in range(g):
            pull[s] = expected[s, k] + inner_rows(scores.covariance, k, pulls, s)
        chance, left = _take_interval(scores.lower[k], scores.upper[k], variance, pull, weights, distance)
        log_density += np.log(chance)
        steps.shrink[i] = (1 - left) / variance
        for j in range(0, pulls.shape[1], LANES):
            unmix = load(steps.unmix, i, j)
            for s in range(g):
                store(load(pulls, s, j) + pull[s] * unmix, pulls, s, j)
    if n > n_exact:
        _add_precision(steps.unmix[n_exact:n], steps.shrink[n_exact:], steps.shrunk, precision)
    return log_density, inner(weights, distance)


@internal
def invert(covariance: NDArray, measured: NDArray, steps: Steps, precision: NDArray) -> None:
    """Fill in the `precision` of the `measured` scores, with 0 for the others."""
    for i in range(len(measured)):
        steps.shrink[i] = 1 / _regress(covariance, measured[i], i, steps)
    clear(precision)
    _add_precision(steps.unmix[: len(measured)], steps.shrink, steps.shrunk, precision)


@inlined
def _regress(covariance: NDArray, k: int, i: int, steps: Steps) -> float:
    """Step i takes the earlier steps out of score k. Returns the variance that is left."""
    for column in range(0, covariance.shape[1], LANES):
        unmix = load(steps.identity, k, column)
        links = load(covariance, k, column)
        for j in range(i):
            slope = steps.shrink[j] * steps.links[j, k]
            unmix -= slope * load(steps.unmix, j, column)
            links -= slope * load(steps.links, j, column)
        store(unmix, steps.unmix, i, column)
        store(links, steps.links, i, column)
    return max(steps.links[i, k], 1e-12)


@inlined
def _add_precision(unmix: NDArray, shrink: NDArray, shrunk: NDArray, precision: NDArray) -> None:
    """unmixᵀ · diag(shrink) · unmix. `shrunk` is spare room."""
    for i in range(len(unmix)):
        for k in range(0, unmix.shape[1], LANES):
            store(shrink[i] * load(unmix, i, k), shrunk, i, k)
    add_product(precision, 1.0, unmix.T, shrunk[: len(unmix)])


@inlined
def _take_exact(
    exact: NDArray, expected: NDArray, precision: NDArray, pulls: NDArray, distance: NDArray, errors: NDArray
) -> None:
    """Fill in each state's `pulls` and squared `distance`. The `errors` are spare room."""
    for s in range(len(pulls)):
        for k in range(0, pulls.shape[1], LANES):
            store(load(exact, k) - load(expected, s, k), errors, s, k)
            store(zeros(), pulls, s, k)
    add_product(pulls, 1.0, errors, precision)
    for s in range(len(pulls)):
        distance[s] = inner_rows(pulls, s, errors, s)


@vectorised
def _weigh_by_distance(weights: NDArray, distance: NDArray) -> float:
    """Returns the log of the mean factor."""
    least = np.inf
    for s in range(len(weights)):
        least = min(least, distance[s])
    for s in range(len(weights)):
        weights[s] *= _exp(0.5 * (least - distance[s]))
    return np.log(rescale(weights)) - 0.5 * least


@vectorised
def _take_interval(
    low: float, high: float, variance: float, pull: NDArray, weights: NDArray, distance: NDArray
) -> tuple[float, float]:
    """`pull` holds each state's prediction, and becomes its mean error over the `variance`.

    Returns the interval's chance, and the share of the variance that it leaves. An interval moves each state
    by its own amount. The variance that it removes is their average.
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
