"""A first guess at each visit's progress, from one index of all markers and the pace at which it rises."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    LEAST_PACE,
    MOST_BANDS,
    SEVERITY_POINTS,
    SEVERITY_SHRINKAGE,
    SUBJECTS_PER_BAND,
)
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import TINY


def severity(records: Records, z: NDArray, guide: NDArray) -> NDArray:
    """A weighted mean of each row's scores.

    A score weighs by how far it moves with time within subjects, and with the `guide`. That is higher in the
    rows of sicker people, or NaN.
    """
    time = records.time - records.means(records.time)[records.subject]
    change = z - records.means(z)[records.subject]
    with_time = _direction(time, change)

    known = ~np.isnan(guide)
    mean_guide = guide[known].sum() / max(known.sum(), 1)
    weights = _direction(np.where(known, guide - mean_guide, 0), z)
    if with_time @ weights >= 0:  # practice can turn the change with time around
        weights = weights + with_time

    measured_weight = ~np.isnan(z) @ weights**2
    return np.nan_to_num(z) @ weights / (measured_weight + SEVERITY_SHRINKAGE * weights @ weights + TINY)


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
