"""The population's course: quantile fans, one abnormality scale, and the ranking of markers."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skadprog._pipelines import last_step
from skadprog._table.outcomes import time_from_onset
from skadprog._table.visits import check_visits
from skadprog.plotting._base import (
    AS_TYPED,
    BLUE,
    FAN,
    GREY,
    Display,
    cloud,
    fan,
    label,
    legend,
    line_style,
    name_grades,
    wrap,
)
from skadprog.plotting._inputs import choose, curves_of, inner, ranked
from skadprog.progression import QuantileProgressionModel
from skadprog.progression._base import Forecaster
from skadprog.progression._positions import grades_in, measured

N_STEPS = 80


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
            `ax`, `time_unit` and `units`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        curves, data = curves_of(estimator), None
        names = choose(markers, ranked(curves), ranked(curves)[:6])
        if (X is None) != (y is None):
            raise ValueError("To show the data, give both X and `y`, the time from onset of each visit.")
        if X is not None:
            visits = check_visits(curves, X, reset=False)
            data = pd.DataFrame(
                measured(visits, names, grades_in(curves)), time_from_onset(visits, y, "y"), names
            )
            data = data[data.index.notna()]
        first, last = curves.progress_range_
        model = inner(estimator, (Forecaster, QuantileProgressionModel))
        quantile = model.curves if isinstance(model, Forecaster) else model.quantile
        quantiles = quantile(np.linspace(first, last, N_STEPS), FAN, covariates)
        return cls(quantiles[names], data, grades_in(curves)).plot(**options)

    @property
    def _n_panels(self) -> int:
        return len(self.quantiles.columns.unique(0))

    def _draw(self) -> None:
        for ax, name in zip(self.axes_, self.quantiles.columns.unique(0), strict=True):
            _mark_onset(ax, self.quantiles.index)
            entries = fan(ax, self.quantiles[name])
            if self.data is not None:
                cloud(ax, self.data.index.to_numpy(), self.data[name].to_numpy())
            label(ax, self._time("Time from onset"), self._marker(name))
            name_grades(ax, self.grades.get(name))
            if ax is self.ax_:
                legend(ax, entries)


@dataclass(eq=False, repr=False)
class AbnormalityDisplay(Display):
    """All markers on one scale: the share of people whose value is abnormal, over progress.

    Abnormal is beyond the 95th centile, in the direction of the disease, at the earliest progress shown. So
    every curve starts at about 5%, whatever the marker's unit or skew. A tenth of the model's range is left
    off at each end, where few visits lie.

    Parameters
    ----------
    shares : DataFrame
        From 0 to 1, with a row per progress value and a column per marker.
    named : list
        The markers in colour. The others are grey.

    Examples
    --------
    >>> from skadprog import QuantileProgressionModel
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(50, random_state=0)
    >>> curves = QuantileProgressionModel().fit(cohort.visits[cohort.scores], cohort.truth["progress"])
    >>> float(AbnormalityDisplay.from_estimator(curves).shares["MMSE"].iloc[0])
    0.05
    """

    shares: pd.DataFrame
    named: list = field(default_factory=list)
    _panel_size = (5.6, 3.2)

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, markers: Any = None, covariates: Any = None, **options: Any
    ) -> Self:
        """Draw a line for each marker.

        Parameters
        ----------
        estimator : QuantileProgressionModel, or an estimator that holds one
            Fitted.
        markers : name or list of names, default=None
            Draw only these. By default all are drawn, and the best seven are named.
        covariates : dict, default=None
            For whom the curves are drawn; by default the training mean.
        **options
            `ax` and `time_unit`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        curves = curves_of(estimator)
        names, (first, last) = choose(markers, ranked(curves), ranked(curves)), curves.progress_range_
        progress = first + (last - first) * np.linspace(0.1, 0.9, N_STEPS)

        def at(point: float, q: ArrayLike) -> np.ndarray:
            table = curves.quantile(point, q, covariates).to_numpy().reshape(len(curves.markers_), -1)
            return table[pd.Index(curves.markers_).get_indexer(names)]

        low, high = at(progress[0], [0.05, 0.95]).T[..., None]
        levels = (np.arange(400) + 0.5) / 400
        # Means tell the direction also where the median never leaves a floor.
        rises = (at(progress[-1], levels) - at(progress[0], levels)).mean(axis=1, keepdims=True) >= 0
        people = (at(point, levels) for point in progress)
        shares = [np.where(rises, values > high, values < low).mean(axis=1) for values in people]
        table = pd.DataFrame(shares, pd.Index(progress, name="progress"), names)
        return cls(table, names[:7] if markers is None else names).plot(**options)

    def _draw(self) -> None:
        ax, percent = self.ax_, 100 * self.shares
        _mark_onset(ax, percent.index)
        order = percent[self.named].mean().sort_values(ascending=False).index
        entries = [
            (name, ax.plot(percent[name], linewidth=2, **line_style(k))[0]) for k, name in enumerate(order)
        ]
        if (rest := percent.drop(columns=self.named)).shape[1]:
            lines = ax.plot(rest.index, rest.to_numpy(), color=GREY, alpha=0.45, linewidth=0.7, zorder=1)
            entries.append((f"{len(lines)} more", lines[0]))
        ax.set_ylim(0, 102)
        label(ax, self._time("Time from onset"), "Abnormal (% of people)")
        legend(ax, entries, beside=True)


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
        return 3.6 + 0.08 * min(longest, 48), 0.5 + 0.22 * len(self.discriminability) * -(-longest // 48)

    def _draw(self) -> None:
        ax, places = self.ax_, -np.arange(len(self.discriminability))
        ax.bar_label(
            ax.barh(places, self.discriminability, color=BLUE), fmt="%.2f", padding=3, fontsize="small"
        )
        ax.set_yticks(places, [wrap(name, 48) for name in self.discriminability.index], **AS_TYPED)
        ax.set(xlim=(0, 1.1), xticks=np.linspace(0, 1, 6), ylim=(places[-1] - 0.7, 0.7))
        label(ax, "Discriminability (0 to 1)", "Marker")


def _mark_onset(ax: Any, progress: pd.Index) -> None:
    if progress.min() <= 0 <= progress.max():
        ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
