"""What displays take from an estimator and a visit table."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skadprog._pipelines import last_step
from skadprog._table.keys import subject_hint, subjects_of
from skadprog._table.visits import Visits, as_visits
from skadprog.plotting._base import MOST_PANELS
from skadprog.progression import DiseaseCourseMixture, QuantileProgressionModel, TimeWarpRegressor
from skadprog.progression._base import Forecaster
from skadprog.progression._course import CourseEstimator, view_of

PUBLIC_NAMES = {  # what a user may pass, where a display asks for one of these
    QuantileProgressionModel: ["QuantileProgressionModel", "TimeWarpRegressor"],
    Forecaster: ["TimeWarpRegressor", "BoostedForecaster"],
    CourseEstimator: ["TimeWarpRegressor", "BoostedForecaster", "DiseaseCourseMixture"],
}


def inner(estimator: Any, kind: Any) -> Any:
    """The fitted estimator of this kind: `estimator` itself, or the one that it holds or ends with."""
    check_is_fitted(estimator)
    last = last_step(estimator)[0]
    found = last
    for attribute in ("stager_", "model_"):
        if not isinstance(found, kind):
            found = getattr(found, attribute, found)
    if not isinstance(found, kind):
        raise ValueError(_wrong_estimator(estimator, last, kind))
    return found


def _wrong_estimator(estimator: Any, last: Any, kind: Any) -> str:
    kinds = kind if isinstance(kind, tuple) else [kind]
    accepted = [name for each in kinds for name in PUBLIC_NAMES.get(each, [each.__name__])]
    names = " or ".join(dict.fromkeys(accepted))
    message = f"This display needs a fitted {names}; got a {type(last).__name__}."
    if isinstance(last, DiseaseCourseMixture) and QuantileProgressionModel in kinds:
        return f"{message} A mixture gives its curves with `curves`, and SubtypeDisplay draws them."
    if isinstance(getattr(estimator, "best_estimator_", estimator), Pipeline):
        return f"{message} If it is an earlier step, cut the pipeline after it, as in pipeline[:-1]."
    return message


def curves_of(estimator: Any) -> QuantileProgressionModel:
    return inner(estimator, QuantileProgressionModel)


def stager_of(estimator: Any) -> TimeWarpRegressor:
    return inner(estimator, TimeWarpRegressor)


def choose(markers: Any, known: Sequence[Hashable], default: Sequence[Hashable]) -> list[Hashable]:
    """The markers that were asked for, or else `default`."""
    if markers is None:
        if not len(default):
            raise ValueError("There is nothing to draw: none of the model's markers has a value here.")
        return list(default)
    names = list(dict.fromkeys(markers if pd.api.types.is_list_like(markers) else [markers]))
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"`markers` has {unknown}, which the model lacks. Choose from {list(known)[:20]}.")
    if not 0 < len(names) <= MOST_PANELS:
        raise ValueError(f"`markers` has {len(names)} names. One figure takes from 1 to {MOST_PANELS}.")
    return names


def ranked(curves: QuantileProgressionModel) -> list[Hashable]:
    """The markers that have a curve, best first."""
    measured = curves.quantile(0, 0.5).droplevel("quantile", axis=1).iloc[0].notna()
    return [name for name in curves.discriminability_.index if measured[name]]


def best_markers(model: CourseEstimator) -> list[Hashable]:
    """The markers that can be forecast: best first, if the model ranks them."""
    measured = view_of(model).measured
    if not isinstance(model, Forecaster):
        return measured
    return [name for name in curves_of(model).discriminability_.index if name in measured]


def default_horizon(model: CourseEstimator) -> float:
    """Half the follow-up in `fit`; where nobody was followed, the model's own scale of time."""
    return getattr(model, "longest_horizon_", 0) / 2 or view_of(model).timescale


def one_subject(X: Any, subject: Any) -> Visits:
    """The visits of `subject`, or of the only one in X, in order of time."""
    visits = as_visits(X)
    if subject is not None:
        names = subjects_of(X)
        ids = pd.Index(visits.index if names is None else names)
        rows = ids.isin([subject])
        if not rows.any():
            raise ValueError(f"X has no subject {subject!r}. {subject_hint(subject, ids)}")
        visits = visits.take(rows)
    if visits.n_subjects > 1:
        raise ValueError(f"X has {visits.n_subjects} subjects. Name one with `subject`.")
    return visits.take(visits.order)
