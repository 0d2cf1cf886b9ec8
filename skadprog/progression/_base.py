"""What the stager and the boosted forecaster answer about onset."""

from abc import ABCMeta, abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import central, check_probabilities
from skadprog._fitting import all_or_nothing
from skadprog._numerics.calibration.quantiles import around
from skadprog._numerics.records import Records
from skadprog._table.visits import Visits, check_visits
from skadprog.progression._course import CourseEstimator, is_joint
from skadprog.progression._inputs import known_truth, target

MOST_OVERDUE = 0.2  # the share of onsets that may be left out of the risks, for want of others' follow-up


class Forecaster(RegressorMixin, CourseEstimator, metaclass=ABCMeta):
    """A course whose progress is 0 at an onset."""

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, converted: ArrayLike | None = None, progress: Any = None) -> Self:
        """Learn the course of the disease from a cohort.

        Parameters
        ----------
        X : visit table
            Markers and covariates, of everyone: also of those whose onset was not seen.
        y : array-like of shape (n_visits,), or outcome
            The time from onset, in the unit of the visits' times, with NaN for people whose onset was not
            seen. Or an outcome: a table of `event` and `duration`, as from `skadprog.cohort.label_outcome`,
            or scikit-survival's structured array.
        converted : array-like of shape (n_visits,), default=None
            1 if onset had happened by the visit, 0 if not, NaN if unknown.
        progress : array-like of shape (n_visits,), or outcome, default=None
            Takes the place of `y`, in a pipeline whose `y` is a diagnosis.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit(check_visits(self, X, reset=True), *target(self, y, progress), converted)
        return self

    def predict(self, X: Any, *, onset_seen: bool = False) -> NDArray:
        """The median time from onset at each visit: negative before it.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        onset_seen : bool, default=False
            By default the answer is this person's own, and agrees with `risk`. It stops at
            ``-longest_horizon_``, which means "that far or further". If true, it is given that the study will
            see this person's onset: the estimate of a known `y`.

        Returns
        -------
        time : ndarray of shape (n_visits,)
            In the unit of the visits' times.
        """
        return self._since_onset(X, np.empty(0), onset_seen)[1][:, 0]

    def predict_interval(
        self, X: Any, coverage: ArrayLike = 0.9, *, onset_seen: bool = False
    ) -> pd.DataFrame:
        """A central interval around `predict`, for each visit.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        coverage : float or list of floats, default=0.9
            The probability that the interval holds the time from onset.
        onset_seen : bool, default=False
            As in `predict`.

        Returns
        -------
        interval : DataFrame
            With the columns `lower` and `upper`; for a list, with the columns (coverage, end).
        """
        shares = check_probabilities(coverage, "coverage")
        visits, ends = self._since_onset(X, np.concatenate([central(share) for share in shares]), onset_seen)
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
        visits, source = check_visits(self, X, reset=False), self._source
        spans = visits.spans(horizon, "horizon")
        if source.overdue_ > MOST_OVERDUE:
            raise ValueError(
                f"In `fit`, {source.overdue_:.0%} of the onsets lay after the subject's last visit, but "
                "nothing said how long the others were followed, so risks would be far too high. Fit again "
                "with an outcome as `y`: skadprog.cohort.label_outcome builds it from a status and an end "
                "of follow-up."
            )
        if spans.max() > self.longest_horizon_ * (1 + 1e-9):
            raise ValueError(
                f"`horizon` is {spans.max():g}, but the follow-up in `fit` supports risks only up to "
                f"{_rounded_down(self.longest_horizon_):g}. Ask for a shorter horizon."
            )
        if event not in source.events_:
            raise ValueError(f"`event` is {event!r}, but the events in `fit` were {source.events_}.")
        risks = self._per_row(
            visits, partial(self.warps_.risk, whole=self._whole, horizons=spans, event=event)
        )[1]
        table = visits.table(risks, pd.Index(spans, name="horizon"))
        return table if pd.api.types.is_list_like(horizon) else table.iloc[:, 0].rename("risk")

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """R² of ``predict(X, onset_seen=True)``, over the visits of people whose onset was seen.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        y : array-like of shape (n_visits,), or outcome
            As in `fit`.
        sample_weight : array-like of shape (n_visits,), default=None
            The weight of each visit.

        Returns
        -------
        score : float
            At most 1.
        """
        predicted, (truth, known) = self.predict(X, onset_seen=True), known_truth(X, y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(truth[known], predicted[known], sample_weight=weights))

    def curves(self, progress: ArrayLike, q: ArrayLike, covariates: Any = None) -> pd.DataFrame:
        """The curves that subjects are staged with: each marker's quantiles among people at each progress.

        Parameters
        ----------
        progress : float or array-like
            On the scale of `transform`.
        q : float or array-like
            The quantiles.
        covariates : dict, default=None
            One value for each covariate, or one per progress. The training mean stands in for the others.

        Returns
        -------
        curves : DataFrame
            A row per progress, with columns (marker, quantile). Grades are given by their position, from 0.
        """
        check_is_fitted(self)
        if self._source.method == "independent":
            return self._source.model_.quantile(progress, q, covariates)
        return self._curves(progress, q, covariates)

    @available_if(is_joint)
    def summary(self, coverage: float = 0.95) -> pd.DataFrame:
        """What each covariate does to the course of the disease, apart from what it does to the markers.

        Parameters
        ----------
        coverage : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        summary : DataFrame
            A row per covariate, or per category beside the first. `onset` is how much sooner onset comes per
            unit of the covariate at the first visit: the shift of onset times within the span that the cohort
            saw. `rate` is the factor by which the rate grows per unit, among people whose onset lies in that
            span. Each has a ``_lower`` and an ``_upper`` end.
        """
        check_is_fitted(self)
        source, columns = self._source, self._source.columns_
        if source.effects_ is None:
            raise ValueError("This model was saved before covariates acted on the course. Fit it again.")
        estimate, error = source.effects_ / columns.spread
        onset, rate = (estimate + np.append(0, ndtri(central(coverage)))[:, None, None] * error).swapaxes(
            0, 1
        )
        names = [kind + end for kind in ("onset", "rate") for end in ("", "_lower", "_upper")]
        with np.errstate(over="ignore"):
            values = np.vstack([onset, np.exp(rate)]).T
        return pd.DataFrame(values, pd.Index(columns.covariates.columns, name="covariate"), names)

    @property
    def longest_horizon_(self) -> float:
        """The longest horizon that the training cohort's follow-up supports."""
        check_is_fitted(self)
        return self._source.horizon_

    @property
    def _whole(self) -> bool:
        return self._source.history == "all"

    def _since_onset(self, X: Any, q: NDArray, seen: bool) -> tuple[Visits, NDArray]:
        """The median, then the quantiles `q`."""
        engine, source = self._engine, self._source
        # Without the others' follow-up, the cohort can only tell of people whose onset is seen.
        seen = seen or source.overdue_ > MOST_OVERDUE
        dated = partial(
            _dated, engine, whole=self._whole, q=np.append(0.5, q), seen=seen, midway=seen and source.midway_
        )
        return self._per_row(X, dated)

    @abstractmethod
    def _fit(self, visits: Visits, y: Any, name: str, converted: Any) -> None: ...


def _dated(engine: Any, records: Records, whole: bool, q: NDArray, seen: bool, midway: bool) -> NDArray:
    since = engine.since_onset(records, whole, q, seen)
    # Where the study dates onsets midway between visits, the best guess of its date is midway too.
    return around(records.midway(since[:, 0])[:, None], since, q) if midway else since


def _rounded_down(value: float) -> float:
    """To three digits, so that the figure in a message is itself allowed."""
    unit = 10 ** (np.floor(np.log10(value)) - 2) if value > 0 else 1.0
    return float(np.floor(value / unit + 1e-9) * unit)
