"""Fit the survival estimators of other libraries on our `X` and `y`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from skadprog._pipelines import last_step
from skadprog._risks.follow_up import check_follow_up, read_follow_up
from skadprog._risks.predict import CauseSpecific
from skadprog._table.visits import Visits

# scikit-survival keeps a value per distinct duration, for each row that it answers and each node of a forest.
MOST_DURATIONS = 2000


def survival_method(estimator: Any) -> str | None:
    """How another library's survival estimator gives risks, also in a pipeline or search. Else None."""
    if isinstance(estimator, Pipeline):
        return survival_method(estimator[-1])
    if _is_search(estimator):
        return survival_method(estimator.estimator)
    if hasattr(estimator, "risk"):
        return None
    methods = ("predict_cumulative_incidence", "predict_survival_function")
    return next((method for method in methods if hasattr(estimator, method)), None)


def check_gives_risks(estimator: Any) -> None:
    """Before any fit. A search passes, since it may try other estimators than the one that it holds."""
    model, _ = last_step(estimator)
    if not (hasattr(model, "risk") or survival_method(model) or _is_search(model)):
        raise ValueError(
            f"A {type(model).__name__} gives no risk within a horizon. That needs a survival estimator, such "
            "as TimeWarpRegressor or scikit-survival's CoxPHSurvivalAnalysis. For other answers, name the "
            '`method`, as in method="predict".'
        )


def _is_search(estimator: Any) -> bool:
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def fit_rival(
    fit: Callable[[Any, list], list], method: str, visits: Visits, y: Any, converted: Any, splits: list
) -> list:
    """A model per split, from its visits before any event. `fit(y, splits)` fits a clone on each split."""
    event, duration = read_follow_up(visits, y, converted)
    at_risk = duration > 0
    check_follow_up(event[at_risk], duration[at_risk], 0)
    _refuse_gaps(visits, duration)
    rows = np.arange(len(visits))
    splits = [(rows[train][at_risk[train]], test) for train, test in splits]
    event = np.where(at_risk, event, 0).astype(int)
    if method == "predict_cumulative_incidence":
        fitted = fit(pd.DataFrame({"event": event, "duration": duration}), splits)
        _refuse_lost_keys(visits, fitted[0])
        return fitted
    duration = _coarsened(duration, at_risk)
    models: list[dict] = [{} for _ in splits]
    for cause in np.unique(event[event > 0]).tolist():
        # A rare event may be missing from a training fold, where it then has no hazard.
        folds = [k for k, (train, _) in enumerate(splits) if (event[train] == cause).any()]
        target = np.rec.fromarrays([event == cause, duration], dtype=[("event", bool), ("duration", float)])
        for k, model in zip(folds, fit(target, [splits[k] for k in folds]), strict=True):
            _refuse_lost_keys(visits, model)
            models[k][cause] = model
    return [CauseSpecific(each) for each in models]


def _refuse_gaps(visits: Visits, duration: NDArray) -> None:
    """A visit without an outcome is not trained on, and so would be missing from the later ones' history."""
    ordered = duration[visits.order]
    same_subject = np.diff(visits.subject[visits.order]) == 0
    gaps = same_subject & np.isnan(ordered[:-1]) & (ordered[1:] > 0)
    if gaps.any():
        raise ValueError(
            f"`y` has no outcome for {visits.describe(visits.order[np.argmax(gaps)])}, but has one at their "
            "next visit. A survival estimator needs it at each visit before the event: build it with "
            "skadprog.cohort.label_outcome."
        )


def _refuse_lost_keys(visits: Visits, model: Any) -> None:
    """Our steps tell from the index of `y` that X lost its own, but a rival's `y` has none."""
    steps = getattr(model, "best_estimator_", model).get_params().values()
    if visits.n_subjects < len(visits) and not all(getattr(step, "_keyed", True) for step in steps):
        raise ValueError(
            "An earlier step dropped the index of X, so repeated visits would pass as separate people. Put "
            'HistoryFeatures first, or call set_output(transform="pandas") on the pipeline.'
        )


def _coarsened(duration: NDArray, at_risk: NDArray) -> NDArray:
    """Very many distinct durations are rounded up to their quantiles, which keeps the work linear."""
    if len(np.unique(duration[at_risk])) <= MOST_DURATIONS:
        return duration
    levels = np.arange(1, MOST_DURATIONS + 1) / MOST_DURATIONS
    grid = np.quantile(duration[at_risk], levels, method="higher")
    return grid[np.searchsorted(grid, np.where(at_risk, duration, 0))]
