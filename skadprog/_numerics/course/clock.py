"""The disease's own time. It runs faster or slower than the calendar once a covariate has changed.

    reading_j = Σ exp(γ · (x_k − x_1)) · (t_k − t_(k−1))   over the visits k ≤ j
    progress  = start + rate · reading

γ is the covariates' effect on the log rate, as in the prior. So `rate` is the rate at the first visit.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records

MOST_EFFECT = 3.0  # on the log speed, so that a slip in a covariate cannot run a whole course in a day


@dataclass(frozen=True)
class Clock:
    records: Records
    effects: NDArray  # γ; 0 for a covariate that moves with the calendar, such as age

    @cached_property
    def speeds(self) -> NDArray:
        """Per row: since the visit before, and from there on unless the covariates change again."""
        return self._speeds(np.arange(len(self.records.time)), self.records.x)

    @cached_property
    def readings(self) -> NDArray:
        return self.records.time + self.summed(self.speeds - 1)

    @cached_property
    def is_calendar(self) -> bool:
        return bool((self.speeds == 1).all())

    def summed(self, values: NDArray) -> NDArray:
        """Each row's integral since the first visit, of `values` that hold since the visit before."""
        records = self.records
        total = np.cumsum(values * np.diff(records.time, prepend=0) * (records.time > 0))
        return total - total[records.first[records.subject]]

    def at(self, times: NDArray, rows: NDArray | None = None) -> NDArray:
        """The readings at calendar `times` (rows, ...), as far as each of the `rows` knows."""
        if self.is_calendar:
            return times
        span = self._spans(self.records, times, rows)
        return self.readings[span] + (times - self.records.time[span]) * self.speeds[span]

    def when(self, readings: NDArray) -> NDArray:
        """The inverse, for all rows."""
        if self.is_calendar:
            return readings
        span = self._spans(replace(self.records, time=self.readings), readings, None)
        return self.records.time[span] + (readings - self.readings[span]) / self.speeds[span]

    def ahead(self, queries: Queries) -> NDArray:
        """How far it runs on to each query. A query's covariates hold since the last with its origin."""
        if queries.target is not None:
            return self.readings[queries.target] - self.readings[queries.origin]
        order = np.lexsort((queries.ahead, queries.origin))
        origin, ahead = queries.origin[order], queries.ahead[order]
        first = np.searchsorted(origin, origin)
        steps = np.where(first == np.arange(len(first)), ahead, np.diff(ahead, prepend=0))
        gained = steps * (self._speeds(origin, queries.x[order]) - 1)
        total = np.cumsum(gained)
        return (ahead + total - (total - gained)[first])[np.argsort(order)]

    def of_onsets(self, onsets: Onsets) -> tuple[Onsets, NDArray]:
        """The same in readings; and the speed at each seen onset, by which its density is multiplied."""
        last = self.records.last
        names = "time", "after", "by", "followed"
        speeds = self.speeds[self._spans(self.records, onsets.time, last)]
        moved = replace(onsets, **{name: self.at(getattr(onsets, name), last) for name in names})
        return moved, np.where(onsets.seen, speeds, 1)

    def _speeds(self, rows: NDArray, x: NDArray) -> NDArray:
        entry = self.records.x[self.records.first[self.records.subject[rows]]]
        return np.exp(((x - entry) @ self.effects).clip(-MOST_EFFECT, MOST_EFFECT))

    @staticmethod
    def _spans(records: Records, times: NDArray, rows: NDArray | None) -> NDArray:
        """The row whose covariates hold at each time."""
        rows = np.arange(len(records.time)) if rows is None else rows
        rows = rows.reshape(-1, *[1] * (times.ndim - 1))
        subjects = records.subject[rows]
        following = records.latest(subjects, np.nan_to_num(times)) + 1
        return following.clip(records.first[subjects], rows)
