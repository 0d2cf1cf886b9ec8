"""The standard normal distribution's tails, and draws that need no seed."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, ndtr

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
FENCE = 6.0  # no cohort is large enough to hold a true score beyond it
WILD = 3.0  # a score counts as if it lay at most so many SDs from its prediction


def density(z: NDArray) -> NDArray:
    return np.exp(-0.5 * z**2 - LOG_ROOT_2PI)


def tail_moments(z: NDArray, side: NDArray) -> tuple[NDArray, NDArray]:
    """Mean and variance of a standard normal known to lie below `z` (side −1) or above it (side +1)."""
    x = np.clip(side * z, -30, 1e3)
    mean = np.sqrt(2 / np.pi) / erfcx(x / np.sqrt(2))
    return side * mean, np.clip(1 - mean * (mean - x), 1e-6, 1)


def expected_scores(z: NDArray, side: NDArray) -> NDArray:
    """`z`, with each score that `side` marks as censored replaced by the mean of its tail."""
    z = z.copy()
    censored = side != 0
    z[censored] = tail_moments(z[censored], side[censored])[0]
    return z


def interval_mean(lower: NDArray, upper: NDArray) -> NDArray:
    """The mean of a standard normal between two ends, which may be equal or infinite."""
    mean = np.clip(0, lower, upper)
    wide = (lower < upper) & (np.abs(mean) < FENCE)  # further out, nearly all lies at the nearer end
    lower = lower[wide]
    upper = upper[wide]
    mean[wide] = (density(lower) - density(upper)) / (ndtr(upper) - ndtr(lower))
    return mean


def even_draws(first: NDArray | int, second: NDArray | int = 0) -> NDArray:
    """A number in (0, 1) for each pair of counters. They fill it more evenly than random ones would."""
    return (np.add(first, 1) * (np.sqrt(5) - 1) / 2 + np.multiply(second, np.sqrt(2))) % 1
