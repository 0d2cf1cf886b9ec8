"""A first guess at each visit's progress, from one index of all markers and the pace at which it rises."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records

PER_BAND, MOST_BANDS = 30, 10  # subjects who give the pace in one band of severity, and such bands
SLOWEST = 0.15  # of the fastest band's pace: below it, severity says little of time


def severity(records: Records, z: NDArray, guide: NDArray) -> NDArray:
    """The scores' mean, weighted by how far each moves within subjects, and with the `guide` of each row."""
    time = records.time - records.means(records.time)[records.subject]
    change = z - records.means(z)[records.subject]
    known = ~np.isnan(guide)
    centred = np.where(known, guide - guide[known].sum() / max(known.sum(), 1), 0)
    measured = ~np.isnan(z)
    in_time, guided = _direction(time, change), _direction(centred, z)
    weights = guided + in_time * (in_time @ guided >= 0)  # practice can turn the first around
    return np.nan_to_num(z) @ weights / (measured @ weights**2 + 0.1 * weights @ weights + 1e-100)


def _direction(along: NDArray, values: NDArray) -> NDArray:
    moves = along @ np.nan_to_num(values) / (along**2 @ ~np.isnan(values) + 1e-100)
    return moves / (np.linalg.norm(moves) + 1e-100)


def travel_times(records: Records, index: NDArray) -> NDArray:
    """How long it takes to reach each row's `index`, at the pace of those who pass each value on the way.

    It is 0 throughout if the index is not seen to rise.
    """
    again = np.flatnonzero(records.counts > 1)
    first, last = index[records.first[again]], index[records.last[again]]
    followed = records.time[records.last[again]]
    middle = (first + last) / 2
    n_bands = np.clip(len(again) // PER_BAND, 1, MOST_BANDS)
    bands = np.array_split(np.argsort(middle.round(9), kind="stable"), n_bands)
    paces = np.array([(last - first)[band].sum() / (followed[band].sum() + 1e-100) for band in bands])
    if paces.max() <= 0:
        return np.zeros(len(index))
    values = np.linspace(index.min(), index.max(), 200)
    pace = np.interp(values, [middle[band].mean() for band in bands], paces.clip(SLOWEST * paces.max()))
    return np.interp(index, values, np.cumsum((values[1] - values[0]) / pace))
