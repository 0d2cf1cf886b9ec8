"""A first guess at each visit's progress, from one index of all markers and the pace at which it rises."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    GUESS_IN_ERRORS,
    GUESSED_VARIANCE,
    LEAST_PACE,
    LEAST_SHARED_VARIANCE,
    LEVEL_PACE,
    MOST_BANDS,
    SEVERITY_POINTS,
    SEVERITY_SHRINKAGE,
    SUBJECTS_PER_BAND,
)
from skadprog._numerics.course.first_guess import pairwise_covariance
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import TINY


def severity(records: Records, z: NDArray, guide: NDArray) -> NDArray:
    """A weighted mean of each row's scores. The `guide` is higher in the rows of sicker people, or NaN."""
    return _weighted_mean(z, _weights(records, z, guide), SEVERITY_SHRINKAGE)


def shared_variance(records: Records, z: NDArray, guide: NDArray) -> float:
    """The share of `severity`'s variance that its markers may have in common. The rest is not the disease."""
    weights = _weights(records, z, guide)
    weights /= np.linalg.norm(weights) + TINY
    n_measured = (~np.isnan(z)).sum(axis=0)
    centred = z - np.nansum(z, axis=0) / np.maximum(n_measured, 1)
    covariance = pairwise_covariance(centred, GUESSED_VARIANCE)
    total = weights @ covariance @ weights
    in_pairs = total - weights**2 @ np.diag(covariance)

    pairs_share = max(1 - (weights**4).sum(), 0)  # of the total, if all of it is common
    error = np.sqrt(2 * pairs_share / len(records.counts))
    share = (in_pairs + GUESS_IN_ERRORS * error + TINY) / (pairs_share * total + TINY)
    return float(np.clip(share, LEAST_SHARED_VARIANCE, 1))


def _weights(records: Records, z: NDArray, guide: NDArray) -> NDArray:
    """A score weighs by how far it moves with time within subjects, and with the `guide`."""
    time = records.time - records.means(records.time)[records.subject]
    change = z - records.means(z)[records.subject]
    with_time = _direction(time, change)

    known = ~np.isnan(guide)
    mean_guide = guide[known].sum() / max(known.sum(), 1)
    weights = _direction(np.where(known, guide - mean_guide, 0), z)
    if with_time @ weights >= 0:  # practice can turn the change with time around
        weights = weights + with_time
    return weights


def without_shared_level(records: Records, z: NDArray, guide: NDArray) -> NDArray:
    """The scores, with their main component shrunk to less than the next if it hardly changes with time.

    Such a level, like the size of the head, would drown the disease in `severity`.
    """
    if z.shape[1] == 1:
        return z
    means = records.means(z)
    variances, axes = np.linalg.eigh(means.T @ means)
    main = _weighted_mean(z, axes[:, -1], shrinkage=0)
    surplus = 1 - variances[-2] / (variances[-1] + TINY)  # as in Fisher's discriminant
    shrunk = z - surplus * np.outer(main, axes[:, -1])
    disease_pace = _pace(records, severity(records, shrunk, guide))
    return shrunk if abs(_pace(records, main)) < LEVEL_PACE * disease_pace else z


def _weighted_mean(z: NDArray, weights: NDArray, shrinkage: float) -> NDArray:
    measured_weight = ~np.isnan(z) @ weights**2
    return np.nan_to_num(z) @ weights / (measured_weight + shrinkage * weights @ weights + TINY)


def _pace(records: Records, index: NDArray) -> float:
    """How fast the `index` rises within subjects, in its SDs; 0 if nobody came twice."""
    _, rise, followed = spans(records, index)
    return rise.sum() / (followed.sum() * index.std() + TINY)


def _direction(along: NDArray, values: NDArray) -> NDArray:
    """The slopes of the columns of `values` on `along`, scaled to length 1."""
    squares = along**2 @ ~np.isnan(values)
    slopes = along @ np.nan_to_num(values) / (squares + TINY)
    return slopes / (np.linalg.norm(slopes) + TINY)


def travel_times(records: Records, index: NDArray) -> NDArray:
    """How long it takes to reach each row's `index`, at the pace of those who pass each value on the way.

    It is 0 throughout if the index is not seen to rise.
    """
    middle, rise, followed = spans(records, index)
    n_bands = np.clip(len(middle) // SUBJECTS_PER_BAND, 1, MOST_BANDS)
    order = np.argsort(middle.round(9), kind="stable")  # rounded, so that a tie stays one in any unit
    bands = np.array_split(order, n_bands)
    paces = np.array([rise[band].sum() / (followed[band].sum() + TINY) for band in bands])
    if paces.max() <= 0:
        return np.zeros(len(index))

    centres = [middle[band].mean() for band in bands]
    values, step = np.linspace(index.min(), index.max(), SEVERITY_POINTS, retstep=True)
    pace = np.interp(values, centres, paces.clip(min=LEAST_PACE * paces.max()))
    return np.interp(index, values, np.cumsum(step / pace))


def spans(records: Records, index: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """For each subject who was seen again: the middle of their `index`, its rise, and the time that took."""
    again = records.counts > 1
    first = records.first[again]
    last = records.last[again]
    return (index[first] + index[last]) / 2, index[last] - index[first], records.time[last]
