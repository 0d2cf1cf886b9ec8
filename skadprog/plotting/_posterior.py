"""Where one subject is in the disease, and how fast they move."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._numerics.workers import one_thread
from skadprog._pipelines import last_step
from skadprog.plotting._base import BLUE, GUIDE, INK, Display, label, legend
from skadprog.plotting._inputs import one_subject, stager_of

N_STEPS = 400
BLUR = 0.6  # the SD by which a weight is spread, as a share of its cell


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
        ax = self.ax_
        weights = self.weights.to_numpy()
        rates = self.weights.index.to_numpy()
        starts = self.weights.columns.to_numpy()
        mean_rate = weights.sum(axis=1) @ rates
        mean = weights.sum(axis=0) @ starts + mean_rate * self.elapsed
        if len(rates) == 1:
            entries, shown = self._draw_density(weights[0], rates[0], starts)
            mark = ax.axvline(mean, color=INK)
            meaning = "Probability density"
        else:
            (mark,) = ax.plot(mean, mean_rate, "o", color=INK, zorder=4)
            entries, shown = self._draw_regions(weights, rates, starts)
            meaning = "Rate (converters = 1)"
        low = min(shown.min(), mean, 0)
        high = max(shown.max(), mean, 0)
        margin = 0.15 * (high - low) + np.diff(starts).min()
        ax.set_xlim(low - margin, high + margin)
        ax.axvline(0, **GUIDE)
        label(ax, self._time("Progress at last visit"), meaning)
        legend(ax, [("Mean", mark), *entries])

    def _draw_density(self, weights: NDArray, rate: float, starts: NDArray) -> tuple[list, NDArray]:
        """Returns the legend's entries, and the progress that must be in view."""
        density = weights / np.gradient(starts)
        progress = starts + rate * self.elapsed
        self.ax_.fill_between(progress, density, color=BLUE, alpha=0.27, linewidth=0)
        self.ax_.plot(progress, density, color=BLUE)
        self.ax_.set_ylim(0, None)
        return [], progress[density > 1e-3 * density.max()]

    def _draw_regions(self, weights: NDArray, rates: NDArray, starts: NDArray) -> tuple[list, NDArray]:
        """Returns the same as `_draw_density`."""
        ax = self.ax_
        rate, start, density = _refine(weights, rates, starts)
        progress = start + rate * self.elapsed
        ordered = np.sort(density, axis=None)
        left_out = np.cumsum(ordered) / ordered.sum()
        outer, core = ordered[np.searchsorted(left_out, [0.1, 0.5])]
        entries = []
        for name, level, alpha in [("50%", core, 0.55), ("90%", outer, 0.2)]:
            levels = [level, 2 * ordered[-1]]
            region = ax.contourf(progress, rate, density, levels, colors=[BLUE], alpha=alpha)
            patches, _ = region.legend_elements()
            entries.append((name, patches[0]))
        inside = density >= outer
        ax.axhline(1, **GUIDE)
        ax.set_ylim(0, 1.3 * max(rate[inside].max(), 1))
        return entries, progress[inside]


@one_thread()
def _refine(weights: NDArray, rates: NDArray, starts: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Rates, starts and the density on a fine, even grid. Each warp's weight is spread over its own cell."""
    fine_rates, over_rates = _spread(rates, least=0)
    fine_starts, over_starts = _spread(starts, least=-np.inf)
    rate, start = np.meshgrid(fine_rates, fine_starts, indexing="ij")
    return rate, start, over_rates @ weights @ over_starts.T


def _spread(nodes: NDArray, least: float) -> tuple[NDArray, NDArray]:
    """A fine grid, and the share (grid, nodes) of each node's weight that goes to each of its points."""
    widths = BLUR * np.gradient(nodes)
    first = max(nodes[0] - 3 * widths[0], least)
    last = nodes[-1] + 3 * widths[-1]
    grid = np.linspace(first, last, N_STEPS)
    distances = (grid[:, None] - nodes) / np.maximum(widths, (last - first) / N_STEPS)
    kernel = np.exp(-0.5 * distances**2)
    return grid, kernel / kernel.sum(axis=0)
