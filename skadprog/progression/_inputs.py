"""What the progression estimators read from a visit table: markers, covariates, bounds and progress."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skadprog._numerics.scales import varies
from skadprog._numerics.staging.history import History
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.staging.records import Records
from skadprog._table.bounds import read_bounds, within_bounds
from skadprog._table.covariates import Covariates
from skadprog._table.visits import Visits, as_visits


@dataclass(frozen=True)
class Columns:
    """The role of each column, as learned in `fit`."""

    markers: list[Hashable]
    bounds: NDArray  # (2, markers)
    covariates: Covariates
    mean: NDArray  # of each column of the covariates' design
    spread: NDArray

    @classmethod
    def learn(cls, visits: Visits, covariates: Any, bounds: Any, rows: NDArray) -> "Columns":
        """`rows` marks the visits that `fit` can use."""
        names = visits.find(covariates, "covariates")
        markers = [column for column in visits.columns if column not in names]
        if not markers:
            raise ValueError("Every column of X is a covariate. Add at least one marker.")
        coding = Covariates.learn(visits, names)
        design = coding.design(visits)[rows]
        design = design[~np.isnan(design).any(axis=1)]
        if not len(design):
            raise ValueError(
                f"No row with a known progress has all of the covariates {names}. Fill them in, or drop "
                "the one that is missing."
            )
        mean, spread = design.mean(axis=0), design.std(axis=0)
        spread[spread <= 1e-12 * np.abs(mean)] = np.inf  # a constant covariate has no effect to learn
        return cls(markers, read_bounds(visits, markers, bounds), coding, mean, spread)

    def values(self, visits: Visits) -> NDArray:
        """The markers, of shape (rows, markers)."""
        return within_bounds(visits, self.markers, self.bounds)

    def design(self, visits: Visits) -> NDArray:
        """The standardised covariates. NaN marks a missing one, and 0 is the training mean."""
        return (self.covariates.design(visits) - self.mean) / self.spread

    def records(self, visits: Visits, pace: NDArray | None = None) -> Records:
        """The visits in `visits.order`.

        A missing covariate is the training mean or, given `pace`, the subject's last one carried on at it.
        """
        x, time = self.design(visits)[visits.order], visits.elapsed[visits.order]
        records = Records(self.values(visits)[visits.order], x, time, visits.counts)
        if pace is not None and np.isnan(x).any():
            x = History.of(records, x - np.outer(time, pace), 1.0).last + np.outer(time, pace)
        return replace(records, x=np.nan_to_num(x))

    def training_records(
        self, visits: Visits, progress: NDArray, converted: NDArray
    ) -> tuple[Records, Onsets]:
        """The visits that have every covariate, and what is known of their subjects' onsets.

        Subjects come in an order that does not depend on row order, names or units.
        """
        complete = ~np.isnan(self.design(visits)).any(axis=1)
        if not complete.all():
            visits, progress, converted = visits.take(complete), progress[complete], converted[complete]
        records = self.records(visits)
        progress, converted = progress[visits.order], converted[visits.order]
        clocks = (np.column_stack([records.time, progress]) / np.nanstd(progress)).round(6)
        markers = np.flatnonzero(varies(*records.extremes()))[:12]
        traits = np.column_stack([clocks, converted, records.values[:, markers], records.x])
        subjects = np.argsort(visits.folds(visits.n_subjects, traits[np.argsort(visits.order)]))
        return records.take(subjects), Onsets.of(records, progress, converted).take(subjects)


def known_progress(estimator: Any, visits: Visits, y: Any, progress: Any) -> NDArray:
    """The progress of each row for `fit`: `progress` if it is given, else `y`."""
    if y is None and progress is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None. "
            "Give each visit's time from onset, with NaN where it is unknown."
        )
    if progress is None:
        name, values = (
            "y",
            visits.floats_per_row(y, "y", " In front of a classifier, pass `progress=` to `fit`."),
        )
    else:
        name, values = "progress", visits.floats_per_row(progress, "progress")
    require_range(values, name)
    return values


def known_truth(X: Any, y: ArrayLike) -> tuple[NDArray, NDArray]:
    """The `y` of a score, and the rows that have one."""
    truth = as_visits(X).floats_per_row(y, "y")
    if np.isnan(truth).all():
        raise ValueError("There is no known progress to score: `y` is NaN in every row.")
    return truth, ~np.isnan(truth)


def require_range(progress: NDArray, name: str) -> None:
    known = progress[~np.isnan(progress)]
    if not len(known):
        raise ValueError(
            f"There is no known progress: `{name}` is NaN in every row. Some subjects need a time from "
            "onset; skadprog.cohort.label_onset finds it from diagnoses."
        )
    if np.ptp(known) <= 1e-12 * np.abs(known).max():
        raise ValueError(
            f"`{name}` has one value, {known[0]:g}, in its {len(known)} sample(s). Curves need visits at two "
            "or more points of progress."
        )


def check_clock(visits: Visits, progress: NDArray) -> None:
    """Progress is time from onset, so within a subject it must keep roughly to the clock."""
    rows = visits.order[~np.isnan(progress[visits.order])]
    within = np.diff(visits.subject[rows]) == 0
    change, elapsed = np.diff(progress[rows])[within], np.diff(visits.time[rows])[within]
    pace = change.sum() / elapsed.sum() if within.any() else 1.0
    if not 0.2 <= pace <= 5 or (change == 0).sum() > len(change) / 2:
        raise ValueError(
            f"Within subjects, `y` moves {pace:.3g} per unit of time, but time from onset moves 1. "
            "Either their units differ (give both in the same unit; with dates, in years), or `y` holds "
            "class labels (then pass the time from onset as `progress=` to `fit`)."
        )


def follow_up(visits: Visits) -> NDArray:
    """The median and the longest follow-up of the subjects who were seen again; NaN if none was."""
    spans = visits.elapsed[visits.last][visits.counts > 1]
    return np.quantile(spans, [0.5, 1]) if len(spans) else np.full(2, np.nan)


def check_time_unit(visits: Visits, trained: NDArray) -> None:
    """Follow-up on another scale than in training means another unit, such as days for years."""
    longest = visits.elapsed.max()
    if longest > 20 * trained[1] or (longest < trained[0] / 50 and (visits.counts > 1).sum() >= 5):
        raise ValueError(
            f"The longest follow-up in X is {longest:.3g}, and in `fit` it was {trained[1]:.3g}. Give time "
            "in the unit of `fit`; dates count as years."
        )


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
    if (values != (progress >= 0))[both].sum() > both.sum() / 2:
        raise ValueError(
            "`converted` contradicts the time from onset in most rows. It must be 1 from onset on, where "
            "that time is positive, and 0 before."
        )
    return values
