"""What every estimator of the disease's course answers, with or without onsets."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import check_choice, check_probabilities
from skadprog._numerics.course.explain import contributions, informativeness
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers, one_thread
from skadprog._table.filling import with_gaps_filled
from skadprog._table.grades import labelled
from skadprog._table.visits import Visits, check_visits
from skadprog.progression._fitted import ONLY_JOINT, FittedCourse
from skadprog.progression._inputs import points_of
from skadprog.progression._plans import planned
from skadprog.progression._summary import course_summary, marker_ordering, marker_summary
from skadprog.progression._thresholds import Bands, crossing
from skadprog.progression._view import CourseView

OUTCOME = ["event", "duration"]
MOST_VALUES = 200_000_000  # in one sample: 1.6 GB


def workers_of(estimator: Any) -> Workers:
    return Workers(estimator.n_jobs, estimator.verbose, get_config()["working_memory"] * 2**20, "threads")


def is_joint(estimator: Any) -> bool:
    if getattr(estimator, "method", "joint") == "independent":
        raise AttributeError(ONLY_JOINT)
    return True


def view_of(estimator: "CourseEstimator") -> CourseView:
    return CourseView(estimator._fitted)


class CourseEstimator(BaseEstimator):
    """Checks the input and names the output. The numerics do the work, on arrays."""

    _course: FittedCourse

    @property
    def markers_(self) -> list:
        """The marker columns."""
        return self._fitted.columns.markers

    @property
    def n_subtypes_(self) -> int:
        """The number of subtypes."""
        return len(self.weights_)

    @property
    def weights_(self) -> NDArray:
        """Each subtype's share of the patients. Subtype 0 was the commonest in `fit`."""
        return self._fitted.found.shares

    def forecast(self, X: Any, at: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> pd.DataFrame:
        """What each subject's markers will measure, from their visits up to that time.

        Where onset ends the visits, as death does, the forecast is for those still free of it then.

        Parameters
        ----------
        X : visit table
            The visits so far.
        at : (subject, time) index or table, or horizons
            The times to forecast, or spans of time after each subject's last visit. More than ten times the
            longest follow-up in `fit` is an error. A table's columns are covariates: each value holds since
            the subject's time before it. Otherwise they stay as they were, and age moves on.
        quantiles : array-like, default=(0.05, 0.5, 0.95)
            Quantiles of the measurement, noise included.

        Returns
        -------
        forecast : DataFrame
            Indexed by (subject, time), with columns (marker, quantile). Grades come as their labels.
        """
        q = check_probabilities(quantiles, "quantiles")
        index, values = self._all_markers(X, at, partial(self._fitted.engine.forecast, q=q), len(q))
        columns = pd.MultiIndex.from_product([self.markers_, q], names=["marker", "quantile"])
        return self._labelled(
            pd.DataFrame(values.mT.reshape(len(index), len(columns)), index, columns, copy=False)
        )

    def forecast_mean(self, X: Any, at: Any) -> pd.DataFrame:
        """The mean of what each subject's markers will measure. Unlike medians, means add up over a group.

        Parameters
        ----------
        X : visit table
            The visits so far.
        at : (subject, time) index or table, or horizons
            As in `forecast`.

        Returns
        -------
        means : DataFrame
            Indexed by (subject, time), with a column per marker. For a yes/no marker it is the probability of
            yes, and for a graded one the mean position of the grade, from 0.
        """
        index, values = self._all_markers(X, at, self._fitted.engine.forecast_mean, 1)
        return pd.DataFrame(values[:, 0], index, self.markers_, copy=False)

    @available_if(is_joint)
    def forecast_proba(
        self, X: Any, at: Any, marker: Hashable, edges: ArrayLike | None = None, events: bool = False
    ) -> pd.DataFrame:
        """The chance of each grade of a marker, or of each band of its values, at later times.

        It reads the same distribution as `forecast` and `sample`.

        Parameters
        ----------
        X : visit table
            The visits so far.
        at : (subject, time) index or table, or horizons
            As in `forecast`.
        marker : column name
            A graded marker, such as the diagnosis; or any other, with `edges`. A number that has a few
            levels between two bounds is graded too.
        edges : array-like, default=None
            Rising values that part the bands. A value on an edge belongs to the band above it.
        events : bool, default=False
            By default the chances are among those who are still seen then. If true they are of everyone,
            and each event that ends the visits gets its `risk`: every competing event, and an onset after
            which nobody was seen in `fit`, such as death. Times may then reach `longest_horizon_`.

        Returns
        -------
        chances : DataFrame
            Indexed by (subject, time), with a column per grade or band, then "event 1", "event 2" and so on.
            Each row adds up to 1.
        """
        fitted = self._fitted
        bands = Bands.of(fitted, marker, edges)
        chances, labels = fitted.joint.chances, bands.labels
        if events:
            chances = fitted.with_events.chances_with_events
            labels = pd.Index([*labels, *fitted.endings.values()])
        answer = partial(chances, marker=bands.marker, edges=bands.edges)
        index, values = self._per_query(X, at, answer, (len(labels),), self._workers, events)
        return pd.DataFrame(values, index, labels.rename(marker), copy=False)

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
        fitted, q = self._fitted, check_probabilities(quantiles, "quantiles")
        visits = check_visits(self, X, reset=False)
        times = fitted.per_row(crossing(fitted, marker, value, q), visits, self._workers, ahead=True)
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
        visits, medians = self._per_row(X, partial(fitted.joint.filled, whole=history == "all"))
        medians = fitted.runner.widen(medians, fitted.runner.constants)
        return with_gaps_filled(X, visits, self.markers_, fitted.columns.grades, medians)

    @available_if(is_joint)
    def sample(
        self,
        X: Any,
        at: Any,
        n_draws: int = 1,
        slowing: float = 0.0,
        random_state: Any = None,
        events: bool = False,
    ) -> pd.DataFrame:
        """Simulate later visits of these subjects. Within a draw, a subject's visits lie on one path.

        At each time, the draws have the distribution that `forecast` and `forecast_proba` give.

        Parameters
        ----------
        X : visit table
            The visits so far. One with no marker measured stands for a new person from the cohort.
        at : (subject, time) index or table, or horizons
            As in `forecast`.
        n_draws : int, default=1
            Paths for each subject.
        slowing : float, default=0.0
            The share by which a treatment lowers each subject's rate, from their last visit on.
        random_state : int, RandomState or None, default=None
            Seed.
        events : bool, default=False
            Also draw each path's first event, as often as `risk` says. The sicker paths have their onset
            sooner. Times must lie from the subject's last visit to `longest_horizon_` after it.

        Returns
        -------
        visits : DataFrame
            Indexed by (draw, subject, time), with a column per marker. With `events` it also has `event` and
            `duration`, as an outcome does: a path with no event is censored at `longest_horizon_`. Markers
            are NaN after an event that ends the visits.
        """
        check_scalar(n_draws, "n_draws", Integral, min_val=1)
        check_scalar(slowing, "slowing", Real, min_val=-10, max_val=1)
        rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
        fitted, visits = self._fitted, check_visits(self, X, reset=False)
        method = fitted.with_events.sample_with_events if events else fitted.joint.sample
        if events:
            _check_events_can_be_drawn(visits, at, self.markers_)
        draw = partial(method, n_draws=n_draws, slowing=slowing, rng=rng)
        n_markers = fitted.runner.modelled.sum()
        shape = n_draws, n_markers + len(OUTCOME) * bool(events)
        in_turn = Workers(1, self._workers.verbose)  # they share `rng`
        index, values = self._per_query(visits, at, draw, shape, in_turn, events)

        rows = np.tile(np.arange(len(index)), n_draws)
        levels = [np.arange(n_draws).repeat(len(index)), *(index.get_level_values(k)[rows] for k in (0, 1))]
        keys = pd.MultiIndex.from_arrays(levels, names=["draw", *index.names])
        drawn, outcome = np.hsplit(values.swapaxes(0, 1).reshape(len(rows), shape[1]), [n_markers])
        markers = fitted.runner.widen(drawn, fitted.runner.constants)
        markers[np.isnan(drawn[:, 0])] = np.nan  # constant markers end with the others
        table = self._labelled(pd.DataFrame(markers, keys, self.markers_))
        return table.assign(event=outcome[:, 0].astype(int), duration=outcome[:, 1]) if events else table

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
        return self._per_row(X, self._fitted.joint.log_density)[1]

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
        visits, p = self._per_row(X, self._fitted.joint.misfit)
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
        return self._per_row(X, partial(self._fitted.joint.subtypes, whole=self._whole))[1]

    @available_if(is_joint)
    def summary(self, coverage: float = 0.95, *, of: str = "course") -> pd.DataFrame:
        """What each covariate does to the course of the disease, or to the markers at any point of it.

        An effect that the data cannot give is NaN, or has an infinite interval, and a warning says why.

        Parameters
        ----------
        coverage : float, default=0.95
            The confidence level of the intervals.
        of : {"course", "markers"}, default="course"
            Which effects.

        Returns
        -------
        summary : DataFrame
            For the course, a row per covariate, or per category beside the first. `onset` is how much sooner
            everyone's onset comes, per unit of the covariate at the first visit; a mixture lacks it.
            `rate` is the factor by which the rate grows per unit. For the markers, a row per (covariate,
            marker): `shift` is in the marker's unit, averaged over the cohort's visits. Each effect has a
            ``_lower`` and an ``_upper`` end.
        """
        check_choice(of, "of", ["course", "markers"])
        return (course_summary if of == "course" else marker_summary)(self._fitted, coverage)

    @available_if(is_joint)
    @one_thread()
    def ordering(self, coverage: float = 0.9) -> pd.DataFrame:
        """The order in which the markers turn abnormal.

        A marker turns abnormal where its median has moved one standard deviation from where it began.

        Parameters
        ----------
        coverage : float, default=0.9
            The confidence level of the intervals.

        Returns
        -------
        ordering : DataFrame
            A row per (subtype, marker), earliest first, with `progress`, `lower` and `upper`. Infinity means
            that the marker does not move that far.
        """
        return marker_ordering(self._fitted, coverage)

    def curves(
        self, progress: ArrayLike, q: ArrayLike, covariates: Any = None, *, subtype: int = 0
    ) -> pd.DataFrame:
        """The curves that subjects are staged with: each marker's quantiles among people at each progress.

        Parameters
        ----------
        progress : float or array-like
            On the scale of `transform`.
        q : float or array-like
            The quantiles.
        covariates : dict, default=None
            One value for each covariate, or one per progress. The training mean stands in for the others.
        subtype : int, default=0
            As `predict_subtype_proba` numbers them.

        Returns
        -------
        curves : DataFrame
            A row per progress, with columns (marker, quantile). Grades are given by their position, from 0.
        """
        fitted, q = self._fitted, check_probabilities(q, "q")
        at, x = points_of(fitted.columns, progress, covariates)
        values = fitted.engine.quantiles(at.to_numpy(), x, fitted.subtype(subtype), q)
        values = fitted.runner.widen(values, fitted.runner.constants)
        columns = pd.MultiIndex.from_product([self.markers_, q], names=["marker", "quantile"])
        return pd.DataFrame(values.mT.reshape(len(at), -1), at, columns)

    @property
    def _fitted(self) -> FittedCourse:
        check_is_fitted(self)
        return self._course

    @property
    def _workers(self) -> Workers:
        return workers_of(self)

    @property
    def _whole(self) -> bool:
        """Whether each visit is staged from the subject's whole record."""
        return getattr(self, "history", "past") == "all"

    def _per_row(self, X: Any, answer: Callable[[Records], NDArray]) -> tuple[Visits, NDArray]:
        visits = check_visits(self, X, reset=False)
        return visits, self._fitted.per_row(answer, visits, self._workers)

    def _per_marker(self, X: Any, answer: Callable) -> pd.DataFrame:
        visits, values = self._per_row(X, partial(answer, self._fitted.joint.course))
        return visits.table(self._fitted.runner.widen(values, 0.0), self.markers_)

    def _per_query(
        self,
        X: Any,
        at: Any,
        answer: Callable,
        shape: tuple[int, ...],
        workers: Workers,
        events: bool = False,
    ) -> tuple[pd.MultiIndex, NDArray]:
        visits = check_visits(self, X, reset=False)
        subjects, time, index = visits.future(at)
        if (count := len(index) * math.prod(map(int, shape))) > MOST_VALUES:
            raise ValueError(
                f"That asks for {count:,} values, and the limit is {MOST_VALUES:,}. Ask for fewer at a time."
            )
        plan = planned(self._fitted.columns, at)
        return index, self._fitted.per_query(answer, visits, subjects, time, plan, shape, workers, events)

    def _all_markers(self, X: Any, at: Any, answer: Callable, size: int) -> tuple[pd.MultiIndex, NDArray]:
        """(queries, size, markers)."""
        runner = self._fitted.runner
        index, values = self._per_query(X, at, answer, (size, runner.modelled.sum()), self._workers)
        return index, runner.widen(values, runner.constants)

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """With each grade's label in place of its position."""
        grades, names = self._fitted.columns.grades, table.columns.get_level_values(0)
        for k in np.flatnonzero(names.isin(list(grades))) if grades else ():
            table.isetitem(k, labelled(table.iloc[:, k].to_numpy(), grades[names[k]]))
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _check_events_can_be_drawn(visits: Visits, at: Any, markers: list) -> None:
    if taken := [name for name in OUTCOME if name in markers]:
        raise ValueError(f"With events=True the columns {taken} are the outcome's. Rename those markers.")
    subjects, time, index = visits.future(at)
    if (early := time < visits.time[visits.last][subjects]).any():
        raise ValueError(
            "`at` asks for subject {} at {}, before their last visit in X. Events are drawn from that visit "
            "on: drop the later visits from X, or that time from `at`.".format(*index[np.argmax(early)])
        )
