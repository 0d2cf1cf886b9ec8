"""How well the risks of held-out subjects come true."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils import check_scalar

from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.survival import censoring_weights, longest_horizon
from skadprog._numerics.workers import one_thread
from skadprog._pipelines import last_step
from skadprog._table.outcomes import read_outcome, time_from_onset
from skadprog._table.visits import Visits, as_visits
from skadprog.progression._inputs import conversion_of, known_conversion


def risk_brier_score(
    estimator: Any, X: Any, y: Any, *, horizon: float, converted: Any = None, event: int = 1
) -> float:
    """The mean squared error of the risk at `horizon`, over the visits before any event.

    Visits whose follow-up ends before the horizon have no outcome. The others stand in for them, weighted
    by the inverse probability of being followed for so long. After a competing event there is no onset.

    Parameters
    ----------
    estimator : estimator, pipeline or search
        Fitted, on other subjects. It is one of ours, of scikit-survival (with `predict_survival_function`)
        or of hazardous (with `predict_cumulative_incidence`).
    X : visit table
        As the estimator takes it.
    y : outcome, or array-like of shape (n_visits,)
        `event` and `duration`, where NaN leaves a visit unscored. Or the time from onset, with `converted`.
    horizon : float
        The span of time. One beyond the follow-up in `y` is an error that gives the longest.
    converted : array-like of shape (n_visits,), default=None
        As in `fit`: for subjects of whom `y` says nothing, it tells until when they were free of onset. A
        Series indexed by (subject, time) may hold the whole cohort: the rows of `X` are looked up in it.
    event : int, default=1
        The event whose risk is scored.

    Returns
    -------
    score : float
        From 0, the best, to 1.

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
    return _judged(estimator, X, y, horizon, converted, event).brier()


def risk_auc(
    estimator: Any, X: Any, y: Any, *, horizon: float, converted: Any = None, event: int = 1
) -> float:
    """The area under the ROC curve of the risk at `horizon`, with the weights of `risk_brier_score`.

    Visits that a competing event follows count among those without an onset.

    Parameters
    ----------
    estimator, X, y, horizon, converted, event
        As in `risk_brier_score`.

    Returns
    -------
    auc : float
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
    return _judged(estimator, X, y, horizon, converted, event).auc()


@dataclass(frozen=True)
class Verdicts:
    """What came of each risk by the horizon. The weight is 0 where that is unknown."""

    case: NDArray
    weight: NDArray
    risk: NDArray

    @classmethod
    def of(cls, risk: NDArray, event: NDArray, duration: NDArray, horizon: float, cause: int) -> Self:
        check_follow_up(event, duration, horizon)
        return cls(
            (event == cause) & (duration <= horizon), censoring_weights(event, duration, horizon), risk
        )

    @property
    def differ(self) -> bool:
        return len(np.unique(self.case[self.weight > 0])) == 2

    def brier(self) -> float:
        return float(np.average((self.risk - self.case) ** 2, weights=self.weight))

    def auc(self) -> float:
        if not self.differ:
            raise ValueError("An AUC needs visits with and without the event by `horizon`. Use larger folds.")
        return float(roc_auc_score(self.case, self.risk, sample_weight=self.weight))

    @one_thread()
    def slope(self) -> float:
        """Of the outcome's log odds on the risk's: below 1 if risks are too extreme. NaN if none varies."""
        odds = logit(self.risk.clip(1e-6, 1 - 1e-6))
        if not (self.differ and np.ptp(odds[self.weight > 0])):
            return np.nan
        # The trace of a penalty keeps the slope finite where risks part the cases perfectly.
        model, spread = LogisticRegression(C=1e6, tol=1e-6, max_iter=1000), odds.std()
        model.fit((odds - odds.mean())[:, None] / spread, self.case, sample_weight=self.weight)
        return float(model.coef_.item() / spread)


def check_follow_up(event: NDArray, duration: NDArray, horizon: float) -> None:
    if not len(event):
        raise ValueError(
            "No visit is known to be followed for some time before an event, so there is no risk to check. "
            "Give an outcome, or `converted` at repeated visits."
        )
    if horizon > (longest := longest_horizon(event, duration)):
        # Rounded down, so that the horizon on offer is accepted.
        unit = 10 ** (np.floor(np.log10(longest or 1)) - 3)
        offer = longest if float(f"{longest:g}") == longest else np.floor(longest / unit) * unit
        raise ValueError(
            f"`horizon` is {horizon:g}, but the longest that this follow-up can show is {offer:g}. "
            "Use a shorter horizon."
        )


def read_follow_up(visits: Visits, y: Any, converted: Any) -> tuple[NDArray, NDArray]:
    """The event and the duration of each row. The duration is NaN where they are unknown."""
    outcome, converted = read_outcome(visits, y, "y"), conversion_of(y, converted)
    if converted is None:
        if outcome is None:
            raise ValueError(
                "A time from onset does not say for how long the others were free of it. Pass `converted`, "
                "or give `y` as the table of skadprog.cohort.label_onset or label_outcome."
            )
        return outcome
    progress = np.full(len(visits), np.nan) if outcome or y is None else time_from_onset(visits, y, "y")
    states = known_conversion(visits, visits.look_up(converted, "converted"), progress)
    nothing, rows = np.empty((len(visits), 0)), visits.order
    records = Records(nothing, nothing, visits.elapsed[rows], visits.counts)
    onsets = Onsets.of(records, progress[rows], states[rows])
    # An onset between two visits is dated midway. Without one, follow-up ends at the last visit free of it.
    midway = (onsets.after + np.where(np.isinf(onsets.by), onsets.after, onsets.by)) / 2
    end = np.where(onsets.seen, onsets.time, np.where(np.isinf(midway), np.nan, midway))
    event = 1.0 * (onsets.seen | np.isfinite(onsets.by))[visits.subject]
    duration = end[visits.subject] - visits.elapsed
    if outcome is None:
        return event, duration
    given = np.isin(visits.subject, visits.subject[~np.isnan(outcome[1])])
    return np.where(given, outcome[0], event), np.where(given, outcome[1], duration)


def predicted_risk(estimator: Any, X: Any, horizon: float, event: int) -> NDArray:
    """The risk at each row, in whichever way the estimator's library gives it."""
    check_scalar(event, "event", Integral, min_val=1)
    model, X = last_step(estimator, X)
    name = type(model).__name__
    if hasattr(model, "risk"):
        return np.asarray(model.risk(X, horizon) if event == 1 else model.risk(X, horizon, event=event))
    if hasattr(model, "predict_cumulative_incidence"):
        curves, events = model.predict_cumulative_incidence(X, times=[horizon]), sorted(model.event_ids_)
        if event not in events:
            raise ValueError(f"`event` is {event}, which this {name} did not see in `fit`.")
        return curves[:, events.index(event), 0]
    if not hasattr(model, "predict_survival_function"):
        raise ValueError(
            f"A {name} gives no risk. Use a fitted estimator that has `risk`, `predict_cumulative_incidence` "
            "or `predict_survival_function`."
        )
    if event != 1:
        raise ValueError(f"A {name} knows one kind of event, so `event` must be 1; got {event}.")
    free, times = model.predict_survival_function(X, return_array=True), model.unique_times_
    check_follow_up(np.zeros(len(times)), times, horizon)
    passed = np.searchsorted(times, horizon, side="right")
    return 1 - free[:, passed - 1] if passed else np.zeros(len(free))


def _judged(estimator: Any, X: Any, y: Any, horizon: float, converted: Any, cause: int) -> Verdicts:
    visits = as_visits(X)
    (span,), (event, duration) = visits.spans(horizon, "horizon"), read_follow_up(visits, y, converted)
    rows = duration > 0
    return Verdicts.of(
        predicted_risk(estimator, X, span, cause)[rows], event[rows], duration[rows], span, cause
    )
