"""A trial's visits on one schedule, and what was known of each subject at each point of it.

Times are shares of the trial's duration. Window 0 is the randomisation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records

CUTS = (np.arange(32) + 0.5) / 16  # where a window may end; narrower ones would tell no more
MOST_DOUBLED = 0.1  # the share of subjects who may have two visits in one window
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
        cells = subject * n_windows + window[rows]

        def placed(values: NDArray) -> NDArray:
            known = np.flatnonzero(~np.isnan(values))
            latest = known[np.diff(cells[known], append=-1) != 0]
            grid = np.full(len(arm) * n_windows, np.nan)
            grid[cells[latest]] = values[latest]
            return grid.reshape(len(arm), n_windows)

        others = np.hstack([records.values[rows], records.x[rows]])
        is_last_row = np.diff(subject, append=-1) != 0
        leaves = is_last_row & (last[subject] < n_windows - 1)
        others = others[:, _linked_to_leaving(others, leaves, window[rows])]
        endpoint_times = np.where(np.isnan(change), np.nan, records.time)
        return cls(
            arms=np.eye(arm.max() + 1)[arm],
            values=np.dstack([placed(column) for column in (change[rows], *others.T)]),
            times=placed(endpoint_times[rows]),
            seen=~np.isnan(placed(records.time[rows])),
            last=last,
        )

    @cached_property
    def measured(self) -> NDArray:
        return ~np.isnan(self.values)

    def known(self, windows: NDArray, subjects: NDArray) -> tuple[NDArray, NDArray]:
        """Each column's value in its one of `windows`; and its first, previous and mean value by then.

        Both have a row per term, and a column for each of the `subjects`.
        """
        columns = np.arange(len(windows))
        latest = _picked(self._filled, windows, columns, subjects)
        columns = np.flatnonzero(windows > 0)
        windows = windows[columns]
        first = _picked(self._filled, 0 * windows, columns, subjects)
        previous = _picked(self._filled, windows - 1, columns, subjects)
        means = _picked(self._means, windows, columns, subjects)
        return latest, np.vstack([first, previous, means])

    @cached_property
    def _filled(self) -> NDArray:
        """(windows, columns, subjects). A gap takes the value before it, plus the usual move in that arm."""
        n_subjects, n_windows, n_columns = self.values.shape
        filled = np.empty((n_windows, n_columns, n_subjects))
        before = np.zeros((n_subjects, n_columns))
        for window in range(n_windows):
            measured = self.measured[:, window]
            moves = np.where(measured, self.values[:, window] - before, 0)
            groups = self.arms if window else np.ones((n_subjects, 1))  # the arms start alike
            usual_moves = groups.T @ moves / np.maximum(groups.T @ measured, 1)
            before = np.where(measured, self.values[:, window], before + groups @ usual_moves)
            filled[window] = before.T
        return filled

    @cached_property
    def _means(self) -> NDArray:
        counts = np.arange(1, len(self._filled) + 1)
        return self._filled.cumsum(axis=0) / counts[:, None, None]


def _picked(table: NDArray, windows: NDArray, columns: NDArray, subjects: NDArray) -> NDArray:
    return table[windows, columns].take(subjects, axis=1)


def _cuts(time: NDArray, subject: NDArray) -> NDArray:
    """The ends of the windows. Each new one parts as many visits from the subject's next as it can."""
    pairs = np.flatnonzero((np.diff(subject) == 0) & (time[:-1] > 0))
    parts = (time[pairs, None] <= CUTS) & (time[pairs + 1, None] > CUTS)
    allowed = MOST_DOUBLED * len(np.unique(subject[pairs]))
    cuts = []
    while (counts := parts.sum(axis=0)).max() > allowed:
        best = counts.argmax()
        cuts.append(CUTS[best])
        parts = parts[~parts[:, best]]
    return np.sort(cuts)


def _linked_to_leaving(values: NDArray, leaves: NDArray, window: NDArray) -> NDArray:
    """The columns that go most clearly with leaving. Only such columns can bias a trial by their absence."""
    varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    values = values[:, varying]
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    usual = np.bincount(window, leaves) / np.maximum(np.bincount(window), 1)
    links = (leaves - usual[window]) @ centred / np.linalg.norm(centred, axis=0)
    return varying[np.argsort(-np.abs(links))[:MOST_COLUMNS]]
