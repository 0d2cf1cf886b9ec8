"""How many subjects a trial needs, and whom to enrol."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import check_scalar

from skadprog._arguments import central
from skadprog._numerics.workers import one_thread
from skadprog.trials._inputs import Marker
from skadprog.trials._outlook import Outlook

SHARES = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
ANALYSES = {"baseline": False, "forecast": True}  # whether the forecast is a covariate
NO_UPPER_END = (
    "The training cohort does not show clearly that such candidates decline, so no size is sure to be "
    "enough. Fit on more people like them, or choose another `marker` or a longer `duration`."
)


@one_thread()
def sample_size(
    model: Any,
    X: Any,
    marker: Marker,
    duration: float,
    slowing: float = 0.25,
    power: float = 0.8,
    alpha: float = 0.05,
    dropout: float = 0.0,
    *,
    coverage: float | None = None,
    equal_var: bool = False,
) -> pd.Series | pd.DataFrame:
    """The subjects per arm that it takes to show a slowing, among candidates like those in `X`.

    The mean and the variance of their change are the model's, corrected by how its forecasts from a first
    visit fared in the training cohort. A warning says if the candidates may have been chosen by something
    that is not in `X`, such as a diagnosis.

    Parameters
    ----------
    model : TimeWarpRegressor, BoostedForecaster or DiseaseCourseMixture
        Fitted, on other subjects. It may end a pipeline, or be in a search.
    X : visit table
        The candidates. Each one's last visit stands for the randomisation. It is an error if, on average,
        they are not expected to decline.
    marker : str, or mapping of markers to weights
        The endpoint: one marker, or a weighted sum. Grades count by their position.
    duration : float
        The length of the trial, in the unit of the visits' times.
    slowing : float, default=0.25
        The share of the marker's mean change that the treatment prevents.
    power : float, default=0.8
        The chance of showing it.
    alpha : float, default=0.05
        The two-sided level of each arm's comparison with control. For k treated arms, divide it by k.
    dropout : float, default=0.0
        The share of subjects who leave before the end. They count for nothing, which errs on the safe side.
    coverage : float, default=None
        The confidence level of an interval for each size, such as 0.9. It allows for the luck of the training
        cohort and of the candidates, but not for a trial whose patients decline otherwise than they do.
    equal_var : bool, default=False
        A slower disease also spreads less. So with a `slowing` of a quarter, the treated are taken to vary as
        the controls do after three quarters of the trial. If true, they vary as the controls do at its end.
        That is the textbook's plan, and right for a treatment that helps everyone by the same amount.

    Returns
    -------
    n : Series, or DataFrame
        ``baseline`` is for an analysis of covariance on the marker's baseline value. ``forecast`` has the
        model's forecast as a covariate too, as `treatment_effect` does. With `coverage` these are rows, and
        the columns are ``n``, ``lower`` and ``upper``. The last is infinite if there may be no decline.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> from skadprog.trials import sample_size
    >>> train, new = (make_cohort(100, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["MMSE", "FAQ", "dx"]], label_onset(train))
    >>> candidates = new.query("time == 0 and dx == 'MCI'")[["MMSE", "FAQ", "dx"]]
    >>> sample_size(stager, candidates, "MMSE", duration=2).index.tolist()
    ['baseline', 'forecast']
    >>> sample_size(stager, candidates, {"FAQ": 1, "MMSE": -1}, duration=2, coverage=0.9).columns.tolist()
    ['n', 'lower', 'upper']
    """
    design = Design(slowing, power, alpha, dropout)
    level = None if coverage is None else central(coverage)[1]
    outlook = Outlook.of(model, X, marker, duration, 0 if equal_var else slowing, drawn=level is not None)
    sizes = {name: design.size(outlook.effect(forecast)) for name, forecast in ANALYSES.items()}
    n = pd.Series(sizes, name="per_arm").astype(int)
    if level is None:
        return n
    ends = [[design.size(end) for end in outlook.limits(forecast, level)] for forecast in ANALYSES.values()]
    plans = n.to_frame("n").join(pd.DataFrame(ends, n.index, ["lower", "upper"]))
    if np.isinf(plans["upper"]).any():
        warnings.warn(NO_UPPER_END, stacklevel=3)
    return plans


@one_thread()
def enrichment(
    model: Any,
    X: Any,
    marker: Marker,
    duration: float,
    slowing: float = 0.25,
    power: float = 0.8,
    alpha: float = 0.05,
    dropout: float = 0.0,
    *,
    shares: ArrayLike = SHARES,
    coverage: float | None = None,
    equal_var: bool = False,
) -> pd.DataFrame:
    """What is gained by enrolling only the candidates who are expected to decline most.

    A candidate's expected change is their `forecast_mean` at `duration` less that at 0. Unlike the change
    from the measured value, it leaves out the return from a lucky or unlucky day, which no treatment slows.
    The model's curves say which way is decline.

    Parameters
    ----------
    model, X, marker, duration, slowing, power, alpha, dropout, equal_var
        As in `sample_size`.
    shares : array-like, default=(1.0, 0.9, ..., 0.1)
        The shares of the candidates to keep.
    coverage : float, default=None
        The confidence level of an interval for each number, as in `sample_size`. The smaller the share, the
        fewer such people the training cohort had, and the less sure the plan is.

    Returns
    -------
    plans : DataFrame
        A row per share. Enrol those whose expected change is at least ``threshold``; for a marker that falls,
        at most. ``screen`` and ``treat`` are the numbers per arm, with the forecast as a covariate. With
        `coverage`, each has a ``_lower`` and an ``_upper``. That is infinite if there may be no decline.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> from skadprog.trials import enrichment
    >>> train, new = (make_cohort(100, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["MMSE", "FAQ", "dx"]], label_onset(train))
    >>> candidates = new.query("time == 0 and dx == 'MCI'")[["MMSE", "FAQ", "dx"]]
    >>> enrichment(stager, candidates, "MMSE", duration=2).columns.tolist()
    ['threshold', 'screen', 'treat']
    >>> enrichment(stager, candidates, "FAQ", 2, shares=[0.5], coverage=0.9).columns.tolist()
    ['threshold', 'screen', 'treat', 'screen_lower', 'screen_upper', 'treat_lower', 'treat_upper']
    """
    kept = np.atleast_1d(np.asarray(shares, dtype=float))
    if kept.ndim != 1 or not len(kept) or not ((kept > 0) & (kept <= 1)).all():
        raise ValueError(f"`shares` must lie above 0 and up to 1, such as 0.5 for half; got {shares!r}.")
    design = Design(slowing, power, alpha, dropout)
    level = None if coverage is None else central(coverage)[1]
    outlook = Outlook.of(model, X, marker, duration, 0 if equal_var else slowing, drawn=level is not None)
    worsening = outlook.direction * outlook.decline
    ranked = np.sort(worsening)[::-1]
    counts = np.rint(kept * len(ranked)).clip(1).astype(int)
    rows = []
    for threshold in ranked[counts - 1]:
        passes = worsening >= threshold
        chosen = outlook.take(passes)
        chosen.require_decline(f"the top {passes.mean():.0%} of the candidates", "Give other `shares`.")
        numbers = _numbers_per_arm(design, chosen, len(passes), level)
        rows.append({"threshold": outlook.direction * threshold, **numbers})
    plans = pd.DataFrame(rows, pd.Index(kept, name="share")).astype({"screen": int, "treat": int})
    if level is not None and np.isinf(plans["screen_upper"]).any():
        warnings.warn(NO_UPPER_END, stacklevel=3)
    return plans


def _numbers_per_arm(
    design: "Design", chosen: Outlook, n_candidates: int, level: float | None
) -> dict[str, float]:
    """To screen and to treat, if the `chosen` are those among `n_candidates` who pass."""
    n_chosen = len(chosen.baseline)

    def to_screen(effect: float) -> float:
        return np.ceil(design.size(effect) * n_candidates / n_chosen)

    effect = chosen.effect(forecast=True)
    numbers = {"screen": to_screen(effect), "treat": design.size(effect)}
    if level is not None:
        largest, smallest = chosen.limits(forecast=True, level=level, passing=n_chosen / n_candidates)
        numbers |= {"screen_lower": to_screen(largest), "screen_upper": to_screen(smallest)}
        largest, smallest = chosen.limits(forecast=True, level=level)
        numbers |= {"treat_lower": design.size(largest), "treat_upper": design.size(smallest)}
    return numbers


@dataclass(frozen=True)
class Design:
    slowing: float
    power: float
    alpha: float
    dropout: float

    def __post_init__(self) -> None:
        check_scalar(self.slowing, "slowing", Real, min_val=0, max_val=1, include_boundaries="right")
        check_scalar(self.alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="neither")
        check_scalar(self.power, "power", Real, min_val=self.alpha, max_val=1, include_boundaries="neither")
        check_scalar(self.dropout, "dropout", Real, min_val=0, max_val=1, include_boundaries="left")
        if missing := [name for name, value in vars(self).items() if np.isnan(value)]:
            raise ValueError(f"`{missing[0]}` is NaN. Give a share between 0 and 1.")

    def size(self, effect: float) -> float:
        """Per arm, for a t-test (Guenther 1981). `effect` is the mean decline without treatment, in SDs."""
        if effect <= 0:
            return np.inf
        z = ndtri(1 - self.alpha / 2)
        n = 2 * ((z + ndtri(self.power)) / (self.slowing * effect)) ** 2 + z**2 / 4
        return float(np.ceil(max(n, 2) / (1 - self.dropout)))
