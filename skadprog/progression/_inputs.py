"""What the progression estimators learn from: the visits, their progress and their onsets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import ROUNDING
from skadprog._table.columns import Columns
from skadprog._table.folds import blend, subject_folds
from skadprog._table.lost_keys import refuse_records
from skadprog._table.outcomes import onset_columns, outcome_columns, read_outcome, time_from_onset
from skadprog._table.visits import Visits, as_visits

ORDER_DECIMALS = 6  # so that the rounding errors of a change of unit do not change the subjects' order
PACE_RANGE = (0.2, 5)  # of progress per unit of time; beyond it, their units differ


@dataclass(frozen=True)
class Labels:
    """What `fit` is told of each visit."""

    progress: NDArray
    converted: NDArray
    outcome: tuple[NDArray, NDArray] | None = None

    @classmethod
    def read(cls, visits: Visits, y: Any, converted: Any, name: str = "y") -> "Labels":
        """`y` may be None, for no onsets."""
        outcome = read_outcome(visits, y, name)
        progress = np.full(len(visits), np.nan) if y is None else _progress(visits, y, name)
        check_clock(visits, progress)
        return cls(progress, known_conversion(visits, conversion_of(y, converted, name), progress), outcome)

    def training_records(self, columns: Columns, visits: Visits) -> tuple[Records, Onsets]:
        """All visits, and what is known of their subjects' onsets."""
        records = columns.records(visits)
        progress = self.progress[visits.order]
        converted = self.converted[visits.order]
        onsets = Onsets.of(records, progress, converted)
        clocks = np.column_stack([records.time, progress])
        if self.outcome is not None:
            event, duration = (values[visits.order] for values in self.outcome)
            onsets = onsets.with_outcomes(records, event, duration)
            clocks = np.column_stack([clocks, duration])
        unitless = clocks / (np.nanstd(clocks) or 1)
        subjects = canonical_order(visits, records, np.column_stack([unitless, converted]))
        return records.take(subjects), onsets.take(subjects)


def canonical_order(visits: Visits, records: Records, labels: NDArray) -> NDArray:
    """An order of the subjects that does not depend on that of rows or columns, on names or on units."""
    blended = blend(np.hstack([records.values, records.x.round(ORDER_DECIMALS)]))
    traits = np.column_stack([labels.round(ORDER_DECIMALS), blended])
    in_table_order = traits[np.argsort(visits.order)]
    place = subject_folds(visits, visits.n_subjects, in_table_order)  # with a fold for each subject
    return np.argsort(place)


def target(estimator: Any, y: Any, progress: Any) -> tuple[Any, str]:
    """What `fit` learns from, and its name: `progress` if it is given, else `y`."""
    if y is None and progress is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None. "
            "Give each visit's time from onset, with NaN where it is unknown, or its outcome."
        )
    return (y, "y") if progress is None else (progress, "progress")


def known_progress(estimator: Any, visits: Visits, y: Any, progress: Any) -> NDArray:
    """The progress of each row for `fit`."""
    given, name = target(estimator, y, progress)
    values = _progress(visits, given, name)
    require_range(values, name)
    return values


def _progress(visits: Visits, y: Any, name: str) -> NDArray:
    if outcome_columns(y, name) is not None or onset_columns(y) is not None:
        return time_from_onset(visits, y, name)
    remedy = " In front of a classifier, pass `progress=` to `fit`." if name == "y" else ""
    return visits.floats_per_row(y, name, remedy)


def points_of(columns: Columns, progress: ArrayLike, covariates: Any) -> tuple[pd.Index, NDArray]:
    """The points at which curves are asked for, and the standardised covariates there."""
    at = pd.Index(np.atleast_1d(np.asarray(progress, dtype=float)), name="progress")
    if not np.isfinite(at).all():
        raise ValueError("`progress` must be finite. Drop its missing values.")
    if covariates is None:
        return at, np.zeros((len(at), len(columns.mean)))
    names = columns.covariates.names
    given = {name: np.broadcast_to(value, len(at)) for name, value in dict(covariates).items()}
    unknown = [name for name in given if name not in names]
    if unknown:
        raise ValueError(f"`covariates` has {unknown}, but the model's covariates are {names}.")
    table = pd.DataFrame(given, index=range(len(at))).reindex(columns=names)
    design = columns.covariates.design(as_visits(table))
    return at, np.nan_to_num(columns.standardise(design))


def known_truth(X: Any, y: ArrayLike) -> tuple[NDArray, NDArray]:
    """The `y` of a score, and the rows that have one."""
    truth = time_from_onset(as_visits(X), y, "y")
    if np.isnan(truth).all():
        raise ValueError("There is no known progress to score: `y` is NaN in every row.")
    return truth, ~np.isnan(truth)


def require_range(progress: NDArray, name: str) -> None:
    known = progress[~np.isnan(progress)]
    if not len(known):
        raise ValueError(
            f"There is no known progress: `{name}` is NaN in every row. Some subjects need a time from "
            "onset; skadprog.cohort.label_onset finds it from diagnoses. For a cohort with no onsets, use "
            "DiseaseCourseMixture."
        )
    if np.ptp(known) <= ROUNDING * np.abs(known).max():
        raise ValueError(
            f"`{name}` has one value, {known[0]:g}, in its {len(known)} sample(s). Curves need visits at two "
            "or more points of progress."
        )


def check_clock(visits: Visits, progress: NDArray) -> None:
    """Progress is time from onset, so within a subject it must keep roughly to the clock."""
    if visits.keys is None:
        refuse_records(visits, progress)
    rows = visits.order[~np.isnan(progress[visits.order])]
    within = np.diff(visits.subject[rows]) == 0
    change = np.diff(progress[rows])[within]
    elapsed = np.diff(visits.time[rows])[within]
    pace = change.sum() / elapsed.sum() if within.any() else 1.0
    slowest, fastest = PACE_RANGE
    mostly_still = (change == 0).sum() > len(change) / 2
    if not slowest <= pace <= fastest or mostly_still:
        raise ValueError(
            f"Within subjects, `y` moves {pace:.3g} per unit of time, but time from onset moves 1. "
            "Either their units differ (give both in the same unit; with dates, in years), or `y` holds "
            "class labels (then pass the time from onset as `progress=` to `fit`)."
        )


def conversion_of(y: Any, converted: Any, name: str = "y") -> Any:
    """`converted`, from the table of `label_onset` if `y` is one."""
    columns = onset_columns(y)
    if columns is not None and converted is not None:
        raise ValueError(f"`{name}` has a column `converted`, so leave out the argument of that name.")
    return converted if columns is None else columns[1]


def stated_conversion(visits: Visits, converted: Any) -> NDArray:
    """What a question says is known at each visit. One value stands for all."""
    if converted is not None and not pd.api.types.is_list_like(converted):
        converted = [converted] * len(visits)
    columns = onset_columns(converted)
    if columns:
        converted = columns[1]
    unknown_progress = np.full(len(visits), np.nan)
    return known_conversion(visits, visits.look_up(converted, "converted"), unknown_progress)


def known_conversion(visits: Visits, converted: Any, progress: NDArray) -> NDArray:
    if converted is None:
        return np.full(len(visits), np.nan)
    values = visits.floats_per_row(converted, "converted")
    wrong = ~(np.isnan(values) | (values == 0) | (values == 1))
    if wrong.any():
        row = int(np.argmax(wrong))
        raise ValueError(
            f"`converted` is {values[row]:g} for {visits.describe(row)}. It must be 1 if onset had happened "
            "by that visit, 0 if not, or NaN if unknown."
        )
    both = ~np.isnan(values) & ~np.isnan(progress)
    contradicts = both & (values != (progress >= 0))
    if contradicts.sum() > both.sum() / 2:
        raise ValueError(
            "`converted` contradicts the time from onset in most rows. It must be 1 from onset on, where "
            "that time is positive, and 0 before."
        )
    return values
