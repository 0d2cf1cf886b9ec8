"""The worm plot of van Buuren and Fredriks (2001)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, ndtri

from skadprog._pipelines import last_step
from skadprog._table.estimators import check_visits
from skadprog._table.outcomes import time_from_onset
from skadprog._table.visits import Visits, as_visits
from skadprog.normative import NormativeModel
from skadprog.plotting._base import AS_TYPED, BLUE, GREY, MOST_VECTOR_POINTS, Display, label, legend, wrap
from skadprog.plotting._inputs import choose, inner
from skadprog.progression import QuantileProgressionModel
from skadprog.progression._base import Forecaster
from skadprog.progression._course import view_of

SEED = 20_010_430  # not one that people simulate with, or the draws would follow their data


@dataclass(eq=False, repr=False)
class WormDisplay(Display):
    """Are the z-scores standard normal? A normal quantile plot, less its diagonal.

    Where the model fits, the worm is flat and about 95% of it is within the band. If it is raised, the
    median is too low; if it climbs, the spread is too small; a U means more skew than the model has.

    Parameters
    ----------
    zscores : DataFrame
        A column per marker, with NaN for gaps. The band takes its rows to be independent.

    Examples
    --------
    >>> import numpy as np
    >>> len(WormDisplay.from_predictions(np.random.default_rng(0).normal(size=(100, 2))).axes_)
    2
    """

    zscores: pd.DataFrame

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: ArrayLike | None = None, *, markers: Any = None, **options: Any
    ) -> Self:
        """Draw a panel for each marker, from one visit of each subject, picked at random with a fixed seed.

        A value at one of the model's `bounds` stands for all beyond it, and gets a random z-score from there.

        Parameters
        ----------
        estimator : NormativeModel, QuantileProgressionModel, TimeWarpRegressor or BoostedForecaster
            Fitted. A stager is checked on the `curves` that it stages with.
        X : visit table
            With the columns seen in `fit`. For a `NormativeModel`, healthy people only.
        y : array-like of shape (n_visits,) or outcome, default=None
            Time from onset, for progression curves.
        markers : name or list of names, default=None
            By default the first six that have values.
        **options
            `ax`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        model = inner(estimator, (Forecaster, QuantileProgressionModel, NormativeModel))
        if isinstance(model, NormativeModel) != (y is None):
            raise ValueError(
                "Progression curves need `y`, the time from onset. Norms take X alone: healthy rows."
            )
        visits = check_visits(model, X, reset=False)
        rng = np.random.default_rng(SEED)
        progress = None if y is None else time_from_onset(visits, y, "y")
        if isinstance(model, Forecaster) and progress is not None and view_of(model).is_joint:
            lower, upper = view_of(model).shares_below(visits, progress)
        else:
            curves = inner(model, (QuantileProgressionModel, NormativeModel))
            lower, upper = _shares(curves, visits, progress)
        share = lower + rng.random(lower.shape) * (upper - lower)
        z = pd.DataFrame(ndtri(share.clip(1e-15, 1 - 1e-15)), visits.subject, model.markers_)
        shuffled = z.iloc[rng.permutation(len(z))]
        z = shuffled.groupby(level=0).first().dropna(axis=1, how="all")
        return cls.from_predictions(z[choose(markers, z.columns, z.columns[:6])], **options)

    @classmethod
    def from_predictions(cls, zscores: Any, **options: Any) -> Self:
        """Draw a panel for each column.

        Parameters
        ----------
        zscores : table or array of shape (n_subjects, n_markers)
            With NaN for gaps.
        **options
            `ax`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        table = as_visits(pd.DataFrame(zscores))
        z = pd.DataFrame(table.numeric(table.columns), columns=table.columns).dropna(axis=1, how="all")
        return cls(z[choose(z.columns, z.columns, [])]).plot(**options)

    @property
    def _n_panels(self) -> int:
        return self.zscores.shape[1]

    def _draw(self) -> None:
        for ax, (name, column) in zip(self.axes_, self.zscores.items(), strict=True):
            z = np.sort(column.dropna())
            rank = np.arange(1, len(z) + 1)
            # The k-th smallest of n uniform draws is Beta(k, n + 1 − k).
            low, expected, high = ndtri(betaincinv(rank, rank[::-1], [[0.025], [0.5], [0.975]]))
            band = ax.fill_between(expected, low - expected, high - expected, color=GREY, alpha=0.25, lw=0)
            ax.axhline(0, color=GREY, linewidth=0.8)
            as_image = len(z) > MOST_VECTOR_POINTS
            ax.scatter(expected, z - expected, s=9, color=BLUE, linewidths=0, rasterized=as_image)
            ax.set_title(wrap(name), fontsize="medium", **AS_TYPED)
            label(ax, "Expected z-score (SD)", "Observed less expected (SD)")
            if ax is self.axes_[self._columns - 1]:
                legend(ax, [("95% band", band)], beside=True)


def _shares(model: Any, visits: Visits, progress: Any) -> tuple[NDArray, NDArray]:
    """The shares of people below each value, and up to it. They differ at a bound."""
    columns = model._roles
    floor, ceiling = columns.bounds
    values = columns.values(visits)
    if progress is None:  # `tied` is the share of people at the value's bound
        share = model.centiles(visits).to_numpy() / 100
        tied = 2 * np.where(values <= floor, share, 1 - share)
    else:
        share = model.cdf(visits, progress).to_numpy()
        tied = np.exp(model.logpdf(visits, progress).to_numpy().clip(max=0))
    at_bounds = [values <= floor, values >= ceiling]
    below = np.select(at_bounds, [0, 1 - tied], share)
    up_to = np.select(at_bounds, [tied, 1], share)
    return below, up_to
