"""One subject: what comes next, and where they are."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from skadprog._numerics.workers import one_thread
from skadprog._pipelines import last_step
from skadprog._table.clock import horizons
from skadprog._table.estimators import check_visits
from skadprog._table.grades import measured
from skadprog._table.visits import Visits
from skadprog.plotting._base import BLUE, FAN, GREY, INK, RED, Display, fan, label, legend, name_grades
from skadprog.plotting._inputs import best_markers, choose, default_horizon, inner, one_subject, stager_of
from skadprog.progression._course import CourseEstimator
from skadprog.progression._positions import grades_in, positions


@dataclass(eq=False, repr=False)
class ForecastDisplay(Display):
    """One subject's visits, and the fan of what later ones will measure.

    Parameters
    ----------
    forecast : DataFrame
        Indexed by time from the first visit, with columns (marker, quantile).
    visits : DataFrame
        The measurements, indexed by the same time. Those after the start of `forecast` are drawn hollow.
    grades : dict, default={}
        The labels of each graded marker, whose values are their positions.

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
        estimator : TimeWarpRegressor or BoostedForecaster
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
        known, time = best_markers(forecaster), visits.time - visits.time[0]
        had = [name for name in known if visits.data[name].notna().any()]
        names, used = choose(markers, known, (had or known)[:3]), np.arange(n_visits or len(visits))
        now = time[used[-1]]
        reach = max(default_horizon(forecaster), time[-1] - now) if horizon is None else horizon
        ahead = np.linspace(0, horizons(reach, "horizon").max(), 201)
        forecast = positions(forecaster.forecast(visits.take(used), ahead, FAN)[names]).set_axis(now + ahead)
        grades = grades_in(forecaster)
        return cls(forecast, pd.DataFrame(measured(visits, names, grades), time, names), grades)

    @property
    def _n_panels(self) -> int:
        return self.visits.shape[1]

    def _draw(self) -> None:
        used = self.visits.index <= self.forecast.index[0]
        for ax, (name, values) in zip(self.axes_, self.visits.items(), strict=True):
            entries = [("Visits", ax.plot(values[used].dropna(), "o-", color=INK, linewidth=1, zorder=4)[0])]
            entries += fan(ax, self.forecast[name], "Forecast")
            if not used.all():
                style = {"color": RED, "markerfacecolor": "white", "markeredgewidth": 1.5, "zorder": 4}
                entries.append(
                    ("Later visits", ax.plot(values[~used].dropna(), "D", markersize=5, **style)[0])
                )
            label(ax, self._time("Time from first visit"), self._marker(name))
            name_grades(ax, self.grades.get(name))
            if ax is self.ax_:
                legend(ax, entries)


@dataclass(eq=False, repr=False)
class PosteriorDisplay(Display):
    """Where one subject is in the disease, and how fast they move: the likeliest 50% and 90%.

    Parameters
    ----------
    weights : DataFrame
        The probability of each warp, with a row per rate and a column per progress at the first visit.
    elapsed : float
        The time since that visit.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(50, random_state=0).visits
    >>> X = visits[["MMSE", "FAQ"]]
    >>> stager = TimeWarpRegressor().fit(X, label_onset(visits))
    >>> PosteriorDisplay.from_estimator(stager, X, subject=3).ax_.get_ylabel()
    'Rate (converters = 1)'
    """

    weights: pd.DataFrame
    elapsed: float = 0.0

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, subject: Any = None, **options: Any) -> Self:
        """Draw the posterior at the subject's last visit; where rates are fixed, that of progress alone.

        Parameters
        ----------
        estimator : TimeWarpRegressor, or an estimator that holds one
            Fitted.
        X : visit table
            With the columns seen in `fit`.
        subject : label, default=None
            Needed if X has several.
        **options
            `ax` and `time_unit`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        visits = one_subject(X, subject)
        weights = stager_of(estimator).posterior(visits).iloc[-1].unstack("start")
        return cls(weights, float(np.ptp(visits.time))).plot(**options)

    def _draw(self) -> None:
        ax, weights = self.ax_, self.weights.to_numpy()
        rates, starts = self.weights.index.to_numpy(), self.weights.columns.to_numpy()
        mean_rate = weights.sum(axis=1) @ rates
        mean = weights.sum(axis=0) @ starts + mean_rate * self.elapsed
        if len(rates) == 1:
            density, progress = weights[0] / np.gradient(starts), starts + rates[0] * self.elapsed
            ax.fill_between(progress, density, color=BLUE, alpha=0.27, linewidth=0)
            ax.plot(progress, density, color=BLUE)
            ax.set_ylim(0, None)
            entries, shown = [("Mean", ax.axvline(mean, color=INK))], progress[density > 1e-3 * density.max()]
            y = "Probability density"
        else:
            rate, start, density = _refine(weights, rates, starts)
            progress, ordered = start + rate * self.elapsed, np.sort(density, axis=None)
            outer, core = ordered[np.searchsorted(np.cumsum(ordered), np.array([0.1, 0.5]) * ordered.sum())]
            entries = [("Mean", ax.plot(mean, mean_rate, "o", color=INK, zorder=4)[0])]
            for name, level, alpha in [("50%", core, 0.55), ("90%", outer, 0.2)]:
                region = ax.contourf(
                    progress, rate, density, [level, 2 * ordered[-1]], colors=[BLUE], alpha=alpha
                )
                entries.append((name, region.legend_elements()[0][0]))
            ax.axhline(1, color=GREY, linewidth=0.8, linestyle=":")
            ax.set_ylim(0, 1.3 * max(rate[density >= outer].max(), 1))
            shown, y = progress[density >= outer], "Rate (converters = 1)"
        low, high = min(shown.min(), mean, 0), max(shown.max(), mean, 0)
        margin = 0.15 * (high - low) + np.diff(starts).min()
        ax.set_xlim(low - margin, high + margin)
        ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        label(ax, self._time("Progress at last visit"), y)
        legend(ax, entries)


@one_thread()
def _refine(weights: np.ndarray, rates: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rates, starts and the density on a fine, even grid. Each warp's weight is spread over its own cell."""
    grids, kernels = [], []
    for nodes, least in ((rates, 0), (starts, -np.inf)):
        width = 0.6 * np.gradient(nodes)
        grids.append(np.linspace(max(nodes[0] - 3 * width[0], least), nodes[-1] + 3 * width[-1], 400))
        kernel = np.exp(
            -0.5 * ((grids[-1][:, None] - nodes) / np.maximum(width, np.ptp(grids[-1]) / 400)) ** 2
        )
        kernels.append(kernel / kernel.sum(axis=0))
    return *np.meshgrid(*grids, indexing="ij"), kernels[0] @ weights @ kernels[1].T
