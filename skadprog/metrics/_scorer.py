"""Turn the held-out metrics into scorers for searches, where greater is better."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from skadprog._arguments import MOST_SHOWN
from skadprog._pipelines import last_step
from skadprog._table.grades import measured
from skadprog._table.visits import as_visits
from skadprog.metrics._forecasts import forecast_coverage, forecast_error, forecast_pinball_loss
from skadprog.metrics._risk import risk_auc, risk_brier_score
from skadprog.metrics._staging import staging_coverage, staging_error
from skadprog.progression._positions import grades_in

LOSSES = (staging_error, forecast_error, forecast_pinball_loss, risk_brier_score)
COVERAGES = (staging_coverage, forecast_coverage)
FORECASTS = (forecast_error, forecast_pinball_loss, forecast_coverage)
RISKS = (risk_brier_score, risk_auc)
METRICS: dict[str, Callable] = {metric.__name__: metric for metric in (*LOSSES, *COVERAGES, risk_auc)}


def scorer(metric: Callable, *, markers: Sequence | None = None, **arguments: Any) -> "Scorer":
    """A scorer for `GridSearchCV` or `cross_validate`, from one of this module's held-out metrics.

    Errors and losses change sign. A coverage scores minus its distance from the nominal one. Forecast
    errors are divided by each marker's SD among the test visits, then averaged. Risk metrics are averaged
    over their horizons.

    Parameters
    ----------
    metric : callable
        `staging_error`, `staging_coverage`, `forecast_error`, `forecast_pinball_loss`, `forecast_coverage`,
        `risk_brier_score` or `risk_auc`.
    markers : list, default=None
        The markers whose forecasts count; by default all.
    **arguments
        Passed to `metric`, such as ``horizon=3``.

    Returns
    -------
    scorer : callable
        It takes (estimator, X, y), and gives a number for which greater is better.

    Examples
    --------
    >>> from skadprog.metrics import forecast_error, scorer, staging_error
    >>> scoring = {"staging": scorer(staging_error), "MMSE": scorer(forecast_error, markers=["MMSE"])}
    """
    if metric not in METRICS.values():
        raise ValueError(f"`metric` must be one of {list(METRICS)}; got {metric!r}.")
    inspect.signature(metric).bind("estimator", "X", "y", **arguments)  # fail now, not in every fold
    if markers is not None and metric not in FORECASTS:
        raise ValueError(f"`markers` chooses among forecasts, so it does not apply to {metric.__name__}.")
    return Scorer(metric.__name__, markers, arguments)


@dataclass(frozen=True)
class Scorer:
    metric: str
    markers: Sequence | None
    arguments: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        metric = METRICS[self.metric]
        if metric in FORECASTS:  # they are scored on the markers as the last step sees them
            estimator, X = last_step(estimator, X)
        value = metric(estimator, X, y, **self.arguments)
        if metric in RISKS:
            value = pd.Series(value).mean()
        elif isinstance(value, pd.Series):
            value = self._over_markers(value, estimator, X)
        if metric in COVERAGES:
            default = inspect.signature(metric).parameters["coverage"].default
            return -float(abs(value - self.arguments.get("coverage", default)))
        return float(-value if metric in LOSSES else value)

    def _over_markers(self, by_marker: pd.Series, estimator: Any, X: Any) -> float:
        """The mean over the chosen markers. A loss is first put in SDs of each."""
        visits = as_visits(X)
        chosen = visits.find(self.markers, "markers")
        if chosen:
            by_marker = by_marker.loc[chosen]
        if METRICS[self.metric] in LOSSES:
            values = measured(visits, list(by_marker.index), grades_in(estimator))
            spread = pd.DataFrame(values, columns=by_marker.index).std()
            by_marker = by_marker / spread[spread > 0]
        if by_marker.isna().all():
            raise ValueError(
                f"None of {list(by_marker.index)[:MOST_SHOWN]} has later values to score. Use larger folds, "
                "or choose other `markers`."
            )
        return by_marker.mean()

    def __repr__(self) -> str:
        return f"scorer({self.metric})"
