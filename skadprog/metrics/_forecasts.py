"""How well the later visits of held-out subjects are forecast from their earlier ones."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from skadprog._arguments import central, check_probabilities
from skadprog._pipelines import last_step
from skadprog._table.grades import measured
from skadprog._table.visits import as_visits
from skadprog.progression._positions import grades_in, positions


def forecast_error(estimator: Any, X: Any, y: Any = None, *, n_visits: int | None = None) -> pd.Series:
    """Each marker's mean absolute error, in its own unit, when later visits are forecast from earlier ones.

    The unit of a graded marker is one grade. For a yes/no marker, the error is the share of wrong answers.

    Parameters
    ----------
    estimator : forecaster, pipeline or search
        Fitted, on other subjects. Of a pipeline, the markers are those that reach its last step.
    X : visit table
        With repeated visits.
    y : ignored
        It is there for scikit-learn's searches.
    n_visits : int, default=None
        How many of each subject's visits the estimator sees; by default the first half.

    Returns
    -------
    error : Series
        One value for each marker; NaN if it has no value at the later visits.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> train, test = (make_cohort(80, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["ADAS13"]], label_onset(train))
    >>> forecast_error(stager, test[["ADAS13"]]).index.tolist()
    ['ADAS13']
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
    """Each marker's mean pinball loss over `quantiles`, on the later visits of `forecast_error`.

    Parameters
    ----------
    estimator, X, y, n_visits
        As in `forecast_error`.
    quantiles : array-like, default=(0.05, 0.25, 0.5, 0.75, 0.95)
        The quantiles to forecast.

    Returns
    -------
    loss : Series
        One value for each marker, in its own unit.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> train, test = (make_cohort(80, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["ADAS13"]], label_onset(train))
    >>> forecast_pinball_loss(stager, test[["ADAS13"]], quantiles=[0.1, 0.9]).index.tolist()
    ['ADAS13']
    """
    q = check_probabilities(quantiles, "quantiles")
    truth, forecast = _later_visits(estimator, X, q, n_visits)
    miss = truth.to_numpy()[..., None] - forecast
    loss = np.maximum(q * miss, (q - 1) * miss).mean(axis=2)
    return pd.DataFrame(loss, columns=truth.columns).mean()


def forecast_coverage(
    estimator: Any, X: Any, y: Any = None, *, coverage: float = 0.9, n_visits: int | None = None
) -> pd.Series:
    """Each marker's share of later values within the central interval, ends included.

    A score that piles up at a bound is often exactly at an end, so it can cover more than `coverage`.

    Parameters
    ----------
    estimator, X, y, n_visits
        As in `forecast_error`.
    coverage : float, default=0.9
        The share that the interval promises.

    Returns
    -------
    share : Series
        One value for each marker.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> train, test = (make_cohort(80, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["ADAS13"]], label_onset(train))
    >>> bool(forecast_coverage(stager, test[["ADAS13"]])["ADAS13"] > 0.7)
    True
    """
    truth, forecast = _later_visits(estimator, X, central(coverage), n_visits)
    inside = (truth >= forecast[..., 0]) & (truth <= forecast[..., 1])
    return inside.sum() / truth.notna().sum()


def _later_visits(estimator: Any, X: Any, q: NDArray, n_visits: int | None) -> tuple[pd.DataFrame, NDArray]:
    """The held-out values (rows, markers), and their forecasts (rows, markers, q)."""
    if n_visits is not None and n_visits < 1:
        raise ValueError(f"`n_visits` must be 1 or more; got {n_visits}.")
    stager, X = last_step(estimator, X)
    visits = as_visits(X)
    first_half = (visits.counts[visits.subject] + 1) // 2
    later = visits.number >= (first_half if n_visits is None else n_visits)
    if not later.any():
        raise ValueError(
            "No subject has a later visit to hold out. Give repeated visits, or lower `n_visits`."
        )
    future = visits.take(later)
    table = stager.forecast(visits.take(~later), future.index, q)
    forecast = positions(table).to_numpy()
    values = measured(future, stager.markers_, grades_in(stager))
    truth = pd.DataFrame(values, columns=stager.markers_)
    return truth, forecast.reshape(*truth.shape, len(q))
