"""How many subjects a trial needs, and whom to enrol."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from sklearn.utils import check_scalar

from skadprog._numerics.calibration.forecasts import MEAN_LEVELS, MEAN_WEIGHTS
from skadprog._numerics.workers import one_thread
from skadprog.trials._inputs import Endpoint, read_duration

SHARES = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)


@one_thread()
def sample_size(
    model: Any,
    X: Any,
    marker: Hashable,
    duration: float,
    slowing: float = 0.25,
    power: float = 0.8,
    alpha: float = 0.05,
    dropout: float = 0.0,
) -> pd.Series:
    """The subjects per arm that it takes to show a slowing, among candidates like those in `X`.

    Parameters
    ----------
    model : TimeWarpRegressor, BoostedForecaster or DiseaseCourseMixture
        Fitted, on other subjects. It may end a pipeline, or be in a search.
    X : visit table
        The candidates. Each one's last visit stands for the randomisation. It is an error if, on average,
        they are not expected to decline.
    marker : str
        The endpoint. Grades count by their position.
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

    Returns
    -------
    n : Series
        ``baseline`` is for an analysis of covariance on the marker's baseline value. ``forecast`` has the
        model's forecast as a covariate too, as `treatment_effect` does.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> from skadprog.trials import sample_size
    >>> train, new = (make_cohort(100, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["MMSE", "FAQ"]], label_onset(train))
    >>> candidates = new.query("time == 0 and dx == 'MCI'")[["MMSE", "FAQ"]]
    >>> sample_size(stager, candidates, "MMSE", duration=2).index.tolist()
    ['baseline', 'forecast']
    """
    design, outlook = Design(slowing, power, alpha, dropout), Outlook.of(model, X, marker, duration)
    variances = {"baseline": outlook.variance(forecast=False), "forecast": outlook.variance(forecast=True)}
    sizes = {name: design.size(outlook.change, variance) for name, variance in variances.items()}
    return pd.Series(sizes, name="per_arm").astype(int)


@one_thread()
def enrichment(
    model: Any,
    X: Any,
    marker: Hashable,
    duration: float,
    slowing: float = 0.25,
    power: float = 0.8,
    alpha: float = 0.05,
    dropout: float = 0.0,
    *,
    shares: ArrayLike = SHARES,
) -> pd.DataFrame:
    """What is gained by enrolling only the candidates who are expected to decline most.

    A candidate's expected change is their `forecast_mean` at `duration` less that at 0. Unlike the change
    from the measured value, it leaves out the return from a lucky or unlucky day, which no treatment slows.
    The model's curves say which way is decline.

    Parameters
    ----------
    model, X, marker, duration, slowing, power, alpha, dropout
        As in `sample_size`.
    shares : array-like, default=(1.0, 0.9, ..., 0.1)
        The shares of the candidates to keep.

    Returns
    -------
    plans : DataFrame
        A row per share. Enrol those whose expected change is at least ``threshold``; for a marker that falls,
        at most. ``screen`` and ``treat`` are the numbers per arm, with the forecast as a covariate.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> from skadprog.trials import enrichment
    >>> train, new = (make_cohort(100, random_state=seed).visits for seed in (0, 1))
    >>> stager = TimeWarpRegressor().fit(train[["MMSE", "FAQ"]], label_onset(train))
    >>> candidates = new.query("time == 0 and dx == 'MCI'")[["MMSE", "FAQ"]]
    >>> enrichment(stager, candidates, "MMSE", duration=2).columns.tolist()
    ['threshold', 'screen', 'treat']
    """
    kept = np.atleast_1d(np.asarray(shares, dtype=float))
    if kept.ndim != 1 or not len(kept) or not ((kept > 0) & (kept <= 1)).all():
        raise ValueError(f"`shares` must lie above 0 and up to 1, such as 0.5 for half; got {shares!r}.")
    design, outlook = Design(slowing, power, alpha, dropout), Outlook.of(model, X, marker, duration)
    sign = outlook.direction
    ranked, plans = np.sort(sign * outlook.decline)[::-1], []
    for threshold in ranked[np.rint(kept * len(ranked)).clip(1).astype(int) - 1]:
        passes = sign * outlook.decline >= threshold
        chosen = outlook.take(passes)
        chosen.require_decline(f"the top {passes.mean():.0%} of the candidates", "Give other `shares`.")
        n = design.size(chosen.change, chosen.variance(forecast=True))
        plans.append((sign * threshold, -(-n * len(passes) // passes.sum()), n))
    return pd.DataFrame(plans, pd.Index(kept, name="share"), ["threshold", "screen", "treat"])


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

    def size(self, change: float, variance: float) -> int:
        """Per arm, for a t-test (Guenther 1981)."""
        z, effect = ndtri(1 - self.alpha / 2), self.slowing * change
        if effect**2 <= 1e-12 * variance or variance <= 0:
            raise ValueError(
                "The model expects no change in these candidates, so there is nothing to slow. Choose "
                "another `marker`, or a longer `duration`."
            )
        n = 2 * variance * ((z + ndtri(self.power)) / effect) ** 2 + z**2 / 4
        return int(np.ceil(max(n, 2) / (1 - self.dropout)))


@dataclass(frozen=True)
class Outlook:
    """For each candidate, what the model expects without treatment."""

    baseline: NDArray
    mean: NDArray  # at the end of the trial
    noise: NDArray  # the variance about that
    decline: NDArray
    covariate: NDArray  # the mean from the last visit alone, which is all that the analysis will have
    direction: float  # 1 if the disease raises the marker, -1 if it lowers it

    @classmethod
    def of(cls, model: Any, X: Any, marker: Hashable, duration: float) -> Self:
        endpoint = Endpoint.of(model, X, marker)
        if not hasattr(endpoint.model, "sample"):
            raise ValueError(
                'With method="independent", forecasts are too confident to size a trial. Use method="joint".'
            )
        visits = endpoint.visits
        span = read_duration(visits, duration)
        if 0 < (longest := endpoint.follow_up) < span / 2:
            raise ValueError(
                f"`duration` is {span:g}, but subjects in `fit` were followed for only {longest:.3g}. Give "
                "it in the unit of the visits' times, or fit on a longer study."
            )
        now, mean = endpoint.expected(span)
        values = endpoint.quantiles(span, MEAN_LEVELS)
        noise, covariate = (values - mean[:, None]) ** 2 @ MEAN_WEIGHTS, mean
        if len(visits) > visits.n_subjects:
            covariate = Endpoint.of(model, X, marker, visits.last).expected(span)[1]
        outlook = cls(endpoint.baseline(now), mean, noise, mean - now, covariate, endpoint.direction)
        outlook.require_decline(
            "these candidates",
            f"Compare `forecast_mean` of {marker!r} with the change seen in such people, and choose other "
            "candidates, another `marker` or a longer `duration`.",
        )
        return outlook

    def require_decline(self, who: str, remedy: str) -> None:
        """Both from the measured values and from those that the model expects now."""
        least = min(self.direction * self.change, self.direction * self.decline.mean())
        if least < 0:
            raise ValueError(
                f"The marker {'rises' if self.direction > 0 else 'falls'} with the disease, but the model "
                f"expects it to change by {self.direction * least:+.3g} in {who}, so there is no decline to "
                f"slow. {remedy}"
            )

    def take(self, rows: NDArray) -> Self:
        return replace(self, **{name: each[rows] for name, each in vars(self).items() if np.ndim(each)})

    @property
    def change(self) -> float:
        return float((self.mean - self.baseline).mean())

    def variance(self, forecast: bool) -> float:
        """Of the endpoint, given the covariates: within candidates, and what a line leaves between them."""
        x = np.column_stack([self.baseline, self.covariate][: 1 + forecast])
        x, y = x - x.mean(axis=0), self.mean - self.mean.mean()
        return float(self.noise.mean() + (y - x @ np.linalg.lstsq(x, y)[0]).var())
