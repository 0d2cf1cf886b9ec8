"""What a course says of the times in `at`."""

import math
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar
from sklearn.utils.metaestimators import available_if

from skadprog._arguments import check_probabilities, generator
from skadprog._numerics.workers import Workers
from skadprog._table.estimators import check_visits
from skadprog._table.future import Future, read_future
from skadprog._table.grades import labelled
from skadprog._table.outcomes import OUTCOME_FIELDS
from skadprog._table.quantiles import quantile_table
from skadprog._table.visits import Visits
from skadprog.progression._course.base import CourseBase, is_joint
from skadprog.progression._plans import planned
from skadprog.progression._thresholds import Bands

MOST_VALUES = 200_000_000  # in one answer: 1.6 GB


class ForecastMethods(CourseBase):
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
        answer = partial(self._fitted.engine.forecast, q=q)
        index, values = self._all_markers(X, at, answer, len(q))
        return self._labelled(quantile_table(values, index, self.markers_, q))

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
        self,
        X: Any,
        at: Any,
        marker: Hashable,
        edges: ArrayLike | None = None,
        events: bool | Mapping = False,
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
        events : bool or dict, default=False
            By default the chances are among those who are still seen then. If true they are of everyone,
            and each event that ends the visits gets its `risk`: every competing event, and an onset after
            which nobody was seen in `fit`, such as death. Times may then reach `longest_horizon_`.
            A dict also names their columns by their codes, as in ``{1: "dead"}``.

        Returns
        -------
        chances : DataFrame
            Indexed by (subject, time), with a column per grade or band, then "event 1", "event 2" and so on.
            Each row adds up to 1.
        """
        fitted = self._fitted
        bands = Bands.of(fitted, marker, edges)
        if events:
            chances = fitted.with_events.chances_with_events
            labels = pd.Index([*bands.labels, *_event_names(fitted.endings, events)])
        else:
            chances = fitted.joint.chances
            labels = bands.labels
        visits = check_visits(self, X, reset=False)
        future = read_future(visits, at)
        answer = partial(chances, marker=bands.marker, edges=bands.edges)
        values = self._per_query(answer, visits, future, at, (len(labels),), self._workers, bool(events))
        return pd.DataFrame(values, future.index, labels.rename(marker), copy=False)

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
        check_scalar(events, "events", (bool, np.bool_))
        rng = generator(random_state)
        fitted = self._fitted
        visits = check_visits(self, X, reset=False)
        method = fitted.with_events.sample_with_events if events else fitted.joint.sample
        future = read_future(visits, at)
        n_markers = fitted.runner.modelled.sum()
        n_columns = n_markers
        if events:
            _check_events_can_be_drawn(visits, future, self.markers_)
            n_columns += len(OUTCOME_FIELDS)

        draw = partial(method, n_draws=n_draws, slowing=slowing, rng=rng)
        in_turn = Workers(1, self._workers.verbose)  # they share `rng`
        values = self._per_query(draw, visits, future, at, (n_draws, n_columns), in_turn, events)

        keys = _keys_of_draws(future.index, n_draws)
        by_draw = values.swapaxes(0, 1).reshape(len(keys), n_columns)
        drawn, outcome = np.hsplit(by_draw, [n_markers])
        markers = fitted.with_constants(drawn)
        markers[np.isnan(drawn[:, 0])] = np.nan  # constant markers end with the others
        table = self._labelled(pd.DataFrame(markers, keys, self.markers_))
        if events:
            return table.assign(event=outcome[:, 0].astype(int), duration=outcome[:, 1])
        return table

    def _per_query(
        self,
        answer: Callable,
        visits: Visits,
        future: Future,
        at: Any,
        shape: tuple[int, ...],
        workers: Workers,
        events: bool = False,
    ) -> NDArray:
        """(queries, *shape). `future` has the times of `at`, which may also plan the covariates."""
        count = len(future.index) * math.prod(map(int, shape))
        if count > MOST_VALUES:
            raise ValueError(
                f"That asks for {count:,} values, and the limit is {MOST_VALUES:,}. Ask for fewer at a time."
            )
        plan = planned(self._fitted.columns, at)
        return self._fitted.per_query(answer, visits, future, plan, shape, workers, events)

    def _all_markers(self, X: Any, at: Any, answer: Callable, size: int) -> tuple[pd.MultiIndex, NDArray]:
        """The index of the queries, and the answers (queries, size, markers)."""
        fitted = self._fitted
        visits = check_visits(self, X, reset=False)
        future = read_future(visits, at)
        shape = (size, fitted.runner.modelled.sum())
        values = self._per_query(answer, visits, future, at, shape, self._workers)
        return future.index, fitted.with_constants(values)

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """With each grade's label in place of its position."""
        grades = self._fitted.columns.grades
        if not grades:
            return table
        names = table.columns.get_level_values(0)
        for k in np.flatnonzero(names.isin(list(grades))):
            positions = table.iloc[:, k].to_numpy()
            table.isetitem(k, labelled(positions, grades[names[k]]))
        return table


def _keys_of_draws(index: pd.MultiIndex, n_draws: int) -> pd.MultiIndex:
    """(draw, subject, time): all of `index` once for each draw."""
    draws = np.arange(n_draws)
    codes = [draws.repeat(len(index)), *(np.tile(level_codes, n_draws) for level_codes in index.codes)]
    return pd.MultiIndex([draws, *index.levels], codes, names=["draw", *index.names], verify_integrity=False)


def _check_events_can_be_drawn(visits: Visits, future: Future, markers: list) -> None:
    taken = [name for name in OUTCOME_FIELDS if name in markers]
    if taken:
        raise ValueError(f"With events=True the columns {taken} are the outcome's. Rename those markers.")
    early = future.time < visits.time[visits.last][future.subject]
    if early.any():
        raise ValueError(
            f"`at` asks for {future.describe(early.argmax())}, before their last visit in X. Events are "
            "drawn from that visit on: drop the later visits from X, or that time from `at`."
        )


def _event_names(endings: Mapping, events: bool | Mapping) -> list:
    """What to call each event's column. `endings` has the usual names, by code."""
    given = events if isinstance(events, Mapping) else {}
    if unknown := [code for code in given if code not in endings]:
        raise ValueError(f"`events` names {unknown}, but the events that end the visits are {list(endings)}.")
    return [given.get(code, usual) for code, usual in endings.items()]
