"""What would become of a trial's candidates, with the treatment and without it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from skadprog.trials._inputs import Endpoint, Marker, read_duration
from skadprog.trials._selection import warn_if_selected

SLOWEST = 0.01  # of the disease's pace; at 0, the trial's last visit would pass for its first
NO_CHANGE = (
    "The model expects no change in these candidates, so there is nothing to slow. Choose another `marker`, "
    "or a longer `duration`."
)


@dataclass(frozen=True)
class Outlook:
    """Per candidate. Of `means` and `variances`, the first row is the estimate and any others are draws."""

    baseline: NDArray
    means: NDArray  # at the end of the trial, without treatment
    variances: NDArray  # about those means
    decline: NDArray  # the forecast for the end, less that for the start
    covariate: NDArray  # the forecast from the last visit alone, which is all that the analysis will have
    prevented: NDArray  # the part of the decline that the treatment takes away
    narrowing: NDArray  # the variance with the treatment over that without
    direction: float  # 1 if the disease raises the endpoint, -1 if it lowers it

    @classmethod
    def of(
        cls, model: Any, X: Any, marker: Marker, duration: float, slowing: float, drawn: bool = False
    ) -> Self:
        """The treated end as the controls are when the share `slowing` of the trial is still to come."""
        endpoint = Endpoint.of(model, X, marker)
        span = _plannable_span(endpoint, duration)
        expected = endpoint.expected(span)
        decline = expected.later - expected.now
        if not decline.any():
            raise ValueError(NO_CHANGE)

        plain = endpoint.unboosted
        if plain is not endpoint:
            expected = plain.expected(span)
        covariate = expected.later
        visits = endpoint.visits
        if len(visits) > visits.n_subjects:
            covariate = Endpoint.of(model, X, marker, visits.last).unboosted.expected(span).later

        horizons = [span, max(1 - slowing, SLOWEST) * span] if slowing else [span]
        shifts, variances = plain.outlook(horizons, drawn)
        untreated = variances[0, 0]
        treated = variances[-1, 0]
        narrowing = np.divide(treated, untreated, out=np.ones(len(decline)), where=untreated > 0)
        outlook = cls(
            baseline=expected.baseline,
            means=expected.later + shifts[0],
            variances=variances[0],
            decline=decline,
            covariate=covariate,
            prevented=slowing * (expected.later - expected.now),
            narrowing=narrowing,
            direction=plain.direction,
        )
        outlook.require_decline(
            "these candidates",
            f"Compare `forecast_mean` of {endpoint.name} with the change seen in such people, and choose "
            "other candidates, another `marker` or a longer `duration`.",
        )
        warn_if_selected(plain)
        return outlook

    def require_decline(self, who: str, remedy: str) -> None:
        """Both from the measured values and from those that the model expects now."""
        from_measured = self.direction * (self.means[0] - self.baseline).mean()
        from_expected = self.direction * self.decline.mean()
        least = min(from_measured, from_expected)
        if least < 0:
            raise ValueError(
                f"The marker {'rises' if self.direction > 0 else 'falls'} with the disease, but the model "
                f"expects it to change by {self.direction * least:+.3g} in {who}, so there is no "
                f"decline to slow. {remedy}"
            )
        spread = np.sqrt(self.variances[0].mean())
        if spread == 0 or least <= 1e-6 * spread:
            raise ValueError(NO_CHANGE)

    def take(self, rows: NDArray) -> Self:
        per_candidate = {name: each[..., rows] for name, each in vars(self).items() if np.ndim(each)}
        return replace(self, **per_candidate)

    def effect(self, forecast: bool) -> float:
        """The mean decline, in SDs of the endpoint given the baseline value, and the `forecast` if true."""
        return float(self._changes[0].mean() / np.sqrt(self._residual_variances(forecast)[0].mean()))

    def limits(self, forecast: bool, level: float, passing: float = 1.0) -> tuple[float, float]:
        """The largest and the smallest `effect` that the cohort and the candidates allow.

        If these are the share `passing` of those screened, the limits allow for the luck of that share too:
        the number to screen goes with 1 / (passing · effect²).
        """
        changes = self._changes
        variances = self._residual_variances(forecast)
        pooled = variances.mean(axis=1)
        effects = changes.mean(axis=1) / np.sqrt(pooled)
        effect = effects[0]
        cohort_errors = effects[1:] - effect
        influence = changes[0] / np.sqrt(pooled[0]) - effect * variances[0] / (2 * pooled[0])
        per_candidate = influence.var() + effect**2 * (1 - passing) / 4
        error = np.sqrt(np.mean(cohort_errors**2) + per_candidate / len(influence))
        reach = stdtrit(len(cohort_errors), level) * error
        return effect + reach, effect - reach

    @property
    def _changes(self) -> NDArray:
        """From the measured baseline, and positive for a decline."""
        return self.direction * (self.means - self.baseline)

    def _residual_variances(self, forecast: bool) -> NDArray:
        """Over both arms: each candidate's own variance, and what one line for both leaves of their means."""
        x = np.column_stack([self.baseline, self.covariate] if forecast else [self.baseline])
        x = x - x.mean(axis=0)
        half_gap = (self.prevented - self.prevented.mean()) / 2
        midway = self.means - self.means.mean(axis=1, keepdims=True) - half_gap
        slopes = np.linalg.lstsq(x, midway.T)[0]
        off_line = midway - (x @ slopes).T
        return self.variances * (1 + self.narrowing) / 2 + off_line**2 + half_gap**2


def _plannable_span(endpoint: Endpoint, duration: float) -> float:
    if not hasattr(endpoint.model, "sample"):
        raise ValueError(
            'With method="independent", forecasts are too confident to size a trial. Use method="joint".'
        )
    span = read_duration(endpoint.visits, duration)
    longest = endpoint.follow_up
    if 0 < longest < span / 2:
        raise ValueError(
            f"`duration` is {span:g}, but subjects in `fit` were followed for only {longest:.3g}. Give "
            "it in the unit of the visits' times, or fit on a longer study."
        )
    return span
