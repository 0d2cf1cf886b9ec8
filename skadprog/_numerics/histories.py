"""A trial's visits on one schedule, and what was known of each subject at each point of it.

Times are shares of the trial's duration. Window 0 is the randomisation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records

CUTS = (np.arange(32) + 0.5) / 16  # where a window may end; narrower ones would tell no more
RARE = 0.1  # the share of subjects who may have two visits in one window
MOST_COLUMNS = 16  # beside the endpoint; more would add noise and time


@dataclass(frozen=True)
class Histories:
    arms: NDArray  # (subjects, arms), 0 or 1
    values: NDArray  # (subjects, windows, columns): the last in each window, or NaN; column 0 is the endpoint
    times: NDArray  # (subjects, windows), of the endpoint
    seen: NDArray  # (subjects, windows): whether any marker was measured
    last: NDArray  # per subject, the last window with the endpoint; it may lie past the others

    @classmethod
    def of(cls, records: Records, change: NDArray, arm: NDArray) -> "Histories":
        """`change` is the endpoint's at each row, from the randomisation. The windows reach to the end."""
        seen = ~np.isnan(records.values).all(axis=1) | (records.time == 0)
        cuts = _cuts(records.time[seen], records.subject[seen])
        window = np.searchsorted(np.append(0, cuts), records.time)
        n_windows = min(np.searchsorted(cuts, 1) + 2, window[seen].max() + 1)
        last = np.maximum.reduceat(np.where(np.isnan(change), 0, window), records.first)
        rows = np.flatnonzero(seen & (window < n_windows))
        subject = records.subject[rows]

        def placed(values: NDArray) -> NDArray:
            grid = np.full((len(arm), n_windows), np.nan)
            known = np.flatnonzero(~np.isnan(values))
            cell = subject[known] * n_windows + window[rows[known]]
            latest = np.diff(cell, append=-1) != 0
            grid.flat[cell[latest]] = values[known[latest]]
            return grid

        others = np.hstack([records.values[rows], records.x[rows]])
        leaves = (np.diff(subject, append=-1) != 0) & (last[subject] < n_windows - 1)
        others = others[:, _telling(others, leaves, window[rows])]
        return cls(
            arms=np.eye(arm.max() + 1)[arm],
            values=np.dstack([placed(column) for column in (change[rows], *others.T)]),
            times=placed(np.where(np.isnan(change), np.nan, records.time)[rows]),
            seen=~np.isnan(placed(records.time[rows])),
            last=last,
        )

    @cached_property
    def measured(self) -> NDArray:
        return ~np.isnan(self.values)

    def known(self, windows: NDArray) -> tuple[NDArray, NDArray]:
        """Each column's value in its one of `windows`; and its first, previous and mean value by then."""
        columns = np.arange(len(windows))
        previous = self._filled[:, np.maximum(windows - 1, 0), columns]
        earlier = np.hstack([self._filled[:, 0], previous, self._means[:, windows, columns]])
        return self._filled[:, windows, columns], earlier[:, np.tile(windows > 0, 3)]

    @cached_property
    def _filled(self) -> NDArray:
        """A gap takes the value before it, moved on as far as the others in that arm moved."""
        filled = np.empty_like(self.values)
        before = np.zeros_like(self.values[:, 0])
        for window in range(filled.shape[1]):
            measured = self.measured[:, window]
            moves = np.where(measured, self.values[:, window] - before, 0)
            groups = self.arms if window else np.ones((len(moves), 1))  # the arms start alike
            usual = groups @ (groups.T @ moves / np.maximum(groups.T @ measured, 1))
            before = filled[:, window] = np.where(measured, self.values[:, window], before + usual)
        return filled

    @cached_property
    def _means(self) -> NDArray:
        return self._filled.cumsum(axis=1) / np.arange(1, self.values.shape[1] + 1)[:, None]


def _cuts(time: NDArray, subject: NDArray) -> NDArray:
    """The ends of the windows. Each new one parts as many visits from the subject's next as it can."""
    pairs = np.flatnonzero((np.diff(subject) == 0) & (time[:-1] > 0))
    parts = (time[pairs, None] <= CUTS) & (time[pairs + 1, None] > CUTS)
    cuts = []
    while (counts := parts.sum(axis=0)).max() > RARE * len(np.unique(subject[pairs])):
        cuts.append(CUTS[counts.argmax()])
        parts = parts[~parts[:, counts.argmax()]]
    return np.sort(cuts)


def _telling(values: NDArray, leaves: NDArray, window: NDArray) -> NDArray:
    """The columns that go most clearly with leaving. Only such columns can bias a trial by their absence."""
    usual = np.bincount(window, leaves) / np.maximum(np.bincount(window), 1)
    means = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centred = np.nan_to_num(values - means)
    varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    clarity = np.abs((leaves - usual[window]) @ centred)[varying] / np.linalg.norm(centred, axis=0)[varying]
    return varying[np.argsort(-clarity)[:MOST_COLUMNS]]
