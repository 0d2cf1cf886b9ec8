"""All markers on one scale: the share of people who are abnormal."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from skadprog._arguments import central
from skadprog._numerics.course.constants import ABNORMAL_CENTILE
from skadprog._pipelines import last_step
from skadprog._table.estimators import check_visits
from skadprog._table.outcomes import time_from_onset
from skadprog._table.roles import reference_rows
from skadprog._table.visits import Visits
from skadprog.bootstrap import _bootstrap
from skadprog.plotting._base import EVERYONE, GREY, Display, label, legend, line_style, mark_onset
from skadprog.plotting._inputs import choose, curves_of, inner, ranked
from skadprog.progression import DiseaseCourseMixture, QuantileProgressionModel
from skadprog.progression._base import Forecaster
from skadprog.progression._course import view_of

N_STEPS = 60
MOST_NAMED = 7  # one for each colour
WIDEST_BAND = 0.5  # on average; bands wider than half the panel would hide the lines and each other


@dataclass(eq=False, repr=False)
class AbnormalityDisplay(Display):
    """All markers on one scale: the share of people whose value is abnormal, over progress.

    Abnormal is beyond the 95th centile of health, in the direction of the disease. Health is the `reference`
    rows if they are given, and else the beginning of the model's course. A bare `QuantileProgressionModel`
    knows nothing before its earliest visits, so it needs `reference` to tell which marker moved first.

    A band that would fill over half of the panel is left out, and the legend calls its marker "very unsure".

    Parameters
    ----------
    shares : DataFrame
        From 0 to 1, with a row per progress value and a column per marker.
    named : list
        The markers in colour. The others are grey.
    lower, upper : DataFrame, default=None
        Like `shares`: the ends of the confidence bands.
    baseline : str, default="health"
        What the values are compared with, for the label.
    clock : {"onset", "entry", None}, default="onset"
        What progress is the time from. With None, it is the share of patients who are less far on.

    Examples
    --------
    >>> from skadprog import QuantileProgressionModel
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(100, random_state=0)
    >>> X, y = cohort.visits[["ADAS13"]], cohort.truth["progress"].where(cohort.visits["dx"] != "CN")
    >>> curves, healthy = QuantileProgressionModel().fit(X, y), cohort.visits["dx"] == "CN"
    >>> display = AbnormalityDisplay.from_estimator(curves, X, y, reference=healthy, n_resamples=20)
    >>> bool(display.lower["ADAS13"].iloc[-1] > 0.5)
    True
    """

    shares: pd.DataFrame
    named: list = field(default_factory=list)
    lower: pd.DataFrame | None = None
    upper: pd.DataFrame | None = None
    baseline: str = "health"
    clock: str | None = "onset"
    _panel_size = (5.6, 3.2)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        reference: ArrayLike | None = None,
        markers: Any = None,
        covariates: Any = None,
        subtype: int = 0,
        coverage: float = 0.9,
        n_resamples: int = 100,
        **options: Any,
    ) -> Self:
        """Draw a line for each marker, and a band for each that is named.

        Parameters
        ----------
        estimator : DiseaseCourseMixture, QuantileProgressionModel, or an estimator that holds one
            Fitted. A mixture has bands of its own; the others need `X` and `y` for them.
        X, y : visit table and time from onset, default=None
            As in `fit`. The quantile curves (a stager's `model_`) are refitted to resamples of them.
        reference : array-like of shape (n_visits,), default=None
            True for the healthy rows of `X`, which need no `y`.
        markers : name or list of names, default=None
            Draw only these. By default all are drawn, and the best seven are named.
        covariates : dict, default=None
            For whom the curves are drawn; by default the training mean.
        subtype : int, default=0
            Of a mixture.
        coverage : float, default=0.9
            The confidence level at each point.
        n_resamples : int, default=100
            Number of refits.
        **options
            `ax`, `time_unit` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        model = inner(estimator, (DiseaseCourseMixture, Forecaster, QuantileProgressionModel))
        ends = central(coverage)
        if (X is None) != (y is None) or (X is None and reference is not None):
            raise ValueError(
                "For bands or a `reference`, give both X and `y`, the time from onset of each visit."
            )
        baseline = "health"
        clock: str | None = "onset"
        draws = None
        if isinstance(model, DiseaseCourseMixture):
            if X is not None:
                raise ValueError("A mixture has its own bands and healthy values. Leave out X and `y`.")
            best = view_of(model).moving_most()
            progress = np.linspace(*model.progress_range_, N_STEPS)
            fitted_and_drawn = view_of(model).abnormal_shares(progress, covariates, subtype, drawn=True)
            shares = fitted_and_drawn[0]
            draws = fitted_and_drawn[1:]
            clock = "entry" if model.timed_ else None
        else:
            curves = curves_of(model)
            best = ranked(curves)
            first, last = curves.progress_range_
            # Few visits lie in the outer tenths of the range.
            progress = first + (last - first) * np.linspace(0.1, 0.9, N_STEPS)
            if X is None and isinstance(model, Forecaster) and view_of(model).is_joint:
                shares = view_of(model).abnormal_shares(progress, covariates, subtype)[0]
            else:
                shares, draws = _of_curves(curves, X, y, reference, progress, covariates, n_resamples)
                if reference is None:
                    baseline = "the earliest visits"
        names = choose(markers, best, best)
        named = names[:MOST_NAMED] if markers is None else names

        def table(values: ArrayLike) -> pd.DataFrame:
            index = pd.Index(progress, name="progress")
            return pd.DataFrame(np.asarray(values), index, model.markers_)[names]

        lower, upper = (None, None) if draws is None else map(table, np.quantile(draws, ends, axis=0))
        return cls(table(shares), named, lower, upper, baseline, clock).plot(**options)

    def _draw(self) -> None:
        ax = self.ax_
        percent = 100 * self.shares
        if self.clock == "onset":
            mark_onset(ax, percent.index)
        entries = []
        highest_first = percent[self.named].mean().sort_values(ascending=False).index
        for k, name in enumerate(highest_first):
            entries.append(self._draw_marker(name, line_style(k)))
        rest = percent.drop(columns=self.named)
        if rest.shape[1]:
            lines = ax.plot(rest.index, rest.to_numpy(), color=GREY, alpha=0.45, linewidth=0.7, zorder=1)
            entries.append((f"{len(lines)} more", lines[0]))
        ax.set_ylim(0, 102)
        x = self._time_from_event() if self.clock == "onset" else self._stage(self.clock is not None)
        label(ax, x, f"% abnormal, against {self.baseline}")
        legend(ax, entries, beside=True)

    def _draw_marker(self, name: Any, style: dict) -> tuple[Any, Any]:
        """Draw a line with its band, and return the legend's entry."""
        (line,) = self.ax_.plot(100 * self.shares[name], linewidth=2, **style)
        if self.lower is None or self.upper is None:
            return name, line
        lower = self.lower[name]
        upper = self.upper[name]
        if (upper - lower).mean() > WIDEST_BAND:
            return f"{name} (very unsure)", line
        self.ax_.fill_between(lower.index, 100 * lower, 100 * upper, color=style["color"], alpha=0.15, lw=0)
        return name, line


def _of_curves(
    curves: QuantileProgressionModel,
    X: Any,
    y: Any,
    reference: Any,
    progress: NDArray,
    covariates: Any,
    n: int,
) -> tuple[NDArray, NDArray | None]:
    """The shares and, if there are visits, those of `n` resamples of patients and of the reference."""
    shares = partial(_shares, progress=progress, start=curves.progress_range_[0], covariates=covariates)
    if X is None:
        return shares(curves, None).to_numpy(), None
    visits = check_visits(curves, X, reset=False)
    healthy = None
    if reference is not None:
        filled = curves._roles.drift.carry(visits)
        healthy = filled.take(reference_rows(visits, None, None, reference))
        # One visit of each, so that those who came often count no more than others.
        healthy = healthy.take(healthy.first)
    resampled = partial(shares, healthy=healthy, rng=np.random.default_rng(0))
    since_onset = time_from_onset(visits, y, "y")
    draws = _bootstrap(curves, visits, since_onset, resampled, n, None, 0)[1]
    return shares(curves, healthy).to_numpy(), draws


def _shares(
    curves: QuantileProgressionModel,
    healthy: Visits | None,
    *,
    progress: NDArray,
    start: float,
    covariates: Any,
    rng: np.random.Generator | None = None,
) -> pd.DataFrame:
    """Health is placed among the quantiles at `start`, which allows for its covariates."""
    n_markers = len(curves.markers_)
    values = curves.quantile(progress, EVERYONE, covariates).to_numpy().reshape(len(progress), n_markers, -1)
    # Means tell the direction also where the median never leaves a floor.
    rises = (values[-1] - values[0]).mean(axis=1) >= 0
    levels = np.where(rises, ABNORMAL_CENTILE, 1 - ABNORMAL_CENTILE)
    if healthy is not None:
        places = ndtr(curves.zscore(healthy, np.full(len(healthy), start)))
        if rng is not None:
            places = places.sample(frac=1, replace=True, random_state=rng)
        levels = np.where(rises, places.quantile(ABNORMAL_CENTILE), places.quantile(1 - ABNORMAL_CENTILE))
    limits = curves.quantile(start, np.nan_to_num(levels).clip(1e-9, 1 - 1e-9), covariates)
    limits = limits.to_numpy().reshape(n_markers, n_markers).diagonal()[:, None]
    shares = np.where(rises[:, None], values > limits, values < limits).mean(axis=2)
    return pd.DataFrame(np.where(np.isnan(levels), np.nan, shares))
