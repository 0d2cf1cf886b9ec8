"""Times as users give them (numbers, durations or dates), and as plain numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

YEAR = pd.Timedelta(days=365.25)
MOST_TIMES = 10_000  # visits, horizons or forecasts of one subject; daily for 27 years


def as_clock(times: pd.Index) -> pd.Index:
    """Times as numbers, durations or dates, whatever container they came in."""
    if isinstance(times.dtype, np.dtype) and times.dtype.kind in "iufmM":
        return times
    if isinstance(times, pd.PeriodIndex):
        return times.to_timestamp()
    plain = pd.Index(times.tolist())
    if plain.inferred_type in ("date", "datetime"):
        return pd.to_datetime(plain, utc=plain.inferred_type == "datetime")
    if plain.dtype.kind not in "iufmM":
        raise ValueError(
            f"The time of a visit must be a number or a date, not {plain[0]!r}. "
            "Convert it with pandas.to_numeric or pandas.to_datetime."
        )
    return plain


def is_date(clock: pd.Index) -> bool:
    return isinstance(clock, pd.DatetimeIndex)


def utc(dates: pd.DatetimeIndex) -> NDArray:
    return dates.to_numpy(dtype="datetime64[us]")


def as_number(spans: Any) -> NDArray:
    spans = np.asarray(spans)
    return spans / YEAR.to_timedelta64() if spans.dtype.kind == "m" else spans.astype(float)


def years_later(clock: pd.Index, years: NDArray) -> pd.Index:
    """Of dates or durations."""
    try:
        return clock + pd.to_timedelta(years * YEAR)
    except (OverflowError, ValueError):
        raise ValueError(
            f"`at` looks ahead by {years.max():g} years, which no date can hold. Where times are dates or "
            "durations, give it in years, or as a pandas.Timedelta."
        ) from None


def horizons(values: Any, name: str) -> NDArray:
    """One or several spans of time ahead, as numbers. Durations become years."""
    spans = pd.Index(values if pd.api.types.is_list_like(values) else [values])
    if len(spans) > MOST_TIMES:
        raise ValueError(
            f"`{name}` holds {len(spans):,} spans of time; the limit is {MOST_TIMES:,}. Give fewer."
        )
    steps = as_number(spans) if spans.dtype.kind in "iufm" else np.array([np.nan])
    if not (len(steps) and np.isfinite(steps).all() and (steps >= 0).all()):
        raise ValueError(f"`{name}` must hold finite spans of time, zero or more; got {values!r}.")
    return steps


def check_count_of_times(counts: NDArray, subjects: pd.Index, what: str, remedy: str) -> None:
    """Refuse a subject with too many visits or forecasts. `counts` has one for each of `subjects`."""
    if counts.max(initial=0) > MOST_TIMES:
        raise ValueError(
            f"Subject {subjects[counts.argmax()]} has {counts.max():,} {what}; the limit is {MOST_TIMES:,}. "
            f"{remedy}"
        )
