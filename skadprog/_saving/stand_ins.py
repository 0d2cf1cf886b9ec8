"""Parts of old saved models that today's cannot express. They answer from the file's own numbers."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.calibration.landmarks import Landmarks
from skadprog._numerics.course.part import Given, Regression
from skadprog._numerics.course.states import normalise

# The numbers in this file are those that the old models were fitted with, so they must not follow today's.
LOG_RATE = 1  # the place of that trait
BETWEEN_COHORTS = 0.3  # the SD of a tilt
MOST_COVARIATE = 5  # SDs
LEAST_OWN_RISK = 1e-7
LEAST_HAZARD = 1e-6  # per timescale


@dataclass(frozen=True)
class TabulatedPrior(Regression):
    """The prior of formats 1 and 2: log π = base + (parameters + x · tilt) · traits − log Z."""

    base: NDArray  # (states,)
    traits: NDArray  # (states, traits)
    tilt: NDArray  # (covariates, traits)

    has_stable = False

    def given(self, x: NDArray) -> Given:
        tilts = self.parameters + x.clip(-MOST_COVARIATE, MOST_COVARIATE) @ self.tilt
        weights = normalise(self.base + tilts @ self.traits.T)
        return Given(weights, lambda posterior: (posterior - weights) @ self.traits)

    def untilting(self, x: NDArray) -> NDArray:
        return np.ones((len(x), 1))

    def adaptable(self, rates: bool) -> "TabulatedPrior":
        leeway = np.full(len(self.parameters), BETWEEN_COHORTS)
        if not rates:
            leeway[LOG_RATE] = 0
        return replace(self, usual=self.parameters, leeway=leeway)


@dataclass(frozen=True)
class LogisticHazards(Hazards):
    """The risks of format 1: a logistic function of the threshold's. `adapt` adds to them as to others."""

    logistic: NDArray

    def log_rates(self, visits: Landmarks) -> NDArray:
        timescale = self.threshold.timescale
        time = visits.clock.readings[:, None]
        log_free = self.threshold.log_free(visits.free, time + self.edges)
        own_risk = -np.expm1(log_free[:, 1:] - log_free[:, :1])
        own_risk = own_risk.clip(LEAST_OWN_RISK, 1 - LEAST_OWN_RISK)

        # The terms of format 1's logistic regression.
        newness = np.exp(-2 * time / timescale)
        root_risk = 4 * np.sqrt(own_risk) - 3
        log_horizon = np.log(self.edges[1:] / timescale)
        terms = np.broadcast_arrays(
            1.0, newness, logit(own_risk), root_risk, newness * root_risk, log_horizon
        )
        log_odds = np.tensordot(self.logistic, terms, 1)

        cumulative_hazard = -np.log(expit(-log_odds))
        steps = np.diff(np.maximum.accumulate(cumulative_hazard, axis=1), prepend=0)
        log_rates = super().log_rates(visits)
        log_rates[0] += np.log(steps / np.diff(self.edges) + LEAST_HAZARD / timescale)
        return log_rates
