"""Dates in any spelling. pandas parses them; this settles what it would guess."""

import re
from datetime import date

import numpy as np
import pandas as pd

from skadprog.datasets._readers import cells

DAY_AND_MONTH = re.compile(r"(\d\d?)[./-] ?(\d\d?)(?:[./-] ?\d{4}|[./]\d\d)(?:[ T,].*)?")  # in either order
# pandas would also make a date of a fragment, such as 12 or May.
ONE_READING = re.compile(
    r"\d{4}[./-]\d\d?[./-]\d.*|\d{8}"  # the year first
    r"|\d{4}[/-]\d\d|\d\d?[/-]\d{4}"  # no day
    r"|(?=.*[a-zA-Z]{3})(\D*\d\d?\D+\d\d.*|\D+\d{4})"  # the month by name
)
FULL_YEAR = re.compile(r"^[^:]*\d{4}| \d{4}$")  # and not the offset of a time zone
RESPELLED = [
    (re.compile(r"^([a-zA-Z]{3})-(\d\d)$"), r"1 \1 \2"),  # Feb-11, which is how Excel shows 02/2011
    (re.compile(r"(?<=[a-zA-Z]\d{4}):"), " "),  # SAS's 23APR2011:09:30:00
]
PLAUSIBLE_YEARS = (1700, 2200)  # a date beyond them is a slip, or another kind of number
LAST_MONTH = 12
CENTURY = 100


def read_dates(column: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Dates with a time zone become UTC, and a month with no day is its first day."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return column.dt.as_unit("us")
    if column.isna().all():
        return pd.Series(pd.NaT, column.index, "datetime64[us]", column.name)
    codes, distinct = pd.factorize(cells.text(column).to_numpy())
    for pattern, spelling in RESPELLED:
        distinct = [pattern.sub(spelling, cell) for cell in distinct]
    typed = pd.Series(distinct, dtype=object)
    short = list(filter(None, map(DAY_AND_MONTH.fullmatch, distinct)))
    if dayfirst is None:
        dayfirst = _day_is_first(short, column.name)
    # pandas swaps day and month where they do not fit `dayfirst`, and applies it to year-first dates too.
    month_group = 2 if dayfirst else 1
    fitting = [match[0] for match in short if int(match[month_group]) <= LAST_MONTH]
    plain = typed.isin(list(filter(ONE_READING.fullmatch, distinct)))
    parsed = _parsed(typed.where(plain), dayfirst=False)
    if fitting:
        parsed = parsed.fillna(_parsed(typed.where(typed.isin(fitting)), dayfirst))

    two_digits = np.array([not FULL_YEAR.search(cell) for cell in distinct], bool)
    parsed = _in_one_century(parsed, parsed.notna().to_numpy() & two_digits)
    found = pd.Series(parsed.reindex(codes).to_numpy(), column.index, name=column.name)
    cells.refuse(
        column,
        ~found.dt.year.between(*PLAUSIBLE_YEARS) & (codes >= 0),
        "which is not a date. Write it as YYYY-MM-DD, check `dayfirst`, or name it in `missing`.",
    )
    return found


def _parsed(typed: pd.Series, dayfirst: bool) -> pd.Series:
    parsed = pd.to_datetime(typed, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True)
    return parsed.dt.tz_localize(None).dt.as_unit("us")


def _day_is_first(short: list[re.Match], name: object) -> bool:
    clues = set()  # whether the day is first, by each date that can be read in one way only
    unclear = []
    for match in short:
        first = int(match[1])
        second = int(match[2])
        if max(first, second) > LAST_MONTH:
            clues.add(first > LAST_MONTH)
        if first != second:
            unclear.append(match[0])
    if unclear and len(clues) != 1:
        if clues:
            problem = "some have the day first and others the month. Write them all in one way."
        else:
            problem = "none tells whether the day or the month comes first. Pass dayfirst=True or False."
        raise ValueError(f"Column {name!r} has dates such as {unclear[0]!r}, and {problem}")
    return True in clues


def _in_one_century(parsed: pd.Series, two_digits: np.ndarray) -> pd.Series:
    """Two-digit years, as close together as they can be. Any fixed pivot would cut some study in two."""
    if not two_digits.any():
        return parsed
    years = parsed.dt.year
    seen = np.unique(years.dropna() % CENTURY)
    pauses = np.diff(seen, prepend=seen[-1] - CENTURY)
    start = seen[np.argmax(pauses)]  # the study began after the longest pause
    latest_start = np.fmin(years[~two_digits].min(), date.today().year)
    first_year = latest_start - (latest_start - start) % CENTURY
    true_years = first_year + (years[two_digits] - first_year) % CENTURY
    shifts = true_years - years[two_digits]
    for shift in set(shifts) - {0}:
        rows = parsed.index.isin(shifts.index[shifts == shift])
        parsed = parsed.mask(rows, parsed + pd.DateOffset(years=int(shift)))
    return parsed
