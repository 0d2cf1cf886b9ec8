"""One subject's visits, and what comes next."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._pipelines import last_step
from skadprog._table.clock import horizons
from skadprog._table.estimators import check_visits
from skadprog._table.grades import measured
from skadprog._table.visits import Visits
from skadprog.plotting._base import (
    BLUE,
    FAN,
    INK,
    RED,
    Display,
    fan,
    label,
    legend,
    name_grades,
    probability_axis,
    share_time_axis,
)
from skadprog.plotting._inputs import best_markers, choose, default_horizon, inner, one_subject
from skadprog.progression._course import CourseEstimator, view_of
from skadprog.progression._positions import grades_in, positions

N_STEPS = 101
MOST_LEVELS = 12  # a forecast with more distinct quantiles is of a number, not of grades
BESIDE_MEDIAN = (0.5 - 1e-6, 0.5 + 1e-6)
RIBBON = 0.8  # the thickness of a grade that is certain, as a share of the step between grades


@dataclass(eq=False, repr=False)
class ForecastDisplay(Display):
    """One subject's visits, and the fan of what later ones will measure.

    The line is the median, before it is rounded to a value that the marker can take. A yes/no marker has the
    probability of yes instead. A graded one has a ribbon for each grade, as thick as that grade is likely.

    Parameters
    ----------
    forecast : DataFrame
        Indexed by time from the first visit, with columns (marker, quantile).
    visits : DataFrame
        The measurements, indexed by the same time. Those after the start of `forecast` are drawn hollow.
    grades : dict, default={}
        The labels of each graded marker, whose values are their positions.
    chances : dict, default={}
        For each marker that is drawn by its chances: a table like `forecast`, with a column per grade.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(50, random_state=0).visits
    >>> X = visits[["MMSE", "FAQ"]]
    >>> stager = TimeWarpRegressor().fit(X, label_onset(visits))
    >>> len(ForecastDisplay.from_estimator(stager, X, subject=3, horizon=4).axes_)
    2
    """

    forecast: pd.DataFrame
    visits: pd.DataFrame
    grades: dict = field(default_factory=dict)
    chances: dict = field(default_factory=dict)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        subject: Any = None,
        markers: Any = None,
        horizon: float | None = None,
        n_visits: int | None = None,
        **options: Any,
    ) -> Self:
        """Draw a panel for each marker.

        Parameters
        ----------
        estimator : TimeWarpRegressor, BoostedForecaster or DiseaseCourseMixture
            Fitted.
        X : visit table
            With the columns seen in `fit`.
        subject : label, default=None
            Needed if X has several.
        markers : name or list of names, default=None
            By default the best three that this subject has had measured.
        horizon : float, default=None
            How far to forecast. By default half as far as the follow-up in `fit`, or to the last visit.
        n_visits : int, default=None
            Forecast from only this many first visits, and show the others for comparison.
        **options
            `ax`, `time_unit` and `units`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        forecaster = inner(estimator, CourseEstimator)
        visits = check_visits(forecaster, one_subject(X, subject), reset=False)
        return cls._of(forecaster, visits, markers, horizon, n_visits).plot(**options)

    @classmethod
    def _of(
        cls, forecaster: CourseEstimator, visits: Visits, markers: Any, horizon: Any, n_visits: int | None
    ) -> Self:
        if n_visits is not None and n_visits not in range(1, len(visits) + 1):
            raise ValueError(f"`n_visits` must be from 1 to this subject's {len(visits)}; got {n_visits!r}.")
        known = best_markers(forecaster)
        had = [name for name in known if visits.data[name].notna().any()]
        names = choose(markers, known, (had or known)[:3])

        time = visits.time - visits.time[0]
        n_used = n_visits or len(visits)
        used = visits.take(np.arange(n_used))
        now = time[len(used) - 1]
        if horizon is None:
            horizon = max(default_horizon(forecaster), time[-1] - now)
        ahead = np.linspace(0, horizons(horizon, "horizon").max(), N_STEPS)

        forecast = _unrounded_fan(forecaster, used, ahead, names).set_axis(now + ahead)
        grades = grades_in(forecaster)
        values = pd.DataFrame(measured(visits, names, grades), time, names)
        chances = _chances_of_grades(forecaster, used, ahead, values)
        chances = {name: table.set_axis(forecast.index) for name, table in chances.items()}
        return cls(forecast, values, grades, chances)

    @property
    def _n_panels(self) -> int:
        return self.visits.shape[1]

    @property
    def _end(self) -> float:
        return max(self.forecast.index[-1], self.visits.index[-1])

    def _draw(self) -> None:
        entries: dict[str, Any] = {}
        for ax, name in zip(self.axes_, self.visits, strict=True):
            label(ax, self._time("Time from first visit"), self._marker(name))
            entries.update(self._draw_visits(ax, self.visits[name]))
            if name not in self.chances:
                entries.update(fan(ax, self.forecast[name], "Forecast"))
                name_grades(ax, self.grades.get(name))
            elif self.chances[name].shape[1] == 2:
                entries.update(self._draw_probability(ax, name))
            else:
                entries.update(self._draw_ribbons(ax, name))
        share_time_axis(self.axes_, self._end)
        legend(self.ax_, list(entries.items()))

    def _draw_visits(self, ax: Any, values: pd.Series) -> dict[str, Any]:
        is_used = values.index <= self.forecast.index[0]
        (used,) = ax.plot(values[is_used].dropna(), "o-", color=INK, linewidth=1, zorder=4)
        if is_used.all():
            return {"Visits": used}
        hollow = {"color": RED, "markerfacecolor": "white", "markeredgewidth": 1.5, "markersize": 5}
        (later,) = ax.plot(values[~is_used].dropna(), "D", zorder=4, **hollow)
        return {"Visits": used, "Later visits": later}

    def _places(self, name: Hashable) -> NDArray:
        """Where each of a marker's grades lies on its axis: at its position, or at its own number."""
        levels = self.chances[name].columns
        return np.arange(len(levels)) if name in self.grades else levels.to_numpy(dtype=float)

    def _draw_probability(self, ax: Any, name: Hashable) -> dict[str, Any]:
        """Visits lie at 0% or 100%, since they are known."""
        chances = self.chances[name]
        no, yes = self._places(name)
        (line,) = ax.plot(no + (yes - no) * chances.iloc[:, 1], color=BLUE, linewidth=2)
        grade = self.grades[name][1] if name in self.grades else f"{yes:g}"
        probability_axis(ax, name, grade, no, yes)
        return {"Forecast": line}

    def _draw_ribbons(self, ax: Any, name: Hashable) -> dict[str, Any]:
        chances = self.chances[name]
        places = self._places(name)
        step = places[1] - places[0]
        for place, chance in zip(places, chances.to_numpy().T, strict=True):
            half = RIBBON * step * chance / 2
            ribbon = ax.fill_between(chances.index, place - half, place + half, color=BLUE, alpha=0.45, lw=0)
            end = (chances.index[-1], place)
            ax.annotate(
                f"{chance[-1]:.0%}", end, (6, 0), textcoords="offset points", va="center", fontsize="small"
            )
        ax.set_yticks(places)
        name_grades(ax, self.grades.get(name))
        ax.set_ylim(places[0] - step / 2, places[-1] + step / 2)
        return {"Chance": ribbon}


def _unrounded_fan(model: CourseEstimator, visits: Visits, ahead: NDArray, names: list) -> pd.DataFrame:
    """`forecast` rounds a score's median to whole points, which would be drawn as a staircase.

    It keeps the quantiles in order, so of the two beside the median one is the rounded value, and the other
    is the median before rounding.
    """
    quantiles = positions(model.forecast(visits, ahead, sorted([*FAN, *BESIDE_MEDIAN]))[names])
    for name in names:
        below = quantiles[name, BESIDE_MEDIAN[0]]
        above = quantiles[name, BESIDE_MEDIAN[1]]
        quantiles[name, 0.5] = below + above - quantiles[name, 0.5]
    return quantiles.drop(columns=list(BESIDE_MEDIAN), level="quantile")


def _chances_of_grades(model: CourseEstimator, visits: Visits, ahead: NDArray, values: pd.DataFrame) -> dict:
    """The chances of the markers in `values` that have grades, or that are numbers with a few levels."""
    if not hasattr(model, "forecast_proba"):
        return {}
    grades = grades_in(model)
    wide_fan = model.forecast(visits, ahead, [0.001, *FAN, 0.999])
    varied = view_of(model).moving_most()
    chances = {}
    for name in values:
        if name not in varied:
            continue
        if name in grades:
            chances[name] = model.forecast_proba(visits, ahead, name)
            continue
        levels = np.unique(np.append(wide_fan[name], values[name].dropna()).round(12))
        if 1 < len(levels) <= MOST_LEVELS and _evenly_spaced(levels):
            bands = model.forecast_proba(visits, ahead, name, edges=levels[1:])
            chances[name] = bands.set_axis(levels, axis=1)
    return chances


def _evenly_spaced(levels: NDArray) -> bool:
    steps = np.diff(levels)
    return np.allclose(steps, steps[0])
