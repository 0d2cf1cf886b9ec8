"""All that a model says of one patient, on one page."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skadprog._pipelines import last_step
from skadprog._table.estimators import check_visits
from skadprog._table.visits import Visits
from skadprog.plotting._base import AS_TYPED, BLUE, FAN, GREY, INK, RED, Display, label, wrap
from skadprog.plotting._inputs import default_horizon, inner, one_subject
from skadprog.plotting._subject import ForecastDisplay
from skadprog.progression._base import Forecaster
from skadprog.progression._course import CourseEstimator, view_of

MISFIT = 0.01  # the share of ordinary patients who are warned of
MOST_BARS, LEAST_SHARE = 8, 0.01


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
            As in `ForecastDisplay.from_estimator`. The risk stops at the longest horizon that it has.
        **options
            `ax`, `time_unit` and `units`, as in `plot`.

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
        record, risk = ForecastDisplay._of(model, visits, markers, horizon, None), None
        if isinstance(model, Forecaster) and view_of(model).gives_risks:
            reach = min(np.ptp(record.forecast.index) or default_horizon(model), model.longest_horizon_)
            risk = model.risk(visits, np.linspace(0, reach, 50)).iloc[-1] if reach else None
        had = visits.data[model.markers_].notna().any().to_numpy()
        parts = model.explain(visits).iloc[-1][had].sort_values(key=np.abs, ascending=False)
        stage = pd.DataFrame(view_of(model).progress_quantiles(visits, FAN), visits.elapsed, FAN)
        progress = pd.Series(view_of(model).progress_so_far(visits), stage.index)
        return cls(record, stage, risk, parts, _notes(model, visits, had.any()), progress).plot(**options)

    @property
    def _n_panels(self) -> int:
        return self.record._n_panels + 2 + (self.risk is not None)

    @property
    def _columns(self) -> int:
        return 2 if self._n_panels == 4 else 3

    def _draw(self) -> None:
        top, (stage, *risk, parts) = np.split(self.axes_, [self.record._n_panels])
        self.record.plot(top, time_unit=self._time_unit, units=self._units)
        self._draw_stage(stage)
        if self.risk is not None:
            risk[0].plot(100 * self.risk, color=BLUE, linewidth=2)
            risk[0].set_ylim(0, 102)
            last, unit = self.risk.iloc[-1], self._time_unit or "units of time"
            share = "over 99%" if last > 0.99 else "under 1%" if last < 0.01 else f"{last:.0%}"
            _title(risk[0], f"Risk: {share} within {self.risk.index[-1]:.3g} {unit}")
            label(risk[0], self._time("Time from last visit"), "Onset, if none so far (%)")
        self._draw_parts(parts)
        lines = [*self.notes, "For research only: not a diagnosis."]
        text = "\n".join(wrap(line, 42 * self._columns) for line in lines)
        style = {"color": RED, "fontweight": "bold"} if text.startswith("Warning") else {}
        self.figure_.suptitle(text, x=0.01, ha="left", fontsize="medium", **style, **AS_TYPED)

    def _draw_stage(self, ax: Any) -> None:
        lowest, low, median, high, highest = self.stage[list(FAN)].to_numpy().T
        centre = median if self.progress is None else self.progress.to_numpy()
        ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
        ax.vlines(self.stage.index, lowest, highest, color=BLUE, linewidth=1.2)
        ax.vlines(self.stage.index, low, high, color=BLUE, linewidth=5)
        ax.plot(self.stage.index, centre, "o-", color=INK, linewidth=1, markerfacecolor="white")
        ax.margins(x=0.1)
        _title(ax, f"Stage: {centre[-1]:.1f} (90%: {lowest[-1]:.1f} to {highest[-1]:.1f})".replace("-", "−"))
        label(ax, self._time("Time from first visit"), self._time("Progress"))

    def _draw_parts(self, ax: Any) -> None:
        names, values = [wrap(name, 20) for name in self.parts.index], self.parts.to_numpy()
        if len(names) > MOST_BARS:
            names[MOST_BARS - 1 :] = [f"{len(names) - MOST_BARS + 1} others"]
            values = np.append(values[: MOST_BARS - 1], values[MOST_BARS - 1 :].sum())
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.barh(-np.arange(len(names)), values, 0.65, color=[RED if value > 0 else BLUE for value in values])
        ax.set_yticks(-np.arange(len(names)), names, **AS_TYPED)
        _title(ax, "What moves the stage" if names else "Nothing was measured")
        label(ax, self._time("Earlier or later"), "")


def _title(ax: Any, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium", fontweight="bold", **AS_TYPED)


def _notes(model: CourseEstimator, visits: Visits, measured: bool) -> list[str]:
    notes, p, gains = [], model.misfit(visits).to_numpy(), model.next_test(visits).iloc[-1]
    if not measured:
        notes.append("Warning: nothing was measured, so these answers are only the cohort's.")
    if (odd := 1 - (1 - p) ** len(p) < MISFIT).any():
        numbers = ", ".join(map(str, np.flatnonzero(odd) + 1))
        notes.append(
            f"Warning: the model does not suit this patient at visit {numbers}. "
            "Check the data, and do not rely on this page."
        )
    if gains.max() >= LEAST_SHARE:
        notes.append(
            f"Measuring {gains.idxmax()} now would tell most: {gains.max():.0%} of the stage's variance."
        )
    return notes
