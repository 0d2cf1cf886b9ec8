"""The interface that the stager and the boosted forecaster share."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from skadprog._arguments import central, check_probabilities
from skadprog._fitting import all_or_nothing
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.staging.calibration import around
from skadprog._table.visits import Visits, check_visits
from skadprog.progression._inputs import (
    check_clock,
    known_conversion,
    known_progress,
    known_truth,
)


class Forecaster(RegressorMixin, BaseEstimator, metaclass=ABCMeta):
    """Checks the input and names the output. Subclasses work on arrays."""

    markers_: list

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        converted: ArrayLike | None = None,
        progress: ArrayLike | None = None,
    ) -> Self:
        """Learn the course of the disease from a cohort.

        Parameters
        ----------
        X : visit table
            Markers and covariates, of everyone: also of those whose onset was not seen.
        y : array-like of shape (n_visits,)
            Time from onset, in the unit of the visits' times; NaN for people whose onset was not seen.
        converted : array-like of shape (n_visits,), default=None
            1 if onset had happened by the visit, 0 if not, NaN if unknown.
        progress : array-like of shape (n_visits,), default=None
            Takes the place of `y`, in a pipeline whose `y` is a diagnosis.
        """
        visits = check_visits(self, X, reset=True)
        known = known_progress(self, visits, y, progress)
        check_clock(visits, known)
        self._fit(visits, known, known_conversion(visits, converted, known))
        return self

    def predict(self, X: Any) -> NDArray:
        """The time from onset at each visit, for someone who is on their way to it: the estimate of `y`."""
        visits = check_visits(self, X, reset=False)
        return self._per_row(visits, partial(self._dated, q=np.empty(0)))[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """The `lower` and `upper` end of a central interval around `predict`, for each visit."""
        visits = check_visits(self, X, reset=False)
        ends = self._per_row(visits, partial(self._dated, q=central(coverage)))
        return visits.table(ends[:, 1:], ["lower", "upper"])

    def risk(self, X: Any, horizon: ArrayLike) -> pd.Series | pd.DataFrame:
        """The probability of onset within `horizon` of each visit, given none so far.

        One horizon gives a Series; several give a table with a column for each.
        """
        visits = check_visits(self, X, reset=False)
        spans = visits.spans(horizon, "horizon")
        risks = self._per_row(visits, partial(self._risk, horizons=spans))
        table = visits.table(risks, pd.Index(spans, name="horizon"))
        return table if pd.api.types.is_list_like(horizon) else table.iloc[:, 0].rename("risk")

    def forecast(self, X: Any, at: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> pd.DataFrame:
        """What each subject's markers will measure, from their visits up to that time.

        Parameters
        ----------
        X : visit table
            The visits so far.
        at : (subject, time) index, or horizons
            The times to forecast, or spans of time after each subject's last visit.
        quantiles : array-like, default=(0.05, 0.5, 0.95)
            Quantiles of the measurement, noise included.

        Returns
        -------
        forecast : DataFrame
            Indexed by (subject, time), with columns (marker, quantile).
        """
        visits, q = check_visits(self, X, reset=False), check_probabilities(quantiles, "quantiles")
        subjects, time, index = visits.future(at)
        records = self._records(visits, self._stager.pace_)
        time = time - visits.time[visits.first][subjects]
        origin = records.latest(subjects, time)
        ahead = time - records.time[origin]
        queries = Queries(origin, ahead, records.x[origin] + np.outer(ahead, self._stager.pace_))
        values = self._stager.runner_.per_query(self._forecast, records, queries, q, self._stager._workers)
        columns = pd.MultiIndex.from_product([self.markers_, q], names=["marker", "quantile"])
        return pd.DataFrame(values.mT.reshape(len(index), len(columns)), index, columns, copy=False)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of `predict` over the rows that have a `y`."""
        predicted, (truth, known) = self.predict(X), known_truth(X, y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(truth[known], predicted[known], sample_weight=weights))

    def _records(self, visits: Visits, pace: NDArray | None = None) -> Records:
        return self._stager.model_.columns_.records(visits, pace)

    def _per_row(self, visits: Visits, answer: Callable[[Records], NDArray]) -> NDArray:
        stager = self._stager
        answers = stager.runner_.per_row(answer, self._records(visits), stager._workers)
        return answers[np.argsort(visits.order)]

    def _dated(self, records: Records, q: NDArray) -> NDArray:
        """The estimate of the time since onset, then its quantiles `q`."""
        q = np.append(0.5, q)
        since = self._since_onset(records, q)
        # Where the study dates onsets midway between visits, the best guess of its date is midway too.
        return around(records.midway(since[:, 0])[:, None], since, q) if self._stager.midway_ else since

    @property
    @abstractmethod
    def _stager(self) -> Any:
        """The fitted `TimeWarpRegressor`, which knows the columns."""

    @abstractmethod
    def _fit(self, visits: Visits, progress: NDArray, converted: NDArray) -> None: ...

    @abstractmethod
    def _since_onset(self, records: Records, q: NDArray) -> NDArray: ...

    @abstractmethod
    def _risk(self, records: Records, horizons: NDArray) -> NDArray: ...

    @abstractmethod
    def _forecast(self, records: Records, queries: Queries, q: NDArray) -> NDArray:
        """(queries, q, markers)."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
