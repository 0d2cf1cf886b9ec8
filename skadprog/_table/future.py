"""The argument `at`: which subjects a forecast is for, and at which times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.clock import as_clock, as_number, check_count_of_times, is_date, utc, years_later
from skadprog._table.keys import KEYS, subject_hint
from skadprog._table.visits import Visits


@dataclass(frozen=True)
class Future:
    """The points that `at` asks about. Each field has one entry per point."""

    subject: NDArray  # coded as in the visits
    time: NDArray  # on the visits' clock
    index: pd.MultiIndex  # (subject, time) as the user names them

    def describe(self, point: int) -> str:
        """Name a point for an error message."""
        return "subject {} at {}".format(*self.index[point])


def read_future(visits: Visits, at: Any) -> Future:
    """`at` is a (subject, time) index, a table that has one, or horizons after each subject's last visit."""
    if isinstance(at, pd.DataFrame):
        if not isinstance(at.index, pd.MultiIndex):
            raise ValueError("As a table, `at` must be indexed by (subject, time). Use `set_index`.")
        at = at.index
    keys = visits.keys
    if keys is None:
        keys = pd.MultiIndex.from_arrays([np.arange(len(visits)), visits.time], names=KEYS)
    subject_names = keys.get_level_values(0)[visits.last]
    clock = as_clock(keys.get_level_values(1))
    if isinstance(at, pd.MultiIndex):
        return _at_times(visits, subject_names, clock, at)

    horizons = visits.spans(at, "at")
    subject = np.repeat(np.arange(visits.n_subjects), len(horizons))
    ahead = np.tile(horizons, visits.n_subjects)
    last_visit = visits.last[subject]
    time = visits.time[last_visit] + ahead
    when = time if clock.dtype.kind in "iuf" else years_later(clock[last_visit], ahead)
    index = pd.MultiIndex.from_arrays([subject_names[subject], when], names=keys.names)
    return Future(subject, time, index)


def _at_times(visits: Visits, subject_names: pd.Index, clock: pd.Index, at: pd.MultiIndex) -> Future:
    if at.nlevels != 2:
        raise ValueError(f"`at` has {at.nlevels} levels. It needs two: subject and time.")
    subject = subject_names.get_indexer(at.get_level_values(0))
    if (subject < 0).any():
        unknown = at[np.argmin(subject)][0]
        hint = subject_hint(unknown, subject_names)
        raise ValueError(f"`at` names subject {unknown}, who has no visit in X. {hint}")
    check_count_of_times(np.bincount(subject), subject_names, "times in `at`", "Ask for fewer.")

    when = as_clock(at.get_level_values(1))
    if is_date(when) != is_date(clock):
        raise ValueError("The times in `at` and in X must both be dates, or both be numbers.")
    first_visit = visits.first[subject]
    time = as_number(utc(when) - utc(clock)[first_visit] if is_date(when) else when)
    if not np.isfinite(time).all():
        raise ValueError("`at` has a missing or infinite time. Drop that entry.")

    future = Future(subject, time, at)
    early = time < visits.time[first_visit]
    if early.any():
        raise ValueError(f"`at` asks for {future.describe(early.argmax())}, before their first visit in X.")
    return future
