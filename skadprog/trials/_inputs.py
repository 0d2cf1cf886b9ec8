"""What trials take from a model and a visit table."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from skadprog._numerics.records import Records
from skadprog._pipelines import last_step
from skadprog._table.estimators import check_visits
from skadprog._table.grades import measured
from skadprog._table.visits import Visits, as_visits
from skadprog.progression._course import CourseEstimator, view_of
from skadprog.progression._positions import grades_in

Marker = Hashable | Mapping[Hashable, float]


@dataclass(frozen=True)
class Endpoint:
    """A marker of a model, or a weighted sum of several, at the visits as they reach that model."""

    model: CourseEstimator
    visits: Visits
    weights: dict[Hashable, float]

    @classmethod
    def of(cls, model: Any, X: Any, marker: Marker, rows: NDArray | None = None) -> Self:
        """With `rows`, no step of a pipeline sees the others."""
        check_is_fitted(model)
        last, X = last_step(model, X if rows is None else _safe_indexing(X, rows))
        if not isinstance(last, CourseEstimator):
            raise ValueError(
                "`model` must be a TimeWarpRegressor, BoostedForecaster or DiseaseCourseMixture, or a "
                f"pipeline or search that ends with one; got a {type(last).__name__}."
            )
        weights = read_weights(marker)
        if unknown := [name for name in weights if name not in last.markers_]:
            raise ValueError(
                f"`marker` must be one of the model's, {last.markers_[:20]}; got {unknown[0]!r}."
            )
        return cls(last, check_visits(last, X, reset=False), weights)

    @property
    def name(self) -> str:
        return repr(name_of(self.weights))

    @property
    def values(self) -> NDArray:
        """Per row; NaN unless every part was measured. Grades count from 0."""
        return self._parts @ self._factors

    @property
    def direction(self) -> float:
        """1 if the endpoint rises with the disease, else -1. Each part counts by how far its curve moves."""
        view = view_of(self.model)
        medians = self.model.curves(np.linspace(*view.progress_range), 0.5).to_numpy()
        moves = view.directions() * (np.ptp(np.nan_to_num(medians), axis=0) + 1e-100)
        return 1.0 if moves @ self._over_all_markers >= 0 else -1.0

    @property
    def follow_up(self) -> float:
        """How long subjects were followed in `fit`; 0 if nobody was."""
        spans = view_of(self.model).columns.drift.follow_up
        return getattr(self.model, "longest_horizon_", spans[-1] if spans else 0.0)

    @property
    def unboosted(self) -> Self:
        """With the model whose forecasts were compared with the training cohort."""
        return replace(self, model=self.model.stager_) if hasattr(self.model, "stager_") else self

    def expected(self, duration: float) -> "Expected":
        means = self.model.forecast_mean(self.visits, [0.0, duration])[list(self.weights)]
        if unseen := means.columns[means.isna().any()].tolist():
            raise ValueError(f"{unseen[0]!r} had no value in `fit`. Fit on visits that have it.")
        now = means.to_numpy()[::2]
        later = means.to_numpy()[1::2]
        parts = self._parts[self.visits.last]
        known = ~np.isnan(parts)
        # A gap takes the expected value, at the level of the others.
        offset = np.nansum(parts - now, axis=0) / np.maximum(known.sum(axis=0), 1)
        baseline = np.where(known, parts, now + offset)
        return Expected(baseline @ self._factors, now @ self._factors, later @ self._factors)

    def outlook(self, horizons: list[float], drawn: bool) -> NDArray:
        """As `CourseView.outlook`."""
        return view_of(self.model).outlook(self.visits, horizons, self._over_all_markers, drawn)

    def records(self) -> Records:
        """All markers and covariates, in `visits.order`."""
        return view_of(self.model).columns.records(self.visits)

    @property
    def _parts(self) -> NDArray:
        return measured(self.visits, list(self.weights), grades_in(self.model))

    @property
    def _factors(self) -> NDArray:
        return np.array(list(self.weights.values()))

    @property
    def _over_all_markers(self) -> NDArray:
        return np.array([self.weights.get(name, 0.0) for name in self.model.markers_])


@dataclass(frozen=True)
class Expected:
    """The endpoint, per subject."""

    baseline: NDArray  # as measured at their last visit
    now: NDArray  # the mean forecast for that visit
    later: NDArray  # and for the end of the trial


def read_weights(marker: Marker) -> dict[Hashable, float]:
    """Those that are not 0."""
    if not isinstance(marker, Mapping | pd.Series):
        if pd.api.types.is_list_like(marker):
            raise ValueError(
                f"`marker` must be one of the model's markers, or map several to weights; got {marker!r}. "
                "For their sum, give dict.fromkeys(markers, 1)."
            )
        return {marker: 1.0}
    weights: dict[Hashable, float] = {}
    for name, weight in marker.items():
        if not (isinstance(weight, Real) and math.isfinite(weight)):
            raise ValueError(f"The weight of {name!r} in `marker` is {weight!r}. Give a finite number.")
        weights[name] = weights.get(name, 0.0) + float(weight)
    if not any(weights.values()):
        raise ValueError("`marker` has no weight other than 0. Give at least one marker a weight.")
    return {name: weight for name, weight in weights.items() if weight}


def name_of(marker: Marker) -> Hashable:
    """A marker's own, or a formula such as "CDRSB − 0.5 × MMSE"."""
    weights = read_weights(marker)
    if list(weights.values()) == [1]:
        return next(iter(weights))
    terms = []
    for name, weight in weights.items():
        factor = "" if abs(weight) == 1 else f"{abs(weight):.3g} × "
        terms.append(f"{'+' if weight > 0 else '−'} {factor}{name}")
    return " ".join(terms).removeprefix("+ ")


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
        arm = visits.data[name]
        X = X.drop(columns=name) if isinstance(X, pd.DataFrame) else X.drop(name)
    codes, found = pd.factorize(visits.per_row(arm, "arm"))
    labels = found.tolist()
    if control not in labels or len(labels) < 2:
        raise ValueError(
            f"`control` is {control!r}, and the arms are {labels[:20]}. It must be one of two or more."
        )
    given = pd.Series(codes).where(codes >= 0).groupby(visits.subject)
    unclear = given.nunique().to_numpy() != 1
    if unclear.any():
        raise ValueError(
            f"The {visits.describe(visits.first[unclear.argmax()])} needs exactly one arm. Give each subject "
            "the arm that they were randomised to, at any or all of their visits."
        )
    order = sorted(range(len(labels)), key=lambda k: (labels[k] != control, str(labels[k])))
    subject_codes = np.argsort(order)[given.first().to_numpy(dtype=int)]
    return X, subject_codes, [labels[k] for k in order]
