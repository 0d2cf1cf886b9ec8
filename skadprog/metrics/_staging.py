"""How well the onsets of held-out subjects are dated."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skadprog._pipelines import last_step
from skadprog._table.outcomes import time_from_onset
from skadprog._table.visits import as_visits
from skadprog.progression._inputs import known_truth


def staging_error(estimator: Any, X: Any, y: Any) -> float:
    """The mean absolute error of the time from onset, over the visits of people whose onset was seen.

    Since it judges only such people, it asks for ``predict(X, onset_seen=True)`` where that exists.

    Parameters
    ----------
    estimator : regressor, pipeline or search
        Fitted, on other subjects.
    X : visit table
        As the estimator takes it.
    y : outcome, or array-like of shape (n_visits,)
        `event` and `duration`; or the time from onset, with NaN where it is unknown.

    Returns
    -------
    error : float
        In the unit of the visits' times.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> train, test = (make_cohort(80, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["ADAS13"]], label_onset(train))
    >>> staging_error(stager, test[["ADAS13"]], label_onset(test)["progress"]) < 3
    True
    """
    truth, known = _truth(X, y)
    model, X = last_step(estimator, X)
    errors = np.abs(given_onset(model.predict, X) - truth)
    return float(errors[known].mean())


def staging_coverage(estimator: Any, X: Any, y: Any, *, coverage: float = 0.9) -> float:
    """The share of known times from onset that lie within `predict_interval`.

    Parameters
    ----------
    estimator, X, y
        As in `staging_error`.
    coverage : float, default=0.9
        The share that the interval promises.

    Returns
    -------
    share : float
        Near `coverage` if the intervals are right.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> train, test = (make_cohort(80, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["ADAS13"]], label_onset(train))
    >>> staging_coverage(stager, test[["ADAS13"]], label_onset(test)["progress"]) > 0.6
    True
    """
    truth, known = _truth(X, y)
    model, X = last_step(estimator, X)
    lower, upper = given_onset(model.predict_interval, X, coverage).T
    inside = (lower <= truth) & (truth <= upper)
    return float(inside[known].mean())


def given_onset(method: Callable, *arguments: Any) -> NDArray:
    """The answer for people whose onset is seen. An ordinary regressor was trained on no others."""
    knows = "onset_seen" in inspect.signature(method).parameters
    return np.asarray(method(*arguments, onset_seen=True) if knows else method(*arguments))


def _truth(X: Any, y: Any) -> tuple[NDArray, NDArray]:
    visits = as_visits(X)
    return known_truth(visits, time_from_onset(visits, y, "y"))
