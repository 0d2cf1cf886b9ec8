"""All that a model says of one patient, on one page."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skadprog._pipelines import last_step
from skadprog._table.estimators import check_visits
from skadprog._table.visits import Visits
from skadprog.plotting._base import (
    AS_TYPED,
    BLUE,
    FAN,
    GREY,
    GUIDE,
    INK,
    RED,
    Display,
    label,
    share_time_axis,
    wrap,
)
from skadprog.plotting._forecast import ForecastDisplay
from skadprog.plotting._inputs import default_horizon, inner, one_subject
from skadprog.progression._base import Forecaster
from skadprog.progression._course import CourseEstimator, view_of

MISFIT = 0.01  # the share of ordinary patients who are warned of
LEAST_GAIN = 0.01  # a test that would remove less of the variance is not worth naming
MOST_BARS = 8


@dataclass(eq=False, repr=False)
class PatientDisplay(Display):
    """One patient's record and forecast, stage, risk, and the markers behind them. For research only.

    Parameters
    ----------
    record : ForecastDisplay
        The visits and their forecast, which are drawn in the top row.
    stage : DataFrame
        Quantiles of progress at each visit, indexed by time from the first.
    risk : Series or None
        The probability of onset, by time from the last visit. None for a model without risks.
    parts : Series
        How far each marker that was measured moves the last visit's progress.
    notes : list of str
        The figure's title: what to beware of, and which test would tell most.
    progress : Series, default=None
        The line through `stage`. `from_estimator` gives the progress of `transform`. None draws the median.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(50, random_state=0).visits
    >>> X = visits[["MMSE", "FAQ"]]
    >>> stager = TimeWarpRegressor().fit(X, label_onset(visits))
    >>> sorted(PatientDisplay.from_estimator(stager, X, subject=3).parts.index)
    ['FAQ', 'MMSE']
    """

    record: ForecastDisplay
    stage: pd.DataFrame
    risk: pd.Series | None
    parts: pd.Series
    notes: list[str]
    progress: pd.Series | None = None
    _panel_size = (3.6, 3.4)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        subject: Any = None,
        markers: Any = None,
        horizon: float | None = None,
        **options: Any,
    ) -> Self:
        """Draw the page as of the subject's last visit.

        Parameters
        ----------
        estimator : TimeWarpRegressor, BoostedForecaster or DiseaseCourseMixture
            Fitted. A mixture has no risk.
        X, subject, markers, horizon
            As in `ForecastDisplay.from_estimator`. The default horizon is rounded down. The risk stops at the
            longest horizon that it has, also rounded down.
        **options
            `ax`, `time_unit`, `units` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        model = inner(estimator, CourseEstimator)
        if not hasattr(model, "explain"):
            raise ValueError('This display needs a stager with method="joint".')
        visits = check_visits(model, one_subject(X, subject), reset=False)
        view = view_of(model)
        if horizon is None:
            horizon = _rounded_down(default_horizon(model))
        record = ForecastDisplay._of(model, visits, markers, horizon, None)
        risk = _risk(model, visits, np.ptp(record.forecast.index))
        had = visits.data[model.markers_].notna().any().to_numpy()
        parts = model.explain(visits).iloc[-1][had].sort_values(key=np.abs, ascending=False)
        stage = pd.DataFrame(view.progress_quantiles(visits, FAN), visits.elapsed, FAN)
        progress = pd.Series(view.progress_so_far(visits), stage.index)
        notes = _notes(model, visits, had.any())
        return cls(record, stage, risk, parts, notes, progress).plot(**options)

    @property
    def _n_panels(self) -> int:
        return self.record._n_panels + 2 + (self.risk is not None)

    @property
    def _columns(self) -> int:
        return 2 if self._n_panels == 4 else 3

    def _draw(self) -> None:
        n_markers = self.record._n_panels
        over_time = self.axes_[:-1]
        self.record.plot(over_time[:n_markers], time_unit=self._time_unit, units=self._units)
        self._draw_stage(over_time[n_markers])
        now = self.stage.index[-1]
        end = self.record._end
        if self.risk is not None:
            self._draw_risk(over_time[-1], self.risk, now)
            end = max(end, now + self.risk.index[-1])
        share_time_axis(over_time, end)
        for ax in over_time:
            ax.axvspan(now, end, color=GREY, alpha=0.07, linewidth=0, zorder=0)  # the future
        self._draw_parts(self.axes_[-1])
        self._draw_notes()

    def _draw_notes(self) -> None:
        lines = [*self.notes, "For research only: not a diagnosis."]
        text = "\n".join(wrap(line, 42 * self._columns) for line in lines)
        style = {"color": RED, "fontweight": "bold"} if text.startswith("Warning") else {}
        self.figure_.suptitle(text, x=0.01, ha="left", fontsize="medium", **style, **AS_TYPED)

    def _draw_stage(self, ax: Any) -> None:
        lowest, low, median, high, highest = self.stage[list(FAN)].to_numpy().T
        centre = median if self.progress is None else self.progress.to_numpy()
        ax.axhline(0, **GUIDE)
        ax.vlines(self.stage.index, lowest, highest, color=BLUE, linewidth=1.2)
        ax.vlines(self.stage.index, low, high, color=BLUE, linewidth=5)
        ax.plot(self.stage.index, centre, "o-", color=INK, linewidth=1, markerfacecolor="white")
        _title(ax, f"Stage: {centre[-1]:.1f} (90%: {lowest[-1]:.1f} to {highest[-1]:.1f})".replace("-", "−"))
        label(ax, self._time("Time from first visit"), self._time("Progress"))

    def _draw_risk(self, ax: Any, risk: pd.Series, now: float) -> None:
        ax.plot(now + risk.index, 100 * risk.to_numpy(), color=BLUE, linewidth=2)
        ax.set_ylim(-2, 102)
        _title(ax, f"Risk: {_percent(risk.iloc[-1])} within {self._span(risk.index[-1])}")
        label(ax, self._time("Time from first visit"), f"Risk of {self._event()} (%)")

    def _draw_parts(self, ax: Any) -> None:
        names = [wrap(name, 20) for name in self.parts.index]
        values = self.parts.to_numpy()
        if len(names) > MOST_BARS:
            n_named = MOST_BARS - 1
            names = [*names[:n_named], f"{len(names) - n_named} others"]
            values = np.append(values[:n_named], values[n_named:].sum())
        places = -np.arange(len(names))
        colours = [RED if value > 0 else BLUE for value in values]
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.barh(places, values, 0.65, color=colours)
        ax.set_yticks(places, names, **AS_TYPED)
        _title(ax, "What moves the stage" if names else "Nothing was measured")
        label(ax, self._time("Shift in progress"), "")


def _title(ax: Any, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium", fontweight="bold", **AS_TYPED)


def _percent(risk: float) -> str:
    if risk > 0.99:
        return "over 99%"
    if risk < 0.01:
        return "under 1%"
    return f"{risk:.0%}"


def _rounded_down(span: float) -> float:
    """To a whole number or, below 1, to one digit."""
    if span >= 1 or span <= 0:
        return float(math.floor(span))
    unit = 10 ** math.floor(math.log10(span))
    return math.floor(span / unit) * unit


def _risk(model: CourseEstimator, visits: Visits, horizon: float) -> pd.Series | None:
    """From the last visit on, or None if the model has no risks."""
    if not (isinstance(model, Forecaster) and view_of(model).gives_risks):
        return None
    horizon = horizon or _rounded_down(default_horizon(model))
    if horizon > model.longest_horizon_:
        horizon = _rounded_down(model.longest_horizon_)
    return model.risk(visits, np.linspace(0, horizon, 50)).iloc[-1] if horizon else None


def _notes(model: CourseEstimator, visits: Visits, measured: bool) -> list[str]:
    notes = []
    if not measured:
        notes.append("Warning: nothing was measured, so these answers are only the cohort's.")
    misfit = model.misfit(visits).to_numpy()
    # With more visits, an ordinary patient is likelier to have one that is this odd.
    in_any_visit = 1 - (1 - misfit) ** len(misfit)
    odd_visits = np.flatnonzero(in_any_visit < MISFIT) + 1
    if len(odd_visits):
        numbers = ", ".join(map(str, odd_visits))
        notes.append(
            f"Warning: the model does not suit this patient at visit {numbers}. "
            "Check the data, and do not rely on this page."
        )
    gains = model.next_test(visits).iloc[-1]
    if gains.max() >= LEAST_GAIN:
        notes.append(
            f"Measuring {gains.idxmax()} now would tell most: it would remove {gains.max():.0%} of the "
            "stage's variance."
        )
    return notes
