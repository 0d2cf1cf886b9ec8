"""How well a fitted stager does on held-out subjects. Each metric takes (estimator, X, y)."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline

from skadprog._arguments import central, check_probabilities
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.staging.records import Records
from skadprog._numerics.staging.survival import outcomes_at
from skadprog._table.visits import as_visits
from skadprog.progression._inputs import known_truth


def staging_error(estimator: Any, X: Any, y: ArrayLike) -> float:
    """The mean absolute error of `predict`, over the visits whose time from onset `y` is known."""
    truth, known = known_truth(X, y)
    return float(np.abs(estimator.predict(X) - truth)[known].mean())


def staging_coverage(estimator: Any, X: Any, y: ArrayLike, *, coverage: float = 0.9) -> float:
    """The share of known times from onset that lie within `predict_interval`."""
    truth, known = known_truth(X, y)
    stager, X = last_step(estimator, X)
    lower, upper = stager.predict_interval(X, coverage).to_numpy().T
    return float(((lower <= truth) & (truth <= upper))[known].mean())


def forecast_error(estimator: Any, X: Any, y: Any = None, *, n_visits: int | None = None) -> pd.Series:
    """Each marker's mean absolute error, in its own unit, when later visits are forecast from earlier ones.

    The estimator sees each subject's first `n_visits` visits, or by default the first half of them, and
    forecasts the rest. A marker with no value among those gets NaN. `y` is ignored.
    """
    return 2 * forecast_pinball_loss(estimator, X, quantiles=[0.5], n_visits=n_visits)


def forecast_pinball_loss(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    quantiles: ArrayLike = (0.05, 0.25, 0.5, 0.75, 0.95),
    n_visits: int | None = None,
) -> pd.Series:
    """Each marker's mean pinball loss over `quantiles`, on the later visits of `forecast_error`."""
    q = check_probabilities(quantiles, "quantiles")
    truth, forecast = _later_visits(estimator, X, q, n_visits)
    miss = truth.to_numpy()[..., None] - forecast
    return pd.DataFrame(np.maximum(q * miss, (q - 1) * miss).mean(axis=2), columns=truth.columns).mean()


def forecast_coverage(
    estimator: Any, X: Any, y: Any = None, *, coverage: float = 0.9, n_visits: int | None = None
) -> pd.Series:
    """Each marker's share of later values within the central interval, ends included.

    A score that piles up at a bound is often exactly at an end, so it can cover more than `coverage`.
    """
    truth, forecast = _later_visits(estimator, X, central(coverage), n_visits)
    inside = (truth >= forecast[..., 0]) & (truth <= forecast[..., 1])
    return inside.sum() / truth.notna().sum()


def risk_brier_score(estimator: Any, X: Any, y: ArrayLike, *, horizon: float, converted: Any) -> float:
    """The Brier score of `risk` at `horizon`, over the visits before onset.

    Visits whose follow-up ends before the horizon have no outcome. The others stand in for them, weighted
    by the inverse probability of being followed for so long.

    `converted` tells who was free of onset, and until when. Give a Series for the whole cohort, indexed by
    (subject, time): the rows of `X` are looked up in it.
    """
    risk, event, weight = weighted_outcomes(estimator, X, y, horizon, converted)
    return float(np.average((risk - event) ** 2, weights=weight))


def risk_auc(estimator: Any, X: Any, y: ArrayLike, *, horizon: float, converted: Any) -> float:
    """The area under the ROC curve of `risk` at `horizon`, with the weights of `risk_brier_score`."""
    risk, event, weight = weighted_outcomes(estimator, X, y, horizon, converted)
    if event.all() or not event.any():
        raise ValueError(f"An AUC needs visits with and without an onset within {horizon}. Use larger folds.")
    return float(roc_auc_score(event, risk, sample_weight=weight))


def weighted_outcomes(estimator: Any, X: Any, y: Any, horizon: float, converted: Any) -> tuple[NDArray, ...]:
    """For each visit before onset whose outcome is known: its risk, that outcome and its weight."""
    visits = as_visits(X)
    (span,) = visits.spans(horizon, "horizon")
    nothing, rows = np.empty((len(visits), 0)), visits.order
    records = Records(nothing, nothing, visits.elapsed[rows], visits.counts)
    states = visits.floats_per_row(visits.look_up(converted, "converted"), "converted")
    onsets = Onsets.of(records, visits.floats_per_row(y, "y")[rows], states[rows])
    event, weight = outcomes_at(records, onsets, span)
    if not weight.any():
        raise ValueError(f"No visit before onset has a known outcome {horizon} later. Use a shorter horizon.")
    stager, X = last_step(estimator, X)
    return stager.risk(X, span).to_numpy()[rows][weight > 0], event[weight > 0], weight[weight > 0]


def last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The estimator inside a search or at the end of a pipeline, and `X` as it reaches it."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return estimator, X
    return last_step(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)


def _later_visits(estimator: Any, X: Any, q: NDArray, n_visits: int | None) -> tuple[pd.DataFrame, NDArray]:
    """The held-out values (rows, markers), and their forecasts (rows, markers, q)."""
    if n_visits is not None and n_visits < 1:
        raise ValueError(f"`n_visits` must be 1 or more; got {n_visits}.")
    stager, X = last_step(estimator, X)
    visits = as_visits(X)
    later = visits.number >= (n_visits or (visits.counts[visits.subject] + 1) // 2)
    if not later.any():
        raise ValueError(
            "No subject has a later visit to hold out. Give repeated visits, or lower `n_visits`."
        )
    future = visits.take(later)
    forecast = stager.forecast(visits.take(~later), future.index, q).to_numpy()
    truth = pd.DataFrame(future.numeric(stager.markers_), columns=stager.markers_)
    return truth, forecast.reshape(*truth.shape, len(q))
