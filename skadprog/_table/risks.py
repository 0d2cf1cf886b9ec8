"""Tables of risks: those that we give, and those that come without `X` and are matched with `y`."""

import warnings
from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.frames import as_frame
from skadprog._table.keys import KEYS, repeats_subjects
from skadprog._table.lost_keys import FEWEST_FOR_PATTERN
from skadprog._table.outcomes import BUILD_IT, onset_columns, outcome_columns
from skadprog._table.visits import Visits, as_visits

GIVE_KEYS = "Index `y` and the risks by (subject, time)."
BEYOND_CHANCE = 4  # standard deviations


def risk_table(visits: Visits, risks: NDArray, spans: NDArray, horizon: Any) -> pd.Series | pd.DataFrame:
    """What `risk` returns: a column for each of `spans`, or a Series if the caller gave one `horizon`."""
    table = visits.table(risks, pd.Index(spans, name="horizon"))
    return table if pd.api.types.is_list_like(horizon) else table.iloc[:, 0].rename("risk")


def outcome_visits(y: Any, risks: Any) -> Visits:
    """The visits that `y` is about. If it is an array, they have the index of the first model's risks."""
    if onset_columns(y) is None and outcome_columns(y, "y") is None:
        raise ValueError(
            f"`y` must be an outcome, with `event` and `duration`, or the table of label_onset. {BUILD_IT}"
        )
    table = as_frame(y)
    if table is None:
        index = _index_of(_first(_by_model(risks)))
        fits = index is not None and len(index) == len(y)
        table = pd.DataFrame(y, index if fits else None)
    try:
        visits = as_visits(table)
    except ValueError as error:
        raise ValueError(f"`y` needs the rows and the keys of the visit table X. {error}") from None
    if visits.keys is None and visits.index.has_duplicates:
        repeated = visits.index[visits.index.duplicated()].tolist()[0]
        raise ValueError(
            f"The index of `y` repeats {repeated!r}, but has no "
            f"time. {GIVE_KEYS} If the rows are separate people, reset the index."
        )
    return visits


def read_risks(visits: Visits, risks: Any, horizon: Any) -> tuple[NDArray, dict[Hashable, NDArray]]:
    """The horizons, and each model's risks of shape (rows, horizons). Their values are not checked."""
    models = _by_model(risks)
    if horizon is None:
        horizon = _horizons_of(_first(models))
    if horizon is None:
        raise ValueError("The risks do not say how far they look ahead. Give `horizon`.")
    horizons = distinct_spans(visits, horizon, "horizon")
    return horizons, {name: _read_risk(visits, name, risk, horizons) for name, risk in models.items()}


def distinct_spans(visits: Visits, values: Any, name: str) -> NDArray:
    spans = visits.spans(values, name)
    if len(np.unique(spans)) < len(spans):
        raise ValueError(f"`{name}` repeats a value: {values!r}. Give each once.")
    return spans


def read_groups(visits: Visits, by: Any, needed: NDArray) -> tuple[NDArray, list]:
    """Each row's position among the groups, and their labels in order. The `needed` rows must have one."""
    if np.ndim(by) != 1:
        raise ValueError('`by` must hold one group for each row of `y`, such as visits["sex"].')
    _check_rows(visits, by, "`by`")
    codes, labels = pd.factorize(pd.Series(by), sort=True)
    missing = needed[codes[needed] < 0]
    if len(missing):
        raise ValueError(
            f"`by` is missing for {visits.describe(missing[0])}. Give such visits a group, such as 'unknown'."
        )
    return codes, labels.tolist()


def check_people(columns: dict[str, Any]) -> None:
    """Arguments with a row for each subject, by name. They are matched by position."""
    indexes = {name: values.index for name, values in columns.items() if _index_of(values) is not None}
    for (name, index), (other, theirs) in pairwise(indexes.items()):
        if not index.equals(theirs) and set(index) == set(theirs):
            raise ValueError(
                f"`{name}` has the rows of `{other}` in another order. Put them in one order with .loc. If "
                "they are in one order already, pass them with .to_numpy()."
            )
    if any(repeats_subjects(index) for index in indexes.values()):
        warnings.warn(
            "Some subjects have several rows, which count as separate people, so intervals are too narrow. "
            'Keep one visit of each, as with .groupby("subject").head(1).',
            UserWarning,
            stacklevel=3,
        )


def warn_of_lost_subjects(event: NDArray, duration: NDArray) -> None:
    """For rows without keys. From one visit to the next the time to an event falls; between people, not."""
    steps = np.diff(duration)
    if (steps > 0).sum() < FEWEST_FOR_PATTERN:  # people who are sorted by their duration
        return
    # The censored do not tell: their follow-up also falls down a list in the order of enrolment.
    signs = np.sign(steps[(event[1:] > 0) & (np.diff(event) == 0)])
    # Between people the signs are at worst tosses of a coin.
    if -signs.sum() > BEYOND_CHANCE * np.sqrt(len(signs)):
        warnings.warn(
            "`y` has no subjects, but its rows look like repeated visits. They count as separate people, so "
            f"intervals are too narrow. {GIVE_KEYS} If they are separate people, shuffle them.",
            UserWarning,
            stacklevel=4,
        )


def _by_model(risks: Any) -> dict[Hashable, Any]:
    by_column = isinstance(risks, pd.DataFrame) and _horizons_of(risks) is None
    if not (isinstance(risks, Mapping) or by_column) or not len(risks):
        raise ValueError('`risks` must map each model\'s name to its risks, such as {"stager": risk}.')
    return {name: _keyed(risk) for name, risk in risks.items()}


def _first(models: dict[Hashable, Any]) -> Any:
    return next(iter(models.values()))


def _keyed(risk: Any) -> Any:
    """A table that was read from a file has its keys in columns."""
    if isinstance(risk, pd.DataFrame) and set(KEYS) <= set(risk.columns):
        return risk.set_index(list(KEYS))
    return risk


def _index_of(values: Any) -> pd.Index | None:
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def _horizons_of(risk: Any) -> list | None:
    """The horizons that name the columns of a table, as `risk` and `out_of_fold` give it, or one column."""
    if isinstance(risk, pd.Series):
        # A whole number may be a column's position, or a class.
        return [float(risk.name)] if isinstance(risk.name, float) else None
    if not isinstance(risk, pd.DataFrame):
        return None
    try:
        spans = [float(name) for name in risk.columns]  # a file turns them into text
    except (TypeError, ValueError):
        return None
    return None if spans == list(range(len(spans))) else spans


def _read_risk(visits: Visits, name: Hashable, risk: Any, horizons: NDArray) -> NDArray:
    what = f"The risk of {name!r}"
    table = risks_at(risk, horizons, what)
    _check_rows(visits, risk, what)
    return table


def risks_at(risk: Any, horizons: NDArray, what: str) -> NDArray:
    """Shape (rows, horizons). Columns that are named by their horizons are found by name."""
    if np.ndim(risk) not in (1, 2):
        raise ValueError(
            f"{what} must have a row for each row of the outcome, and a column for each horizon."
        )
    try:
        table = pd.DataFrame(np.asarray(risk)).astype("Float64").to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise ValueError(f"{what} holds text. Give probabilities from 0 to 1.") from None
    own = _horizons_of(risk)
    if own is None and table.shape[1] == len(horizons):
        return table
    if own is None or not set(horizons) <= set(own):
        has = f"{table.shape[1]} column(s)" if own is None else f"the horizons {own}"
        raise ValueError(
            f"{what} has {has}, but {horizons.tolist()} are asked for. Give a column for each horizon. "
            "Names that are no horizons can be dropped with .to_numpy()."
        )
    return table[:, [own.index(horizon) for horizon in horizons]]


def _check_rows(visits: Visits, values: Any, what: str) -> None:
    """Rows are matched by position, so an index must agree with that of `y`."""
    if len(values) != len(visits):
        raise ValueError(
            f"{what} has {len(values):,} rows, but `y` has {len(visits):,}. Give one for each row of `y`."
        )
    index = _index_of(values)
    if index is None or index.equals(visits.data.index) or index.equals(visits.index):
        return
    if visits.keys is None and index.nlevels > 1:
        raise ValueError(f"{what} is indexed by subject and time, but `y` is not. {GIVE_KEYS}")
    own = visits.data.index if index.nlevels == visits.data.index.nlevels else visits.index
    if index.nlevels != own.nlevels:  # row numbers, which say nothing of the keys
        if index.dtype.kind in "iu" and not index.is_monotonic_increasing and index.is_unique:
            warnings.warn(
                f"{what} has no subject and time, and its row numbers are out of order. It is matched with "
                "`y` by position. If that is right, pass it with .to_numpy(); if not, index it like `y`.",
                UserWarning,
                stacklevel=2,
            )
        return
    for label, wanted in zip(index.tolist(), own.tolist(), strict=True):
        if label != wanted:
            raise ValueError(
                f"{what} has the row {label!r} where `y` has {wanted!r}. Put it in the order of `y` with "
                ".loc[y.index]. If it is in that order already, pass it with .to_numpy()."
            )
