"""The time of a visit, from dates, numbers or labels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skadprog._table.clock import YEAR
from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import key
from skadprog.datasets._readers.dates import read_dates
from skadprog.datasets._readers.layout import Options

DAYS_PER_YEAR = YEAR / pd.Timedelta(days=1)
PER_YEAR = {"year": 1.0, "month": 12.0, "week": DAYS_PER_YEAR / 7, "day": DAYS_PER_YEAR}
UNITS = {unit[0]: unit for unit in PER_YEAR}
BASELINE = ("bl", "baseline", "sc", "scmri")
_UNIT = r"(y|yrs?|years?|m|mos?|mths?|months?|w|wks?|weeks?|d|days?)"
_COUNT = r"(\d+(?:\.\d+)?)"
LABEL = re.compile(f"{_UNIT}{_COUNT}|{_COUNT}{_UNIT}")
DATES_AS_NUMBERS = (1800_00_00, 2200_00_00)  # written as YYYYMMDD


def unit_in(name: Any) -> str | None:
    """The unit of time that a name such as `Years_bl` or `delay (days)` gives."""
    found = re.findall(r"year|yrs?\b|month|week|(?<!birth)day", str(name).lower())
    units = {UNITS[word[0]] for word in found}
    return units.pop() if len(units) == 1 else None


def read_label(label: Any) -> tuple[str, float] | None:
    """The unit, as typed, and the count in a label such as `m06`, `ses-M012` or `2 years`."""
    label = re.sub(r"^ses-|[ _]", "", str(label).lower())
    if label in BASELINE:
        return "year", 0.0
    match = LABEL.fullmatch(label)
    if match is None:
        return None
    unit = match[1] or match[4]
    count = match[2] or match[3]
    return unit, float(count)


def label_years(labels: Iterable, unit: str | None = None) -> dict[Any, float]:
    """The times of those labels that give one.

    W1, W2, W3 may be waves, and M1, M2 measurements. So a letter is a unit only if `unit` says so, or if its
    numbers cannot be counting visits.
    """
    read = {}
    for label in labels:
        parts = read_label(label)
        if parts:
            read[label] = parts
    unit_letters = {unit[0]} if unit else set()
    if _are_months({count for word, count in read.values() if word == "m"}):
        unit_letters.add("m")
    if _are_days({count for word, count in read.values() if word == "d"}):
        unit_letters.add("d")
    return {
        label: count / PER_YEAR[UNITS[word[0]]]
        for label, (word, count) in read.items()
        if len(word) > 1 or word in unit_letters
    }


def _are_months(counts: set[float]) -> bool:
    """They are whole quarters; or they reach a year, and twice as far as a count of the visits would."""
    return all(count % 3 == 0 for count in counts) or max(counts) >= max(12, 2 * len(counts))


def _are_days(counts: set[float]) -> bool:
    """They reach four weeks, and three times as far as a count of the visits would."""
    return max(counts, default=0) >= max(28, 3 * len(counts))


def labelled_years(column: pd.Series, unit: str | None = None) -> pd.Series:
    """NaN for a label that gives no time."""
    return column.astype(object).map(label_years(column.dropna().unique(), unit)).astype(float)


def elapsed(subject: pd.Series, time: pd.Series) -> pd.Series:
    """Time since each subject's first visit. Dates give years."""
    since = time - time.groupby(subject).transform("min")
    return since / YEAR if since.dtype.kind == "m" else since


def set_by(subject: pd.Series, years: pd.Series, other: pd.Series) -> pd.Series:
    """`years`, moved to agree with another clock at each subject's first visit that has both."""
    order = np.argsort(years.to_numpy(), kind="stable")
    offsets = (other - years).iloc[order].groupby(subject.to_numpy()[order]).first()
    return years + subject.map(offsets).astype(float)


def on_schedule(subject: pd.Series, planned: pd.Series, actual: pd.Series) -> pd.Series:
    """The planned times, and times for the other visits that keep the order of the `actual` clock.

    A visit off the schedule counts from the planned visit before it. Where that would pass the next one, the
    visits between the two are drawn together.
    """
    visits = pd.DataFrame({"subject": subject, "planned": planned, "actual": actual}).dropna(subset="subject")
    first_day = visits.groupby(["subject", "planned"])["actual"].transform("min")
    visits = visits.assign(actual=first_day.fillna(visits["actual"])).dropna(subset="actual")
    visits = visits.sort_values(["subject", "actual", "planned"])
    own = visits["subject"]
    in_order = visits["planned"] == visits["planned"].groupby(own).cummax()
    fixed = visits[["planned", "actual"]].where(in_order)
    before = fixed.groupby(own).ffill()
    after = fixed.groupby(own).bfill()

    since = visits["actual"] - before["actual"]
    room = after["planned"] - before["planned"]
    overruns = (since >= room).where(~in_order, False)
    crowded = overruns.groupby([own, before["planned"]]).transform("any")
    pace = (room / (after["actual"] - before["actual"])).where(crowded.isin([True]), 1.0)
    years = before["planned"] + since * pace
    years = years.fillna(after["planned"] - (after["actual"] - visits["actual"]))  # before the first
    return years.reindex(planned.index).fillna(planned)


@dataclass(frozen=True)
class Clock:
    """The times in a column, and how they were given."""

    times: pd.Series
    in_years: bool = True
    dates: pd.Series | None = None
    per_year: float | None = None  # what numbers were divided by

    def convert(self, column: pd.Series, options: Options) -> pd.Series:
        """Another column, as times on this clock."""
        if column.dtype.kind == "m":
            return column / YEAR
        if column.dtype.kind != "f" and self.dates is not None:
            return self.times + (read_dates(column, options.dayfirst) - self.dates) / YEAR
        unit = unit_in(column.name)
        per_year = PER_YEAR[unit] if unit and self.in_years else self.per_year
        if per_year:
            return cells.numbers(column) / per_year
        raise ValueError(
            f"Column {column.name!r} is not given as the times are, and its unit is unknown. Put the unit in "
            f"its name, as in '{column.name} (days)'."
        )


def read_clock(subject: pd.Series, column: pd.Series, unit: str | None, options: Options) -> Clock:
    """Times from dates, numbers or labels."""
    if column.dtype.kind == "m":
        return Clock(column / YEAR)
    unit = unit_in(unit or column.name)
    if column.dtype.kind == "f":
        named_as_date = re.search(r"date|.dtc?$", key(column.name))
        if unit or not (named_as_date or column.dropna().between(*DATES_AS_NUMBERS).all()):
            per_year = PER_YEAR[unit or "year"]
            return Clock(cells.numbers(column) / per_year, unit is not None, per_year=per_year)
    first_cells = column.dropna().head(1)
    if column.dtype.kind != "M" and not all(map(_may_be_date, first_cells)):
        return Clock(_from_labels(column, unit))
    dates = read_dates(column, options.dayfirst)
    return Clock(elapsed(subject, dates), dates=dates)


def _may_be_date(cell: Any) -> bool:
    return not read_label(cell) and bool(re.search(r"(\d.*){4}|^\w{3}-\d\d$", str(cell)))


def _from_labels(column: pd.Series, unit: str | None) -> pd.Series:
    years = labelled_years(column, unit)
    bad = years.isna() & column.notna()
    instead = "Otherwise let `time` name a column of dates or ages."
    for label in column[bad].unique():
        parts = read_label(label)
        if parts:
            cells.refuse(
                column,
                column == label,
                f'whose letter may stand for a unit or count visits. If it is a unit, pass unit="'
                f'{UNITS[parts[0]]}s". {instead}',
            )
    unknown = bad & pd.to_numeric(column.astype(object), errors="coerce").isna()
    cells.refuse(
        column,
        unknown if unknown.any() else bad,
        f"which gives no time. Times must be all numbers, or all labels such as m12 or week 8. {instead}",
    )
    return years
