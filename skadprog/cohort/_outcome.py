"""From a subject's status and end of follow-up to an outcome at each visit."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._arguments import MOST_SHOWN
from skadprog._numerics.tolerances import ROUNDING
from skadprog._table.clock import as_clock, as_number, is_date, utc
from skadprog._table.units import MANY_SUBJECTS
from skadprog._table.visits import Visits, as_visits

CLOCK_TOLERANCE = 0.2  # the share of the time passed by which the clock in `on` may be off
FAR_BEYOND = 100  # times the longest follow-up: an end that lies so far ahead is in a smaller unit
WELL_BEFORE = 0.5  # of a subject's follow-up: an end that lies so far back is in a larger one


def label_outcome(
    visits: Any,
    event: Hashable | list = "status",
    end: Hashable | list = "futime",
    on: Hashable = "time",
    *,
    onset: Any = None,
    competing: Any = None,
    censored: Any = None,
) -> pd.DataFrame:
    """Give each visit the event that ended its subject's follow-up, and the time left until then.

    Parameters
    ----------
    visits : visit table
        It may also have one row per person, and then needs no keys.
    event, end : str or list of str, default="status" and "futime"
        The columns that say how and when follow-up ended. Each holds one value per subject: on all of their
        rows, or on some with gaps in the others. Lists name a flag (0 or 1) and a time for each event, onset
        first. The earliest event that happened counts, and a tie goes to the first listed. A subject with
        none is censored at the earliest of their times.
    on : str, default="time"
        The clock that `end` is read on. "time" is that of the visits: a number in their unit, or a date if
        they have dates. Otherwise name a column, such as the age at each visit or the date of entry; the
        visits' times must then be years or dates.
    onset : label or list of labels, default=None
        The status that means onset. By default the status is the event already: 0 or False for censored,
        1 or True for onset, 2 and up for competing events. It is an error if nobody has this status.
    competing : label or list, default=None
        With `onset`, the statuses that rule it out, such as death. They become the events 2, 3 and so on.
        Labels in an inner list make one event. It is an error if nobody has any of them.
    censored : label or list of labels, default=None
        With `onset`, the statuses that mean no event. It can be left out where only one status remains.

    Returns
    -------
    outcome : DataFrame with the index of `visits`
        ``event`` is 0 for censored, 1 for onset, and 2 and up for competing events. ``duration`` runs from
        the visit to the end (in years where times are dates), and is negative after it. Both are NaN for a
        subject who lacks a status or an end.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.cohort import label_outcome
    >>> visits = pd.DataFrame({"subject": [1, 1, 2, 3], "time": [0, 2, 0, 0], "futime": [5, 5, 3, 8]})
    >>> visits["status"] = ["dementia", "dementia", "died", "well"]
    >>> label_outcome(visits, onset="dementia", competing="died")
       event  duration
    0    1.0       5.0
    1    1.0       3.0
    2    2.0       3.0
    3    0.0       8.0
    """
    table = as_visits(visits)
    statuses = _per_subject_columns(table, event, "event")
    end_columns = _per_subject_columns(table, end, "end")
    if not 0 < len(statuses) == len(end_columns):
        raise ValueError(f"`event` is {event!r}, and `end` is {end!r}. Give one time for each event.")
    if len(statuses) == 1:
        events = [_event_codes(table, statuses[0], onset, competing, censored)]
    elif onset is None and competing is None and censored is None:
        events = [code * _flag(table, status) for code, status in enumerate(statuses, 1)]
    else:
        raise ValueError(
            "With a flag for each event, leave out `onset`, `competing` and `censored`. List onset first."
        )

    on_visits = isinstance(on, str) and on.lower() == "time"
    clock = _visit_times(table) if on_visits else table.data[table.find([on], "on")[0]]
    now, kind = _readings(table, clock)
    ends = [_end_times(table, column, kind, on) for column in end_columns]
    if not on_visits:
        _check_keeps_time(table, now, on)
    for codes, then, column in zip(events, ends, end_columns, strict=True):
        _check_unit(table, codes, _time_left(table, now, then), column.name)

    codes, then = _first_event(np.array(events), np.array(ends))
    outcome = np.column_stack([codes, _time_left(table, now, then)])
    outcome[np.isnan(outcome).any(axis=1)] = np.nan
    return table.table(outcome, ["event", "duration"])


def _first_event(events: NDArray, ends: NDArray) -> tuple[NDArray, NDArray]:
    """From (events, rows), each row's earliest event and its time; with none, the earliest end."""
    earliest = np.lexsort((ends, events == 0), axis=0)[0]
    rows = np.arange(events.shape[1])
    unknown = np.isnan(events + ends).any(axis=0)
    return np.where(unknown, np.nan, events[earliest, rows]), ends[earliest, rows]


def _time_left(table: Visits, now: NDArray, then: NDArray) -> NDArray:
    # The clock may have gaps or be rounded, so one visit per subject reads it: the nearest to the end.
    nearest_first = np.lexsort((table.time, np.abs(then - now), table.subject))
    subject_starts = table.counts.cumsum() - table.counts
    anchor = nearest_first[subject_starts][table.subject]
    return (then - now)[anchor] + (table.time[anchor] - table.time)


def _end_times(table: Visits, last: pd.Series, kind: str, on: Hashable) -> NDArray:
    then, end_kind = _readings(table, last)
    if kind != end_kind and not np.isnan(then).all():
        raise ValueError(
            f"Column {last.name!r} holds {end_kind}, but {on!r} holds {kind}. Convert it, or let `on` name "
            "the column that it can be compared with."
        )
    return then


def _flag(table: Visits, status: pd.Series) -> NDArray:
    labels = status.dropna().unique().tolist()
    if not set(labels) <= {0, 1}:
        raise ValueError(
            f"Column {status.name!r} holds {labels[:MOST_SHOWN]}. Make it 1 where the event happened, else 0."
        )
    return _event_codes(table, status, None, None, None)


def _per_subject_columns(table: Visits, names: Hashable | list, argument: str) -> list[pd.Series]:
    listed = names if isinstance(names, list) else [names]
    return [_per_subject(table, name, argument) for name in listed]


def _per_subject(table: Visits, name: Hashable, argument: str) -> pd.Series:
    """The column, with each subject's one value on all of their rows."""
    column = table.data[table.find([name], argument)[0]]
    codes, _ = pd.factorize(column)
    source = table.first.copy()  # for a subject with no value, a row that is a gap
    source[table.subject[codes >= 0]] = np.flatnonzero(codes >= 0)
    source = source[table.subject]
    differs = (codes >= 0) & (codes != codes[source])
    if pd.api.types.is_float_dtype(column):  # such as a time plus a duration, with its rounding errors
        values = column.to_numpy(float, na_value=np.nan)
        rounding = ROUNDING * np.abs(table.time).max()
        differs &= ~np.isclose(values, values[source], rtol=ROUNDING, atol=rounding)
    if differs.any():
        row = int(np.argmax(differs))
        raise ValueError(
            f"Column {column.name!r} is {column.iloc[row]} for {table.describe(row)}, but "
            f"{column.iloc[source[row]]} at another of their visits. Give one value per subject. If death "
            "is a state on a last row, give each subject a flag for it and their last time, and drop the "
            "rows of death: docs/stages.md shows how. For a diagnosis at each visit, use label_onset."
        )
    return column.iloc[source]


def _event_codes(table: Visits, status: pd.Series, onset: Any, competing: Any, censored: Any) -> NDArray:
    rows, found = pd.factorize(status)
    labels = found.tolist()
    if onset is None:
        if competing is not None or censored is not None:
            raise ValueError("`competing` and `censored` need `onset`. Say which status means onset.")
        meaning = {x: int(x) for x in labels if isinstance(x, int | float) and x >= 0 and x % 1 == 0}
    else:
        meaning = _named_codes(status.name, labels, onset, competing, censored)
    others = [label for label in labels if label not in meaning]
    other_is_censored = onset is not None and censored is None and len(others) == 1
    if others and not other_is_censored:
        row = int(np.argmax(rows == labels.index(others[0])))
        raise ValueError(
            f"Column {status.name!r} holds {others[:MOST_SHOWN]}, as for {table.describe(row)}. Say what "
            "each means with `onset`, `competing` and `censored`, or make it NaN if it is unknown."
        )
    codes = [meaning.get(label, 0) for label in labels]
    return np.array([*codes, np.nan], dtype=float)[rows]  # a gap has the position -1


def _named_codes(column: Hashable, labels: list, onset: Any, competing: Any, censored: Any) -> dict[Any, int]:
    """The code of each status that the arguments name. `labels` are those that the column holds."""
    events = [_listed(each) for each in (censored, onset, *_listed(competing))]
    meaning = {label: code for code, each in enumerate(events) for label in each}
    if len(meaning) < sum(map(len, events)):
        raise ValueError("A status stands twice among `onset`, `competing` and `censored`. Give it once.")
    for name, given, wanted in (("onset", onset, events[1:2]), ("competing", competing, events[2:])):
        if wanted and not any(label in labels for each in wanted for label in each):
            raise ValueError(
                f"`{name}` is {given!r}, but column {column!r} holds only {labels[:MOST_SHOWN]}. Name one "
                "of those. If each event has its own columns, give `event` and `end` as lists."
            )
    return meaning


def _listed(labels: Any) -> list:
    if labels is None:
        return []
    return list(labels) if pd.api.types.is_list_like(labels) else [labels]


def _visit_times(table: Visits) -> pd.Series:
    return pd.Series(table.time if table.keys is None else table.keys.get_level_values(1), name="time")


def _readings(table: Visits, column: pd.Series) -> tuple[NDArray, str]:
    """A column of times as floats with gaps, and its kind. Dates and durations become years."""
    known = column.notna().to_numpy()
    values = np.full(len(column), np.nan)
    if not known.any():
        return values, "no value"
    try:
        clock = as_clock(pd.Index(column[known]))
    except ValueError:
        raise ValueError(
            f"Column {column.name!r} must hold numbers or dates, but holds text. Convert it with "
            "pandas.to_numeric or pandas.to_datetime."
        ) from None
    if is_date(clock):
        kind = "dates"
        values[known] = as_number(utc(clock) - np.datetime64(0, "us"))
    else:
        kind = "durations" if clock.dtype.kind == "m" else "numbers"
        values[known] = as_number(clock)
    return table.floats_per_row(values, str(column.name)), kind


def _check_keeps_time(table: Visits, clock: NDArray, name: Hashable) -> None:
    rows = table.order[~np.isnan(clock[table.order])]
    readings = pd.DataFrame({"clock": clock[rows], "time": table.time[rows]})
    by_subject = readings.groupby(table.subject[rows])
    spans = (by_subject.last() - by_subject.first())[by_subject.size() > 1]
    moved, passed = spans.mean()
    if abs(moved - passed) > max(1, CLOCK_TOLERANCE * passed):  # ages in whole years are off by up to 1
        raise ValueError(
            f"Column {name!r} moves by {moved:.3g} over a subject's visits, while time moves by "
            f"{passed:.3g}. It must be read at each visit, not at entry, and time must be years or dates."
        )


def _check_unit(table: Visits, event: NDArray, duration: NDArray, name: Hashable) -> None:
    """An end in another unit lies far beyond all visits, or before those of people who had no event."""
    has_outcome = ~np.isnan(event + duration)[table.last]
    last = table.last[(table.counts > 1) & has_outcome]
    left = duration[last]
    followed = table.elapsed[last]
    free = event[last] == 0
    beyond = len(last) >= MANY_SUBJECTS and np.median(left) > FAR_BEYOND * followed.max()
    before = free.sum() >= MANY_SUBJECTS and np.median(left[free] / followed[free]) < -WELL_BEFORE
    if beyond or before:
        raise ValueError(
            f"Column {name!r} puts the end of follow-up {'far beyond' if beyond else 'well before'} most "
            "subjects' last visits. Give it in the unit of the clock that `on` names. If read_visits "
            f"converted the times, let it convert this column too, with end={name!r}."
        )
