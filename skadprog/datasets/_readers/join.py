"""Sources that were measured on different days, matched to the visits of one table."""

from datetime import timedelta
from numbers import Real

import numpy as np
import pandas as pd

from skadprog._table.clock import YEAR, horizons
from skadprog._table.keys import KEYS
from skadprog._table.visits import Visits, as_visits
from skadprog.datasets._readers.cells import announce, some
from skadprog.datasets._readers.table import loose_id

FILLED = ("age", "sex", "education", "site")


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
    reach = horizons(tolerance if isinstance(tolerance, Real) else pd.Timedelta(tolerance), "tolerance")[0]
    base = _keyed(visits, "`visits`")
    joined = base.data.set_axis(base.index)
    reports = []
    for number, source in enumerate(sources, 1):
        other = _keyed(source, f"Source {number}")
        left, right = _points(base, other, on, number)
        pairs = pd.merge_asof(
            right.dropna().sort_values("at"),
            left.dropna().sort_values(["at", "row"]).assign(due=lambda points: points["at"]),
            on="at",
            by="id",
            suffixes=("", "_visit"),
            direction="nearest" if direction == "nearest" else "forward",
        )
        pairs["gap"] = (pairs["at"] - pairs["due"]).abs()
        near = pairs[pairs["gap"] <= reach + 1e-9 * (reach + 1e-3)]  # a gap of exactly the tolerance is in
        best = near.sort_values(["gap", "at"]).drop_duplicates("row_visit")
        rows = np.full(len(base), -1)
        rows[best["row_visit"].to_numpy(dtype=int)] = best["row"]
        added = other.data.drop(columns="date", errors="ignore").reset_index(drop=True).reindex(rows)
        joined = _add_columns(joined, added.set_axis(joined.index), number)

        for side, table, points, partners, matched, close in [
            ("visit", base, left, right, best["row_visit"], best["row_visit"]),
            ("source", other, right, left, best["row"], near["row"]),
        ]:
            reason = np.select(
                [~points["id"].isin(partners["id"]), points["at"].isna(), points["row"].isin(close)],
                ["subject not in the other table", "no date", "another row is closer"],
                "no row matched" if side == "visit" else "no visit within tolerance",
            )
            report = table.index.to_frame(index=False, name=list(KEYS)).assign(reason=reason)
            report = report[~points["row"].isin(matched)].assign(source=number, side=side)
            reports.append(report[["source", "side", *KEYS, "reason"]])
        if len(best) < len(other):
            announce(
                f"{len(other) - len(best)} of the {len(other)} rows of source {number} matched no visit and "
                "were left out. The second result lists them."
            )
    return joined, pd.concat([report for report in reports if len(report)] or reports[:1], ignore_index=True)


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
    ids = [table.index.get_level_values(0).astype(object) for table in (base, other)]
    loose = [subjects.map(loose_id) for subjects in ids]
    distinct = all(a.nunique() == b.nunique() for a, b in zip(ids, loose, strict=True))
    ids = loose if distinct else [subjects.map(str) for subjects in ids]
    if not ids[0].isin(ids[1]).any():
        raise ValueError(
            f"`visits` ({some(ids[0].unique()[:3])}) and source {number} ({some(ids[1].unique()[:3])}) "
            "have no subject in common. Use the same kind of id in both."
        )
    return [
        pd.DataFrame({"id": subjects, "at": clock, "row": np.arange(len(clock))})
        for subjects, clock in zip(ids, clocks, strict=True)
    ]


def _add_columns(joined: pd.DataFrame, added: pd.DataFrame, number: int) -> pd.DataFrame:
    filled = [name for name in FILLED if name in joined and name in added]
    joined = joined.copy()
    for name in filled:
        own = joined[name].astype(object)
        joined[name] = own.where(own.notna(), added[name].astype(object)).infer_objects()
    added = added.drop(columns=filled).rename(
        columns=lambda name: f"{name}_{number}" if name in joined else name
    )
    return pd.concat([joined, added], axis=1, verify_integrity=True)
