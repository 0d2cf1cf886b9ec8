"""Progress by diagnostic group."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skadprog._pipelines import last_step
from skadprog._table.visits import as_visits
from skadprog.plotting._base import AS_TYPED, COLOURS, GUIDE, INK, Display, cloud, label, wrap
from skadprog.plotting._inputs import stager_of

MOST_GROUPS = 30


@dataclass(eq=False, repr=False)
class ProgressByGroupDisplay(Display):
    """Where the visits of each group lie in the disease: points, with bars for the central 50% and 90%.

    Parameters
    ----------
    progress : dict
        The progress of each group's visits, in the order in which the groups are drawn.

    Examples
    --------
    >>> display = ProgressByGroupDisplay.from_predictions([2, -3, 1, -4], ["AD", "MCI", "AD", "MCI"])
    >>> list(display.progress)
    ['MCI', 'AD']
    """

    progress: dict

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, groups: ArrayLike, **options: Any) -> Self:
        """Stage the visits, then draw them.

        Parameters
        ----------
        estimator : TimeWarpRegressor, or an estimator that holds one
            Fitted.
        X : visit table
            With the columns seen in `fit`.
        groups : array-like of shape (n_visits,)
            A label for each visit, such as its diagnosis.
        **options
            `ax` and `time_unit`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        progress = np.asarray(stager_of(estimator).transform(X))[:, 0]
        return cls.from_predictions(progress, groups, **options)

    @classmethod
    def from_predictions(cls, progress: ArrayLike, groups: ArrayLike, **options: Any) -> Self:
        """Draw the groups in the order of their medians. Visits without a label are a group of their own.

        Parameters
        ----------
        progress, groups : array-like of shape (n_visits,)
            The progress and the label of each visit. A visit without a progress has no place.
        **options
            `ax` and `time_unit`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        rows = as_visits(np.empty((np.size(progress), 1)))
        values = pd.Series(rows.floats_per_row(np.asarray(progress), "progress"))
        labels = pd.Series(rows.per_row(np.asarray(groups, dtype=object), "groups"), dtype=object)
        grouped = values.dropna().groupby(labels.where(labels.notna(), "(missing)"), sort=False)
        if not 0 < grouped.ngroups <= MOST_GROUPS:
            raise ValueError(f"There are {grouped.ngroups} groups. One figure takes from 1 to {MOST_GROUPS}.")
        order = grouped.median().sort_values().index
        return cls({name: grouped.get_group(name).to_numpy() for name in order}).plot(**options)

    @property
    def _panel_size(self) -> tuple[float, float]:  # type: ignore[override]
        return 5.0, 0.6 + 0.6 * len(self.progress)

    def _draw(self) -> None:
        ax = self.ax_
        rng = np.random.default_rng(0)
        ax.axvline(0, **GUIDE)
        for k, values in enumerate(self.progress.values()):
            jitter = rng.uniform(-0.32, 0.32, len(values))
            cloud(ax, values, -k + jitter, COLOURS[k % len(COLOURS)])
            ax.hlines(-k, *np.quantile(values, [0.05, 0.95]), color=INK, linewidth=1.2)
            ax.hlines(-k, *np.quantile(values, [0.25, 0.75]), color=INK, linewidth=6)
            ax.plot(np.median(values), -k, "o", color=INK, markerfacecolor="white", markersize=7)
        names = [f"{wrap(name)}\nn = {len(values):,}" for name, values in self.progress.items()]
        ax.set_yticks(-np.arange(len(names)), names, **AS_TYPED)
        label(ax, self._time("Estimated progress"), "Group")
