"""How well the risks of held-out subjects come true."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from skadprog._numerics.validation import Estimate, Verdicts
from skadprog._risks.judged import Judged


def risk_brier_score(
    estimator: Any, X: Any, y: Any, *, horizon: ArrayLike, converted: Any = None, event: int = 1
) -> float | pd.Series:
    """The mean squared error of the risk at `horizon`, over the visits before any event.

    Visits whose follow-up ends before the horizon have no outcome. The others stand in for them, weighted
    by the inverse probability of being followed for so long, among visits at a similar time since the
    subject's first. After a competing event there is no onset.

    Parameters
    ----------
    estimator : estimator, pipeline or search
        Fitted, on other subjects. It is one of ours, of scikit-survival (with `predict_survival_function`)
        or of hazardous (with `predict_cumulative_incidence`).
    X : visit table
        As the estimator takes it.
    y : outcome, or array-like of shape (n_visits,)
        `event` and `duration`, where NaN leaves a visit unscored. Or the time from onset, with `converted`.
    horizon : float or list of floats
        The span of time. One beyond the follow-up in `y` is an error that gives the longest.
    converted : array-like of shape (n_visits,), default=None
        As in `fit`: for subjects of whom `y` says nothing, it tells until when they were free of onset. A
        Series indexed by (subject, time) may hold the whole cohort: the rows of `X` are looked up in it.
    event : int, default=1
        The event whose risk is scored.

    Returns
    -------
    score : float or Series
        From 0, the best, to 1. A list of horizons gives a Series with a score for each.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> train, test = (make_cohort(80, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["ADAS13"]], label_onset(train))
    >>> y, converted = label_onset(test).to_numpy().T
    >>> risk_brier_score(stager, test[["ADAS13"]], y, horizon=2, converted=converted) < 0.2
    True
    """
    return _scores(Verdicts.brier, estimator, X, y, horizon, converted, event)


def risk_auc(
    estimator: Any, X: Any, y: Any, *, horizon: ArrayLike, converted: Any = None, event: int = 1
) -> float | pd.Series:
    """The area under the ROC curve of the risk at `horizon`, with the weights of `risk_brier_score`.

    Visits that a competing event follows count among those without an onset.

    Parameters
    ----------
    estimator, X, y, horizon, converted, event
        As in `risk_brier_score`.

    Returns
    -------
    auc : float or Series
        0.5 for a guess, and 1 if every visit with an onset ahead has a higher risk than all others.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> train, test = (make_cohort(80, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["ADAS13"]], label_onset(train))
    >>> y, converted = label_onset(test).to_numpy().T
    >>> risk_auc(stager, test[["ADAS13"]], y, horizon=2, converted=converted) > 0.7
    True
    """
    auc = _scores(Verdicts.auc, estimator, X, y, horizon, converted, event)
    if np.isnan(auc).any():
        raise ValueError("An AUC needs visits with and without the event by `horizon`. Use larger folds.")
    return auc


def _scores(
    measure: Callable[[Verdicts, NDArray], Estimate],
    estimator: Any,
    X: Any,
    y: Any,
    horizon: Any,
    converted: Any,
    event: int,
) -> float | pd.Series:
    judged = Judged.from_estimator(estimator, X, y, horizon, converted, event)
    (risks,) = judged.risks.values()
    scores = [measure(judged.verdicts(span), risks[:, k]).value for k, span in enumerate(judged.horizons)]
    if pd.api.types.is_list_like(horizon):
        return pd.Series(scores, pd.Index(judged.horizons, name="horizon"))
    return scores[0]
