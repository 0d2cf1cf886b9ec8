"""What trials take from a model and a visit table."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from skadprog._pipelines import last_step
from skadprog._table.grades import measured
from skadprog._table.visits import Visits, as_visits, check_visits
from skadprog.progression._course import CourseEstimator, view_of
from skadprog.progression._positions import grades_in, positions

BATCH_VALUES = 2_000_000


@dataclass(frozen=True)
class Endpoint:
    """One marker of a model, at the visits as they reach that model."""

    model: CourseEstimator
    visits: Visits
    marker: Hashable

    @classmethod
    def of(cls, model: Any, X: Any, marker: Hashable, rows: NDArray | None = None) -> Self:
        """With `rows`, no step of a pipeline sees the others."""
        check_is_fitted(model)
        last, X = last_step(model, X if rows is None else _safe_indexing(X, rows))
        if not isinstance(last, CourseEstimator):
            raise ValueError(
                "`model` must be a TimeWarpRegressor, BoostedForecaster or DiseaseCourseMixture, or a "
                f"pipeline or search that ends with one; got a {type(last).__name__}."
            )
        if pd.api.types.is_list_like(marker) or marker not in last.markers_:
            raise ValueError(f"`marker` must be one of the model's, {last.markers_[:20]}; got {marker!r}.")
        return cls(last, check_visits(last, X, reset=False), marker)

    @property
    def values(self) -> NDArray:
        """Per row. Grades count from 0."""
        return measured(self.visits, [self.marker], grades_in(self.model))[:, 0]

    @property
    def direction(self) -> float:
        """1 if the marker's curve rises with the disease, else -1."""
        return float(view_of(self.model).directions()[self.model.markers_.index(self.marker)])

    @property
    def follow_up(self) -> float:
        """How long subjects were followed in `fit`; 0 if nobody was."""
        spans = view_of(self.model).columns.drift.follow_up
        return getattr(self.model, "longest_horizon_", spans[-1] if spans else 0.0)

    def expected(self, duration: float) -> NDArray:
        """(2, subjects): the mean forecast at each subject's last visit, and `duration` after it."""
        means = self.model.forecast_mean(self.visits, [0.0, duration])[self.marker].to_numpy()
        if np.isnan(means).any():
            raise ValueError(f"{self.marker!r} had no value in `fit`. Fit on visits that have it.")
        return means.reshape(-1, 2).T

    def quantiles(self, duration: float, q: NDArray) -> NDArray:
        """(subjects, q). The model answers for all its markers, so it is asked about a batch at a time."""
        visits, size = self.visits, len(q) * len(self.model.markers_)
        groups = np.array_split(visits.counts, visits.n_subjects * size // BATCH_VALUES + 1)
        batches = np.split(visits.order, np.cumsum([counts.sum() for counts in groups])[:-1])
        forecasts = (self.model.forecast(visits.take(rows), [duration], q) for rows in batches)
        return np.concatenate([positions(each[self.marker]).to_numpy(copy=True) for each in forecasts])

    def baseline(self, expected: NDArray) -> NDArray:
        """Each subject's value at their last visit. A gap takes the `expected` one, at the others' level."""
        values = self.values[self.visits.last]
        known = ~np.isnan(values)
        return np.where(known, values, expected + (values - expected)[known].sum() / max(known.sum(), 1))


def read_duration(visits: Visits, duration: Any) -> float:
    spans = visits.spans(duration, "duration")
    if len(spans) != 1 or spans[0] == 0:
        raise ValueError(f"`duration` must be one span of time above 0; got {duration!r}.")
    return float(spans[0])


def read_arms(X: Any, arm: Any, control: Hashable) -> tuple[Any, NDArray, list]:
    """X without the column `arm`, each subject's arm as a code, and the arms' labels with `control` first."""
    visits = as_visits(X)
    if not pd.api.types.is_list_like(arm):
        (name,) = visits.find([arm], "arm")
        X, arm = X.drop(columns=name) if isinstance(X, pd.DataFrame) else X.drop(name), visits.data[name]
    codes, found = pd.factorize(visits.per_row(arm, "arm"))
    labels = found.tolist()
    if control not in labels or len(labels) < 2:
        raise ValueError(
            f"`control` is {control!r}, and the arms are {labels[:20]}. It must be one of two or more."
        )
    given = pd.Series(codes).where(codes >= 0).groupby(visits.subject)
    if (count := given.nunique().to_numpy() != 1).any():
        raise ValueError(
            f"The {visits.describe(visits.first[count.argmax()])} needs exactly one arm. Give each subject "
            "the arm that they were randomised to, at any or all of their visits."
        )
    order = sorted(range(len(labels)), key=lambda k: (labels[k] != control, str(labels[k])))
    return X, np.argsort(order)[given.first().to_numpy(dtype=int)], [labels[k] for k in order]
