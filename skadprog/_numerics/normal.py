"""The standard normal distribution's tails, and draws that need no seed."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, log_ndtr

from skadprog._numerics.tolerances import TINY

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
FENCE = 6.0  # no cohort is large enough to hold a true score beyond it
WILD = 3.0  # a score counts as if it lay at most so many SDs from its prediction
TAIL_LIMITS = (-30, 1e3)  # below, the tail is the whole distribution; above, its variance is lost in rounding
LEAST_TAIL_VARIANCE = 1e-6  # the true one at the upper limit
GOLDEN_STEP = (np.sqrt(5) - 1) / 2  # the step whose multiples fill (0, 1) most evenly


def density(z: NDArray) -> NDArray:
    return np.exp(-0.5 * z**2 - LOG_ROOT_2PI)


def tail_moments(z: NDArray, side: NDArray) -> tuple[NDArray, NDArray]:
    """Mean and variance of a standard normal known to lie below `z` (side −1) or above it (side +1)."""
    x = np.clip(side * z, *TAIL_LIMITS)
    mean = np.sqrt(2 / np.pi) / erfcx(x / np.sqrt(2))
    variance = np.clip(1 - mean * (mean - x), LEAST_TAIL_VARIANCE, 1)
    return side * mean, variance


def expected_scores(z: NDArray, side: NDArray) -> NDArray:
    """`z`, with each score that `side` marks as censored replaced by the mean of its tail."""
    z = z.copy()
    censored = side != 0
    z[censored], _ = tail_moments(z[censored], side[censored])
    return z


def interval_mean(lower: NDArray, upper: NDArray) -> NDArray:
    """The mean of a standard normal between two ends, which may be equal or infinite."""
    mean = np.array(lower, dtype=float)
    wide = lower < upper
    # The interval is the tail beyond its inner end, less the tail beyond its outer end.
    side = np.where(upper[wide] < -lower[wide], -1, 1)
    inner = np.where(side > 0, lower[wide], upper[wide])
    outer = np.where(side > 0, upper[wide], lower[wide])
    outer_share = np.exp(log_ndtr(-side * outer) - log_ndtr(-side * inner))
    inner_mean, _ = tail_moments(inner, side)
    outer_mean, _ = tail_moments(outer, side)
    mean[wide] = (inner_mean - outer_share * outer_mean) / np.maximum(1 - outer_share, TINY)
    return np.clip(mean, lower, upper)


def even_draws(first: NDArray | int, second: NDArray | int = 0) -> NDArray:
    """A number in (0, 1) for each pair of counters. They fill it more evenly than random ones would."""
    return (np.add(first, 1) * GOLDEN_STEP + np.multiply(second, np.sqrt(2))) % 1
