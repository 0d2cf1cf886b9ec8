"""The population's course: quantile fans, and the ranking of markers."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skadprog._pipelines import last_step
from skadprog._table.estimators import check_visits
from skadprog._table.grades import measured
from skadprog._table.outcomes import time_from_onset
from skadprog.plotting._base import (
    AS_TYPED,
    BLUE,
    EVERYONE,
    FAN,
    Display,
    cloud,
    fan,
    label,
    legend,
    mark_onset,
    name_grades,
    probability_axis,
    wrap,
)
from skadprog.plotting._inputs import choose, curves_of, inner, ranked
from skadprog.progression import QuantileProgressionModel
from skadprog.progression._base import Forecaster
from skadprog.progression._positions import grades_in

N_STEPS = 80
NAME_WIDTH = 48  # letters in a line of a bar's name


@dataclass(eq=False, repr=False)
class QuantileFanDisplay(Display):
    """Each marker's median and its central 50% and 90% over progress, with the data.

    Parameters
    ----------
    quantiles : DataFrame
        As from `QuantileProgressionModel.quantile`, for 0.05, 0.25, 0.5, 0.75 and 0.95.
    data : DataFrame, default=None
        Measurements, indexed by progress.
    grades : dict, default={}
        The labels of each graded marker, whose values are their positions.
    chances : DataFrame, default=None
        Over the same progress, the probability of yes for each yes/no marker. It is drawn in place of a fan.

    Examples
    --------
    >>> from skadprog import QuantileProgressionModel
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(50, random_state=0)
    >>> X, y = cohort.visits[["MMSE"]], cohort.truth["progress"]
    >>> curves = QuantileProgressionModel().fit(X, y)
    >>> QuantileFanDisplay.from_estimator(curves, X, y, time_unit="years").ax_.get_xlabel()
    'Time from onset (years)'
    """

    quantiles: pd.DataFrame
    data: pd.DataFrame | None = None
    grades: dict = field(default_factory=dict)
    chances: pd.DataFrame | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        markers: Any = None,
        covariates: Any = None,
        **options: Any,
    ) -> Self:
        """Draw a panel for each marker.

        Parameters
        ----------
        estimator : QuantileProgressionModel, TimeWarpRegressor or BoostedForecaster
            Fitted. A stager shows the `curves` that it stages with.
        X, y : visit table and time from onset, default=None
            Visits to show as measured, with no correction for covariates. Those without a `y` have no place.
        markers : name or list of names, default=None
            By default the best six.
        covariates : dict, default=None
            For whom the fan is drawn; by default the training mean.
        **options
            `ax`, `time_unit`, `units` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        curves = curves_of(estimator)
        grades = grades_in(curves)
        best = ranked(curves)
        names = choose(markers, best, best[:6])
        if (X is None) != (y is None):
            raise ValueError("To show the data, give both X and `y`, the time from onset of each visit.")
        data = None
        if X is not None:
            visits = check_visits(curves, X, reset=False)
            since_onset = time_from_onset(visits, y, "y")
            data = pd.DataFrame(measured(visits, names, grades), since_onset, names)
            data = data[data.index.notna()]
        first, last = curves.progress_range_
        model = inner(estimator, (Forecaster, QuantileProgressionModel))
        quantile = model.curves if isinstance(model, Forecaster) else model.quantile
        progress = np.linspace(first, last, N_STEPS)
        quantiles = quantile(progress, FAN, covariates)[names]
        chances = pd.DataFrame(index=quantiles.index)
        if yes_no := [name for name in names if len(grades.get(name, ())) == 2]:
            is_yes = quantile(progress, EVERYONE, covariates) > 0.5
            for name in yes_no:
                chances[name] = is_yes[name].mean(axis=1)
        return cls(quantiles, data, grades, chances).plot(**options)

    @property
    def _n_panels(self) -> int:
        return len(self.quantiles.columns.unique(0))

    def _draw(self) -> None:
        entries: dict[str, Any] = {}
        for ax, name in zip(self.axes_, self.quantiles.columns.unique(0), strict=True):
            mark_onset(ax, self.quantiles.index)
            label(ax, self._time_from_event(), self._marker(name))
            if self.chances is not None and name in self.chances:
                ax.plot(self.chances[name], color=BLUE, linewidth=2, zorder=3)
                probability_axis(ax, name, self.grades[name][1])
            else:
                entries.update(fan(ax, self.quantiles[name]))
                name_grades(ax, self.grades.get(name))
            if self.data is not None:
                cloud(ax, self.data.index.to_numpy(), self.data[name].to_numpy())
        if entries:
            legend(self.ax_, list(entries.items()))


@dataclass(eq=False, repr=False)
class MarkerRankingDisplay(Display):
    """How well each marker tells early from late disease.

    Parameters
    ----------
    discriminability : Series
        From 0 to 1, best first.

    Examples
    --------
    >>> from skadprog import QuantileProgressionModel
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(50, random_state=0)
    >>> curves = QuantileProgressionModel().fit(cohort.visits[["caudate", "MMSE"]], cohort.truth["progress"])
    >>> MarkerRankingDisplay.from_estimator(curves).discriminability.index.tolist()
    ['MMSE', 'caudate']
    """

    discriminability: pd.Series

    @classmethod
    def from_estimator(cls, estimator: Any, *, markers: Any = None, **options: Any) -> Self:
        """Draw a bar for each marker.

        Parameters
        ----------
        estimator : QuantileProgressionModel, or an estimator that holds one
            Fitted.
        markers : name or list of names, default=None
            By default the best twenty.
        **options
            `ax`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        ranking = curves_of(estimator).discriminability_
        names = choose(markers, ranking.index, ranking.index[:20])
        return cls(ranking[ranking.index.isin(names)]).plot(**options)

    @property
    def _panel_size(self) -> tuple[float, float]:  # type: ignore[override]
        longest = max(len(str(name)) for name in self.discriminability.index)
        n_lines = len(self.discriminability) * math.ceil(longest / NAME_WIDTH)
        width = 3.6 + 0.08 * min(longest, NAME_WIDTH)
        height = 0.5 + 0.22 * n_lines
        return width, height

    def _draw(self) -> None:
        ax = self.ax_
        places = -np.arange(len(self.discriminability))
        bars = ax.barh(places, self.discriminability, color=BLUE)
        ax.bar_label(bars, fmt="%.2f", padding=3, fontsize="small")
        ax.set_yticks(places, [wrap(name, NAME_WIDTH) for name in self.discriminability.index], **AS_TYPED)
        ax.set(xlim=(0, 1.1), xticks=np.linspace(0, 1, 6), ylim=(places[-1] - 0.7, 0.7))
        label(ax, "Discriminability (0 to 1)", "Marker")
