"""What the stager and the boosted forecaster answer about onset."""

from abc import ABCMeta, abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from skadprog._arguments import central, check_probabilities
from skadprog._fitting import all_or_nothing
from skadprog._numerics.calibration.quantiles import around
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.independent import IndependentWarps
from skadprog._numerics.records import Records
from skadprog._table.estimators import check_visits
from skadprog._table.risks import risk_table
from skadprog._table.visits import Visits
from skadprog.progression._course import CourseEstimator
from skadprog.progression._inputs import known_truth, stated_conversion, target


class Forecaster(RegressorMixin, CourseEstimator, metaclass=ABCMeta):
    """A course whose progress is 0 at an onset."""

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, converted: ArrayLike | None = None, progress: Any = None) -> Self:
        """Learn the course of the disease from a cohort.

        Parameters
        ----------
        X : visit table
            Markers and covariates, of everyone: also of those whose onset was not seen.
        y : table, or array-like of shape (n_visits,)
            What is known of onset. It is the table of `skadprog.cohort.label_onset`; or an outcome, which is
            a table of `event` and `duration` as from `skadprog.cohort.label_outcome`, or scikit-survival's
            structured array; or the time from onset, with NaN for people whose onset was not seen.
        converted : array-like of shape (n_visits,), default=None
            1 if onset had happened by the visit, 0 if not, NaN if unknown. The table of `label_onset` has it.
        progress : table, or array-like of shape (n_visits,), default=None
            Takes the place of `y`, in a pipeline whose `y` is a diagnosis.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        visits = check_visits(self, X, reset=True)
        given, name = target(self, y, progress)
        self._fit(visits, given, name, converted)
        return self

    def predict(self, X: Any, converted: ArrayLike | None = None, *, onset_seen: bool = False) -> NDArray:
        """The median time from onset at each visit: negative before it.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        converted : 0, 1 or array-like of shape (n_visits,), default=None
            What is known at each visit: 1 if onset had happened by then, 0 if not, NaN if unknown. Given 0,
            `risk` is a half at this time. It needs ``method="joint"``.
        onset_seen : bool, default=False
            By default the answer is this person's own. Before onset it stops at ``-longest_horizon_``, which
            means "that far or further". If true, it is given that the study will see this person's onset: the
            estimate of a known `y`.

        Returns
        -------
        time : ndarray of shape (n_visits,)
            In the unit of the visits' times.
        """
        _, times = self._since_onset(X, np.empty(0), converted, onset_seen)
        return times[:, 0]

    def predict_interval(
        self,
        X: Any,
        coverage: ArrayLike = 0.9,
        converted: ArrayLike | None = None,
        *,
        onset_seen: bool = False,
    ) -> pd.DataFrame:
        """A central interval around `predict`, for each visit.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        coverage : float or list of floats, default=0.9
            The probability that the interval holds the time from onset.
        converted : 0, 1 or array-like of shape (n_visits,), default=None
            As in `predict`.
        onset_seen : bool, default=False
            As in `predict`.

        Returns
        -------
        interval : DataFrame
            With the columns `lower` and `upper`; for a list, with the columns (coverage, end). A `lower`
            below ``-longest_horizon_`` goes beyond what the cohort saw: read it as "or never".
        """
        shares = check_probabilities(coverage, "coverage")
        q = np.concatenate([central(share) for share in shares])
        visits, ends = self._since_onset(X, q, converted, onset_seen)
        columns = ["lower", "upper"]
        if pd.api.types.is_list_like(coverage):
            columns = pd.MultiIndex.from_product([shares, columns], names=["coverage", "end"])
        return visits.table(ends[:, 1:], columns)

    def risk(self, X: Any, horizon: ArrayLike, event: int = 1) -> pd.Series | pd.DataFrame:
        """The probability of an event within `horizon` of each visit, given none so far.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        horizon : float or array-like
            In the unit of the visits' times, up to `longest_horizon_`.
        event : int, default=1
            1 is onset. Competing events have the codes that they had in the outcome.

        Returns
        -------
        risk : Series or DataFrame
            The cumulative incidence: the chance that this event comes, and comes first. Several horizons give
            a table with a column for each.
        """
        visits = check_visits(self, X, reset=False)
        spans = visits.spans(horizon, "horizon")
        self._fitted.follow_up.check_horizon(spans.max(), "`horizon` is")
        if event not in self.events_:
            raise ValueError(f"`event` is {event!r}, but the events in `fit` were {self.events_}.")
        risk = partial(self._fitted.stager.risk, whole=self._whole, horizons=spans, event=event)
        return risk_table(visits, self._per_row(risk, visits), spans, horizon)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """R² of ``predict(X, onset_seen=True)``, over the visits of people whose onset was seen.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        y : table, or array-like of shape (n_visits,)
            As in `fit`.
        sample_weight : array-like of shape (n_visits,), default=None
            The weight of each visit.

        Returns
        -------
        score : float
            At most 1.
        """
        predicted = self.predict(X, onset_seen=True)
        truth, known = known_truth(X, y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(truth[known], predicted[known], sample_weight=weights))

    @property
    def longest_horizon_(self) -> float:
        """The longest horizon that the training cohort's follow-up supports."""
        return self._fitted.follow_up.longest

    @property
    def events_(self) -> list[int]:
        """The events that `risk` knows: 1 for onset, then any that compete."""
        stager = self._fitted.stager
        return stager.hazards.causes.tolist() if isinstance(stager, Stager) else [1]

    def _since_onset(self, X: Any, q: NDArray, converted: Any, seen: bool) -> tuple[Visits, NDArray]:
        """The median, then the quantiles `q`."""
        fitted = self._fitted
        visits = check_visits(self, X, reset=False)
        stated = stated_conversion(visits, converted)
        if isinstance(fitted.stager, IndependentWarps):
            if converted is not None:
                raise ValueError('Only method="joint" can use `converted`. Leave it out.')
        elif not (seen or (stated == 1).all()):
            remedy = " For people whose onset the study will see, pass onset_seen=True."
            fitted.follow_up.require_risks("onsets would come far too soon", remedy)
        midway = seen and fitted.follow_up.midway
        quantiles = np.append(0.5, q)
        dated = partial(_dated, fitted.stager, whole=self._whole, q=quantiles, seen=seen, midway=midway)
        return visits, fitted.per_row(dated, visits, self._workers, stated)

    @abstractmethod
    def _fit(self, visits: Visits, y: Any, name: str, converted: Any) -> None: ...


def _dated(
    stager: Stager | IndependentWarps, records: Records, whole: bool, q: NDArray, seen: bool, midway: bool
) -> NDArray:
    since = stager.since_onset(records, whole, q, seen)
    if not midway:
        return since
    # Where the study dates onsets midway between visits, the best guess of its date is midway too.
    median = records.midway(since[:, 0])
    return around(median[:, None], since, q)
