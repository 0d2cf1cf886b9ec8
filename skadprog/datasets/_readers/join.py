"""Sources that were measured on different days, matched to the visits of one table."""

from datetime import timedelta
from numbers import Real

import numpy as np
import pandas as pd

from skadprog._numerics.tolerances import ROUNDING, SLACK
from skadprog._table.clock import YEAR, horizons
from skadprog._table.keys import KEYS
from skadprog._table.visits import Visits, as_visits
from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, some
from skadprog.datasets._readers.table import loose_id

FILLED = ("age", "sex", "education", "site")
IDS_SHOWN = 3  # of each table, to show their kind


def join_visits(
    visits: pd.DataFrame,
    *sources: pd.DataFrame,
    tolerance: str | timedelta | float = "90 days",
    on: str | None = None,
    direction: str = "nearest",
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add the columns of other visit tables to the nearest visit of the same subject.

    A row of a source goes to its nearest visit only, and a visit takes the closest of those rows, so no
    measurement counts twice. A warning counts the rows of sources that were left out.

    Parameters
    ----------
    visits : DataFrame
        The visit table whose rows are kept.
    *sources : DataFrame
        Visit tables to add. Ids match whatever their type, case and leading zeros.
    tolerance : str, timedelta or float, default="90 days"
        The largest gap. A number is in the unit of time, which is years for dates and the readers' tables.
    on : {"date", "time"}, optional
        Match by the day in the ``date`` column, or by the time in the index. By default, dates where both
        tables have them, and times where neither has. If only one has, the times may count from different
        days, and you must choose ``"time"`` yourself.
    direction : {"nearest", "backward"}, default="nearest"
        With ``"backward"``, a visit takes only what was measured on or before its day.

    Returns
    -------
    joined : DataFrame
        The rows of `visits`, in order. Sources fill gaps in ``age``, ``sex``, ``education`` and ``site``.
        Any other name that is taken gets the source's number, as in ``ICV_1``.
    unmatched : DataFrame
        A row for each visit, and each row of a source, that found no partner: ``source`` (from 1), ``side``
        ("visit" or "source"), ``subject``, ``time`` and ``reason``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.datasets import join_visits
    >>> scores = pd.DataFrame({"subject": "a", "time": [0.0, 1.0], "MMSE": [29, 27]})
    >>> scans = pd.DataFrame({"subject": ["a"], "time": [0.9], "hippocampus": [6.8]})
    >>> joined, unmatched = join_visits(scores, scans)
    >>> joined["hippocampus"].tolist()
    [nan, 6.8]
    >>> unmatched
       source   side subject  time          reason
    0       1  visit       a   0.0  no row matched
    """
    if not sources:
        raise ValueError("Give at least one source to join to `visits`.")
    if on not in (None, "date", "time") or direction not in ("nearest", "backward"):
        raise ValueError('`on` must be None, "date" or "time", and `direction` "nearest" or "backward".')
    if isinstance(tolerance, str) and not any(map(str.isalpha, tolerance)):
        raise ValueError(f'`tolerance` needs a unit, as in "90 days"; got {tolerance!r}.')
    span = tolerance if isinstance(tolerance, Real) else pd.Timedelta(tolerance)
    (reach,) = horizons(span, "tolerance")
    base = _keyed(visits, "`visits`")
    joined = base.data.set_axis(base.index)
    reports = []
    for number, source in enumerate(sources, 1):
        other = _keyed(source, f"Source {number}")
        left, right = _points(base, other, on, number)
        near = _pairs_within(left, right, reach, direction)
        best = near.sort_values(["gap", "at"]).drop_duplicates("row_visit")
        rows = np.full(len(base), -1)
        rows[best["row_visit"].to_numpy(dtype=int)] = best["row"]
        added = other.data.drop(columns="date", errors="ignore").reset_index(drop=True).reindex(rows)
        joined = _add_columns(joined, added.set_axis(joined.index), number)

        for side, table, points, partners, matched, close in [
            ("visit", base, left, right, best["row_visit"], best["row_visit"]),
            ("source", other, right, left, best["row"], near["row"]),
        ]:
            reason = _reasons(side, points, partners, close)
            report = table.index.to_frame(index=False, name=list(KEYS)).assign(reason=reason)
            report = report[~points["row"].isin(matched)].assign(source=number, side=side)
            reports.append(report[["source", "side", *KEYS, "reason"]])
        if len(best) < len(other):
            announce(
                f"{len(other) - len(best)} of the {len(other)} rows of source {number} matched no visit and "
                "were left out. The second result lists them."
            )
    with_rows = [report for report in reports if len(report)]
    return joined, pd.concat(with_rows or reports[:1], ignore_index=True)


def _pairs_within(visits: pd.DataFrame, source: pd.DataFrame, reach: float, direction: str) -> pd.DataFrame:
    """Each `row` of the source with its nearest `row_visit`, and the `gap`, if that is within `reach`."""
    pairs = pd.merge_asof(
        source.dropna().sort_values("at"),
        visits.dropna().sort_values(["at", "row"]).assign(due=lambda points: points["at"]),
        on="at",
        by="id",
        suffixes=("", "_visit"),
        direction="nearest" if direction == "nearest" else "forward",
    )
    pairs["gap"] = (pairs["at"] - pairs["due"]).abs()
    return pairs[pairs["gap"] <= reach * (1 + SLACK) + ROUNDING]  # a gap of exactly the tolerance is in


def _reasons(side: str, points: pd.DataFrame, partners: pd.DataFrame, close: pd.Series) -> np.ndarray:
    """For each row, why it would have no match. The `close` rows have a partner within the tolerance."""
    cases = {
        "subject not in the other table": ~points["id"].isin(partners["id"]),
        "no date": points["at"].isna(),
        "another row is closer": points["row"].isin(close),
    }
    otherwise = "no row matched" if side == "visit" else "no visit within tolerance"
    return np.select(list(cases.values()), list(cases), otherwise)


def _keyed(table: pd.DataFrame, name: str) -> Visits:
    visits = as_visits(table)
    if visits.keys is None:
        raise ValueError(f"{name} needs a (subject, time) index, or the columns 'subject' and 'time'.")
    return visits


def _dates(visits: Visits) -> pd.Series | None:
    times = pd.Series(visits.index.get_level_values(1))
    for column in (times, visits.data.get("date")):
        if column is not None and pd.api.types.infer_dtype(column) in ("datetime64", "datetime", "date"):
            return pd.Series(pd.to_datetime(column.tolist(), utc=True).normalize())
    if "date" in visits.data:
        raise ValueError("Column 'date' does not hold dates. Convert it with pandas.to_datetime.")
    return None


def _points(base: Visits, other: Visits, on: str | None, number: int) -> list[pd.DataFrame]:
    """For both tables, each row's subject and its place on a clock that they share."""
    clocks = [base.time, other.time]
    if on != "time":
        first = _dates(base)
        second = _dates(other)
        if first is not None and second is not None:
            clocks = [((dates - pd.Timestamp(0, tz="UTC")) / YEAR).to_numpy() for dates in (first, second)]
        elif on == "date" or first is not None or second is not None:
            raise ValueError(
                f"`visits` and source {number} do not both have dates. Give them a 'date' column, or pass "
                'on="time" if each subject\'s times count from the same day in both.'
            )
    ids = _shared_ids(base, other, number)
    return [
        pd.DataFrame({"id": subjects, "at": clock, "row": np.arange(len(clock))})
        for subjects, clock in zip(ids, clocks, strict=True)
    ]


def _shared_ids(base: Visits, other: Visits, number: int) -> list[np.ndarray]:
    """For both tables, a code for each row's subject. Ids match loosely, unless that merges two people."""
    typed = [table.index.get_level_values(0)[table.first].astype(object) for table in (base, other)]
    ids = [subjects.map(loose_id) for subjects in typed]
    if any(subjects.has_duplicates for subjects in ids):
        ids = [subjects.map(str) for subjects in typed]
    base_ids, other_ids = ids
    codes, _ = pd.factorize(base_ids.append(other_ids))
    base_codes, other_codes = np.split(codes, [len(base_ids)])
    if not np.isin(base_codes, other_codes).any():
        raise ValueError(
            f"`visits` ({some(base_ids[:IDS_SHOWN])}) and source {number} ({some(other_ids[:IDS_SHOWN])}) "
            "have no subject in common. Use the same kind of id in both."
        )
    return [base_codes[base.subject], other_codes[other.subject]]


def _add_columns(joined: pd.DataFrame, added: pd.DataFrame, number: int) -> pd.DataFrame:
    filled = [name for name in FILLED if name in joined and name in added]
    joined = joined.copy()
    for name in filled:
        joined[name] = cells.filled(joined[name].astype(object), added[name].astype(object)).infer_objects()
    added = added.drop(columns=filled)
    added = added.rename(columns={name: f"{name}_{number}" for name in added if name in joined})
    return pd.concat([joined, added], axis=1, verify_integrity=True)
