"""What a course says of each visit that it is given."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from skadprog._arguments import check_choice, check_probabilities
from skadprog._numerics.course.explain import contributions, informativeness
from skadprog._table.estimators import check_visits
from skadprog._table.filling import with_gaps_filled
from skadprog.progression._course.base import CourseBase, is_joint
from skadprog.progression._thresholds import crossing


class VisitMethods(CourseBase):
    @available_if(is_joint)
    def time_to(
        self, X: Any, marker: Hashable, value: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)
    ) -> pd.DataFrame:
        """The time from each visit until the subject's level of a marker first passes a value.

        The level is what the marker would measure without a visit's noise. It passes in the direction in
        which the disease moves it. Each row uses that visit and the earlier ones, and allows for no death.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        marker : column name
            Any marker.
        value : float or grade
            The threshold, or the grade that is entered.
        quantiles : array-like, default=(0.05, 0.5, 0.95)
            Quantiles of that time.

        Returns
        -------
        times : DataFrame
            A column per quantile. A time is negative if the level has passed. ``inf`` means "later than the
            cohort can tell, or never", and ``-inf`` "earlier than it can tell, or always".
        """
        fitted = self._fitted
        q = check_probabilities(quantiles, "quantiles")
        visits = check_visits(self, X, reset=False)
        answer = crossing(fitted, marker, value, q)
        times = fitted.per_row(answer, visits, self._workers, ahead=True)
        return visits.table(times, pd.Index(q, name="quantile"))

    @available_if(is_joint)
    def impute(self, X: Any, history: str = "all") -> pd.DataFrame | NDArray:
        """Fill each gap in a marker with the median of what it would have measured.

        Unlike every other method, it uses the subject's later visits by default. So in front of a model that
        predicts, it leaks the future. Medians also vary less than measurements do.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        history : {"all", "past"}, default="all"
            "past" uses only the visit in question and the earlier ones.

        Returns
        -------
        filled : DataFrame, or ndarray if X is one
            A copy of `X`. Measured values and covariates are as they were.
        """
        check_choice(history, "history", ["all", "past"])
        fitted = self._fitted
        visits = check_visits(self, X, reset=False)
        answer = partial(fitted.joint.filled, whole=history == "all")
        medians = fitted.with_constants(self._per_row(answer, visits))
        return with_gaps_filled(X, visits, self.markers_, fitted.columns.grades, medians)

    @available_if(is_joint)
    def score_samples(self, X: Any) -> NDArray:
        """The log-density of each visit's markers, given the subject's earlier visits.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        log_density : ndarray of shape (n_visits,)
            In the markers' own units. A grade, or a value at a bound, counts with its probability.
        """
        visits = check_visits(self, X, reset=False)
        return self._per_row(self._fitted.joint.log_density, visits)

    @available_if(is_joint)
    def misfit(self, X: Any) -> pd.Series:
        """How well the model suits each visit, given the subject's earlier ones.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        p : Series
            The share of visits in the training cohort that were at least as surprising. A very small value
            means a slip in the data, or a patient unlike that cohort. It is 1 where nothing was measured.
        """
        visits = check_visits(self, X, reset=False)
        p = self._per_row(self._fitted.joint.misfit, visits)
        return visits.table(p, ["misfit"])["misfit"]

    @available_if(is_joint)
    def explain(self, X: Any) -> pd.DataFrame:
        """How far each marker moves each visit's `progress`, through its values so far.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        parts : DataFrame
            A column per marker, in the unit of progress; positive is later in the disease. A row adds up to
            about the difference from someone with the same covariates of whom nothing was measured.
        """
        return self._per_marker(X, contributions)

    @available_if(is_joint)
    def next_test(self, X: Any) -> pd.DataFrame:
        """How much each marker would tell of `progress`, if it were measured at this visit too.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        shares : DataFrame
            A column per marker: the share of the variance of progress that it would remove. It is 0 for a
            marker that the visit has already.
        """
        return self._per_marker(X, informativeness)

    @available_if(is_joint)
    def predict_subtype_proba(self, X: Any) -> NDArray:
        """The probability of each subtype at each visit, from that visit and the subject's earlier ones.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        probabilities : ndarray of shape (n_visits, n_subtypes)
            Near `weights_` for someone who is still healthy, since all subtypes start alike.
        """
        visits = check_visits(self, X, reset=False)
        answer = partial(self._fitted.joint.subtypes, whole=self._whole)
        return self._per_row(answer, visits)

    def _per_marker(self, X: Any, answer: Callable) -> pd.DataFrame:
        """A table with a column for each marker. It is 0 for those that are constant."""
        fitted = self._fitted
        visits = check_visits(self, X, reset=False)
        values = self._per_row(partial(answer, fitted.joint.course), visits)
        return visits.table(fitted.runner.widen(values, 0.0), self.markers_)
