"""Do intervals cover what they say, and do risks come true?"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import CensoredData, ecdf
from sklearn.utils import check_scalar

from skadprog._table.visits import as_visits, check_visits
from skadprog.plotting._base import AS_TYPED, BLUE, GREY, Display, label, legend, line_style
from skadprog.plotting._inputs import choose, curves_of, inner, ranked
from skadprog.progression._base import Forecaster

LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])


@dataclass(eq=False, repr=False)
class IntervalCalibrationDisplay(Display):
    """The share of outcomes within each central interval, against the share that it promises.

    Parameters
    ----------
    coverage : DataFrame
        Observed shares, indexed by the promised share, with a column for each kind of interval.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> train, test = (make_cohort(50, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["MMSE"]], **label_onset(train))
    >>> IntervalCalibrationDisplay.from_estimator(stager, test[["MMSE"]]).coverage.columns.tolist()
    ['MMSE']
    """

    coverage: pd.DataFrame
    _panel_size = (4.6, 3.3)

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: ArrayLike | None = None, *, markers: Any = None, **options: Any
    ) -> Self:
        """Forecast each subject's last visit from their earlier ones, and count what the intervals hold.

        A value on an interval's end is inside it, so scores that pile up at a bound lie above the diagonal.

        Parameters
        ----------
        estimator : TimeWarpRegressor or BoostedForecaster
            Fitted, on other subjects.
        X : visit table
            With the columns seen in `fit`.
        y : array-like of shape (n_visits,), default=None
            Time from onset. With it, `predict_interval` is checked too.
        markers : name or list of names, default=None
            By default the best five.
        **options
            `ax`, as in `plot`.
        """
        forecaster, known = inner(estimator, Forecaster), ranked(curves_of(estimator))
        visits, names = check_visits(forecaster, X, reset=False), choose(markers, known, known[:5])
        lines: dict[Any, np.ndarray] = {}
        if y is not None:
            truth = visits.floats_per_row(y, "y")
            if (rows := np.isin(visits.subject, visits.subject[~np.isnan(truth)])).any():
                ends = np.stack([forecaster.predict_interval(visits.take(rows), c) for c in LEVELS], axis=2)
                lines["Time from onset"] = _covered(truth[rows], ends[:, 0], ends[:, 1])
        if len(last := visits.last[visits.counts > 1]):
            earlier = visits.take(np.setdiff1d(np.arange(len(visits)), visits.last))
            forecast = forecaster.forecast(earlier, visits.index[last], np.append(1 - LEVELS, 1 + LEVELS) / 2)
            for name, truth in zip(names, visits.numeric(names)[last].T, strict=True):
                lines[name] = _covered(truth, *np.split(forecast[name].to_numpy(), 2, axis=1))
        coverage = pd.DataFrame(lines, pd.Index(LEVELS, name="coverage")).dropna(axis=1)
        if coverage.empty:
            raise ValueError("There is nothing to check. X needs repeated visits, or `y` a known onset.")
        return cls(coverage).plot(**options)

    def _draw(self) -> None:
        ax, percent = self.ax_, 100 * self.coverage.set_axis(100 * self.coverage.index)
        _diagonal(ax)
        entries = [
            (name, ax.plot(line, marker="os^vD"[k % 5], markersize=4, **line_style(k))[0])
            for k, (name, line) in enumerate(percent.items())
        ]
        label(ax, "Promised coverage (%)", "Observed coverage (%)")
        legend(ax, entries, beside=True)


@dataclass(eq=False, repr=False)
class RiskCalibrationDisplay(Display):
    """The share of people whose onset came within a horizon, against their predicted risk.

    Shares are Kaplan-Meier estimates, so people who left early count for as long as they were followed.

    Parameters
    ----------
    bins : DataFrame
        ``predicted`` and ``observed`` risk, the ``lower`` and ``upper`` end of its 95% interval, and ``n``.
    horizon : float
        The span of time that the risks are about.

    Examples
    --------
    >>> risk, time, onset = [0.5] * 4, [1, 2, 4, 5], [True, True, False, True]
    >>> RiskCalibrationDisplay.from_predictions(risk, time, onset, horizon=3).bins["observed"].tolist()
    [0.5]
    """

    bins: pd.DataFrame
    horizon: float
    _panel_size = (3.2, 3.4)

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, converted: ArrayLike, *, horizon: float, n_bins: int = 5, **options: Any
    ) -> Self:
        """Check the risk at each subject's first visit that was free of onset.

        Parameters
        ----------
        estimator : TimeWarpRegressor or BoostedForecaster
            Fitted, on other subjects.
        X : visit table
            With the columns seen in `fit`.
        converted : array-like of shape (n_visits,)
            As in `fit`. Onset is dated midway between the last 0 and the first 1.
        horizon : float
            The span of time.
        n_bins : int, default=5
            Groups by risk, even in its square root: narrow among the many at low risk.
        **options
            `ax` and `time_unit`, as in `plot`.
        """
        visits = as_visits(X)
        (span,) = visits.spans(horizon, "horizon")
        state = visits.floats_per_row(converted, "converted")
        risk = inner(estimator, Forecaster).risk(X, span).to_numpy()
        rows = pd.DataFrame({"time": visits.time, "risk": risk}, visits.subject).iloc[visits.order]
        free, after = (rows[state[visits.order] == value].groupby(level=0) for value in (0, 1))
        first, last = free.first(), free["time"].last()
        onset = (last + after["time"].first().reindex(last.index)) / 2
        time = onset.fillna(last) - first["time"]
        return cls.from_predictions(
            first["risk"], time, onset.notna(), horizon=span, n_bins=n_bins, **options
        )

    @classmethod
    def from_predictions(
        cls,
        risk: ArrayLike,
        time: ArrayLike,
        onset: ArrayLike,
        *,
        horizon: float,
        n_bins: int = 5,
        **options: Any,
    ) -> Self:
        """Check one risk for each subject.

        Parameters
        ----------
        risk : array-like of shape (n_subjects,)
            The probability of onset within `horizon`.
        time : array-like of shape (n_subjects,)
            The time until onset or, without one, until the end of follow-up.
        onset : array-like of bool, shape (n_subjects,)
            Whether onset was seen.
        horizon, n_bins, **options
            As in `from_estimator`.
        """
        columns = {"risk": risk, "time": time, "onset": onset}
        people = pd.DataFrame({name: np.asarray(values, dtype=float) for name, values in columns.items()})
        if people.isna().any(axis=None) or not people["risk"].between(0, 1).all():
            raise ValueError("Every subject needs a `time`, an `onset`, and a `risk` from 0 to 1.")
        check_scalar(n_bins, "n_bins", Integral, min_val=1)
        bins = []
        root = np.sqrt(people["risk"])
        for _, group in people.groupby(np.ceil(n_bins * root / (root.max() or 1)).clip(1)):
            seen = group["onset"] == 1
            if not (n := (seen | (group["time"] >= horizon)).sum()):
                continue  # nobody's outcome is known
            share = float(ecdf(CensoredData.right_censored(group["time"], ~seen)).cdf.evaluate(horizon))
            # Wilson's interval, on those whose outcome is known
            centre, half = (
                (share * n + 1.92) / (n + 3.84),
                1.96 * np.sqrt(n * share * (1 - share) + 0.96) / (n + 3.84),
            )
            bins.append([group["risk"].mean(), share, centre - half, centre + half, len(group)])
        if not bins:
            raise ValueError(
                f"Nobody who was free of onset had one, or was followed for {horizon:g}. Shorten `horizon`."
            )
        table = pd.DataFrame(bins, columns=["predicted", "observed", "lower", "upper", "n"])
        return cls(table, horizon).plot(**options)

    def _draw(self) -> None:
        ax, percent = self.ax_, 100 * self.bins
        _diagonal(ax)
        ax.vlines(percent["predicted"], percent["lower"], percent["upper"], color=BLUE, linewidth=1)
        ax.plot(percent["predicted"], percent["observed"], "o-", color=BLUE)
        title = f"Onset within {self.horizon:g} {self._time_unit or 'units of time'}"
        ax.set_title(f"{title}, n = {self.bins['n'].sum():,}", fontsize="medium", **AS_TYPED)
        label(ax, "Predicted risk (%)", "Observed, with 95% interval (%)")


def _covered(truth: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The share of the known `truth` within each column's interval; NaN if none is known."""
    inside = (lower <= truth[:, None]) & (truth[:, None] <= upper)
    return inside.sum(axis=0) / (np.count_nonzero(~np.isnan(truth)) or np.nan)


def _diagonal(ax: Any) -> None:
    ax.plot([0, 100], [0, 100], color=GREY, linewidth=0.8)
    ax.set(xlim=(-3, 103), ylim=(-3, 103))
