"""Parts of old saved models that today's cannot express. They answer from the file's own numbers."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.calibration.landmarks import Landmarks
from skadprog._numerics.course.part import Given, Regression
from skadprog._numerics.course.states import normalise

LOG_RATE = 1  # the place of that trait
BETWEEN_COHORTS = 0.3  # the SD of a tilt


@dataclass(frozen=True)
class TabulatedPrior(Regression):
    """The prior of formats 1 and 2: log π = base + (parameters + x · tilt) · traits − log Z."""

    base: NDArray  # (states,)
    traits: NDArray  # (states, traits)
    tilt: NDArray  # (covariates, traits)

    has_stable = False

    def given(self, x: NDArray) -> Given:
        weights = normalise(self.base + (self.parameters + x.clip(-5, 5) @ self.tilt) @ self.traits.T)
        return Given(weights, lambda posterior: (posterior - weights) @ self.traits)

    def untilting(self, x: NDArray) -> NDArray:
        return np.ones((len(x), 1))

    def adaptable(self, rates: bool) -> "TabulatedPrior":
        leeway = np.full(len(self.parameters), BETWEEN_COHORTS)
        leeway[LOG_RATE] *= rates
        return replace(self, usual=self.parameters, leeway=leeway)


@dataclass(frozen=True)
class LogisticHazards(Hazards):
    """The risks of format 1: a logistic function of the threshold's. `adapt` adds to them as to others."""

    logistic: NDArray

    def log_rates(self, visits: Landmarks) -> NDArray:
        timescale = self.threshold.timescale
        time = visits.clock.readings[:, None]
        log_free = self.threshold.log_free(visits.free, time + self.edges)
        own = np.clip(-np.expm1(log_free[:, 1:] - log_free[:, :1]), 1e-7, 1 - 1e-7)
        new = np.exp(-2 * time / timescale)
        middle = 4 * np.sqrt(own) - 3
        terms = np.broadcast_arrays(
            1.0, new, logit(own), middle, new * middle, np.log(self.edges[1:] / timescale)
        )
        total = -np.log(expit(-np.tensordot(self.logistic, terms, 1)))
        steps = np.diff(np.maximum.accumulate(total, axis=1), prepend=0)
        log_rates = super().log_rates(visits)
        log_rates[0] += np.log(steps / np.diff(self.edges) + 1e-6 / timescale)
        return log_rates
