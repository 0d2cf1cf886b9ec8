"""The disease's own time. It runs faster or slower than the calendar once a covariate has changed.

    reading_j = Σ exp(γ · (x_k − x_1)) · (t_k − t_(k−1))   over the visits k ≤ j
    progress  = start + rate · reading

γ is the covariates' effect on the log rate, as in the prior. So `rate` is the rate at the first visit.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import MOST_LOG_SPEED
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records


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
        """Per row. They are exactly the times where nothing has changed."""
        if self.is_calendar:
            return self.records.time.astype(float)
        return self.records.time + self.summed(self.speeds - 1)

    @cached_property
    def is_calendar(self) -> bool:
        return not self.effects.any() or bool((self.speeds == 1).all())

    def summed(self, values: NDArray) -> NDArray:
        """Each row's integral since the first visit, of `values` that hold since the visit before."""
        records = self.records
        gaps = np.where(records.time > 0, np.diff(records.time, prepend=0), 0)
        total = np.cumsum(values * gaps)
        return total - total[records.first[records.subject]]

    def at(self, times: NDArray, rows: NDArray | None = None) -> NDArray:
        """The readings at calendar `times` (rows, ...), as far as each of the `rows` knows."""
        if self.is_calendar:
            return times
        span = self._spans(self.records, times, rows)
        return self.readings[span] + (times - self.records.time[span]) * self.speeds[span]

    def when(self, readings: NDArray) -> NDArray:
        """The calendar times of these `readings` (rows, ...), for all rows."""
        if self.is_calendar:
            return readings
        span = self._spans(replace(self.records, time=self.readings), readings, None)
        return self.records.time[span] + (readings - self.readings[span]) / self.speeds[span]

    def ahead(self, queries: Queries) -> NDArray:
        """How far the clock runs from each query's origin to the query.

        A query's covariates hold since the query before it that has the same origin.
        """
        if queries.target is not None:
            return self.readings[queries.target] - self.readings[queries.origin]
        if not self.effects.any():
            return queries.ahead
        order = np.lexsort((queries.ahead, queries.origin))
        origin = queries.origin[order]
        ahead = queries.ahead[order]
        first = np.searchsorted(origin, origin)  # of the queries with the same origin
        is_first = first == np.arange(len(first))
        steps = np.where(is_first, ahead, np.diff(ahead, prepend=0))

        gained = steps * (self._speeds(origin, queries.x[order]) - 1)  # over the calendar
        total = np.cumsum(gained)
        before_origin = (total - gained)[first]
        return (ahead + total - before_origin)[np.argsort(order)]

    def of_onsets(self, onsets: Onsets) -> tuple[Onsets, NDArray]:
        """The onsets in readings; and the speed at each seen one, by which its density is multiplied."""
        if self.is_calendar:
            return onsets, np.ones(len(onsets.time))
        last = self.records.last
        in_readings = replace(
            onsets,
            time=self.at(onsets.time, last),
            after=self.at(onsets.after, last),
            by=self.at(onsets.by, last),
            followed=self.at(onsets.followed, last),
        )
        speeds = self.speeds[self._spans(self.records, onsets.time, last)]
        return in_readings, np.where(onsets.seen, speeds, 1)

    def _speeds(self, rows: NDArray, x: NDArray) -> NDArray:
        """With the covariates `x`, for the subjects of these rows."""
        if not self.effects.any():
            return np.ones(len(rows))
        records = self.records
        at_entry = records.x[records.first[records.subject[rows]]]
        log_speeds = (x - at_entry) @ self.effects
        return np.exp(log_speeds.clip(-MOST_LOG_SPEED, MOST_LOG_SPEED))

    @staticmethod
    def _spans(records: Records, times: NDArray, rows: NDArray | None) -> NDArray:
        """The row whose covariates hold at each time: the next visit, but none later than `rows`."""
        if rows is None:
            rows = np.arange(len(records.time))
        rows = np.expand_dims(rows, tuple(range(1, times.ndim)))
        subjects = records.subject[rows]
        following = records.latest(subjects, np.nan_to_num(times)) + 1
        return following.clip(records.first[subjects], rows)
