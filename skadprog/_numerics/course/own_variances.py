"""What the factors leave of each marker, split into a level, its drift and noise."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    LEAST_LEVEL_SHARE,
    LEAST_VARIANCE,
    MOST_CHANGE,
    MOST_DRIFT_SHARE,
    MOST_LEVEL_SHARE,
)
from skadprog._numerics.course.projection import project, project_design
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import TINY


def own_variances(records: Records, z: NDArray, hidden: NDArray, loadings: NDArray) -> NDArray:
    """(3, markers), from centred scores. Where `z` are the means of intervals, they hide that covariance."""
    seen = ~np.isnan(z)
    filled = np.nan_to_num(z)
    total = np.ones(z.shape[1])
    for _ in range(2):  # first with equal weights, then with those that this gives
        factors, _, unexplained = project(loadings, filled, seen / total)
        errors = (z - factors @ loadings.T) / np.sqrt(unexplained)
        level, drift, noise = _by_moments(records, errors)
        total = level + noise

    # Means of intervals vary less than the scores within them, and covary between visits less still.
    unseen = _own_part(loadings, hidden, total)
    whole = total + unseen
    corrected = level * (1 + unseen / total) ** 2
    lasting = np.minimum(corrected, np.maximum(level, MOST_LEVEL_SHARE * whole))
    return np.array([lasting, drift * lasting / level, whole - lasting])


def _own_part(loadings: NDArray, covariance: NDArray, own: NDArray) -> NDArray:
    """What a `covariance` between markers adds to their `own` variances, once the factors took their part."""
    of_factors, unexplained = project_design(loadings, 1 / own[None])
    to_factors = of_factors[0] @ (loadings / own[:, None]).T
    with_factors = to_factors @ covariance
    taken = np.vecdot(loadings, 2 * with_factors.T - loadings @ (with_factors @ to_factors.T))
    return (np.diag(covariance) - taken).clip(min=0) / unexplained[0]


def _by_moments(records: Records, errors: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Level, drift and noise. Half the squared change between two visits is noise + drift · gap / 2."""
    n_values = (~np.isnan(errors)).sum(axis=0)
    total = np.nansum(errors**2, axis=0) / np.maximum(n_values, 1) + LEAST_VARIANCE

    origin, target = records.pairs(2)
    gaps = records.time[target] - records.time[origin]
    halves = np.minimum((errors[target] - errors[origin]) ** 2 / 2, MOST_CHANGE * total)
    known = ~np.isnan(halves)
    halves = np.nan_to_num(halves)
    n_pairs = known.sum(axis=0)
    change = (halves.sum(axis=0) + total / 2) / (n_pairs + 1)  # with one more pair, of half the variance
    mean_gap = (gaps @ known + TINY) / np.maximum(n_pairs, TINY)

    # The share of drift in that change is too noisy to tell marker by marker. It is the pooled slope of
    # halves / change on gaps / mean_gap.
    cross_products = (gaps @ halves / mean_gap - halves.sum(axis=0)) / change
    squares = gaps**2 @ known / mean_gap**2 - n_pairs
    drift_share = np.clip(cross_products.sum() / (squares.sum() + 1), 0, MOST_DRIFT_SHARE)

    level = np.maximum(total - change, LEAST_LEVEL_SHARE * total)
    drift = np.where(n_pairs > 0, 2 * change * drift_share / mean_gap, 0.0)
    noise = np.maximum(change * (1 - drift_share), LEAST_VARIANCE)
    return level, drift, noise
