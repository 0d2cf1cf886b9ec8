"""The chance of each stage over time."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skadprog._extras import require
from skadprog._pipelines import last_step
from skadprog._table.clock import horizons
from skadprog.plotting._base import Display, label, legend
from skadprog.plotting._inputs import default_horizon, inner, one_subject
from skadprog.progression._course import CourseEstimator, view_of

TIMES = 41  # at which the chances are drawn


@dataclass(eq=False, repr=False)
class StageDisplay(Display):
    """The chances of `forecast_proba`, stacked over time: for one person, or their mean in a group.

    Parameters
    ----------
    chances : DataFrame
        Indexed by time from the last visit, with a column per stage, and then per event.
    events : list, default=[]
        The columns that are events. They are drawn grey.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(50, random_state=0).visits
    >>> X = visits[["MMSE", "dx"]]
    >>> stager = TimeWarpRegressor().fit(X, label_onset(visits))
    >>> StageDisplay.from_estimator(stager, X, "dx", subject=3, horizon=4).time_spent.index.tolist()
    ['CN', 'MCI', 'AD']
    """

    chances: pd.DataFrame
    events: list = field(default_factory=list)

    _panel_size = (4.8, 3.0)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        marker: Hashable,
        *,
        subject: Any = None,
        horizon: float | None = None,
        edges: ArrayLike | None = None,
        events: bool | Mapping = False,
        **options: Any,
    ) -> Self:
        """Draw the chances from each subject's last visit on.

        They are those of a new rating, with its noise, so they need not start at the observed stage.

        Parameters
        ----------
        estimator : TimeWarpRegressor, BoostedForecaster or DiseaseCourseMixture
            Fitted.
        X : visit table
            With the columns seen in `fit`.
        marker : column name
            As in `forecast_proba`.
        subject : label, default=None
            By default, the mean of everyone in X.
        horizon : float, default=None
            How far to look. By default half as far as the follow-up in `fit`.
        edges : array-like, default=None
            As in `forecast_proba`.
        events : bool or dict, default=False
            As in `forecast_proba`, such as ``{1: "dead"}``.
        **options
            `ax`, `time_unit`, `units` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        model = inner(estimator, CourseEstimator)
        visits = X if subject is None else one_subject(X, subject)
        reach = horizons(default_horizon(model) if horizon is None else horizon, "horizon").max()
        if not reach:
            raise ValueError("`horizon` is 0, which leaves nothing to draw. Give a span of time.")
        ahead = np.linspace(0, reach, TIMES)
        each = model.forecast_proba(visits, ahead, marker, edges, events)
        mean = each.to_numpy().reshape(-1, TIMES, each.shape[1]).mean(axis=0)
        chances = pd.DataFrame(mean, pd.Index(ahead, name="time"), each.columns)
        if not events:
            return cls(chances).plot(**options)
        n_stages = chances.shape[1] - len(view_of(model).endings)
        return cls(chances, chances.columns[n_stages:].tolist()).plot(**options)

    @classmethod
    def from_predictions(cls, chances: pd.DataFrame, *, events: Any = (), **options: Any) -> Self:
        """Draw chances that you have already, such as those of another model.

        Parameters
        ----------
        chances : DataFrame
            Indexed by time, with a column per stage. Each row adds up to 1.
        events : list, default=()
            The columns that are events.
        **options
            `ax`, `time_unit`, `units` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        if chances.index.nlevels > 1 or not np.allclose(chances.sum(axis=1), 1, atol=0.01):
            raise ValueError(
                "`chances` must be indexed by time alone, and each row must add up to 1. For one subject of "
                "`forecast_proba`, pass chances.loc[subject]."
            )
        return cls(chances.sort_index(), list(events)).plot(**options)

    @property
    def time_spent(self) -> pd.Series:
        """The mean time in each stage, up to the horizon: the area of its band."""
        areas = np.trapezoid(self.chances.to_numpy(), self.chances.index.to_numpy(), axis=0)
        return pd.Series(areas, self.chances.columns, name="time spent")

    def _draw(self) -> None:
        ax = self.ax_
        chances = self.chances
        maps = require("matplotlib", "plot").colormaps
        is_event = np.array([name in self.events for name in chances.columns])
        colours = np.empty((len(is_event), 4))
        colours[~is_event] = maps["YlOrRd"](np.linspace(0.12, 0.8, (~is_event).sum()))
        colours[is_event] = maps["Greys"](np.linspace(0.85, 0.4, is_event.sum()))
        bands = ax.stackplot(chances.index, chances.to_numpy().T, colors=colours, edgecolor="white", lw=0.6)
        names = [_band_name(name, self._marker(chances.columns.name)) for name in chances.columns]
        if self._event_name:
            names = [self._event_name if name == "event 1" else name for name in names]
        legend(ax, list(zip(names, bands, strict=True))[::-1], beside=True)
        label(ax, self._time("Time from last visit"), "Probability")
        ax.set(xlim=chances.index[[0, -1]], ylim=(0, 1))


def _band_name(band: Any, marker: str) -> Any:
    if not isinstance(band, pd.Interval):
        return band
    if np.isinf(band.left):
        return f"{marker} < {band.right:g}"
    if np.isinf(band.right):
        return f"{marker} ≥ {band.left:g}"
    return f"{band.left:g} ≤ {marker} < {band.right:g}"
