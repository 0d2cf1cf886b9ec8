"""Do intervals cover what they say, and do risks come true?"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, check_scalar
from statsmodels.stats.proportion import proportion_confint

from skadprog._numerics.survival import censoring_weights, incidence
from skadprog._numerics.validation import Verdicts
from skadprog._pipelines import last_step
from skadprog._risks.follow_up import check_follow_up
from skadprog._risks.judged import Judged
from skadprog._table.clock import as_number, horizons
from skadprog._table.estimators import check_visits
from skadprog._table.grades import measured
from skadprog._table.outcomes import onset_columns, outcome_columns, time_from_onset
from skadprog._table.risks import check_people, risks_at
from skadprog._table.visits import Visits
from skadprog.metrics._staging import given_onset
from skadprog.plotting._base import AS_TYPED, GREY, Display, label, legend, line_style, symbol
from skadprog.plotting._inputs import best_markers, choose, inner
from skadprog.progression._base import Forecaster
from skadprog.progression._course import CourseEstimator
from skadprog.progression._positions import grades_in, positions

LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
STAGING = "Time from onset"  # the column of `predict_interval`
RISK_LINE = "calibration-"  # begins the id of a model's line, by which later displays find it
MARGIN = 0.03  # around the diagonal, as a share of its length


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
    >>> stager = TimeWarpRegressor().fit(train[["MMSE"]], label_onset(train))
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
        y : array-like of shape (n_visits,) or outcome, default=None
            Time from onset. With it, `predict_interval` is checked too.
        markers : name or list of names, default=None
            By default the best five.
        **options
            `ax` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        estimator, X = last_step(estimator, X)
        forecaster = inner(estimator, CourseEstimator if y is None else Forecaster)
        known = best_markers(forecaster)
        visits = check_visits(forecaster, X, reset=False)
        names = choose(markers, known, known[:5])
        lines = {} if y is None else _staging_coverage(forecaster, visits, y)
        lines |= _forecast_coverage(forecaster, visits, names)
        coverage = pd.DataFrame(lines, pd.Index(LEVELS, name="coverage")).dropna(axis=1)
        if coverage.empty:
            raise ValueError("There is nothing to check. X needs repeated visits, or `y` a known onset.")
        return cls(coverage).plot(**options)

    def _draw(self) -> None:
        ax = self.ax_
        promised = 100 * self.coverage.index
        _diagonal(ax, 100)
        entries = []
        for k, (name, observed) in enumerate(self.coverage.items()):
            (line,) = ax.plot(promised, 100 * observed, marker=symbol(k), markersize=4, **line_style(k))
            entries.append((f"Time from {self._event()}" if name == STAGING else name, line))
        label(ax, "Promised coverage (%)", "Observed coverage (%)")
        legend(ax, entries, beside=True)


@dataclass(eq=False, repr=False)
class RiskCalibrationDisplay(Display):
    """The share of people whose onset came within a horizon, against their predicted risk.

    Shares are Aalen-Johansen estimates: people who left early count for as long as they were followed, and
    those with a competing event have no onset.

    Parameters
    ----------
    bins : DataFrame
        ``predicted`` and ``observed`` risk, the ``lower`` and ``upper`` end of its 95% interval, and ``n``.
    horizon : float or list of floats
        The span of time that the risks are about. With a list, each has a panel, and is the first level of
        the index of `bins`, `slope` and `brier`.
    slope : float or Series, default=nan
        The calibration slope: 1 if risks are right, less if they are too extreme, more if too timid.
    brier : float or Series, default=nan
        The Brier score of these risks, weighted as in `skadprog.metrics.risk_brier_score`.
    event : int, default=1
        The event that the risks are about.
    name : str, default=None
        The model's name, for a legend. Displays that share an `ax` get a colour and an entry each.

    Examples
    --------
    >>> risk, time, onset = [0.5] * 4, [1, 2, 4, 5], [True, True, False, True]
    >>> display = RiskCalibrationDisplay.from_predictions(risk, time, onset, horizon=3)
    >>> display.bins["observed"].tolist(), display.brier
    ([0.5], 0.25)
    """

    bins: pd.DataFrame
    horizon: float | list[float]
    slope: float | pd.Series = np.nan
    brier: float | pd.Series = np.nan
    event: int = 1
    name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        horizon: ArrayLike,
        converted: Any = None,
        event: int = 1,
        n_bins: int = 5,
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """Check the risk at each subject's first visit before any event.

        Parameters
        ----------
        estimator, X, horizon, converted, event
            As in `skadprog.metrics.risk_brier_score`.
        y : outcome, or array-like of shape (n_visits,), default=None
            `event` and `duration`; or the time from onset, with `converted`. `converted` may also stand
            alone, here or by name: onset is then dated midway between the last 0 and the first 1.
        n_bins : int, default=5
            Groups by risk, even in its square root: narrow among the many at low risk.
        name : str, default=None
            The model's name, for a legend. To compare models, give them the same `ax`.
        **options
            `ax`, `time_unit` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        if converted is None and outcome_columns(y, "y") is None and onset_columns(y) is None:
            converted = y
            y = None
        judged = Judged.from_estimator(estimator, X, y, horizon, converted, event).first_visits()
        (risk,) = judged.risks.values()
        return cls.from_predictions(
            risk,
            judged.duration,
            judged.event,
            horizon=horizon,
            event=event,
            n_bins=n_bins,
            name=name,
            **options,
        )

    @classmethod
    def from_predictions(
        cls,
        risk: ArrayLike,
        time: ArrayLike,
        onset: ArrayLike,
        *,
        horizon: ArrayLike,
        event: int = 1,
        n_bins: int = 5,
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """Check one risk for each subject.

        Parameters
        ----------
        risk : array-like of shape (n_subjects,) or (n_subjects, n_horizons)
            The probability of the event within `horizon`.
        time : array-like of shape (n_subjects,)
            The time until the end of follow-up: an outcome's `duration`.
        onset : array-like of shape (n_subjects,)
            Whether onset was seen, or an outcome's `event`.
        horizon, event, n_bins, name, **options
            As in `from_estimator`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        check_scalar(n_bins, "n_bins", Integral, min_val=1)
        check_scalar(event, "event", Integral, min_val=1)
        spans = horizons(horizon, "horizon")
        check_people({"risk": risk, "time": time, "onset": onset})
        risk = risks_at(risk, spans, "`risk`")
        ended = np.asarray(onset, dtype=float)
        duration = as_number(time)
        if duration.ndim != 1 or ended.ndim != 1:
            raise ValueError("`time` and `onset` must be one column each: an outcome's duration and event.")
        check_consistent_length(risk, duration, ended)
        for argument, values, valid, rule in (
            ("time", duration, duration >= 0, "0 or more"),
            ("onset", ended, (ended >= 0) & (ended % 1 == 0), "0, 1, 2 or so on"),
            ("risk", risk, (risk >= 0) & (risk <= 1), "from 0 to 1"),
        ):
            if not valid.all():
                raise ValueError(
                    f"`{argument}` must be {rule}, but {(~valid).sum()} value(s) are not, such as "
                    f"{values[~valid][0]:g}. Leave out visits after an event, and those without an outcome "
                    "or a risk."
                )
        check_follow_up(ended, duration, spans.max())
        bins = {}
        slopes = {}
        briers = {}
        for span, column in zip(spans, risk.T, strict=True):
            verdicts = Verdicts.of(ended, duration, span, event)
            bins[span] = _bins(column, ended, duration, span, event, n_bins)
            slopes[span] = verdicts.slope(column).value
            briers[span] = verdicts.brier(column).value
        if not pd.api.types.is_list_like(horizon):
            return cls(bins[span], span, slopes[span], briers[span], event, name).plot(**options)
        table = pd.concat(bins, names=["horizon", "bin"])
        return cls(table, list(bins), pd.Series(slopes), pd.Series(briers), event, name).plot(**options)

    @property
    def _n_panels(self) -> int:
        return np.size(self.horizon)

    @property
    def _panel_size(self) -> tuple[float, float]:  # type: ignore[override]
        return (3.2, 3.6) if self.name is None else (5.6, 3.3)  # with room for the legend

    def _draw(self) -> None:
        panels = np.broadcast(np.ravel(self.horizon), self.slope, self.brier)
        for ax, (horizon, slope, brier) in zip(self.axes_, panels, strict=True):
            bins = self.bins.loc[horizon] if self.bins.index.nlevels > 1 else self.bins
            self._draw_panel(ax, bins, self._risk_title(self.event, horizon), _scores(bins, slope, brier))

    def _draw_panel(self, ax: Any, bins: pd.DataFrame, title: str, scores: str) -> None:
        """The panel may hold the lines of earlier displays."""
        earlier = [line for line in ax.lines if str(line.get_gid()).startswith(RISK_LINE)]
        k = len(earlier)
        percent = 100 * bins
        highest = percent[["predicted", "upper"]].max(axis=None)
        top = np.fmin(1.1 * highest, 100)  # or small risks would lie in one corner
        if not earlier or top > ax.get_xlim()[1] / (1 + MARGIN):
            _diagonal(ax, top)
        style = line_style(k)
        ax.vlines(percent["predicted"], percent["lower"], percent["upper"], color=style["color"], linewidth=1)
        (line,) = ax.plot(percent["predicted"], percent["observed"], marker=symbol(k), **style)
        name = f"Model {k + 1}" if self.name is None else self.name
        line.set(gid=f"{RISK_LINE}{k}", label=f"{name}, {scores}")
        if earlier or self.name is not None:
            legend(ax, [(each.get_label(), each) for each in (*earlier, line)], beside=True)
        else:
            title = f"{title}\n{scores}"
        if earlier and not ax.get_title().startswith(title):
            title = "Risks of several horizons or events"
        ax.set_title(title, fontsize="medium", **AS_TYPED)
        label(ax, "Predicted risk (%)", "Observed, with 95% interval (%)")


def _scores(bins: pd.DataFrame, slope: float, brier: float) -> str:
    scores = {"Slope {:.2f}": slope, "Brier score {:.3f}": brier}
    known = ", ".join(text.format(value) for text, value in scores.items() if np.isfinite(value))
    return f"n = {bins['n'].sum():,}\n{known}".strip()


def _staging_coverage(forecaster: Any, visits: Visits, y: Any) -> dict[Any, np.ndarray]:
    """Among the people whose onset was seen."""
    truth = time_from_onset(visits, y, "y")
    converters = visits.subject[~np.isnan(truth)]
    rows = np.isin(visits.subject, converters)
    if not rows.any():
        return {}
    ends = given_onset(forecaster.predict_interval, visits.take(rows), LEVELS)
    return {STAGING: _covered(truth[rows], ends[:, ::2], ends[:, 1::2])}


def _forecast_coverage(forecaster: CourseEstimator, visits: Visits, names: list) -> dict[Any, np.ndarray]:
    """Of each subject's last visit, forecast from their earlier ones."""
    last = visits.last[visits.counts > 1]
    if not len(last):
        return {}
    earlier = visits.take(np.setdiff1d(np.arange(len(visits)), visits.last))
    quantiles = np.append(1 - LEVELS, 1 + LEVELS) / 2
    forecast = forecaster.forecast(earlier, visits.index[last], quantiles)
    truths = measured(visits, names, grades_in(forecaster))[last]
    lines = {}
    for name, truth in zip(names, truths.T, strict=True):
        lower, upper = np.split(positions(forecast[name]).to_numpy(), 2, axis=1)
        lines[name] = _covered(truth, lower, upper)
    return lines


def _bins(
    risk: np.ndarray, ended: np.ndarray, duration: np.ndarray, horizon: float, event: int, n_bins: int
) -> pd.DataFrame:
    group = np.ceil(n_bins * np.sqrt(risk / (risk.max() or 1))).clip(1)
    seen = censoring_weights(ended, duration, horizon) > 0
    bins = []
    for rows in group == np.unique(group)[:, None]:
        if known := np.count_nonzero(seen[rows]):
            share = min(incidence(ended[rows], duration[rows], horizon, event), 1)
            ends = proportion_confint(share * known, known, method="wilson")
            bins.append([risk[rows].mean(), share, *ends, rows.sum()])
    return pd.DataFrame(bins, columns=["predicted", "observed", "lower", "upper", "n"])


def _covered(truth: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The share of the known `truth` within each column's interval; NaN if none is known."""
    inside = (lower <= truth[:, None]) & (truth[:, None] <= upper)
    return inside.sum(axis=0) / (np.count_nonzero(~np.isnan(truth)) or np.nan)


def _diagonal(ax: Any, top: float) -> None:
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    limits = (-MARGIN * top, (1 + MARGIN) * top)
    ax.set(xlim=limits, ylim=limits)
