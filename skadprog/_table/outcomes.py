"""The tables that a `y` may be: that of `label_onset`, or an outcome as survival libraries give it.

An outcome says, for each visit, what ended follow-up and how much later.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skadprog._arguments import MOST_SHOWN
from skadprog._table.visits import Visits

OUTCOME_FIELDS = ("event", "duration")
BUILD_IT = "skadprog.cohort.label_outcome builds the outcome from a status and an end of follow-up."
DURATION_ROUNDING = 0.25  # of the usual time between visits, by which a duration may be off
SAME_PACE = (0.8, 1.25)  # durations that fall this fast with time have its unit


def onset_columns(y: Any) -> tuple[Any, Any] | None:
    """The `progress` and the `converted` of `y`, unchecked; None if it is not the table of `label_onset`."""
    names = {str(name).lower(): name for name in getattr(y, "columns", [])}
    if {"progress", "converted"} <= names.keys() and not set(OUTCOME_FIELDS) <= names.keys():
        return y[names["progress"]], y[names["converted"]]
    return None


def outcome_columns(y: Any, name: str) -> tuple[Any, Any] | None:
    """The events and the durations of `y`, unchecked; None if `y` is not an outcome."""
    if onset_columns(y) is not None:
        return None
    fields = y.dtype.names if isinstance(y, np.ndarray) else None
    names = list(fields or getattr(y, "columns", []))
    event = [each for each in names if str(each).lower() == "event"]
    duration = [each for each in names if str(each).lower() == "duration"]
    if len(event) == len(duration) == 1:
        return y[event[0]], y[duration[0]]
    if fields and len(fields) == 2 and y.dtype[0].kind == "b":  # scikit-survival goes by position
        return y[fields[0]], y[fields[1]]
    if fields or (len(names) > 1 and (event or duration)):
        raise ValueError(
            f"`{name}` has the columns {names[:MOST_SHOWN]}, but an outcome needs one `event` and one "
            "`duration`. " + BUILD_IT
        )
    return None


def read_outcome(visits: Visits, y: Any, name: str) -> tuple[NDArray, NDArray] | None:
    """The event and the duration of each row, as floats; None if `y` is not an outcome.

    A row that lacks either gets NaN in both, and is not filled in from the subject's other rows. The known
    rows of a subject have one event, and one end up to rounding.
    """
    columns = outcome_columns(y, name)
    if columns is None:
        return None
    event, duration = (visits.floats_per_row(column, name, f" {BUILD_IT}") for column in columns)
    wrong = (event < 0) | (event % 1 > 0)
    if wrong.any():
        row = int(np.argmax(wrong))
        raise ValueError(
            f"The event in `{name}` is {event[row]:g} for {visits.describe(row)}. It must be 0 for censored, "
            "1 for onset, 2 and up for competing events, or NaN if unknown."
        )
    known = ~np.isnan(event + duration)
    rows = visits.order[known[visits.order]]
    within = np.diff(visits.subject[rows]) == 0
    earlier = rows[:-1][within]
    later = rows[1:][within]
    if len(later):
        _check_one_event(visits, event, earlier, later, name)
        _check_one_end(visits, duration, earlier, later, name)
    return np.where(known, event, np.nan), np.where(known, duration, np.nan)


def time_from_onset(visits: Visits, y: Any, name: str) -> NDArray:
    """`y` as each row's time from onset, whether it is that or a table. NaN where no onset was seen."""
    columns = onset_columns(y)
    if columns:
        return visits.floats_per_row(columns[0], name)
    outcome = read_outcome(visits, y, name)
    if outcome is None:
        return visits.floats_per_row(y, name)
    event, duration = outcome
    return np.where(event == 1, -duration, np.nan)


def _check_one_event(visits: Visits, event: NDArray, earlier: NDArray, later: NDArray, name: str) -> None:
    changed = event[earlier] != event[later]
    if changed.any():
        first = earlier[changed][0]
        second = later[changed][0]
        raise ValueError(
            f"The event in `{name}` is {event[second]:g} for {visits.describe(second)}, but {event[first]:g} "
            f"at their visit before. It is what ended follow-up, so a subject has one. {BUILD_IT}"
        )


def _check_one_end(visits: Visits, duration: NDArray, earlier: NDArray, later: NDArray, name: str) -> None:
    passed = visits.time[later] - visits.time[earlier]
    fall = duration[earlier] - duration[later]
    # Durations may be rounded: by a small part of the gap between visits, or to whole units.
    rounded_to_units = not (duration[later] % 1).any() and (passed % 1).any() and fall.any()
    tolerance = DURATION_ROUNDING * np.median(passed)
    if rounded_to_units:
        tolerance = max(tolerance, 1.0)
    moved = np.abs(passed - fall) > tolerance
    if not moved.any():
        return

    pace = fall.sum() / passed.sum()
    slowest, fastest = SAME_PACE
    in_most = moved.mean() > 0.5
    if in_most and not fall.any():
        cause = "It must run from each visit, not from the first."
    elif in_most and pace < 0:
        cause = "It must be the time left from the visit to the end, and negative after onset."
    elif in_most and not slowest < pace < fastest:
        cause = f"It falls by {pace:.3g} per unit of time: give it in the unit of X (with dates, in years)."
    else:
        cause = "A subject's follow-up has one end. Correct the duration, or make it NaN."
    first = earlier[moved][0]
    second = later[moved][0]
    raise ValueError(
        f"The duration in `{name}` is {duration[second]:g} for {visits.describe(second)}, but was "
        f"{duration[first]:g} at their visit {passed[moved][0]:g} earlier. {cause} {BUILD_IT}"
    )
