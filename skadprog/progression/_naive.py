"""The forecast that any model has to beat."""

from typing import Any

import numpy as np
import pandas as pd

from skadprog._numerics.history import History
from skadprog._numerics.records import Records
from skadprog._table.drift import Drift
from skadprog._table.future import read_future
from skadprog._table.grades import grades_of, measured
from skadprog._table.units import Sizes
from skadprog._table.visits import as_visits


def naive_forecast(X: Any, at: Any, cohort: Any) -> pd.DataFrame:
    """Continue each subject's markers at the cohort's average pace (Schmidt-Richberg et al. 2016).

    A line with the cohort's slope is laid through the mean of the subject's values up to the time in
    question. It knows no floor or ceiling, and gives NaN for a marker that the subject has not had by then.

    Parameters
    ----------
    X : visit table
        The visits so far. Every column is a marker.
    at : (subject, time) index, or horizons
        The times to forecast, or spans of time after each subject's last visit.
    cohort : visit table
        Other patients, with the same markers and unit of time. A marker's slope is their total change
        between visits over the total time between those visits.

    Returns
    -------
    forecast : DataFrame
        Indexed by (subject, time), with a column for each marker. Grades are on the scale of their
        positions, from 0, as in `forecast_mean`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.progression import naive_forecast
    >>> others = pd.DataFrame({"subject": 1, "time": [0, 2], "MMSE": [28, 24]})
    >>> patient = pd.DataFrame({"subject": 2, "time": [0, 1], "MMSE": [25, 25]})
    >>> naive_forecast(patient, [1], others)["MMSE"].tolist()
    [22.0]
    """
    visits = as_visits(X)
    others = as_visits(cohort)
    visits.check_length()
    markers = visits.columns
    absent = [name for name in markers if name not in others.columns]
    if absent:
        raise ValueError(f"`cohort` lacks the columns {absent} of X. Add them, or drop them from X.")
    found = {name: grades_of(others.data[name]) for name in markers}
    grades = {name: labels for name, labels in found.items() if labels}
    own = measured(visits, markers, grades)
    values = measured(others, markers, grades)[others.order]
    Sizes.learn(values).check(own, visits.subject, markers, covariates=False)
    Drift.learn(others, []).check_unit(visits)

    # Of each marker, over everyone: the change from first to last value, and the time between them.
    times = np.where(np.isnan(values), np.nan, others.time[others.order, None])
    by_subject = pd.DataFrame(np.hstack([values, times])).groupby(others.subject[others.order])
    totals = (by_subject.last() - by_subject.first()).sum().to_numpy()
    change, elapsed = np.split(totals, 2)
    if not elapsed.all():
        raise ValueError(
            f"Nobody in `cohort` had {markers[np.argmin(elapsed)]!r} measured twice, so it has no slope. "
            "Give a cohort with repeated visits, or drop the column from X."
        )
    slope = change / elapsed

    rows = visits.order
    records = Records(own[rows], np.empty((len(rows), 0)), visits.time[rows], visits.counts)
    future = read_future(visits, at)
    origin = records.latest(future.subject, future.time)
    at_time_0 = records.values - np.outer(records.time, slope)
    level = History.of(records, at_time_0, timescale=1.0).mean
    return pd.DataFrame(level[origin] + np.outer(future.time, slope), future.index, markers)
