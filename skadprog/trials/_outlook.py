"""What would become of a trial's candidates without treatment."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from skadprog.trials._inputs import Endpoint, Marker, read_duration

NO_CHANGE = (
    "The model expects no change in these candidates, so there is nothing to slow. Choose another `marker`, "
    "or a longer `duration`."
)


@dataclass(frozen=True)
class Outlook:
    """Per candidate. Of `means` and `noises`, the first row is the estimate and any others are draws."""

    baseline: NDArray
    means: NDArray  # at the end of the trial
    noises: NDArray  # the variances about those
    decline: NDArray
    covariate: NDArray  # the forecast from the last visit alone, which is all that the analysis will have
    direction: float  # 1 if the disease raises the endpoint, -1 if it lowers it

    @classmethod
    def of(cls, model: Any, X: Any, marker: Marker, duration: float, drawn: bool = False) -> Self:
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
        expected = endpoint.expected(span)
        decline = expected.later - expected.now
        if not decline.any():
            raise ValueError(NO_CHANGE)
        plain = endpoint.unboosted
        if plain is not endpoint:
            expected = plain.expected(span)
        covariate = expected.later
        if len(visits) > visits.n_subjects:
            covariate = Endpoint.of(model, X, marker, visits.last).unboosted.expected(span).later
        shifts, noises = plain.outlook(span, drawn)
        outlook = cls(expected.baseline, expected.later + shifts, noises, decline, covariate, plain.direction)
        outlook.require_decline(
            "these candidates",
            f"Compare `forecast_mean` of {endpoint.name} with the change seen in such people, and choose "
            "other candidates, another `marker` or a longer `duration`.",
        )
        return outlook

    def require_decline(self, who: str, remedy: str) -> None:
        """Both from the measured values and from those that the model expects now."""
        changes = self.direction * np.array([(self.means[0] - self.baseline).mean(), self.decline.mean()])
        if changes.min() < 0:
            raise ValueError(
                f"The marker {'rises' if self.direction > 0 else 'falls'} with the disease, but the model "
                f"expects it to change by {self.direction * changes.min():+.3g} in {who}, so there is no "
                f"decline to slow. {remedy}"
            )
        if changes.min() <= 1e-6 * np.sqrt(self.noises[0].mean()) or not self.noises[0].any():
            raise ValueError(NO_CHANGE)

    def take(self, rows: NDArray) -> Self:
        return replace(self, **{name: each[..., rows] for name, each in vars(self).items() if np.ndim(each)})

    def effect(self, forecast: bool) -> float:
        """The mean decline, in SDs of the endpoint given the baseline value, and the `forecast` if true."""
        declines, variances = self._parts(forecast)
        return float(declines[0].mean() / np.sqrt(variances[0].mean()))

    def limits(self, forecast: bool, level: float) -> tuple[float, float]:
        """The largest and the smallest `effect` that the cohort and the candidates allow."""
        declines, variances = self._parts(forecast)
        variance = variances.mean(axis=1)
        effects = declines.mean(axis=1) / np.sqrt(variance)
        effect, errors = effects[0], effects[1:] - effects[0]
        influence = declines[0] / np.sqrt(variance[0]) - effect * variances[0] / (2 * variance[0])
        error = np.sqrt(np.mean(errors**2) + influence.var() / len(influence))
        reach = stdtrit(len(errors), level) * error
        return effect + reach, effect - reach

    def _parts(self, forecast: bool) -> tuple[NDArray, NDArray]:
        """Each candidate's decline, and their variance: their own, and what a line leaves between them."""
        x = np.column_stack([self.baseline, self.covariate][: 1 + forecast])
        x = x - x.mean(axis=0)
        y = self.means.T - self.means.mean(axis=1)
        left = y - x @ np.linalg.lstsq(x, y)[0]
        return self.direction * (self.means - self.baseline), self.noises + left.T**2
